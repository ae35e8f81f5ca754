"""The messages that a model sees, as a value that is cheap to extend."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from dsh_hookspecs.messages import ImageBlock, Message, ResultBlock


class _Lineage:
    def __init__(self, messages: Iterable[Message]) -> None:
        self.messages = list(messages)


class Messages:
    """An immutable `History`. Longer ones share its list, so adding a message copies nothing."""

    __slots__ = ("_length", "lineage")

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.lineage = _Lineage(messages)
        self._length = len(self.lineage.messages)

    def plus(self, message: Message) -> Messages:
        if self._length < len(self.lineage.messages):
            return Messages([*self, message])
        self.lineage.messages.append(message)
        longer = Messages.__new__(Messages)
        longer.lineage, longer._length = self.lineage, self._length + 1
        return longer

    def since(self, start: int) -> list[Message]:
        return self.lineage.messages[start : self._length]

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Message]:
        return islice(self.lineage.messages, self._length)


def images_of(message: Message) -> tuple[ImageBlock, ...]:
    """Return a message's images, with those in its tool results."""
    own = (block for block in message.content if isinstance(block, ImageBlock))
    results = (block for block in message.content if isinstance(block, ResultBlock))
    return (*own, *(image for result in results for image in result.images))
