"""A history in which the user and the assistant can take turns, as many chat templates demand."""

from abc import abstractmethod

from dsh_hookspecs import Json
from dsh_hookspecs.messages import ImageBlock
from dsh_hookspecs.models import Header, Route
from dsh_plugins.kit import json
from dsh_plugins.models.protocols.wire import BEFORE_MORE_INPUT, EncodedHistory


class TurnHistory(EncodedHistory):
    """With `strictRoles`, neighbouring inputs share a message, and none follows a result."""

    def __init__(self, header: Header, route: Route) -> None:
        super().__init__(header, route)
        self.open_input: list[str | ImageBlock] = []
        """The parts of the user's last message, which can grow until the assistant replies."""
        self._has_answered = True

    @abstractmethod
    def user_item(self, parts: list[str | ImageBlock]) -> Json: ...

    @abstractmethod
    def said_item(self, text: str) -> Json:
        """Return an assistant's message that has only this text."""

    def add_input(self, parts: list[str | ImageBlock]) -> None:
        is_strict = self.route.compat("strictRoles")
        if parts and is_strict and not self._has_answered:
            self.put(self.said_item(BEFORE_MORE_INPUT))
            self._has_answered = True
        self.open_input += parts
        if not is_strict:
            self._close_input()

    def begin_reply(self, *, has_calls: bool) -> None:
        self._close_input()
        self._has_answered = not has_calls

    def pieces(self) -> list[bytes | bytearray]:
        last = self.encoded_input()
        return [self.encoded, b"," if last and self.encoded else b"", last]

    def encoded_input(self) -> bytes:
        return json.dumps(self.user_item(self.open_input)) if self.open_input else b""

    def _close_input(self) -> None:
        if self.open_input:
            self.put(self.user_item(self.open_input))
            self.open_input = []
