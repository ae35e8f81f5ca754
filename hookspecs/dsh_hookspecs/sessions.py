"""The session log: the one record from which every request is derived."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_hookspecs import Json
    from dsh_hookspecs.agents import TurnEnd
    from dsh_hookspecs.events import Event
    from dsh_hookspecs.messages import Message
    from dsh_hookspecs.models import Header, Request
    from dsh_hookspecs.payloads import Payload

_P = TypeVar("_P", bound="Payload")


class History(Protocol):
    """The messages that a model sees, as they stood at one moment."""

    @property
    def lineage(self) -> object:
        """A weak key for caches, which stays the same for as long as the history only grows."""

    def since(self, start: int) -> Sequence[Message]:
        """Return the messages from index `start` on, without reading the earlier ones."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Message]: ...


class SessionInfo(NamedTuple):
    """The first line of a log, and where the log is."""

    id: str
    path: Path
    cwd: str
    created_at: int
    parent: str | None = None
    origin: str | None = None
    """Why there is a parent: `fork` or `subagent`."""
    seed_length: int = 0
    """How many events were copied from another session, where their cost is counted."""
    profile: str | None = None
    """The command that started it."""


class Session(Protocol):
    """A log that is open for writing, with the state that follows from it."""

    ctx: Context
    """The context that owns it. Hooks about this session are called in that scope."""
    info: SessionInfo
    turn: int
    step: int
    in_turn: bool

    @property
    def id(self) -> str:
        """The session's id."""

    @property
    def events(self) -> Sequence[Event]:
        """Every event so far, except for `assistant/chunk`, which only the file keeps."""

    @property
    def history(self) -> History:
        """The messages that the next request would send."""

    @property
    def header(self) -> Header | None:
        """The model, system prompt and tools of the latest request, if there was one."""

    def last(self, kind: type[_P]) -> _P | None:
        """Return the data of the newest event of a type, such as `events.PlanMode`."""

    def log(self, payload: Payload) -> Event:
        """Write an event, and call the hook `session_event`."""

    def latest(self, type: str) -> Json | None:
        """Do the same as `last`, for a type that has no class."""

    def append(self, type: str, data: Json, *, ignorable: bool = False) -> Event:
        """Do the same as `log`, for a type that has no class. It must be `ignorable`."""

    def has_call(self, call_id: str) -> bool:
        """Say whether the model has used this id for a call."""

    def append_message(self, message: Message, **data: object) -> Event:
        """Add a message to the history, as the event type for its role, with any extra `data`."""

    def request(self, header: Header) -> Request:
        """Log any change to the header, and return the request that follows from the log."""

    def note_output(self, call_id: str, output: str) -> None:
        """Remember what a call has printed, for the result that `end_step` gives if it has none."""

    def end_step(self) -> None:
        """Answer every call that has no result yet, and close the open step, if any."""

    def end_turn(self, end: TurnEnd) -> None:
        """Close the open step and the open turn, if any."""

    async def flush(self) -> None:
        """Wait until everything that was logged is safely on disk."""

    def close(self) -> None:
        """Close the log and release its lock."""


class Sessions(Protocol):
    """The service that stores session logs. An open one closes when the calling plugin unloads."""

    def create(
        self,
        cwd: str,
        *,
        id: str | None = None,
        parent: str | None = None,
        origin: str | None = None,
        seed: Sequence[Event] = (),
        temporary: bool = False,
    ) -> Session:
        """Start a new log. For a fork, `seed` holds the first events of another one.

        A `temporary` log is never listed or found, and is deleted when the caller unloads.
        """

    def open(self, id: str) -> Session:
        """Lock a log for writing, repair a half-written last line, and end a crashed turn."""

    def find(self, id: str) -> SessionInfo:
        """Look a session up by id. Raises `SessionError` (SESSION_NOT_FOUND)."""

    def list(self, cwd: str | None = None) -> Iterator[SessionInfo]:
        """Yield the sessions of one folder, or of all, with the most recently written first."""

    def read(self, info: SessionInfo) -> Iterator[Event]:
        """Yield every complete event of a log. This takes no lock and changes nothing."""

    def follow(self, info: SessionInfo) -> Callable[[], Iterator[Event]]:
        """Return a function that yields the events that were written since it was last called."""

    def in_use(self, info: SessionInfo) -> bool:
        """Say whether a log is open for writing, in this process or another."""
