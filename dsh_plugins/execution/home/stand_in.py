"""A stand-in home: the links and copies that dsh puts there, and the bound on its size.

Its folder holds `home`, which commands can write, and beside it what only dsh writes.
"""

import contextlib
import fcntl
import marshal
import os
import time
import zlib
from collections.abc import Callable

from dsh_plugins.execution.files import exists, listing, opened_parent, overwrite, read, status_of
from dsh_plugins.execution.home.contents import HomeContents
from dsh_plugins.execution.scratch import remove_tree

_DAY_SECONDS = 86_400
_MAX_UNUSED_DAYS = 30


def lasting_folder(state: str, project: str) -> str:
    """Name a project's folder. Its file `project` tells apart two that get the same number."""
    number = zlib.crc32(path := os.fsencode(project))
    while True:
        folder = f"{state}/homes/{os.path.basename(project)[:40]}-{number:08x}"
        if read(f"{folder}/project") in (b"", path):
            return folder
        number += 1


class StandInHome:
    def __init__(self, folder: str, project: str = "") -> None:
        """Without a project, it lasts for one run."""
        self.path, self._folder, self._project = f"{folder}/home", folder, project
        self._lock: int | None = None
        self._contents: HomeContents | None = None

    def prepare(self, contents: HomeContents) -> None:
        """Make it and fill it, also when it has been deleted since the last command."""
        if self._project and (self._lock is None or not exists(self.path)):
            self.open()
        if contents is not self._contents or not exists(self.path):
            os.makedirs(self.path, 0o700, exist_ok=True)
            self._fill(contents.entries(self.path))
            self._contents = contents

    def open(self) -> None:
        """Hold a lock that keeps other runs from clearing it away."""
        self.close()
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self._lock = os.open(self._folder, os.O_RDONLY)
        with contextlib.suppress(OSError):  # it is in use, or it is not too large
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.unlink(f"{self._folder}/too-large")
            os.rename(self.path, f"{self._folder}.{os.urandom(4).hex()}")
        with contextlib.suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        overwrite(f"{self._folder}/project", os.fsencode(self._project))

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _fill(self, wanted: dict[str, str | bytes]) -> None:
        """Bring the links and copies up to date. A command's change to a copy stays until then."""
        record, before = f"{self._folder}/entries", {}
        with contextlib.suppress(EOFError, ValueError):
            before = marshal.loads(read(record))
        for name in before.keys() - wanted.keys():
            with contextlib.suppress(OSError), opened_parent(f"{self.path}/{name}") as (fd, last):
                os.unlink(last, dir_fd=fd)
        for name, item in wanted.items():
            if before.get(name) != item or not os.path.lexists(f"{self.path}/{name}"):
                with contextlib.suppress(OSError):  # a command has put something else in its way
                    self._put(name, item)
        if before != wanted:
            overwrite(record, marshal.dumps(wanted))

    def _put(self, name: str, item: str | bytes) -> None:
        with opened_parent(f"{self.path}/{name}", create=True) as (folder, last):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(last, dir_fd=folder)
            if isinstance(item, str):
                os.symlink(item, last, dir_fd=folder)
                return
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(last, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(item)


def is_time_to_tidy(state: str) -> bool:
    """Say yes once a day."""
    status = status_of(marker := f"{state}/tidied")
    if status and time.time() - status.st_mtime < _DAY_SECONDS:
        return False
    with contextlib.suppress(OSError), open(marker, "wb"):
        return status is not None
    return False


def tidy(state: str, max_bytes: int, check_cancelled: Callable[[], None]) -> None:
    """Delete the homes that are unused or too large. One in use is emptied at its next start."""
    remove_tree(f"{state}/ledger")
    for folder in listing(f"{state}/homes"):
        used = status_of(record := f"{folder}/project")
        is_old = not used or time.time() - used.st_mtime > _MAX_UNUSED_DAYS * _DAY_SECONDS
        is_orphan = not os.path.exists(read(record))
        with contextlib.suppress(OSError):
            if not (is_old or is_orphan):
                if _size_of(folder, check_cancelled) <= max_bytes:
                    continue
                overwrite(f"{folder}/too-large", b"")
            lock = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.rename(folder, trash := f"{folder}.{os.urandom(4).hex()}")
            finally:
                os.close(lock)
            remove_tree(trash)


def _size_of(root: str, check_cancelled: Callable[[], None]) -> int:
    size = 0
    for folder, _, names in os.walk(root):
        check_cancelled()
        statuses = filter(None, (status_of(f"{folder}/{name}") for name in names))
        size += sum(status.st_blocks * 512 for status in statuses)
    return size
