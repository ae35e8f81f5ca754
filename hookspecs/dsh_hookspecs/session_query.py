"""Searching and inspecting stored sessions, and rewinding their files and conversation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs.messages import Message
    from dsh_hookspecs.models import Header, Usage
    from dsh_hookspecs.sessions import Session, SessionInfo


class Summary(NamedTuple):
    """A stored session, as a list shows it."""

    info: SessionInfo
    title: str
    """The name that it was given, else the start of the user's first message, else empty."""
    updated_at: int
    turns: int


class Hit(NamedTuple):
    """One search result. `seq` is the number of the event that matched."""

    session: Summary
    seq: int
    excerpt: str


class LoggedRequest(NamedTuple):
    """A request to the model, rebuilt from the log."""

    turn: int
    step: int
    header: Header
    messages: Sequence[Message]


class Share(NamedTuple):
    """The tokens and money that one source used over all requests, estimated from its size."""

    kind: Literal["section", "schema", "context", "user", "reply", "result", "side", "subagent"]
    name: str
    plugin: str
    """The row that added it, where the log says so."""
    tokens: int
    usd: float | None
    """None where a model has no known price."""


class CacheMiss(NamedTuple):
    """A request that could not reuse the provider's cache of the one before it, and why."""

    turn: int
    step: int
    cause: str
    plugin: str
    tokens: int
    """About how many tokens of the request before could not be used again."""


class Breakdown(NamedTuple):
    """The cost of a session, split by source."""

    requests: int
    usage: Usage
    usd: float | None
    shares: Sequence[Share]
    """The largest first. Their tokens add up to the input and output of `usage`."""
    misses: Sequence[CacheMiss]


class SessionQuery(Protocol):
    """The service for stored sessions, which may also be open. It raises `SessionError`."""

    async def list(
        self, cwd: str | None = None, *, limit: int | None = None, subagents: bool = False
    ) -> Sequence[Summary]:
        """Return the sessions of one folder, or of all, with the most recently written first."""

    async def search(
        self, query: str, cwd: str | None = None, *, id: str | None = None, limit: int = 20
    ) -> Sequence[Hit]:
        """Find text that has all the words: one hit per session, or all in the session `id`."""

    def rename(self, id: str, title: str) -> None:
        """Give a session a title."""

    async def delete(self, id: str) -> None:
        """Remove a session with its subagents. One that is open raises SESSION_IN_USE."""

    def fork(self, id: str, turn: int | None = None) -> SessionInfo:
        """Copy a session up to and including `turn` (default: the last that ended)."""

    async def export(self, id: str, format: Literal["markdown", "jsonl", "html"]) -> str:
        """Return a whole session as the text of a file in the given format."""

    async def request(self, id: str, turn: int, step: int) -> LoggedRequest:
        """Rebuild the request that the model was sent in one step."""

    async def cost(self, id: str) -> Breakdown:
        """Break a session's cost down by source, with its subagents and each cache miss."""


class FileChange(NamedTuple):
    """One file that an agent added, changed or deleted."""

    path: str
    """Relative to the workspace."""
    kind: Literal["added", "changed", "deleted"]
    diff: str
    """A unified diff with keys redacted. It is empty for binary and `.env` files."""


class Rewound(NamedTuple):
    """The outcome of a rewind, or of undoing one."""

    turn: int
    prompt: str
    """What the user said in that turn, for an app to offer again."""
    restored: Sequence[str]
    left: Sequence[str]
    """A sentence for each change that was not undone, with the reason."""
    kept_in: str = ""
    """A folder with each file as it was just before, if any was replaced or removed."""


class Checkpoints(Protocol):
    """The service that records an agent's changes to the workspace and can undo them."""

    async def changes(self, id: str, turn: int | None = None) -> Sequence[FileChange]:
        """Return the files that the agent changed in one turn, or in all turns."""

    async def rewind(
        self, session: Session, turn: int | None = None, *, force: bool = False
    ) -> Rewound:
        """Restore the files and the conversation to the start of a turn (default: the last).

        Unless forced, a file that was edited since raises REWIND_CONFLICT, with nothing changed.
        """

    async def undo(self, session: Session, *, force: bool = False) -> Rewound:
        """Undo the last rewind."""

    async def forget(self, cwd: str) -> None:
        """Delete the saved copies of the files of a workspace that is being thrown away."""
