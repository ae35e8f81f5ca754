"""What the providers of other agents' programs share: one confined process for each prompt."""

from __future__ import annotations

import contextlib
import math
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Annotated, ClassVar, get_args
from weakref import WeakKeyDictionary

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.checks import Check, HttpUrl
from dsh_hookspecs.execution import Command, Fs, Policy, Subprocess
from dsh_hookspecs.http import Http
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.models import Credentials, Usage
from dsh_hookspecs.subagents import Conversation, Outcome, Subagent, Subagents
from dsh_plugins.kit import (
    ConfigError,
    Context,
    ToolError,
    TurnEnd,
    inject,
    json,
    plugin,
    processes,
)
from dsh_plugins.kit.jsonrpc import Lines
from dsh_plugins.orchestration.subagents.key_relay import Endpoint, relayed

_NOT_FOUND = 127
_URL: Check = get_args(HttpUrl)[1]


def confinement(name: str, child: Subagent) -> Policy:
    """Return the child's policy, with processes and a home that no other command can reach."""
    if "bash" not in child.parent.ctx.tools.available(child.parent):
        raise ToolError(f"{name} can run commands, and you have no bash tool.", "TOOL_DENIED")
    if not (policy := child.policy()).network:
        raise ToolError(f"{name} needs the network, which is off.", "SUBAGENT_FAILED")
    return policy._replace(compartment=name)


def with_own_home(variable: str, name: str, argv: Sequence[str]) -> list[str]:
    """Give a program a temporary home, since it later runs what its real one holds, unconfined."""
    launch = 'export "$1=$TMPDIR/$2"; mkdir -p "$TMPDIR/$2"; shift 2; exec "$@"'
    return ["sh", "-c", launch, "sh", variable, f"{name}-home", *argv]


@attrs.define
class RunReport:
    """What a program's lines of JSON have said so far."""

    child: Subagent
    text: str = ""
    finished: bool = False
    error: str = ""
    usage: Usage | None = None
    cost: float | None = None
    """These two are of this run alone, whereas the programs report running totals."""


@plugin
class Program:
    """Another agent's program. It runs in dsh's sandbox, so its own and its questions are off."""

    name: ClassVar[str]
    home_variable: ClassVar[str]
    vendor_url: ClassVar[str]
    model_paths: ClassVar[Sequence[str]]
    """Below the base URL, those that it may ask for with the key."""
    set_up: ClassVar[str] = ""
    """Shell code that prepares its home."""
    ctx: Context = inject()
    fs: Fs = inject()
    subprocess: Subprocess = inject()
    subagents: Subagents = inject()
    credentials: Credentials = inject()
    command: Sequence[str] = ()
    api_key_env: str = ""
    """The name of the credential that pays for it."""
    hide_key: bool = True
    """Send its requests through this process, which adds the key. It must run on this machine."""
    description: str = ""
    base_url: Annotated[str, _URL._replace(holds=lambda url: not url or _URL.holds(url))] = ""
    model: str = ""
    args: Sequence[str] = ()
    env: Mapping[str, str] = attrs.field(factory=dict)

    def apply(self, ctx: Context) -> None:
        if not self.command:
            raise ConfigError("config.command is empty. Name the program, or remove the key.")
        self.totals = WeakKeyDictionary[Subagent, tuple[Usage, float]]()
        """The tokens and dollars so far of each conversation that its home holds."""
        self.subagents.register(self)

    def arguments(self, child: Subagent, url: str) -> list[str]:
        raise NotImplementedError

    def variables(self, endpoint: Endpoint) -> dict[str, str]:
        raise NotImplementedError

    def read(self, line: Json, report: RunReport) -> None:
        raise NotImplementedError

    def began(self, child: Subagent, session_id: str) -> None:
        child.session_id = session_id
        self.totals.setdefault(child, (Usage(), 0))

    @contextlib.asynccontextmanager
    async def open(self, child: Subagent) -> AsyncIterator[Conversation]:
        role = child.role
        limits = role.tools is not None or role.disallowed_tools or role.max_steps
        if limits or role.output_schema is not None:
            problem = f"{self.name} takes no list of tools, limit on steps or schema."
            raise ToolError(problem, "INVALID_ARGS")
        if child.session_id and child not in self.totals:
            problem = f"{self.name} keeps nothing from an earlier run. Start a new subagent."
            raise ToolError(problem, "UNKNOWN_AGENT")
        real = Endpoint(
            self.base_url or self.vendor_url, self.credentials.resolve(self.api_key_env)
        )
        relay = relayed(real, self.model_paths, self.ctx.require(Http))
        async with relay if self.hide_key else contextlib.nullcontext(real) as endpoint:
            yield _Runs(self, child, endpoint)


class _Runs:
    def __init__(self, program: Program, child: Subagent, endpoint: Endpoint) -> None:
        self._program, self._child, self._endpoint = program, child, endpoint

    def steer(self, text: str) -> bool:
        return False

    async def run(self, prompt: str) -> Outcome:
        program, child = self._program, self._child
        if child.role.persona and not child.session_id:
            prompt = f"{child.role.persona}\n\n{prompt}"
        policy, report, lines = confinement(program.name, child), RunReport(child), Lines()

        async def read(chunk: bytes) -> None:
            for line in filter(None, lines.feed(chunk)):
                # Skip a line that is not JSON, or has an unknown shape.
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    program.read(dict(json.loads(line)), report)

        async with processes.Capture(program.fs, 2000, program.name) as stderr:
            exit = await processes.run(
                program.subprocess, self._command(), policy, read, stderr.add, math.inf, prompt
            )
        if report.usage and (meter := program.ctx.get(Meter)):
            model = f"{program.name}/{child.role.model or program.model or 'default'}"
            meter.charge(child.parent, model, report.usage, report.cost)
        text = program.credentials.redact(report.text)
        if report.finished and not exit.code:
            return Outcome(TurnEnd("completed"), text)
        cause = report.error or stderr.text().strip() or f"it exited with {exit.code}."
        if exit.code == _NOT_FOUND:
            cause += f". Install it, or set `command` in the row subagent-{program.name}."
        problem = f"{program.name} failed: {program.credentials.redact(cause)}"
        return Outcome(TurnEnd("error", problem, "SUBAGENT_FAILED"), text)

    def _command(self) -> Command:
        program = self._program
        set_up = ["sh", "-c", f'{program.set_up}\nexec "$@"', "sh"]
        own = [*set_up, *program.command, *program.arguments(self._child, self._endpoint.url)]
        argv = with_own_home(program.home_variable, program.name, own)
        variables, env = program.variables(self._endpoint), program.ctx.launch.env
        if program.hide_key:
            direct = env.get("no_proxy") or env.get("NO_PROXY") or "localhost"
            variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{direct},127.0.0.1")
        return Command(argv, self._child.cwd, {**variables, **program.env})
