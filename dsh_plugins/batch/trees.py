"""Lists, copies and deletes trees of files, without ever following a link."""

import contextlib
import errno
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Facts(NamedTuple):
    """The parts of a file's status that change whenever the file does."""

    mode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Facts":
        return cls(status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


Listing = dict[str, Facts]
"""Files, links and folders by relative path. A folder comes before what it holds."""
PathTest = Callable[[str], bool]


def walk(root: Path, is_left_out: PathTest = lambda _: False) -> Iterator[tuple[str, Facts]]:
    """Yield the files, links and folders below a folder. One that vanishes meanwhile is skipped."""
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            items = list(os.scandir(f"{root}/{prefix}"))
        except FileNotFoundError:
            if not prefix:
                raise
            continue
        for item in items:
            if is_left_out(path := prefix + item.name):
                continue
            try:
                facts = Facts.of(item.stat(follow_symlinks=False))
            except FileNotFoundError:
                continue
            if stat.S_ISDIR(facts.mode):
                prefixes.append(f"{path}/")
            elif not (stat.S_ISREG(facts.mode) or stat.S_ISLNK(facts.mode)):
                continue
            yield path, facts


def copy_tree(source: Path, target: Path, is_left_out: PathTest = lambda _: False) -> None:
    """Copy what a folder holds into another, in which none of those files may exist yet."""
    target.mkdir(parents=True, exist_ok=True)
    for path, _ in walk(source, is_left_out):
        with contextlib.suppress(FileNotFoundError):
            copy_entry(source / path, target / path)


def copy_entry(source: Path, target: Path) -> None:
    """Copy a file or a link, or make a folder that is like the source but empty."""
    if source.is_symlink():
        target.symlink_to(source.readlink())
    elif source.is_dir():
        target.mkdir(exist_ok=True)
    else:
        copy_file(str(source), str(target))


def copy_file(source: str, target: str) -> Facts:
    """Copy a regular file with its mode and time, and describe the copy. Holes stay holes."""
    reader = os.open(source, READ_FLAGS)
    try:
        facts = Facts.of(os.fstat(reader))
        return create_file(target, facts, lambda writer: _copy_data(reader, writer, facts.size))
    finally:
        os.close(reader)


def create_file(path: str, like: Facts, fill: Callable[[int], object]) -> Facts:
    """Create a file with another's mode and time, and describe it. `fill` gets its descriptor."""
    writer = os.open(path, CREATE_FLAGS, like.mode & 0o777)
    try:
        fill(writer)
        os.utime(writer, ns=(like.modified, like.modified))
        if (status := os.fstat(writer)).st_mode != like.mode:  # as the umask may have caused
            os.fchmod(writer, stat.S_IMODE(like.mode))
            status = os.fstat(writer)
        return Facts.of(status)
    finally:
        os.close(writer)


def _copy_data(reader: int, writer: int, size: int) -> None:
    end = 0
    while end < size:
        try:
            start = os.lseek(reader, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break  # only a hole is left
        end = os.lseek(reader, start, os.SEEK_HOLE)
        while start < end and (count := _copy_range(reader, writer, start, end - start)):
            start += count
    os.ftruncate(writer, size)


def _copy_range(reader: int, writer: int, offset: int, count: int) -> int:
    if sys.platform == "linux":  # on file systems with reflinks, this shares the blocks
        with contextlib.suppress(OSError):  # it does not work between all file systems
            return os.copy_file_range(reader, writer, count, offset, offset)
    return os.pwrite(writer, os.pread(reader, min(count, 1 << 20), offset), offset)


def remove_folder(folder: Path) -> None:
    """Delete a folder with all that it holds, even if parts of it are read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names):
            if not os.path.islink(path):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def size_of(folder: Path) -> int:
    """Add up the sizes of all that a folder holds."""
    return sum(facts.size for _, facts in walk(folder))


def is_own_output(place: str) -> bool:
    """Say whether this process prints to a file, as with `> run.log` in the workspace."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.lstat(place), os.fstat(descriptor)):
                return True
    return False
