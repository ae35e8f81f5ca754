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
        """Shared by histories of which one only extends the other; a weak key for caches."""

    def since(self, start: int) -> Sequence[Message]:
        """The messages from an index on, at a cost that does not depend on those before."""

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
    """The events with a lower `seq` were copied from another session, and paid for there."""
    profile: str | None = None
    """The command that started it."""


class Session(Protocol):
    """A log that is open for writing, with the state that follows from it."""

    ctx: Context
    """Its owner: hooks about this session go to that scope."""
    info: SessionInfo
    turn: int
    step: int
    in_turn: bool

    @property
    def id(self) -> str: ...

    @property
    def events(self) -> Sequence[Event]:
        """Every event so far but `assistant/chunk`, which only the file keeps."""

    @property
    def history(self) -> History: ...

    @property
    def header(self) -> Header | None: ...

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
        """Write the surface event that fits the message's role, with more data if given."""

    def request(self, header: Header) -> Request:
        """Log what is new in the header, and return the request that the log now stands for."""

    def end_step(self) -> None:
        """Answer every call that has no result yet, and close the open step, if any."""

    def end_turn(self, end: TurnEnd) -> None:
        """Close the open step and the open turn, if any."""

    async def flush(self) -> None:
        """Return once all that was appended would survive a power cut."""

    def close(self) -> None: ...


class Sessions(Protocol):
    """Stored sessions. One that is opened belongs to the caller, and closes when that unloads."""

    def create(
        self,
        cwd: str,
        *,
        id: str | None = None,
        parent: str | None = None,
        origin: str | None = None,
        seed: Sequence[Event] = (),
    ) -> Session:
        """Start a log. `seed` is the beginning of another one, for a fork; each `seq` is kept."""

    def open(self, id: str) -> Session:
        """Lock a log, mend a torn tail and close what a crash left open."""

    def find(self, id: str) -> SessionInfo:
        """Raises SESSION_NOT_FOUND."""

    def list(self, cwd: str | None = None) -> Iterator[SessionInfo]:
        """The sessions of one folder or of all, the last written first."""

    def read(self, info: SessionInfo) -> Iterator[Event]:
        """Every whole event of a log. This takes no lock and changes nothing."""

    def follow(self, info: SessionInfo) -> Callable[[], Iterator[Event]]:
        """Each call of the result reads on from where the last one stopped."""

    def in_use(self, info: SessionInfo) -> bool:
        """Whether it is open for writing, in this process or another."""
