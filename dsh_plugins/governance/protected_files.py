"""Reads and replaces the files that `--protect` names. It needs only the standard library.

It runs as a program in the agent's sandbox, with a JSON request on standard input. So it works
wherever the tools do, and a link that the agent has planted leads it nowhere that the agent could
not go itself. Given a journal as its argument, it waits outside the sandbox for dsh to die.
"""

import base64
import contextlib
import ctypes
import glob
import hashlib
import json
import os
import select
import stat
import struct
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

MAX_BYTES = 256 * 1024 * 1024
_SANDBOX_END_SECONDS = 0.3
"""How long the commands of a killed dsh get to end with it."""
_NEW_NAMES = 0x100 | 0x80
"""inotify's IN_CREATE and IN_MOVED_TO."""
_EVENT = struct.Struct("iIII")


class File(TypedDict):
    digest: str
    """Stands for the content and the mode."""
    mode: int
    content: str
    """In base 64. For a symbolic link, it is the target."""


class Replacement(TypedDict):
    """What to put at a path, if it still has the digest `expected`. None stands for no file."""

    expected: str | None
    file: File | None


def read(root: str, patterns: Sequence[str], known: Mapping[str, str]) -> dict[str, File | None]:
    """Return the files below `root` that the patterns cover. A `known` digest gives None."""
    files: dict[str, File | None] = {}
    size = 0
    for path in _covered(root, patterns):
        if file := _read_file(os.path.join(root, path)):
            is_known = known.get(path) == file["digest"]
            files[path] = None if is_known else file
            size += 0 if is_known else len(file["content"]) * 3 // 4
            _check_size(size)
    return files


def watch(root: str, watched: Sequence[str]) -> list[str]:
    """Return the paths that are written or that appear, however briefly, until the input ends.

    An empty line on standard output says that the watch has begun.
    """
    new_names = _NewNames(root, watched)
    before = _stamps(root, watched)
    print(flush=True)
    while 0 not in select.select([0, *new_names.descriptors], [], [])[0]:
        new_names.take_events()
    new_names.take_events()
    after = _stamps(root, watched)
    return [*new_names.paths, *(p for p in before | after if before.get(p) != after.get(p))]


class _NewNames:
    """Collects the names that appear in and above the covered folders. It needs Linux's inotify."""

    def __init__(self, root: str, patterns: Sequence[str]) -> None:
        self._root, self._libc = root, ctypes.CDLL(None)
        self._folders: dict[int, str] = {}
        self.paths: set[str] = set()
        descriptor = self._libc.inotify_init1(os.O_NONBLOCK) if sys.platform == "linux" else -1
        self.descriptors = [descriptor] if descriptor >= 0 else []
        above = {"/".join(p.split("/")[:n]) for p in patterns for n in range(p.count("/") + 1)}
        folders = [path for pattern in above for path in _matches(root, f"{pattern or '.'}/")]
        for path in (*folders, *_covered(root, patterns)):
            self._watch(path)

    def _watch(self, path: str) -> None:
        if self.descriptors and os.path.isdir(place := os.path.join(self._root, path)):
            number = self._libc.inotify_add_watch(*self.descriptors, os.fsencode(place), _NEW_NAMES)
            self._folders[number] = path

    def take_events(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while self.descriptors:
                events, offset = os.read(self.descriptors[0], 1 << 16), 0
                while offset < len(events):
                    number, _, _, length = _EVENT.unpack_from(events, offset)
                    offset += _EVENT.size + length
                    if name := os.fsdecode(events[offset - length : offset].rstrip(b"\0")):
                        self._add(os.path.normpath(f"{self._folders[number]}/{name}"))

    def _add(self, path: str) -> None:
        for new in (path, *_below(self._root, path)):
            self.paths.add(new)
            self._watch(new)


def _stamps(root: str, patterns: Sequence[str]) -> dict[str, str]:
    """Return a stamp for each covered file. A write changes it, even one that is undone."""
    found = {}
    for path in _covered(root, patterns):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            status = os.lstat(os.path.join(root, path))
            if not stat.S_ISDIR(status.st_mode):
                found[path] = f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}"
    return found


def replace(
    root: str, replacements: Mapping[str, Replacement], prune: bool = False, links: bool = True
) -> list[str]:
    """Make the replacements, and return the paths that had changed or could not be written.

    With `prune`, a folder goes with its last file. Without `links`, no link is followed.
    """
    left = []
    # Removals come first, since a file may take the place of a folder, or a folder that of a link.
    for path, replacement in sorted(replacements.items(), key=lambda item: bool(item[1]["file"])):
        place, wanted = os.path.join(root, path), replacement["file"]
        folder = os.path.dirname(place)
        if not links and os.path.realpath(folder) != os.path.abspath(folder):
            left.append(path)
            continue
        try:
            now = digest_of(_read_file(place))
            if now == digest_of(wanted):
                continue
            if now != replacement["expected"]:
                left.append(path)
            elif wanted:
                _write_file(place, wanted)
            else:
                os.unlink(place)
                if prune and not os.listdir(folder) and folder != root:
                    os.removedirs(folder)
        except OSError:
            left.append(path)
    return left


def bring_back_after_death(journal: str) -> None:
    """Wait until dsh closes standard input, and carry out the journal if it has left one.

    Whatever cannot be put back stays in the journal, for the next run in this workspace.
    """
    sys.stdin.read()
    if os.path.exists(journal):
        time.sleep(_SANDBOX_END_SECONDS)
        with open(journal, "rb") as file:
            if not replace(".", json.load(file), prune=True, links=False):
                os.unlink(journal)


def digest_of(file: File | None) -> str | None:
    """Return a file's digest, or None for no file."""
    return file["digest"] if file else None


def _covered(root: str, patterns: Sequence[str]) -> Iterator[str]:
    for pattern in patterns:
        for path in _matches(root, pattern):
            yield os.path.normpath(path)
            yield from _below(root, path)


def _matches(root: str, pattern: str) -> list[str]:
    """List the paths that match a pattern, in which only `*` and `**` are special."""
    return glob.glob("*".join(map(glob.escape, pattern.split("*"))), root_dir=root, recursive=True)


def _below(root: str, path: str) -> Iterator[str]:
    place = os.path.join(root, path)
    for folder, folders, names in () if os.path.islink(place) else os.walk(place):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (os.path.relpath(f"{folder}/{name}", root) for name in folders + names)


def _read_file(place: str) -> File | None:
    try:
        status = os.lstat(place)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        content = os.fsencode(os.readlink(place))
    elif stat.S_ISREG(status.st_mode):
        _check_size(status.st_size)
        with open(place, "rb") as file:
            content = file.read()
    else:
        return None
    digest = f"{status.st_mode:o}:{hashlib.sha256(content).hexdigest()}"
    return File(digest=digest, mode=status.st_mode, content=base64.b64encode(content).decode())


def _write_file(place: str, file: File) -> None:
    content, folder = base64.b64decode(file["content"]), os.path.dirname(place)
    os.makedirs(folder, exist_ok=True)
    # Python takes a cached module for current if its source has the same size and second.
    modified = max(time.time(), os.lstat(place).st_mtime + 1 if os.path.lexists(place) else 0)
    for emptied, _, _ in () if os.path.islink(place) else os.walk(place, topdown=False):
        os.rmdir(emptied)
    temporary = f"{folder}/.dsh-{os.urandom(6).hex()}"
    if stat.S_ISLNK(file["mode"]):
        os.symlink(content, temporary)
    else:
        with open(temporary, "xb") as new:
            new.write(content)
        os.chmod(temporary, stat.S_IMODE(file["mode"]))
        os.utime(temporary, (modified, modified))
    os.replace(temporary, place)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise OSError(f"they hold more than {MAX_BYTES >> 20} MiB. Protect fewer paths")


if __name__ == "__main__" and sys.argv[1:]:
    bring_back_after_death(sys.argv[1])
elif __name__ == "__main__":
    name, arguments = json.loads(sys.stdin.readline())
    try:
        json.dump(globals()[name](".", *arguments), sys.stdout)
    except OSError as error:
        sys.exit(str(error))
