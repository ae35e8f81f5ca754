"""Copies of protected files, to tell whether one has changed and to put it back."""

import contextlib
import os
import stat
import tempfile
import time
from collections.abc import Iterator

_MAX_BYTES_IN_MEMORY = _CHUNK_BYTES = 256 * 1024
_CLOCK_TICK_NS = 20_000_000
SET_ASIDE_MARK = ".set-aside-"

Stamp = tuple[int, int] | None
"""It changes with a file, or with the names in a folder. None if there is neither."""
_UNSURE = (-1, -1)


def stamp_of(status: os.stat_result) -> Stamp:
    """File times move in ticks, so what has only just changed can change again unseen."""
    is_fresh = abs(time.time_ns() - status.st_ctime_ns) < _CLOCK_TICK_NS
    return _UNSURE if is_fresh else (status.st_ino, status.st_ctime_ns)


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def holds(stamp: Stamp, path: str) -> bool:
    if stamp is None:
        return not os.access(path, os.F_OK, follow_symlinks=False)
    status = status_of(path)
    return status is not None and (status.st_ino, status.st_ctime_ns) == stamp


class Copy:
    __slots__ = ("mode", "size", "stamp", "start")

    def __init__(self, status: os.stat_result, start: int = 0, size: int = 0) -> None:
        self.mode, self.stamp = status.st_mode, stamp_of(status)
        self.start, self.size = start, size


class Copies:
    """All in one file that has no name, since a protected folder can be a whole virtualenv."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY, dir=folder)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def take(self, path: str, status: os.stat_result, earlier: Copy | None) -> Copy:
        if earlier and self.matches(earlier, path, status):
            return earlier
        start = self._file.seek(0, os.SEEK_END)
        return Copy(status, start, sum(map(self._file.write, content_of(path, status))))

    def matches(self, copy: Copy, path: str, status: os.stat_result) -> bool:
        if copy.stamp == (status.st_ino, status.st_ctime_ns):
            return True
        if copy.mode != status.st_mode:
            return False
        self._file.seek(copy.start)
        if any(chunk != self._file.read(len(chunk)) for chunk in content_of(path, status)):
            return False
        if self._file.tell() != copy.start + copy.size:
            return False
        copy.stamp = stamp_of(status)
        return True

    def read(self, copy: Copy) -> bytes:
        self._file.seek(copy.start)
        return self._file.read(copy.size)

    def restore(self, copy: Copy, path: str) -> None:
        if stat.S_ISDIR(copy.mode):
            os.makedirs(path, stat.S_IMODE(copy.mode), exist_ok=True)
        elif stat.S_ISLNK(copy.mode):
            os.symlink(self.read(copy), os.fsencode(path))
        elif stat.S_ISREG(copy.mode):
            with open(path, "xb") as file:
                os.fchmod(file.fileno(), stat.S_IMODE(copy.mode))
                file.write(self.read(copy))


def overwrite(path: str, content: bytes) -> None:
    """Change a file in place, so that mounts over it and of it stay. No link is followed."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as file:
        file.write(content)
        file.truncate()


def set_aside(path: str) -> str:
    """Rename it to where nothing will run it."""
    folder, name = os.path.split(path)
    unlock(folder)
    short = name[:50]  # a name's length has a limit
    aside = f"{folder}/{short}{SET_ASIDE_MARK}{os.urandom(3).hex()}"
    os.rename(path, aside)
    if stat.S_ISREG((status := os.lstat(aside)).st_mode) and status.st_nlink == 1:
        os.chmod(aside, 0o600)
    return aside


def is_set_aside(path: str) -> bool:
    _, mark, number = path.rpartition(SET_ASIDE_MARK)
    return bool(mark) and number.isalnum()


def unlock(folder: str) -> None:
    """A command may have taken away the rights that are needed to look or to mend."""
    status = status_of(folder)
    if status and stat.S_ISDIR(status.st_mode) and status.st_mode & 0o700 != 0o700:
        with contextlib.suppress(OSError):
            os.chmod(folder, status.st_mode | 0o700)


def content_of(path: str, status: os.stat_result) -> Iterator[bytes]:
    """Of a link, its target."""
    with contextlib.suppress(OSError):
        if stat.S_ISLNK(status.st_mode):
            yield os.fsencode(os.readlink(path))
        elif stat.S_ISREG(status.st_mode):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(path, flags), "rb", buffering=0) as file:
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
