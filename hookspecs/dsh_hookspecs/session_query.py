"""Searching and inspecting stored sessions, and rewinding their files and conversation."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from pathlib import Path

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
    """A unified diff with keys redacted. It is empty for binary, very large and secret files."""
    shared: bool = False
    """Whether someone else edited the file too, so that the diff may hold the user's edits."""
    no_copy: str = ""
    """Why its earlier content cannot be restored, such as "very large". Empty if it can."""
    assumed: bool = False
    """Whether it is listed only because it changed while one of the agent's commands ran.

    The user may have saved it at that time, so an app should not present it as surely the agent's.
    """


class PlannedChange(NamedTuple):
    """One path that a rewind will change."""

    path: str
    """Relative to the workspace."""
    action: Literal["restore", "recreate", "remove", "move"]
    """`restore` replaces what is there, and `recreate` brings back what was deleted."""
    to: str = ""
    """The path that a `move` takes it back to."""


class RewindPreview(NamedTuple):
    """What a rewind, or the undoing of one, would do."""

    turn: int
    prompt: str
    """What the user said in that turn."""
    changes: Sequence[PlannedChange]
    """Every path that will change, including those in `conflicts`."""
    conflicts: Sequence[str]
    """The paths that someone else has edited too. Each must be named in `force` or `keep`."""
    left: Sequence[str]
    """A sentence for each change that will not be undone, with the reason."""
    assumed: Sequence[str] = ()
    """The files in `changes` that count as the agent's only because its command was running.

    The user may have saved one at that time, so an app should point them out.
    """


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
    assumed: Sequence[str] = ()
    """The restored files that the user may have saved while a command of the agent ran."""


class Checkpoints(Protocol):
    """The service that records an agent's changes to the workspace and can undo them."""

    async def changes(self, id: str, turn: int | None = None) -> Sequence[FileChange]:
        """Return the files that the agent changed in one turn, or in all turns.

        This includes what a running or crashed turn has done so far. For a subagent that shares
        its parent's workspace, it is all that the subagent changed, whatever `turn` is.
        """

    async def preview(
        self,
        session: Session,
        turn: int | None = None,
        *,
        undo: bool = False,
        force: Collection[str] | bool = (),
        keep: Collection[str] = (),
    ) -> RewindPreview:
        """Say what `rewind`, or with `undo` what `undo`, would do. No file is changed."""

    async def rewind(
        self,
        session: Session,
        turn: int | None = None,
        *,
        force: Collection[str] | bool = (),
        keep: Collection[str] = (),
    ) -> Rewound:
        """Restore the files and the conversation to the start of a turn (default: the last).

        A path in `force` goes back although someone else edited it, and one in `keep` stays as it
        is. Any other conflict raises REWIND_CONFLICT, with nothing changed. An app passes the
        `conflicts` that it has shown to the user; True stands for the conflicts as they are now.
        """

    async def undo(
        self, session: Session, *, force: Collection[str] | bool = (), keep: Collection[str] = ()
    ) -> Rewound:
        """Undo the last rewind, also one that was killed before it had finished."""

    async def revert(self, session: Session, path: str, turn: int | None = None) -> Sequence[str]:
        """Restore one file whole to its state before the agent's changes, or before one turn's.

        `path` is as `changes` lists it, and may be a binary or a secret file. If the file has been
        changed in any other way since, this raises APPLY_CONFLICT. If its earlier state has no
        copy, it raises CANNOT_REVERT. Nothing is changed in either case.
        Like `apply_changes`, it is recorded in a turn, so a rewind takes it back.
        Returns the paths that changed, which are two if the file had to be moved back.
        """

    async def apply_changes(
        self,
        session: Session,
        origin: Path,
        result: Path,
        paths: Sequence[str],
        *,
        prompt: str = "",
        answer: str = "",
    ) -> Sequence[str]:
        """Make `paths` in the session's workspace as they are in the folder `result`.

        `origin` is a folder with the state from which `result` was made. If the workspace has
        since changed at one of the paths, this raises APPLY_CONFLICT, with nothing changed.
        The changes join the running turn. If there is none, they become a turn of their own,
        with `prompt` and `answer` as its messages. Either way, a rewind takes them back.
        Returns the paths that changed.
        """

    async def forget(self, cwd: str) -> None:
        """Delete the saved copies of the files of a workspace that is being thrown away."""
