"""Derives state from a session, reading only what is new each time."""

from collections.abc import Callable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from dsh_hookspecs.events import Event
from dsh_hookspecs.messages import Message
from dsh_hookspecs.sessions import History, Session

T = TypeVar("T")


class EventFold(Generic[T]):
    """Keeps one state per session. `start` makes it, and `update` changes it for each event."""

    def __init__(self, start: Callable[[], T], update: Callable[[T, Event], None]) -> None:
        self._start, self._update = start, update
        self._states: WeakKeyDictionary[Session, tuple[T, int]] = WeakKeyDictionary()

    def __call__(self, session: Session) -> T:
        state, seen = self._states.get(session) or (self._start(), 0)
        for event in session.events[seen:]:
            self._update(state, event)
        self._states[session] = state, len(session.events)
        return state


class HistoryFold(Generic[T]):
    """Keeps such a state over the messages that the model sees, anew after each compaction."""

    def __init__(self, start: Callable[[], T], update: Callable[[T, Message], None]) -> None:
        self._start, self._update = start, update
        self._states: WeakKeyDictionary[object, tuple[T, int]] = WeakKeyDictionary()

    def __call__(self, history: History) -> T:
        known = self._states.get(history.lineage)
        state, seen = known if known and known[1] <= len(history) else (self._start(), 0)
        for message in history.since(seen):
            self._update(state, message)
        self._states[history.lineage] = state, len(history)
        return state
