"""Quick and careful access to files in places that commands can write.

A command may have planted a link or a pipe there, or may change a file at any moment.
"""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO

from dsh_plugins.execution.helper.folder_walk import CLOCK_TICK_NS

MAX_READ_BYTES = 1024 * 1024
O_PATH: int = getattr(os, "O_PATH", os.O_RDONLY)
"""Opens a file only to refer to it. macOS has no such flag."""
_O_TMPFILE: int = getattr(os, "O_TMPFILE", 0)
_FLAGS = O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW

Stamp = tuple[int, int] | None
"""An inode and its change time. It changes with a file, or with the names in a folder."""


def stamp_of(status: os.stat_result | None) -> Stamp:
    """Return None for what is missing, and a stamp that never holds for what has just changed."""
    if status is None:
        return None
    is_fresh = abs(time.time_ns() - status.st_ctime_ns) < CLOCK_TICK_NS
    return status.st_ino, -1 if is_fresh else status.st_ctime_ns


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


def exists(path: str) -> bool:
    """Do as `os.path.exists` does, several times quicker for what is missing."""
    return os.access(path, os.F_OK)


def is_plain_file(path: str) -> bool:
    """Say whether a path leads to a regular file, with no link on the way."""
    return os.path.isfile(path) and os.path.realpath(path) == path


def listing(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder)] if exists(folder) else []
    except OSError:
        return []


def read(path: str) -> bytes:
    """Read the start of a regular file. Anything else counts as empty."""
    with contextlib.suppress(OSError):
        if exists(path) and os.path.isfile(path):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
                return file.read(min(os.fstat(file.fileno()).st_size, MAX_READ_BYTES)) or b""
    return b""


def overwrite(
    path: str, content: bytes, folder: int | None = None, *, sync: bool = False
) -> os.stat_result:
    """Change a file in place, so that mounts over it and of it stay. No link is followed.

    Between the steps, the file holds its old or its new content, followed by blank lines.
    """
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=folder)
    with open(fd, "r+b", buffering=0) as file:
        size = len(before := file.read())
        try:
            # The file grows first, so that a full disk is usually met before anything is replaced.
            room = b"\n" * (len(content) - size)
            for part, offset in ((room, size), (content.ljust(size, b"\n"), 0)):
                if os.pwrite(fd, part, offset) < len(part):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError:
            file.truncate(size)
            os.pwrite(fd, before, 0)
            raise
        file.truncate(len(content))
        if sync:
            os.fsync(fd)
        return os.fstat(fd)


def draft_name() -> str:
    return f".dsh-{os.urandom(6).hex()}.tmp"


@contextlib.contextmanager
def drafted(folder: int, mode: int) -> Iterator[tuple[BinaryIO, Callable[[str], None]]]:
    """Yield a new file in a folder, and a function that puts it in the place of a name there.

    Where the file system allows it, the file has no name until then, so a crash leaves no trace.
    """

    def put_in_place(name: str) -> None:
        if is_unnamed:
            os.link(f"/proc/self/fd/{fd}", draft, dst_dir_fd=folder)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)

    draft, is_unnamed = draft_name(), os.path.isdir("/proc/self/fd")
    try:
        fd = os.open(".", os.O_WRONLY | _O_TMPFILE * is_unnamed, mode, dir_fd=folder)
    except OSError:  # as on NFS and macOS
        is_unnamed = False
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
    try:
        with open(fd, "wb") as file:
            yield file, put_in_place
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=folder)


def replace(path: str, content: bytes, mode: int = 0o600) -> None:
    """Put a new file in the place of a file or a link, in one step."""
    with open(draft := f"{os.path.dirname(path)}/{draft_name()}", "xb") as file:
        os.fchmod(file.fileno(), stat.S_IMODE(mode))
        file.write(content)
    os.replace(draft, path)


@contextlib.contextmanager
def opened_parent(path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """Open the folder of a resolved path, and yield its descriptor with the path's last name."""
    *names, last = path.split("/")[1:]
    folder = os.open("/", _FLAGS)
    try:
        for name in names:
            try:
                inner = os.open(name, _FLAGS, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                inner = os.open(name, _FLAGS, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder, last or "."
    finally:
        os.close(folder)
