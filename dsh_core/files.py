"""Reads and writes the files that users edit, with errors that name the file and the remedy."""

import contextlib
import errno
import os
import select
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from dsh_hookspecs.errors import ConfigError

__all__ = ["Document", "parse_yaml", "read_bytes", "read_yaml", "replace_file"]

MAX_BYTES = 4 * 1024 * 1024
WRITER_TIMEOUT_MS = 1000


class Document(NamedTuple):
    """A parsed YAML file, with line numbers for messages."""

    value: Any
    lines: list[int]
    """Where each item or key of the top level starts."""
    inner_lines: Sequence[list[int]] = ()
    """For each item of the top level, the same for the first list that it holds."""


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Read a whole file. Raises ConfigError if it is unreadable or larger than `limit`."""
    try:
        with open(path, "rb", opener=_open_at_once) as file:
            size = os.fstat(file.fileno()).st_size
            data = file.read(min(size, limit) + 1) if size else _read_stream(file, limit + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise ConfigError(f"{str(path)!r} is not a valid path: {error}. Correct it.") from error
    if len(data) > limit:
        raise ConfigError(f"{path} is larger than {limit:,} bytes. Is it the right file?")
    return data


def _open_at_once(path: str, flags: int) -> int:
    """Open without blocking, since an ordinary open waits for ever at an unused named pipe."""
    return os.open(path, flags | os.O_NONBLOCK)


def _read_stream(file: BinaryIO, most: int) -> bytes:
    """Read what reports no size: a pipe, a device or an empty file."""
    first = file.read(1)  # None while a writer has yet to write, and empty if there is no writer
    if first == b"" and stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
        poll = select.poll()
        poll.register(file, select.POLLIN)
        if not poll.poll(WRITER_TIMEOUT_MS):
            raise OSError(errno.ENXIO, "it is a pipe that nothing writes to")
    os.set_blocking(file.fileno(), True)
    return (first or b"") + file.read(most)


def replace_file(path: Path, data: bytes) -> None:
    """Write a file atomically. A new file is private, and a symbolic link stays a link."""
    path = path.resolve()
    draft = path.with_name(f".draft-{os.urandom(6).hex()}")
    try:
        for folder in reversed(path.parents):
            folder.mkdir(0o700, exist_ok=True)
        draft.touch(0o600)
        with open(draft, "wb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        problem = f"{path} cannot be written: {error.strerror}."
        raise ConfigError(f"{problem} Check its folder's permissions and free space.") from error


def read_yaml(path: Path) -> Document:
    """Read a YAML file as `parse_yaml` does."""
    return parse_yaml(read_bytes(path), str(path))


def parse_yaml(data: bytes | str, origin: str) -> Document:
    """Parse YAML into JSON values. Raises ConfigError, which calls the text `origin`."""
    from dsh_core.config.yaml_text import parse  # which imports this module

    return parse(data, origin)
