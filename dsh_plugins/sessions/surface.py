"""The messages that the model sees, as a list in which replacing costs no more than appending."""

from collections.abc import Sequence

from dsh_hookspecs.messages import Message
from dsh_plugins.kit.history import Messages


class Surface:
    def __init__(self) -> None:
        self._slots: list[Message | None] = []
        self._places: dict[str, int] = {}
        self._history: Messages | None = None

    @property
    def history(self) -> Messages:
        if self._history is None:
            self._history = Messages(filter(None, self._slots))
        return self._history

    def __contains__(self, id: str) -> bool:
        return id in self._places

    def add(self, message: Message, replaces: Sequence[str]) -> None:
        """Put a message at the end, or in place of the span between two ids."""
        if replaces:
            self._replace(replaces, message)
            return
        self._places[message.id] = len(self._slots)
        self._slots.append(message)
        if self._history is not None:
            self._history = self._history.plus(message)

    def span(self, replaces: Sequence[str]) -> slice:
        """Find the slots from one message to another. Raises ValueError if there are none."""
        first, last = (self._places.get(id, -1) for id in replaces)
        if not 0 <= first <= last:
            raise ValueError(f"{replaces} is not a span of the history")
        return slice(first, last + 1)

    def within(self, replaces: Sequence[str]) -> list[Message]:
        return [message for message in self._slots[self.span(replaces)] if message]

    def _replace(self, replaces: Sequence[str], message: Message) -> None:
        span = self.span(replaces)
        for old in self.within(replaces):
            self._places.pop(old.id, None)
        self._slots[span] = [message] + [None] * (span.stop - span.start - 1)
        self._places[message.id] = span.start
        self._history = None
        if len(self._slots) > 2 * len(self._places):
            self._slots = list(self.history)
            self._places = {kept.id: place for place, kept in enumerate(self.history)}
