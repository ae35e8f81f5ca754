"""Agents, their inbox and turns, and what goes into their prompt."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypedDict

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_hookspecs import Json, Undo
    from dsh_hookspecs.events import Event, Verified
    from dsh_hookspecs.execution import Mode
    from dsh_hookspecs.messages import Message
    from dsh_hookspecs.metering import Budget
    from dsh_hookspecs.models import Section
    from dsh_hookspecs.sessions import Session


class TurnEnd(NamedTuple):
    """How a turn ended. Unless it completed, `message` and `code` say why."""

    kind: Literal["completed", "blocked", "max-tokens", "limit", "aborted", "error", "interrupted"]
    message: str = ""
    code: str = ""
    status: int | None = None
    """The HTTP status, if a failed model request ended the turn."""


class Reject(NamedTuple):
    """A listener's refusal of the next step. It ends the turn, with `reason` as the message."""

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
    readable: Sequence[str] | None
    """Files and folders in the user's home that commands may read."""
    reveal_secrets: bool | None
    """Show the real values in `.env` files and inside variables, and not masks."""
    no_network: bool | None
    trust: bool | None
    """Use the project's own hooks and settings for this run, without asking."""
    hooks: Sequence[str] | None
    """The paths of more hook files."""
    verify: str | None
    """A command that must pass before the work counts as done."""
    verify_attempts: int | None
    verify_timeout: float | None
    protect: Sequence[str] | None
    """Paths and patterns that have their original content while `verify` runs."""
    protect_from: str | None
    """A folder that holds the content for `protect`, in place of the workspace's own."""
    best_of: int | None
    """How many attempts work on each turn at once, in copies. The first that passes is applied."""
    escalate: Sequence[str] | None
    """The models that start afresh, one after another, when no attempt passes."""
    own_project: bool | None
    """Whether a subagent takes instructions and skills only from its own folder's project."""
    attempt: int | None
    """The number of the attempt that this subagent makes for `best_of` or `escalate`."""
    output_schema: Json | None
    """A JSON Schema that the answer must fit."""
    max_steps: int | None
    max_tokens: int | None
    max_cost: float | None
    max_time: float | None
    budget: Budget | None
    """Limits that it shares with other agents."""
    checkpoints: bool
    """False takes no checkpoints, for an agent that works in a copy which will be thrown away."""
    unattended: bool
    """Whether it is closed after its answer. It is then reminded once of jobs that still run."""
    worktree: bool | None
    """Start a new session in a git worktree of its own."""
    trial: bool
    """Whether it starts only to be inspected. It gets no message and its session is not kept, so
    plugins should start no hook or server for it."""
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
    """The messages that wait to enter an agent's conversation. Every change is logged."""

    def put(self, target: Target, message: Message, *, held: bool = False) -> None:
        """Add a message at the end of a queue, or of the held messages."""

    def replace(self, message_id: str, new: Message) -> None:
        """Put a message in the place of a waiting or held one."""

    def pending(self, target: Target) -> Sequence[Message]:
        """Return the messages that wait in one queue, oldest first."""

    def claim(self, *, new_turn: bool) -> list[Message]:
        """Remove and return all of `next-step` and, for a new turn, the first of `next-turn`."""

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
    """A model that works in one session, with its own tools, prompt and inbox."""

    ctx: Context
    """The agent's scope. What is registered here applies to this agent only, and ends with it."""
    session: Session
    options: AgentOptions
    inbox: Inbox
    cwd: str
    """The folder where relative paths start. The sandbox stays at `session.info.cwd`."""
    status: Literal["idle", "running"]
    resumed: bool

    @property
    def id(self) -> str:
        """The id of its session."""

    @property
    def answer(self) -> str:
        """The text of the latest turn's last reply."""

    @property
    def working(self) -> bool:
        """Whether a turn is running or waiting, or a `hold` is active."""

    def followup(self, message: Message | str) -> Message:
        """Queue a message that starts a turn of its own, and wake the agent."""

    def steer(self, message: Message | str) -> Message:
        """Queue a message for the next step, and wake the agent."""

    def inject(self, message: Message | str) -> Message:
        """Queue a message for the next step, without waking the agent."""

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
        """Wait until the agent is no longer `working`, and return how its last turn ended."""

    async def run(self, message: Message | str) -> TurnEnd:
        """Send a message with `followup`, wait until the agent is idle, and return the ending."""

    async def close(self) -> None:
        """Stop the agent and its children, and close its session. Do not call it from its turn."""


class Agents(Protocol):
    """The service that starts agents and keeps track of the open ones."""

    @property
    def live(self) -> Mapping[str, Agent]:
        """The open agents, by id."""

    async def start(self, options: AgentOptions) -> Agent:
        """Start an idle agent on a new or resumed session. It stays open until it is closed."""


class AgentLoop(Protocol):
    """The service that alternates model requests and tool calls. A plugin can replace it."""

    async def run_turn(self, agent: Agent) -> TurnEnd:
        """Take the steps of one turn. The agent opens the turn, and closes what is left open."""


class Verifier(Protocol):
    """The service in the scope of an agent that has the choice `verify`."""

    async def check(self, agent: Agent) -> Verified:
        """Run the command once, with the protected paths in place. The result is not logged."""


Text = str | Callable[[Agent], str | None]
Fact = Text | Callable[[Agent], Awaitable[str | Mapping[str, str] | None]]
"""The text of a fact, or a function that gives it. A mapping holds several facts by name."""


class SystemPrompt(Protocol):
    """The service that builds the system prompt and tells the model about facts that change."""

    def section(self, name: str, text: Text, *, order: int = 100, complete: bool = False) -> Undo:
        """Add a section to the system prompt. A `complete` section replaces all the others.

        Changing a section empties the provider's prompt cache, so use `fact` for what changes.
        """

    def variable(self, name: str, text: Text) -> Undo:
        """Define the text that replaces `{{name}}` in sections that are given as strings."""

    def fact(self, name: str, text: Fact) -> Undo:
        """Tell the model something in a message: once, and again whenever it differs."""

    async def news(self, agent: Agent) -> list[Message]:
        """Return a message for each fact that is new or has changed since the model was told."""

    async def assemble(self, agent: Agent) -> tuple[Section, ...]:
        """Return the sections of an agent's system prompt, in order."""
