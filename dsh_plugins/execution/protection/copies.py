"""Copies of protected files. A job can change a file at any moment, so it is judged by its copy."""

import contextlib
import hashlib
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from dsh_plugins.execution.files import replace, status_of

_MAX_BYTES_IN_MEMORY = _CHUNK_BYTES = 256 * 1024
_MAX_CHUNKS = 8192
"""That makes 2 GiB. A command can make a file of any size at no cost."""


class Copy(NamedTuple):
    mode: int = 0
    fingerprint: str = "missing"
    start: int = 0
    size: int = 0


class Baseline(dict[str, Copy]):
    """The copies share one unnamed file, since a protected folder can be a whole virtualenv."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY, dir=folder)  # noqa: SIM115
        self.close = self._file.close
        self.users: dict[str, dict[str, Copy]] = {}
        """The user's configs and hooks, by name and fingerprint. A move or a copy brings them."""

    def copy_of(self, path: str) -> Copy:
        status = status_of(path)
        return self.store(status.st_mode, _content_of(path)) if status else Copy()

    def store(self, mode: int, chunks: Iterable[bytes]) -> Copy:
        start, digest = self._file.seek(0, os.SEEK_END), hashlib.sha256(b"%o\0" % mode)
        for chunk in chunks:
            self._file.write(chunk)
            digest.update(chunk)
        return Copy(mode, digest.hexdigest(), start, self._file.tell() - start)

    def read(self, copy: Copy) -> bytes:
        self._file.seek(copy.start)
        return self._file.read(copy.size)

    def restore(self, copy: Copy, path: str) -> None:
        if stat.S_ISDIR(copy.mode):
            os.makedirs(path, stat.S_IMODE(copy.mode), exist_ok=True)
        elif stat.S_ISLNK(copy.mode):
            os.symlink(self.read(copy), os.fsencode(path))
        elif stat.S_ISREG(copy.mode):
            replace(path, self.read(copy), copy.mode)


def unlock(folder: str) -> None:
    """Give a folder back the rights that a command may have taken, to hide a change in it."""
    status = status_of(folder)
    if status and stat.S_ISDIR(status.st_mode) and status.st_mode & 0o700 != 0o700:
        with contextlib.suppress(OSError):
            os.chmod(folder, status.st_mode | 0o700)


def _content_of(path: str) -> Iterator[bytes]:
    with contextlib.suppress(OSError):
        if os.path.islink(path):
            yield os.fsencode(os.readlink(path))
        elif os.path.isfile(path):
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                yield from islice(iter(lambda: file.read(_CHUNK_BYTES) or b"", b""), _MAX_CHUNKS)
