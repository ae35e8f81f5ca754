"""Installs dsh in a task's environment, runs it there, and reports what it did and spent."""

import json
import shlex
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import Cli, Env, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory
from pydantic import Field

from dsh_harbor.trajectory import read_trajectory

_FOLDER = "/installed-agent/dsh"
_HOME = f"{_FOLDER}/home"
_DSH = f'"$(command -v {_FOLDER}/venv/bin/dsh || echo dsh)"'
"""An image that brings its own dsh has it on the path."""
_INSTALL = f"""\
set -eu
export PATH="$PATH:{_FOLDER}/uv" UV_PYTHON_INSTALL_DIR={_FOLDER}/python
command -v uv >/dev/null ||
  curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={_FOLDER}/uv sh
cd {_FOLDER}
uv venv --quiet --python '>=3.11' venv
uv pip install --quiet --python venv/bin/python -- "$DSH_REQUIREMENT"
"""
_RUN = """\
rm -f {home}/exit-code
{dsh} headless {flags} < {home}/task.md > {logs}/dsh.jsonl 2> {logs}/dsh.txt &
while kill -0 $! 2> /dev/null && [ ! -e {home}/exit-code ]; do sleep 0.2; done
if [ -e {home}/exit-code ]; then code=$(cat {home}/exit-code); else wait $!; code=$?; fi
cat {logs}/dsh.txt >&2
case $code in 3 | 4) ;; *) exit "$code" ;; esac
"""
"""Waits for the answer, while dsh lives on (see `linger.py`). The exit codes 3 and 4 say that a
verification failed or a limit was reached, and leave the verdict to the task's tests."""


class DshOptions(InstalledAgentOptions):
    source: Annotated[str | None, Env("DSH_SOURCE", fallback="DSH_SOURCE")] = Field(
        default=None, description="The path of a wheel of dsh, or a URL such as git+https://..."
    )
    reasoning_effort: Annotated[str | None, Cli("--effort")] = Field(
        default=None, description="How much the model reasons."
    )
    max_cost: Annotated[float | None, Cli("--max-cost")] = Field(
        default=None, gt=0, description="Stop a task once it has cost this many US dollars."
    )
    max_steps: Annotated[int | None, Cli("--max-steps")] = Field(
        default=None, gt=0, description="Stop a task after this many steps."
    )
    flags: str = Field(default="", description="More flags for `dsh headless`, as in a shell.")


class Dsh(BaseInstalledAgent):
    capabilities = AgentCapabilities(
        atif=True,
        base_url=True,
        mcp_servers=True,
        native_config=True,
        native_web_tools=True,
        reasoning_effort=True,
        skills=True,
    )
    MODEL_CONNECTION = ModelConnectionSpec(base_url_destination_names={"default": None})
    options_model = DshOptions
    options: DshOptions

    @staticmethod
    def name() -> str:
        return "dsh"

    def get_version_command(self) -> str:
        return f"{_DSH} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        requirement = self.options.source or ""
        is_url, wheel = "://" in requirement, Path(requirement).expanduser()
        if not (is_url or (wheel.suffix == ".whl" and wheel.is_file())):
            raise ValueError(
                f"the source {requirement!r} is neither a wheel of dsh nor a URL. Run"
                " `uv build --wheel` in dsh's folder, and pass `--ak source=dist/NAME.whl`."
            )
        needed = ("bash", "curl", "git") if requirement.startswith("git+") else ("bash", "curl")
        await self.ensure_system_dependencies(environment, needed)
        await self.exec_as_root(environment, f"mkdir -p {_FOLDER}")
        if not is_url:
            requirement = f"{_FOLDER}/{wheel.name}"
            await environment.upload_file(wheel, requirement)
        await self.exec_as_root(environment, _INSTALL, env={"DSH_REQUIREMENT": requirement})

    async def configure(self, environment: BaseEnvironment) -> None:
        owner = shlex.quote((await self.exec_as_agent(environment, "id -u")).stdout.strip())
        await self.exec_as_root(environment, f"mkdir -p {_HOME} && chown {owner} {_HOME}")
        # The logs are written straight to where Harbor collects them, also after a timeout.
        sessions = shlex.quote(str(self.remote_session_logs_dir))
        script = f"mkdir -p {sessions} && ln -sfn {sessions} {_HOME}/sessions"
        if self.skills_dir:
            script += f" && ln -sfn {shlex.quote(self.skills_dir)} {_HOME}/skills"
        await self.exec_as_agent(environment, script)
        plugin = Path(__file__).with_name("linger.py").read_text("utf-8")
        await self._upload(environment, "linger.py", plugin)
        if self.mcp_servers:
            await self._upload(environment, "mcp.json", json.dumps(self._mcp_config()))
        if (config := self.config_source) is not None:
            text = config.read_text("utf-8") if isinstance(config, Path) else json.dumps(config)
            await self._upload(environment, "settings.yaml", text)

    @with_prompt_template
    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        # Piped in, a task has no limit of length and is never taken for a flag or a command.
        await self._upload(environment, "task.md", instruction)
        # The container is the sandbox, and tasks install packages and change the system.
        flags = ["--json", "--permission", "danger-full-access"]
        flags += ["--model", self.model_name] if self.model_name else []
        patch: list[Any] = [{"insert": [{"id": "linger", "name": f"{_HOME}/linger.py"}]}]
        patch += [{"id": "tool-web", "disabled": True}] if self.options.disable_web_search else []
        await self._upload(environment, "harbor.yml", json.dumps(patch))
        flags += ["--patch", f"{_HOME}/harbor.yml", *shlex.split(self.build_cli_flags())]
        flags += shlex.split(self.options.flags)
        logs = shlex.quote(str(self.environment_logs_dir))
        script = _RUN.format(dsh=_DSH, home=_HOME, flags=shlex.join(flags), logs=logs)
        await self.exec_as_agent(environment, script, env=self._environment())

    @property
    def remote_session_logs_dir(self) -> PurePosixPath:
        return self.environment_logs_dir / "sessions"

    def convert_trajectory(self, logs_dir: Path) -> Trajectory | None:
        return read_trajectory(logs_dir / "sessions", self.version() or "unknown")

    def populate_context_post_run(self, context: AgentContext) -> None:
        trajectory = self.convert_trajectory(self.logs_dir)
        if trajectory is None or (totals := trajectory.final_metrics) is None:
            return
        text = json.dumps(trajectory.to_json_dict(), indent=2)
        (self.logs_dir / "trajectory.json").write_text(text, "utf-8")
        context.n_input_tokens = totals.total_prompt_tokens
        context.n_cache_tokens = totals.total_cached_tokens
        context.n_output_tokens = totals.total_completion_tokens
        context.cost_usd = totals.total_cost_usd

    def _environment(self) -> dict[str, str]:
        connection = self.model_connection
        env = {**connection.env, "DSH_HOME": _HOME}
        if connection.provider and connection.user_supplied_base_url:
            env[f"{connection.provider.upper()}_BASE_URL"] = connection.user_supplied_base_url
        return env

    def _mcp_config(self) -> dict[str, Any]:
        servers: dict[str, Any] = {}
        for server in self.mcp_servers:
            if server.transport == "stdio":
                servers[server.name] = {"command": server.command, "args": server.args}
            else:
                kind = "sse" if server.transport == "sse" else "http"
                servers[server.name] = {"type": kind, "url": server.url}
        return {"mcpServers": servers}

    async def _upload(self, environment: BaseEnvironment, name: str, text: str) -> None:
        await self._upload_config_text(
            environment, content=text, remote_path=f"{_HOME}/{name}", filename=name
        )
