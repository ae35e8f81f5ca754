"""Quick copies of a workspace, and the difference between a copy and its origin.

    origin = await take_snapshot(ctx, workspace, scratch / "origin")    # from workspaces.py
    copy = await WorkspaceCopy.make(origin, scratch / "attempt-1")
    ...                                                                 # an agent works in it
    differences = await copy.differences()

Nothing may change the origin while it has copies.
"""

import contextlib
import errno
import filecmp
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

import trio

from dsh_plugins.kit.git import tracked_files
from dsh_plugins.kit.ignoring import GENERATED, VERSION_CONTROL, IgnoredPaths

_SMALL_FILE_BYTES = 1 << 16
_FILES_PER_TASK = 500
_THREADS = min(4, os.cpu_count() or 1)
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Facts(NamedTuple):
    """What changes whenever a file does."""

    mode: int
    size: int
    modified: int
    changed: int


Listing = dict[str, Facts]
"""Files, links and folders by relative path. A folder comes before what it holds."""


class Difference(NamedTuple):
    """A file or link that differs between a copy and its origin, or a new empty folder."""

    path: str
    kind: Literal["added", "changed", "deleted"]
    ignored: bool
    """Whether git ignores it and does not track it, as with the output of a build."""


class Origin(NamedTuple):
    """A folder from which copies are made."""

    folder: Path
    listing: Listing


def _facts(status: os.stat_result) -> Facts:
    return Facts(status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def walk(
    root: Path, is_left_out: Callable[[str], bool] = lambda _: False
) -> Iterator[tuple[str, Facts]]:
    """Yield the files, links and folders below a folder, without following any link."""
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        for item in list(os.scandir(f"{root}/{prefix}")):
            if is_left_out(path := prefix + item.name):
                continue
            try:
                facts = _facts(item.stat(follow_symlinks=False))
            except FileNotFoundError:
                continue
            if stat.S_ISDIR(facts.mode):
                prefixes.append(f"{path}/")
            elif not (stat.S_ISREG(facts.mode) or stat.S_ISLNK(facts.mode)):
                continue
            yield path, facts


def copy_listed(source: Path, listing: Listing, target: Path) -> Listing:
    """Copy what is listed into a new folder, and list the copy. Call this in one of trio's threads.

    A link that names a place in `source` by its full path is made to point into the copy.
    """
    target.mkdir(0o700)
    copied: Listing = {}
    files = []
    for path, facts in listing.items():
        if stat.S_ISDIR(facts.mode):
            os.mkdir(f"{target}/{path}", 0o700)
            copied[path] = facts
        else:
            files.append(path)
    folders = list(copied)

    def copy_some(paths: list[str]) -> Listing:
        done = {}
        for path in paths:
            old, new = f"{source}/{path}", f"{target}/{path}"
            try:
                if stat.S_ISLNK(listing[path].mode):
                    os.symlink(_link_target(old, source), new)
                    done[path] = _facts(os.lstat(new))
                else:
                    done[path] = copy_file(old, new)
            except FileNotFoundError:  # the user deleted it after it was listed
                if os.path.lexists(old):
                    raise
        return done

    pool = ThreadPoolExecutor(_THREADS)
    try:
        parts = [files[n : n + _FILES_PER_TASK] for n in range(0, len(files), _FILES_PER_TASK)]
        for done in pool.map(copy_some, parts):
            copied |= done
            trio.from_thread.check_cancelled()
    finally:
        pool.shutdown(cancel_futures=True)
    for path in reversed(folders):  # last, as a folder may be read-only
        os.chmod(f"{target}/{path}", stat.S_IMODE(listing[path].mode))
    return copied


def _link_target(link: str, root: Path) -> str:
    target = os.readlink(link)
    is_inside = Path(target).is_relative_to(root)
    return os.path.relpath(target, os.path.dirname(link)) if is_inside else target


def copy_file(source: str, target: str) -> Facts:
    """Copy a regular file with its mode and time. Holes stay holes, and no link is followed."""
    reader = os.open(source, _READ)
    try:
        status = os.fstat(reader)
        writer = os.open(target, _CREATE, 0o600)
        try:
            if status.st_size > _SMALL_FILE_BYTES:
                _copy_data(reader, writer, status.st_size)
            else:
                content = os.read(reader, _SMALL_FILE_BYTES)
                while content:
                    content = content[os.write(writer, content) :]
            os.fchmod(writer, stat.S_IMODE(status.st_mode))
            os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
            return _facts(os.fstat(writer))
        finally:
            os.close(writer)
    finally:
        os.close(reader)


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
    if sys.platform == "linux":  # on file systems that can, this shares the blocks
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


class WorkspaceCopy(NamedTuple):
    """A folder for an agent to work in, which knows what it was copied from."""

    origin: Origin
    folder: Path
    listing: Listing
    """The copy as it was made."""

    @classmethod
    async def make(cls, origin: Origin, folder: Path) -> "WorkspaceCopy":
        """Copy the origin to a new folder. Raises OSError."""
        listing = await trio.to_thread.run_sync(copy_listed, origin.folder, origin.listing, folder)
        return cls(origin, folder, listing)

    async def differences(self) -> list[Difference]:
        """List all that differs from the origin now, sorted by path. Raises OSError.

        It leaves out git's own folders, and untracked files in caches and installed dependencies.
        """
        return await trio.to_thread.run_sync(self._differences)

    async def remove(self) -> None:
        """Delete the copy, even if the caller has been cancelled."""
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(remove_folder, self.folder)

    def _differences(self) -> list[Difference]:
        now = dict(walk(self.folder, lambda path: path.rpartition("/")[2] in VERSION_CONTROL))
        kinds = dict(self._kinds(now))
        ignored, root = IgnoredPaths(str(self.folder)), str(self.origin.folder)
        generated = {path for path in kinds if not GENERATED.isdisjoint(path.split("/"))}
        doubtful = generated | {path for path in kinds.keys() - generated if path in ignored}
        untracked = doubtful - tracked_files(root) if doubtful else set()
        return [
            Difference(path, kind, path in untracked)
            for path, kind in sorted(kinds.items())
            if not (path in generated and path in untracked)
        ]

    def _kinds(self, now: Listing) -> Iterator[tuple[str, Literal["added", "changed", "deleted"]]]:
        parents = {path.rpartition("/")[0] for path in now}
        for path, facts in now.items():
            old = self.listing.get(path)
            was_file = old is not None and not stat.S_ISDIR(old.mode)
            if stat.S_ISDIR(facts.mode):
                if was_file:
                    yield path, "deleted"
                elif old is None and path not in parents:
                    yield path, "added"
            elif old is None or not was_file:
                yield path, "added"
            elif old != facts and not self._is_as_before(path, old, facts):
                yield path, "changed"
        for path in self.listing.keys() - now.keys():
            is_file = not stat.S_ISDIR(self.listing[path].mode)
            if is_file and VERSION_CONTROL.isdisjoint(path.split("/")):
                yield path, "deleted"

    def _is_as_before(self, path: str, old: Facts, new: Facts) -> bool:
        one, other = self.origin.folder / path, self.folder / path
        if (old.mode, old.size) != (new.mode, new.size):
            return False
        if stat.S_ISLNK(new.mode):
            return os.readlink(one) == os.readlink(other)
        filecmp.clear_cache()  # it trusts a file's time, which a command can set
        return filecmp.cmp(one, other, shallow=False)
