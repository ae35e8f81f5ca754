"""Histories in the form that one model receives, which are encoded once and then only extended."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable

from dsh_hookspecs import Json
from dsh_hookspecs.messages import (
    Block,
    CallBlock,
    ImageBlock,
    Message,
    ReasoningBlock,
    ResultBlock,
    TextBlock,
)
from dsh_hookspecs.models import Header, Route
from dsh_plugins.kit import json

NO_IMAGES = "[An image is left out here, since this model does not accept images.]"
BEFORE_MORE_INPUT = "I have the results."
"""Stands between a result and more input, since templates count no call or result as a turn."""


class EncodedHistory(ABC):
    """A history in the form that one model receives. Messages are only ever added."""

    def __init__(self, header: Header, route: Route) -> None:
        self.route, self.model = route, header.config.name
        self.encoded = bytearray()
        self.images = 0
        tools = [(tool.name, tool.description, tool.parameters) for tool in header.tools]
        self.binds = route.compat("signaturesBind", "claude" in route.model.id.lower())
        self.prefix = zlib.crc32(json.dumps([header.system, tools]))
        """A checksum of the history so far. Claude refuses a signature made for another one."""
        self._renamed: dict[str, str] = {}

    @abstractmethod
    def add(self, message: Message) -> None: ...

    def put(self, item: Json) -> None:
        if self.encoded:
            self.encoded += b","
        self.encoded += json.dumps(item)

    def replay(self, message: Message, block: TextBlock | ReasoningBlock | CallBlock) -> Json:
        """Return the data that this model left in a block. Other models would refuse it."""
        if not block.replay or message.source != self.model:
            return {}
        kept: Json = json.loads(block.replay).get(self.route.provider.api, {})
        return kept

    def call_id(self, message: Message, call: CallBlock) -> str:
        """Return a call's id. Another model's id is changed to a form that all accept."""
        if self.route.compat("shortCallIds"):  # Mistral takes exactly nine letters and digits
            if not re.fullmatch(r"[a-zA-Z0-9]{9}", call.id):
                self._renamed[call.id] = f"{zlib.crc32(json.dumps(call.id)):09x}"
        elif message.source != self.model and not re.fullmatch(r"[\w-]{1,40}", call.id, re.ASCII):
            self._renamed[call.id] = f"call_{message.id[:16]}_{zlib.crc32(call.id.encode()):x}"
        return self._renamed.get(call.id, call.id)

    def results(self, message: Message) -> list[tuple[str, ResultBlock]]:
        blocks = (block for block in message.content if isinstance(block, ResultBlock))
        return [(self._renamed.get(block.call_id, block.call_id), block) for block in blocks]

    def parts(self, blocks: Iterable[Block]) -> list[str | ImageBlock]:
        """Return the texts and images that the model can take, leaving out blank texts."""
        parts: list[str | ImageBlock] = []
        for block in blocks:
            if isinstance(block, TextBlock | ResultBlock) and block.text.strip():
                parts.append(block.text)
            if isinstance(block, ImageBlock):
                self.images += self.route.model.images
                parts.append(block if self.route.model.images else NO_IMAGES)
            elif isinstance(block, ResultBlock):
                parts += self.parts(block.images)
        return parts


class TurnHistory(EncodedHistory):
    """With `strictRoles`, neighbouring inputs share a message, and none follows a result.

    Many chat templates demand that the user and the assistant take turns in this way.
    """

    def __init__(self, header: Header, route: Route) -> None:
        super().__init__(header, route)
        self.open_input: list[str | ImageBlock] = []
        """The parts of the user's last message, which can grow until the assistant replies."""
        self._has_answered = True

    @abstractmethod
    def user_item(self, parts: list[str | ImageBlock]) -> Json: ...

    @abstractmethod
    def assistant_text_item(self, text: str) -> Json:
        """Return an assistant's message that has only this text."""

    def add_input(self, parts: list[str | ImageBlock]) -> None:
        is_strict = self.route.compat("strictRoles")
        if parts and is_strict and not self._has_answered:
            self.put(self.assistant_text_item(BEFORE_MORE_INPUT))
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
