"""Reads and writes JSON, also with the lone surrogates that some file names and streams hold."""

import re
from collections.abc import Iterator
from typing import Any

import orjson


def loads(data: bytes | str, *, mend: bool = False) -> Any:
    """Parse JSON, or raise ValueError. Lone surrogates are kept, or with `mend` replaced."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "surrogate" not in error.msg:
            raise
    import json

    try:
        value = json.loads(data, parse_int=number)
        return well_formed(value) if mend else value
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def number(digits: str) -> int | float:
    """Parse an integer. One of over 64 bits becomes a float, since `dumps` cannot write it."""
    return int(digits) if len(digits) <= 20 and -(2**63) <= int(digits) < 2**64 else float(digits)


def dumps(value: object) -> bytes:
    """Encode a value as compact UTF-8 JSON, with lone surrogates replaced."""
    try:
        return orjson.dumps(value)
    except TypeError:
        return orjson.dumps(well_formed(value))


def line(value: object) -> bytes:
    """Encode a line of a JSON Lines file that no reader splits and no terminal acts on."""
    text = dumps(value).decode()
    return re.sub("[\u2028\u2029\x7f-\x9f]", lambda c: f"\\u{ord(c[0]):04x}", text).encode() + b"\n"


def levels(value: Any) -> Iterator[list[Any]]:
    """Yield the nested values level by level, starting with `[value]`, without recursion."""
    level = [value]
    while level:
        yield level
        objects = [item.values() for item in level if isinstance(item, dict)]
        lists = [item for item in level if isinstance(item, list)]
        level = [item for items in (*objects, *lists) for item in items]


def well_formed(value: Any) -> Any:
    """Return a copy in which surrogates are paired up where possible, and otherwise replaced."""
    if isinstance(value, str):
        return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [well_formed(item) for item in value]
    return value
