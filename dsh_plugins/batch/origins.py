"""The snapshot of a workspace from which its copies are made.

Creating and deleting files takes most of the time of a copy. So a snapshot holds only the folders,
links and large files as such, and keeps all small files together in one archive.
"""

import contextlib
import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import trio

from dsh_plugins.batch import build_folders
from dsh_plugins.batch.trees import (
    READ_FLAGS,
    Facts,
    Listing,
    PathTest,
    copy_file,
    create_file,
    walk,
)

_SMALL_FILE_BYTES = 1 << 16
_FILES_PER_TASK = 500
_THREADS = min(4, os.cpu_count() or 1)


class Origin:
    """A workspace as it once was. Its methods block, and are called in one of trio's threads."""

    def __init__(self, top: Path, subfolder: str = ".") -> None:
        self.top, self.subfolder = top, subfolder
        """`top` holds `.git`, if there is one. The workspace is `subfolder` below it."""
        self.folder = top / subfolder
        """The workspace. A small file is in there only after `unpack`."""
        self.source = self.folder
        """The folder of which it is a snapshot."""
        self.listing: Listing = {}
        """The workspace without its `.git`, with the facts that the original files had."""
        self.is_left_out: PathTest = lambda _: False
        """Says which paths of the original were left out on purpose."""
        self._archive = top.with_name(f"{top.name}.files")
        self._offsets: dict[str, int] = {}
        self._lock = threading.Lock()

    def add_from(self, source: Path, listing: Listing) -> None:
        """Fill a new origin with the listed contents of a folder. Raises OSError."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        files = _make_folders(listing, self.folder)
        self.source, self.listing = source, dict(listing)
        with open(self._archive, "xb") as archive:

            def add(path: str) -> None:
                old, new, facts = f"{source}/{path}", f"{self.folder}/{path}", listing[path]
                try:
                    if stat.S_ISLNK(facts.mode):
                        os.symlink(_link_target(old, source), new)
                    elif (content := _content_if_small(old, facts)) is None:
                        copy_file(old, new)
                    else:
                        with self._lock:
                            self._offsets[path] = archive.tell()
                            archive.write(content)
                        if len(content) != facts.size:  # the user has just saved it
                            self.listing[path] = facts._replace(size=len(content))
                except FileNotFoundError:  # the user deleted it after it was listed
                    del self.listing[path]

            _for_each(files, add)

    def add_in_place(self, path: str = "") -> None:
        """List what has been put into the origin's own folder, at and below a relative path."""
        if path:
            self.listing[path] = Facts.of(os.lstat(self.folder / path))
        found = walk(self.folder / path, lambda name: not path and name == ".git")
        self.listing.update((os.path.join(path, name), facts) for name, facts in found)

    def unpack(self, paths: Iterable[str]) -> None:
        """Make sure that those of these paths that the origin has are in its folder."""
        with self._lock, self._file_writer() as write:
            for path in paths:
                if path in self._offsets and not os.path.lexists(place := f"{self.folder}/{path}"):
                    write(path, place)

    def copy_to(self, target: Path) -> Listing:
        """Copy the workspace into an empty folder, and list the copy. Raises OSError."""
        copied = dict(self.listing)
        files = _make_folders(self.listing, target)
        with self._file_writer() as write:

            def copy(path: str) -> None:
                old, new = f"{self.folder}/{path}", f"{target}/{path}"
                if path in self._offsets:
                    copied[path] = write(path, new)
                elif stat.S_ISLNK(self.listing[path].mode):
                    os.symlink(_link_target(old, self.folder), new)
                    copied[path] = Facts.of(os.lstat(new))
                else:
                    copied[path] = copy_file(old, new)

            _for_each(files, copy)
        build_folders.relocate(self.source, target, copied)
        for path, facts in reversed(self.listing.items()):  # last, as a folder may be read-only
            if stat.S_ISDIR(facts.mode):
                os.chmod(f"{target}/{path}", stat.S_IMODE(facts.mode))
        return copied

    @contextlib.contextmanager
    def _file_writer(self) -> Iterator[Callable[[str, str], Facts]]:
        """Yield a function that writes the archived file with a relative path to a new place."""
        with open(self._archive if self._offsets else os.devnull, "rb", buffering=0) as archive:

            def write(path: str, place: str) -> Facts:
                facts = self.listing[path]

                def fill(writer: int) -> None:
                    content = os.pread(archive.fileno(), facts.size, self._offsets[path])
                    while content:
                        content = content[os.write(writer, content) :]

                return create_file(place, facts, fill)

            yield write


def _make_folders(listing: Listing, target: Path) -> list[str]:
    """Make the listed folders, and return the other paths."""
    files = []
    for path, facts in listing.items():
        if stat.S_ISDIR(facts.mode):
            os.mkdir(f"{target}/{path}", 0o700)
        else:
            files.append(path)
    return files


def _for_each(paths: Sequence[str], work: Callable[[str], None]) -> None:
    """Do some work for each path in a few threads, and stop early if trio cancels it."""

    def work_on_some(start: int) -> None:
        for path in paths[start : start + _FILES_PER_TASK]:
            work(path)

    pool = ThreadPoolExecutor(_THREADS)
    try:
        for _ in pool.map(work_on_some, range(0, len(paths), _FILES_PER_TASK)):
            trio.from_thread.check_cancelled()
    finally:
        pool.shutdown(cancel_futures=True)


def _content_if_small(path: str, facts: Facts) -> bytes | None:
    if facts.size > _SMALL_FILE_BYTES:
        return None
    reader = os.open(path, READ_FLAGS)
    try:
        content = os.read(reader, _SMALL_FILE_BYTES + 1)
    finally:
        os.close(reader)
    return content if len(content) <= _SMALL_FILE_BYTES else None


def _link_target(link: str, root: Path) -> str:
    """Read a link. One that names a place in `root` by its full path is made relative."""
    target = os.readlink(link)
    is_inside = Path(target).is_relative_to(root)
    return os.path.relpath(target, os.path.dirname(link)) if is_inside else target
