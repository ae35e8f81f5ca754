"""The conversation, in one shape for every model protocol."""

from __future__ import annotations

import os
from typing import Literal

import attrs


@attrs.frozen
class TextBlock:
    """Text that the user or the model wrote."""

    text: str
    replay: str = ""
    """What a protocol must send back with this block (a signature, say), in its own encoding."""


@attrs.frozen
class ReasoningBlock:
    """The model's reasoning before it answered."""

    text: str
    replay: str = ""


@attrs.frozen
class ImageBlock:
    """An image, with a media type such as `image/png`."""

    media_type: str
    data: str = attrs.field(repr=False)
    """The image's bytes in Base64."""


@attrs.frozen
class CallBlock:
    """A tool call that the model asked for."""

    id: str
    name: str
    arguments: str
    """The arguments as the model wrote them, which are not always valid JSON."""
    replay: str = ""


@attrs.frozen
class ResultBlock:
    """The result of the tool call whose id is `call_id`."""

    call_id: str
    text: str
    is_error: bool = False
    images: tuple[ImageBlock, ...] = ()


Block = TextBlock | ReasoningBlock | ImageBlock | CallBlock | ResultBlock


@attrs.frozen
class Message:
    """One message of a conversation, made of blocks."""

    role: Literal["user", "assistant", "tool"]
    content: tuple[Block, ...]
    source: str
    """Who wrote it: `user`, `PROVIDER/MODEL` for a reply, or the name of a tool or plugin."""
    id: str = attrs.field(factory=lambda: os.urandom(8).hex())

    @classmethod
    def user(cls, text: str, source: str = "user") -> Message:
        """Make a text message with the role `user`. A plugin gives its own name as `source`."""
        return cls("user", (TextBlock(text),), source)

    @property
    def text(self) -> str:
        """The text of its text and result blocks."""
        return "".join(b.text for b in self.content if isinstance(b, TextBlock | ResultBlock))

    @property
    def reasoning(self) -> str:
        """The text of its reasoning blocks."""
        return "".join(block.text for block in self.content if isinstance(block, ReasoningBlock))

    @property
    def calls(self) -> list[CallBlock]:
        """The tool calls in it."""
        return [block for block in self.content if isinstance(block, CallBlock)]
