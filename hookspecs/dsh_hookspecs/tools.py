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
    id: str
    name: str
    arguments: Json
    agent: Agent
    granted: str | None = None
    """A wider sandbox mode that was approved for this call alone."""


class ToolResult(NamedTuple):
    text: str
    """What the model reads."""
    value: Any = None
    """The same for programs, as JSON values. It is not logged."""
    error: str | None = None
    """The code of a failure."""
    images: tuple[ImageBlock, ...] = ()
    meta: Json | None = None
    """Logged for the apps (a diff, an exit code) and never sent to the model."""
    contexts: tuple[Message, ...] = ()
    """Messages for the model's next step."""
    concludes_turn: bool = False

    @classmethod
    def failure(cls, message: str, code: str) -> ToolResult:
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


class Tool(Protocol):
    """Something that the model can call. It is usually made with `@tool`."""

    name: str
    description: str
    parameters: Json
    run: Callable[[ToolCall], Awaitable[ToolResult]]
    concurrent: bool
    """Its calls may overlap with those of other such tools."""
    read_only: bool
    """It changes no file and starts no command of the model's choosing."""
    sandboxed: bool
    """It acts only through `fs`, `subprocess` and other tools, so plan mode can let it run."""
    timeout: float | None
    on_demand: bool
    """Whether its definition may be left out of requests until the model asks for it."""
    describe: Callable[[Json], Action]
    """Says what a call would do. The arguments are unchecked, and may be wrong."""


class Allow(NamedTuple):
    call: ToolCall | None = None
    """The call to make instead, with other arguments."""
    approved: bool = False
    """The user's own code has said yes, so there is no need to ask."""


class Ask(NamedTuple):
    reason: str
    call: ToolCall | None = None


class Deny(NamedTuple):
    reason: str


Decision = Allow | Ask | Deny


class Tools(Protocol):
    def register(self, tool: Tool) -> Undo:
        """Offer a tool in the caller's scope, where it shadows an inherited one of that name."""

    def source(self, name: str, find: Callable[[Agent], Iterable[Tool]]) -> Undo:
        """Offer tools that are only known when asked for. Registered ones win a name."""

    def restrict(self, allow: Collection[str] | None = None, deny: Collection[str] = ()) -> Undo:
        """Mask inherited tools in the caller's scope. Masks intersect."""

    def available(self, agent: Agent) -> Mapping[str, Tool]: ...

    def describe(self, name: str, arguments: Json, agent: Agent | None = None) -> Action:
        """Ask a tool what a call does. For a tool that is not loaded, guess from the arguments."""

    def schemas(self, agent: Agent) -> tuple[ToolSchema, ...]:
        """Sorted by name."""

    async def execute(self, call: ToolCall) -> ToolResult:
        """Take one call through the guards and hooks. A failure comes back as a result."""

    async def admit(self, call: ToolCall) -> ToolCall:
        """Judge a call as `execute` does, without running it. Raises ToolError if it may not."""

    async def run_calls(self, agent: Agent, calls: Sequence[CallBlock]) -> list[ToolResult]:
        """Log and execute a reply's calls. Safe ones overlap; results keep their order."""
