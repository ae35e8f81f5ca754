"""The conversation, in one shape for every model protocol."""

from __future__ import annotations

import os
from typing import Literal

import attrs


@attrs.frozen
class TextBlock:
    text: str
    replay: str = ""
    """What a protocol must send back with this block (a signature, say), in its own encoding."""


@attrs.frozen
class ReasoningBlock:
    text: str
    replay: str = ""


@attrs.frozen
class ImageBlock:
    media_type: str
    data: str = attrs.field(repr=False)
    """Base64."""


@attrs.frozen
class CallBlock:
    id: str
    name: str
    arguments: str
    """As the model wrote them, so not always valid JSON."""
    replay: str = ""


@attrs.frozen
class ResultBlock:
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[ImageBlock, ...] = ()


Block = TextBlock | ReasoningBlock | ImageBlock | CallBlock | ResultBlock


@attrs.frozen
class Message:
    role: Literal["user", "assistant", "tool"]
    content: tuple[Block, ...]
    source: str
    """`user` for a person's words, `PROVIDER/MODEL` for a reply, else the tool or plugin."""
    id: str = attrs.field(factory=lambda: os.urandom(8).hex())

    @classmethod
    def user(cls, text: str, source: str = "user") -> Message:
        return cls("user", (TextBlock(text),), source)

    @property
    def text(self) -> str:
        return "".join(b.text for b in self.content if isinstance(b, TextBlock | ResultBlock))

    @property
    def reasoning(self) -> str:
        return "".join(block.text for block in self.content if isinstance(block, ReasoningBlock))

    @property
    def calls(self) -> list[CallBlock]:
        return [block for block in self.content if isinstance(block, CallBlock)]
