"""Reads and changes JSON and TOML documents, in which any value may have the wrong type."""

import contextlib
import fcntl
import json
import os
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dsh_core.files import read_bytes, replace_file
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.kit.json import loads, well_formed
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


@contextlib.contextmanager
def changing_document(path: Path) -> Iterator[Json]:
    """Yield a JSON file's object, and save it after the block. Other processes wait meanwhile."""
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        lock = path.with_name(f".{path.name}.lock").open("w")
    except OSError as error:
        problem = f"{path} cannot be written: {error.strerror}."
        raise ConfigError(f"{problem} Check its folder's permissions.") from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield (document := deepcopy(read_document(path)))
        text = json.dumps(document, indent=2, ensure_ascii=False)
        replace_file(path, f"{text}\n".encode(errors="backslashreplace"))


def parse_object(text: bytes | str) -> Json:
    """Parse a JSON object. Anything else counts as an empty one."""
    with contextlib.suppress(ValueError):
        return as_object(loads(text))
    return {}


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Return a list as it is, and one value as a list of it."""
    return value if isinstance(value, list) else [] if value is None else [value]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def objects(value: Any) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def texts(value: Any) -> list[str]:
    return [item for item in as_list(value) if isinstance(item, str)]


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """Return a copy of a JSON value in which each text is changed."""
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def hostname(url: str) -> str:
    """Return the host of a URL, or an empty text if the URL is malformed."""
    with contextlib.suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


def host_and_port(url: str) -> str:
    """Return the part of a URL that is safe to show. Any other part may hold a key."""
    return re.split("[/?#]", url.partition("://")[2])[0].rpartition("@")[2]
