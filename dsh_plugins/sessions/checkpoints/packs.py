"""Copies of a workspace's files. Each scan adds one file, a pack, with all that was new to it."""

import contextlib
import hashlib
import math
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from dsh_plugins.sessions.log_file import private

GIT_PREFIX = "git-"
"""Starts the names of the git folders that open turns keep among the packs."""
_DAY = 24 * 60 * 60
_MARKS_PER_SWEEP = 256
_SWEEPS_PER_LIMIT = 16


def folder_for(home: Path, workspace_name: str) -> Path:
    return home / "checkpoints" / workspace_name


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def pack_of(copy: str) -> str:
    """Return the pack of a copy, `DIGEST PACK OFFSET SIZE`, or nothing for other content."""
    return copy[33:49] if copy[32:33] == " " and copy[0] != "!" else ""


class PackWriter:
    def __init__(self, folder: Path) -> None:
        self.path = folder / os.urandom(8).hex()
        self.name = self.path.name
        self.file: BinaryIO | None = None
        self.size = 0

    def add(self, content: bytes, digest: str = "") -> str:
        """Store some content, and return the name of its copy."""
        if self.file is None:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.file = open(self.path, "xb", 1 << 18, opener=private)  # noqa: SIM115
        offset = self.size
        self.size += self.file.write(content)
        return f"{digest or digest_of(content)} {self.name} {offset} {len(content)}"


class Packs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unmarked_bytes = 0

    def names(self) -> set[str]:
        self.folder.parent.mkdir(0o700, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
        return set(os.listdir(self.folder))

    @contextlib.contextmanager
    def writing(self) -> Iterator[PackWriter]:
        writer = PackWriter(self.folder)
        try:
            yield writer
            if writer.file:
                writer.file.flush()
                os.fsync(writer.file.fileno())
                self._unmarked_bytes += writer.size
        except BaseException:
            writer.path.unlink(missing_ok=True)
            raise
        finally:
            if writer.file:
                writer.file.close()

    def read(self, copy: str) -> bytes | None:
        """Return a copy's bytes, or None if it has been cleaned up or is damaged."""
        try:
            digest, pack, offset, size = copy.split()
            with open(self.folder / pack, "rb") as file:
                content = os.pread(file.fileno(), int(size), int(offset))
        except (OSError, ValueError, OverflowError, MemoryError):
            return None
        return content if digest_of(content) == digest else None

    def keep(self, copies: Iterable[str]) -> None:
        """Mark these copies as needed now, which puts off their cleanup."""
        for pack in set(map(pack_of, copies)) - {""}:
            with contextlib.suppress(OSError, ValueError):
                os.utime(self.folder / pack)

    def sweep(self, keep_days: float, keep_bytes: int) -> None:
        """Now and then, remove the packs of all workspaces that were needed longest ago."""
        if not self._is_sweep_due(keep_bytes):
            return
        oldest = time.time() - keep_days * _DAY
        for last_needed, size, path in sorted(_files_below(self.folder.parent), reverse=True):
            keep_bytes -= size
            if path.name.startswith(GIT_PREFIX):  # that of a turn that crashed
                if last_needed < min(oldest, time.time() - _DAY):
                    shutil.rmtree(path, ignore_errors=True)
            elif keep_bytes < 0 or last_needed < oldest:
                with contextlib.suppress(OSError):
                    os.unlink(path)
                    os.rmdir(os.path.dirname(path))

    def _is_sweep_due(self, keep_bytes: int) -> bool:
        """Sweep daily and after much was written, which all runs tally as marks in one file."""
        bytes_per_mark = max(1, keep_bytes // (_SWEEPS_PER_LIMIT * _MARKS_PER_SWEEP))
        marks = min(math.ceil(self._unmarked_bytes / bytes_per_mark), _MARKS_PER_SWEEP)
        self._unmarked_bytes = 0
        with open(self.folder.with_name("swept"), "ab", 0, opener=private) as tally:
            status = os.fstat(tally.fileno())
            is_new_day = status.st_mtime // _DAY != time.time() // _DAY
            if is_new_day or status.st_size + marks >= _MARKS_PER_SWEEP:
                tally.truncate(0)
                os.utime(tally.fileno())
                return True
            tally.write(b"." * marks)
        return False


def _files_below(root: Path) -> Iterator[tuple[float, int, Path]]:
    for path in root.glob("*/*"):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            yield status.st_mtime, status.st_size, path
