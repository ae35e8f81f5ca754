"""Tools, calls to them, and the verdicts on a call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs import Json, Undo
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.messages import CallBlock, ImageBlock, Message
    from dsh_hookspecs.models import ToolSchema


class ToolCall(NamedTuple):
    """One call of a tool by an agent, with its parsed arguments."""

    id: str
    name: str
    arguments: Json
    agent: Agent
    granted: str | None = None
    """The wider access that was approved for this call alone: a preset, `secrets`,
    `readable:PATH` or `writable:PATH`."""


class ToolResult(NamedTuple):
    """The result of a tool call. Use `result._replace(text=...)` to make a changed copy."""

    text: str
    """What the model reads."""
    value: Any = None
    """The result for scripts and other programs, as a JSON value. It is not logged."""
    error: str | None = None
    """The error code if the call failed, and otherwise None."""
    images: tuple[ImageBlock, ...] = ()
    meta: Json | None = None
    """Data for the apps, such as a diff or an exit code. It is logged but not sent to the model."""
    contexts: tuple[Message, ...] = ()
    """Messages for the model's next step."""
    concludes_turn: bool = False
    """Whether the turn ends after this step, without another request."""
    parts: tuple[ToolResult, ...] = ()
    """The result of each part, if the tool has split the call and they differ from this one."""

    @classmethod
    def failure(cls, message: str, code: str) -> ToolResult:
        """Make the result of a failed call."""
        return cls(f"Error: {message}", error=code)


ToolKind = Literal[
    "read", "search", "edit", "execute", "fetch", "delegate", "think", "switch_mode", "other"
]


class Action(NamedTuple):
    """What one call does, as its tool describes it. Rules, plan mode and the apps rely on this."""

    kind: ToolKind = "other"
    subject: str = ""
    """The text that best tells this call from others, for a heading."""
    paths: tuple[str, ...] = ()
    """The files or folders that it reads or changes, as the model gave them."""
    command: str = ""
    """The shell command that it runs."""
    url: str = ""
    code: str = ""
    """A text to show in full, such as a command, a script or a plan."""
    language: str = ""
    """The language of `code`, such as `bash`, `python` or `markdown`."""
    new_text: str | None = None
    """The text that an edit writes, if known beforehand. A request for approval shows it."""
    old_text: str | None = None
    """The text that `new_text` replaces. None stands for the whole file."""


Split = Callable[[dict[str, Any]], Sequence[tuple[str, dict[str, Any]]]]
"""A function from a call's checked arguments to the name and arguments of each of its parts."""


class Tool(Protocol):
    """Something that the model can call. It is usually made with `@tool`."""

    name: str
    description: str
    parameters: Json
    run: Callable[[ToolCall], Awaitable[ToolResult]]
    concurrent: bool
    """Whether its calls may run at the same time as those of other concurrent tools."""
    read_only: bool
    """Whether it changes no file and starts no command that the model chose."""
    sandboxed: bool
    """Whether it acts only through `fs`, `subprocess` and other tools, so plan mode may run it."""
    replayable: bool
    """Whether a replay may run it again: not if it needs a person, a model or the network.

    A call of the kind `fetch`, `delegate` or `switch_mode` is never run again.
    """
    timeout: float | None
    on_demand: bool
    """Whether requests only list it in a line, and leave its definition out until it is needed."""
    normalize: Callable[[Json], Json] | None
    """Rewrites other forms of the arguments into the declared one, before anything judges them."""
    split: Split | None
    """Lists the simple calls that a call amounts to, such as an `edit` for each hunk of a patch.

    `tools_pre_execute`, `tools_guard`, `tools_post_execute` and `tools_result` get each of them.
    The user is asked, and the tool runs, once for the whole call. An empty list means no parts.
    """
    describe: Callable[[Json], Action]
    """Says what a call would do. The arguments are unchecked, and may be wrong."""


class Allow(NamedTuple):
    """The decision to let a call go on. Guards still check it."""

    call: ToolCall | None = None
    """The call to make instead, with other arguments."""
    approved: bool = False
    """Whether the user's own code has approved the call, so that the user need not be asked."""


class Ask(NamedTuple):
    """The decision to ask the user first. `call` may replace the call with other arguments."""

    reason: str
    call: ToolCall | None = None


class Deny(NamedTuple):
    """The decision to refuse a call. The model reads `reason`."""

    reason: str


Decision = Allow | Ask | Deny


class Tools(Protocol):
    """The service that keeps the tools and runs their calls."""

    def register(self, tool: Tool) -> Undo:
        """Offer a tool in the caller's scope, where it overrides an inherited one of that name."""

    def source(self, name: str, find: Callable[[Agent], Iterable[Tool]]) -> Undo:
        """Add a function that finds tools when they are needed. Registered ones override them."""

    def restrict(self, allow: Collection[str] | None = None, deny: Collection[str] = ()) -> Undo:
        """Hide inherited tools in the caller's scope. A tool must pass every restriction."""

    def available(self, agent: Agent) -> Mapping[str, Tool]:
        """Return the tools that an agent can call, by name."""

    def describe(self, name: str, arguments: Json, agent: Agent | None = None) -> Action:
        """Ask a tool what a call does. For a tool that is not loaded, guess from the arguments."""

    def schemas(self, agent: Agent) -> tuple[ToolSchema, ...]:
        """Return an agent's tools as `tools_offer` gets them: all of them, sorted by name."""

    async def execute(self, call: ToolCall) -> ToolResult:
        """Take one call through the guards and hooks. A failure comes back as a result."""

    async def admit(self, call: ToolCall) -> ToolCall:
        """Check a call as `execute` does, without running it. Raises ToolError if it is denied."""

    async def run_calls(self, agent: Agent, calls: Sequence[CallBlock]) -> list[ToolResult]:
        """Log and run a reply's calls. Concurrent ones overlap, and results stay in order."""
