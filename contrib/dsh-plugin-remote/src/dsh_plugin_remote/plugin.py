"""The row `remote`, which moves the services `fs` and `subprocess` to another machine."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from dsh_hookspecs.checks import PositiveNumber
from dsh_hookspecs.execution import Policy
from dsh_plugin_remote.connection import Connector
from dsh_plugin_remote.providers import RemoteFs, RemoteSubprocess
from dsh_plugins.execution.providers import Backend, watch_agents
from dsh_plugins.kit import Agent, ConfigError, Context, hookimpl, plugin
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.redaction import redacted

_SSH = ("ssh", "-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=15")


@plugin
class Remote:
    provides = ("fs", "subprocess")
    folder: str
    """The workspace on the remote machine."""
    ssh: str = ""
    """A host, as `ssh` takes it."""
    docker: str = ""
    """A running container."""
    kubectl: str = ""
    """A pod."""
    e2b: str = ""
    """The id of a running E2B sandbox."""
    command: Sequence[str] = ()
    """Any other command line that runs its last argument remotely, with standard I/O."""
    options: Sequence[str] = ()
    """More arguments for ssh, docker exec or kubectl exec."""
    python: str = "python3"
    """Python 3.11 or later, on the remote machine."""
    cache: str = "~/.cache/dsh-remote"
    """Where the program that serves the remote machine is unpacked there."""
    backend: Backend = "auto"
    """The sandbox on the remote machine."""
    connect_seconds: PositiveNumber = 120

    async def apply(self, ctx: Context) -> None:
        settings = {"folder": self.folder, "backend": self.backend}
        connector = Connector(
            ctx, self.carrier(), self.python, self.cache, settings, self.connect_seconds
        )
        await connector.connection()
        self._workspace: str = connector.facts["folder"]
        fs = RemoteFs(connector, partial(redacted, ctx))
        subprocess = RemoteSubprocess(connector, fs)
        ctx.provide("fs", fs)
        ctx.provide("subprocess", subprocess)
        watch_agents(ctx, subprocess)
        ctx.inject(["sandbox_policy"], lambda ctx: ctx.sandbox_policy.adjust(self._move))

    def carrier(self) -> list[str]:
        """Return a command line that starts a shell on the remote machine."""
        lines = {
            "ssh": [*_SSH, *self.options, "--", self.ssh],
            "docker": ["docker", "exec", "-i", *self.options, "--", self.docker],
            "kubectl": ["kubectl", "exec", "-i", *self.options, self.kubectl, "--"],
            "e2b": [
                sys.executable,
                "-P",
                str(Path(__file__).with_name("e2b_carrier.py")),
                self.e2b,
            ],
            "command": [*self.command, *self.options],
        }
        chosen = [line for name, line in lines.items() if getattr(self, name)]
        if len(chosen) != 1:
            raise ConfigError(f"give exactly one of {', '.join(lines)}.")
        return [*chosen[0], "sh"]

    @hookimpl(tryfirst=True)
    async def agent_session_start(self, agent: Agent) -> None:
        agent.cwd = self._there(agent, agent.cwd)

    def _move(self, agent: Agent, policy: Policy) -> Policy:
        workspace = self._there(agent, policy.workspace)
        secrets = *policy.secrets, "~/.dsh"
        return policy._replace(workspace=workspace, secrets=secrets, state="~/.dsh/stand-in")

    def _there(self, agent: Agent, folder: str) -> str:
        """Replace the session's local folder with the remote workspace that it stands for."""
        return self._workspace if folder == ancestry(agent)[-1].session.info.cwd else folder
