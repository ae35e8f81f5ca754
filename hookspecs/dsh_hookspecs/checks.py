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


PositiveInt = Annotated[int, Check(lambda value: value > 0, "above 0")]
NonNegativeInt = Annotated[int, Check(lambda value: value >= 0, "0 or more")]
PositiveNumber = Annotated[float, Check(lambda value: value > 0, "above 0")]
NonNegativeNumber = Annotated[float, Check(lambda v: 0 <= v < math.inf, "0 or more")]
Ratio = Annotated[float, Check(lambda value: 0 < value <= 1, "above 0 and at most 1, such as 0.8")]
Port = Annotated[int, Check(lambda value: 0 <= value <= 65_535, "a port from 0 to 65535")]
HttpUrl = Annotated[str, Check(_is_http_url, "an address that starts with http:// or https://")]
