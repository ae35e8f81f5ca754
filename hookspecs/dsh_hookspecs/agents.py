"""Agents, their inbox and turns, and what goes into their prompt."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypedDict

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_hookspecs import Json, Undo
    from dsh_hookspecs.events import Event
    from dsh_hookspecs.execution import Mode
    from dsh_hookspecs.messages import Message
    from dsh_hookspecs.metering import Budget
    from dsh_hookspecs.models import Section
    from dsh_hookspecs.sessions import Session


class TurnEnd(NamedTuple):
    kind: Literal["completed", "blocked", "max-tokens", "limit", "aborted", "error", "interrupted"]
    message: str = ""
    code: str = ""
    status: int | None = None


class Reject(NamedTuple):
    """Ends the turn in place of its next step."""

    reason: str
    kind: Literal["blocked", "limit"] = "blocked"
    code: str = "REJECTED"


class Choices(TypedDict, total=False):
    """What the user chose for an agent. A missing value, or None, leaves the default.

    A flag that a plugin adds with `cli_options` arrives here too, under its `dest`.
    """

    model: str | None
    """`PROVIDER/ID`."""
    reasoning_effort: str | None
    fallback_model: Sequence[str] | None
    mode: str | None
    plan: bool | None
    permission: Mode | None
    writable: Sequence[str] | None
    """Folders beside the workspace that commands may change."""
    no_network: bool | None
    trust: bool | None
    """Use the project's own hooks and settings for this run, without asking."""
    hooks: Sequence[str] | None
    """The paths of more hook files."""
    verify: str | None
    """A command that must pass before the work counts as done."""
    verify_attempts: int | None
    verify_timeout: float | None
    output_schema: Json | None
    """A JSON Schema that the answer must fit."""
    max_steps: int | None
    max_tokens: int | None
    max_cost: float | None
    max_time: float | None
    budget: Budget | None
    """Limits that it shares with other agents."""
    cleared: bool
    """Whether it replaces a session that the user has just left with `/new`."""


class AgentOptions(NamedTuple):
    """How to start an agent."""

    cwd: str | None = None
    """The workspace. Default: the resumed session's, the parent's or the launch folder."""
    session_id: str | None = None
    resume: bool = False
    """Open the stored session `session_id`, or without one the newest of the folder."""
    parent: Agent | None = None
    seed: Sequence[Event] = ()
    """The events that a new session starts with."""
    choices: Choices = {}  # noqa: RUF012


Target = Literal["next-turn", "next-step"]


class Inbox(Protocol):
    """What waits to enter the conversation. Every change is logged."""

    def put(self, target: Target, message: Message, *, held: bool = False) -> None:
        """Add a message at the end of a queue, or of the held messages."""

    def replace(self, message_id: str, new: Message) -> None:
        """Put a message in the place of a waiting or held one."""

    def pending(self, target: Target) -> Sequence[Message]: ...

    def claim(self, *, new_turn: bool) -> list[Message]:
        """Take all of `next-step` and, for a turn's first step, one of `next-turn`."""

    def discard(self, message_id: str | None = None) -> None:
        """Drop one message, even a held one. Without an id, drop all that are not held."""

    @property
    def held(self) -> Sequence[tuple[Target, Message]]:
        """The user's messages that an interrupt or a restart set aside. They start no turn."""

    def hold(self) -> None:
        """Set the user's waiting messages aside."""

    def release(self, through: str | None = None) -> None:
        """Put the held messages back in their queues: all, or those up to and including an id."""


class Agent(Protocol):
    ctx: Context
    """The agent's scope: what is registered here is seen by it alone, and ends with it."""
    session: Session
    options: AgentOptions
    inbox: Inbox
    cwd: str
    """Where relative paths start. The sandbox stays at the workspace, `session.info.cwd`."""
    status: Literal["idle", "running"]
    resumed: bool

    @property
    def id(self) -> str:
        """That of its session."""

    @property
    def answer(self) -> str:
        """The text of the latest turn's last reply."""

    @property
    def working(self) -> bool:
        """Whether `idle` would wait."""

    def followup(self, message: Message | str) -> Message:
        """Queue a turn of its own, and wake the agent."""

    def steer(self, message: Message | str) -> Message:
        """Queue for the next step, and wake the agent."""

    def inject(self, message: Message | str) -> Message:
        """Queue for the next step without waking the agent."""

    def wake(self) -> None:
        """Start a turn if messages are waiting in the inbox."""

    def cancel(self, end: TurnEnd | None = None, *, keep_inbox: bool = False) -> None:
        """Stop the present turn, which ends as `end` or else as `aborted`.

        Unless the inbox is kept, the user's waiting messages are held and all others dropped.
        """

    def hold(self, stop: Callable[[], object] | None = None) -> Undo:
        """Keep `idle` from returning, while work elsewhere may yet wake this agent.

        `cancel` calls `stop`, unless it keeps the inbox.
        """

    async def idle(self) -> TurnEnd:
        """Wait until no turn runs or waits and nothing holds it. Returns how the last one ended."""

    async def run(self, message: Message | str) -> TurnEnd:
        """`followup`, then `idle`."""

    async def close(self) -> None:
        """End its children, its turn, its scope and its session. Not from inside its own turn."""


class Agents(Protocol):
    @property
    def live(self) -> Mapping[str, Agent]: ...

    async def start(self, options: AgentOptions) -> Agent:
        """An idle agent on a new or resumed session. It lives until it is closed."""


class AgentLoop(Protocol):
    async def run_turn(self, agent: Agent) -> TurnEnd:
        """Take the steps of one turn. The agent opens the turn, and closes what is left open."""


Text = str | Callable[[Agent], str | None]
Fact = Text | Callable[[Agent], Awaitable[str | Mapping[str, str] | None]]
"""A mapping holds several facts by name, each told on its own."""


class SystemPrompt(Protocol):
    def section(self, name: str, text: Text, *, order: int = 100, complete: bool = False) -> Undo:
        """Add to the system prompt; a `complete` section replaces all others.

        A change here costs the provider's whole cache, so what changes belongs in a `fact`.
        """

    def variable(self, name: str, text: Text) -> Undo:
        """Define `{{name}}` for sections that are given as strings."""

    def fact(self, name: str, text: Fact) -> Undo:
        """Tell the model something in a message: once, and again whenever it differs."""

    async def news(self, agent: Agent) -> list[Message]:
        """The facts that the history does not hold as they are now."""

    async def assemble(self, agent: Agent) -> tuple[Section, ...]: ...
