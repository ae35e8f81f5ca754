"""Reads the JSON files that users write, and limits how deeply JSON may nest."""

from itertools import islice
from pathlib import Path
from typing import Any

from dsh_core.files import read_bytes
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.kit.json import levels, number

MAX_DEPTH = 100


def read_json(path: Path) -> Any:
    """Return a file's value, or None if the file is blank. Raises ConfigError."""
    return parse_json(read_bytes(path), path)


def parse_json(data: bytes, path: Path) -> Any:
    """Do the same as `read_json` for bytes that were read from `path`."""
    import json  # unlike orjson, it takes a BOM and UTF-16, as Windows saves them

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """Refuse a repeated key, whose second value would silently replace the first."""
        found: dict[str, Any] = {}
        for key, item in pairs:
            if isinstance(first := found.get(key), dict | list) and first and first != item:
                raise ConfigError(f"{path} has the key {key!r} twice in one object. Join the two.")
            found[key] = item
        return found

    if not data.strip():
        return None
    too_deep = f"{path} nests over {MAX_DEPTH} levels deep. Simplify it."
    try:
        value = json.loads(data, object_pairs_hook=as_object, parse_int=number)
    except json.JSONDecodeError as error:
        advice = "Correct the JSON there: it allows no comments and no trailing commas."
        raise ConfigError(f"{path}:{error.lineno}: {error.msg}. {advice}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise ConfigError(too_deep) from error
    if is_too_deep(value):
        raise ConfigError(too_deep)
    return value


def is_too_deep(value: Any) -> bool:
    """Say whether a value nests too deeply to be logged or sent to a model."""
    last_allowed = next(islice(levels(value), MAX_DEPTH, None), ())
    return any(isinstance(item, dict | list) for item in last_allowed)
