"""A conversation of another product, in the form from which a session log is written."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.bridges.documents import as_list, as_object, as_text, parse_object

MAX_BYTES = 1024**3


class Call(NamedTuple):
    name: str
    arguments: Json
    result: str | None
    failed: bool = False


class Utterance(NamedTuple):
    """One message. A `context` message is one that the product added for the model."""

    speaker: Literal["user", "context", "model"]
    text: str
    calls: Sequence[Call] = ()


def records(path: Path) -> Iterator[Json]:
    """Yield the objects of a JSON Lines file. A damaged line, as a crash leaves one, is empty."""
    if not os.path.isfile(path) or os.path.getsize(path) > MAX_BYTES:
        raise ConfigError(f"{path} is not a file of up to 1 GiB. Check the path.")
    try:
        with path.open("rb") as file:
            for line in filter(bytes.strip, file):
                yield parse_object(line.removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from error


def text_in(content: Any) -> str:
    """Join the texts of a message's content, and note where an image was."""
    texts = []
    for block in as_list(content):
        is_image = "image" in as_text(as_object(block).get("type"))
        text = as_text(block) or as_text(as_object(block).get("text"))
        texts.append("[an image, which was not imported]" if is_image else text)
    return "\n".join(filter(None, texts))
