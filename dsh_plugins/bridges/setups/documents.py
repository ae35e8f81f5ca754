"""Reads the other products' JSON and TOML files, whose values may be of any type."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from dsh_core.files import read_bytes
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.kit.json import well_formed
from dsh_plugins.kit.json_files import parse_json

MAX_BYTES = 64 * 1024 * 1024
"""Claude Code keeps a history in `.claude.json`."""


def read_document(path: str | Path) -> Json:
    """Return a file's object, or an empty one if there is no file. Do not change the result."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return {}
    return _read(Path(path), (status.st_ino, status.st_ctime_ns, status.st_size))


@lru_cache(maxsize=256)
def _read(path: Path, stamp: object) -> Json:
    return parse_document(read_bytes(path, MAX_BYTES), path)


def parse_document(data: bytes, path: Path) -> Json:
    if path.suffix.lower() == ".toml":
        import tomllib

        try:
            return tomllib.loads(data.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}: {error}. Correct the TOML there.") from error
    if not isinstance(document := parse_json(data, path), dict | None):
        raise ConfigError(f"{path} must hold an object, which starts with {{. Correct it.")
    if b"\\ud" in data.lower():  # half of a surrogate pair could be put in no path or variable
        document = well_formed(document)
    return document or {}


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Return a list as it is, and one value as a list of it."""
    return value if isinstance(value, list) else [] if value is None else [value]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""
