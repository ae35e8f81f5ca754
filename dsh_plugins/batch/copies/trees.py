"""Lists, copies and deletes trees of files, without ever following a link."""

import contextlib
import errno
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import trio

_FILES_PER_TASK = 500
_THREADS = min(4, os.cpu_count() or 1)


class Facts(NamedTuple):
    """The parts of a file's status that change whenever the file does."""

    mode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Facts":
        return cls(status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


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
            if facts.is_folder:
                prefixes.append(f"{path}/")
            elif not (stat.S_ISREG(facts.mode) or stat.S_ISLNK(facts.mode)):
                continue
            yield path, facts


def copy_tree(source: Path, target: Path, is_left_out: PathTest = lambda _: False) -> Listing:
    """Copy what a folder holds into another, in which none of those files may exist yet."""
    return copy_listed(source, target, dict(walk(source, is_left_out)))


def copy_listed(source: Path, target: Path, listing: Listing) -> Listing:
    """Copy the listed contents of a folder, and list the copies. Call it in a thread of trio's."""
    folders = {path: facts for path, facts in listing.items() if facts.is_folder}
    files, copied = [path for path in listing if path not in folders], dict(listing)
    target.mkdir(0o700, parents=True, exist_ok=True)
    for path in folders:
        (target / path).mkdir(0o700, exist_ok=True)

    def copy_some(start: int) -> None:
        for path in files[start : start + _FILES_PER_TASK]:
            old, new = f"{source}/{path}", f"{target}/{path}"
            try:
                if stat.S_ISLNK(listing[path].mode):
                    os.symlink(link_target(old, source), new)
                    copied[path] = Facts.of(os.lstat(new))
                else:
                    copied[path] = _copy_file(old, new)
            except FileNotFoundError:  # the user deleted it after it was listed
                del copied[path]

    pool = ThreadPoolExecutor(_THREADS)
    try:
        for _ in pool.map(copy_some, range(0, len(files), _FILES_PER_TASK)):
            trio.from_thread.check_cancelled()
    finally:
        pool.shutdown(cancel_futures=True)
    for path, facts in reversed(folders.items()):  # last, as a folder may be read-only
        (target / path).chmod(stat.S_IMODE(facts.mode))
    return copied


def link_target(link: str | Path, root: Path) -> str:
    """Read a link. One that names a place in `root` by its full path is made relative."""
    target = os.readlink(link)
    is_inside = Path(target).is_relative_to(root)
    return os.path.relpath(target, os.path.dirname(link)) if is_inside else target


def copy_entry(source: Path, target: Path) -> None:
    """Copy a file or a link, or make an empty folder in place of a folder. Parents are made too."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        target.symlink_to(source.readlink())
    elif source.is_dir():
        target.mkdir(exist_ok=True)
    else:
        _copy_file(source, target)


def _copy_file(source: str | Path, target: str | Path) -> Facts:
    """Copy a regular file with its mode and time, and describe the copy."""
    with contextlib.ExitStack() as files:
        reader = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        files.callback(os.close, reader)
        mode, size, modified, _ = Facts.of(os.fstat(reader))
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o777)
        files.callback(os.close, writer)
        _copy_data(reader, writer, size)
        if os.fstat(writer).st_mode != mode:  # the umask has taken some rights away
            os.fchmod(writer, stat.S_IMODE(mode))
        os.utime(writer, ns=(modified, modified))
        return Facts.of(os.fstat(writer))


def _copy_data(reader: int, writer: int, size: int) -> None:
    """Copy a file's content, and leave the holes of a sparse file unwritten."""
    end = 0
    while end < size:
        try:
            start = os.lseek(reader, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            os.ftruncate(writer, size)  # only a hole is left
            return
        end = os.lseek(reader, start, os.SEEK_HOLE)
        while start < end and (count := _copy_range(reader, writer, start, end - start)):
            start += count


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
