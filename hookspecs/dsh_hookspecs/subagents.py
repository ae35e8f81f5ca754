"""Children that an agent delegates to, and the providers that run them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs import Json, Undo
    from dsh_hookspecs.agents import Agent, TurnEnd
    from dsh_hookspecs.execution import Mode, Policy


class Role(NamedTuple):
    """What kind of child to start. All of it is logged, so that the child can be reopened."""

    name: str = "general-purpose"
    """What the model calls this kind: a provider's name, or a definition's."""
    provider: str = "spawn"
    description: str = ""
    persona: str = ""
    model: str | None = None
    permission: Mode | None = None
    """Its permission preset, which can only be narrower than the parent's."""
    tools: Sequence[str] | None = None
    """Names or glob patterns that select from the parent's tools. None selects all."""
    disallowed_tools: Sequence[str] = ()
    max_steps: int | None = None
    worktree: bool = False
    output_schema: Json | None = None
    reasoning_effort: str | None = None
    """How much its model reasons. Only the providers `spawn` and `fork` use it."""


class Outcome(NamedTuple):
    """The result of a subagent's work on one prompt."""

    end: TurnEnd
    text: str = ""
    """The text of its last reply, even if it failed."""
    value: Any = None
    """The answer that fits `output_schema`."""


class Subagent(Protocol):
    """A child agent that works for a parent, in this process or in another program."""

    id: str
    """A short id that is unique among the children of its parent."""
    label: str
    role: Role
    parent: Agent
    cwd: str
    """Where it works: in its parent's folder, or in a worktree of its own."""
    session_id: str | None
    """The provider's name for the conversation. The provider sets it, and it is logged."""
    agent: Agent | None
    """Its `Agent`, while it runs in this process."""
    in_background: bool
    """Whether its parent goes on working while it runs."""

    @property
    def status(self) -> Literal["running", "idle"]:
        """Whether it is working now."""

    def policy(self) -> Policy:
        """Return the widest policy that it may have now: its parent's, narrowed by its role."""

    def send(self, text: str) -> None:
        """Send it a message, which wakes it if it is idle. Its parent gets the result."""

    def interrupt(self) -> None:
        """Stop its present work. It can be sent another message."""


class Conversation(Protocol):
    """A provider's open conversation with one subagent."""

    async def run(self, prompt: str) -> Outcome:
        """Work on a prompt until there is an answer. Cancelling this must stop the work."""

    def steer(self, text: str) -> bool:
        """Add a message to the current `run`. Return False to have it sent in a later `run`."""


class SubagentProvider(Protocol):
    """One way to run subagents, such as in this process or in another coding agent."""

    @property
    def name(self) -> str:
        """The name by which a `Role` selects it."""

    @property
    def description(self) -> str:
        """A few words that tell the model when to choose it. If empty, the model is not told."""

    def open(self, child: Subagent) -> AbstractAsyncContextManager[Conversation]:
        """Start a conversation, or resume the one that `child.session_id` names.

        The block is left whenever the child has nothing more to do. The child must get no more
        than `child.policy()` allows. Raise `DshError` for a role that cannot be honoured.
        """


class Subagents(Protocol):
    """The service that starts subagents through their providers."""

    def register(self, provider: SubagentProvider) -> Undo:
        """Add a provider of subagents in the caller's scope."""

    def children(self, parent: Agent) -> Sequence[Subagent]:
        """Return all the subagents in a parent's log, including those from before a resume."""

    async def run(self, parent: Agent, role: Role, label: str, prompt: str) -> Outcome:
        """Start a subagent and wait for its outcome, even a failure. Only limits raise errors."""

    def start(self, parent: Agent, role: Role, label: str, prompt: str) -> Subagent:
        """Start a child in the background. The parent is not idle until it has the answer."""
