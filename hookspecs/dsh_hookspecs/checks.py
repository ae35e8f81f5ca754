"""Types for config fields whose values must lie in a range or have a form.

    timeout_ms: PositiveInt = 120_000
    colour: Annotated[str, Check(lambda text: text.startswith("#"), "a colour such as #336699")]

A value that fails its check is refused when the row loads, with its file and key.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple


class Check(NamedTuple):
    """A condition on a config value."""

    holds: Callable[[Any], object]
    expected: str
    """What the value must be, to follow the words "must be"."""


def _is_http_url(text: str) -> bool:
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def is_key_name(text: str) -> bool:
    """Tell the name of a credential from a key that was pasted in its place."""
    looks_random = len(text) >= 24 and text != text.upper() and any(map(str.isdigit, text))
    return text.isascii() and text.isidentifier() and not looks_random


PositiveInt = Annotated[int, Check(lambda value: value > 0, "above 0")]
NonNegativeInt = Annotated[int, Check(lambda value: value >= 0, "0 or more")]
PositiveNumber = Annotated[float, Check(lambda value: value > 0, "above 0")]
NonNegativeNumber = Annotated[float, Check(lambda v: 0 <= v < math.inf, "0 or more")]
Ratio = Annotated[float, Check(lambda value: 0 < value <= 1, "above 0 and at most 1, such as 0.8")]
Port = Annotated[int, Check(lambda value: 0 <= value <= 65_535, "a port from 0 to 65535")]
HttpUrl = Annotated[str, Check(_is_http_url, "an address that starts with http:// or https://")]
KeyName = Annotated[str, Check(is_key_name, "a name such as MY_API_KEY, never the key itself")]
NonEmptyText = Annotated[str, Check(str.strip, "filled in")]
