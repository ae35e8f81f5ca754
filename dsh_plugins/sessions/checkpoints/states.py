"""How a path is described: as an entry of a scan, and as a state in the journal.

Both name the path's content in one of these ways:

    DIGEST PACK OFFSET SIZE     a copy in a pack
    !INODE:SIZE:TIME REASON     no copy, but enough to recognize the file after a move
    OBJECT_ID                   a blob in git, which only an entry may name
    (nothing)                   a plain folder
"""

import os
import stat
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

MAX_COPY_BYTES = 256 * 1024 * 1024
"""The largest file that is copied on demand: out of git, or before a rewind replaces it."""


class NoCopy(StrEnum):
    """Why there is no copy. Of a folder with any reason but the first, the inside is unknown."""

    IGNORED = "ignored"
    UNLISTED = "an ignored folder"
    TOOLS_OWN = "a tool's own folder"
    TOO_LARGE = "very large"
    OVER_LIMIT = "past the limit on copies"
    UNREADABLE = "unreadable"
    SECRET = "secret"
    LOST = "no longer in git"


class Entry(NamedTuple):
    changed: int
    """The change time. It is negative if the path could change again without getting another."""
    inode: int
    size: int
    mode: int
    content: str

    @classmethod
    def of(cls, status: os.stat_result, content: str = "") -> "Entry":
        inode = status.st_ino & 0xFFFFFFFF  # git's index keeps no more of it
        return cls(status.st_ctime_ns, inode, status.st_size, status.st_mode, content)

    def is_untouched_since(self, earlier: "Entry") -> bool:
        return self[:-1] == earlier[:-1]


Tree = dict[str, Entry]
"""By path from the workspace, which is itself `""`."""
State = Sequence[Any] | None
"""A path's mode and content, or None if it does not exist."""


def identity(status: os.stat_result) -> str:
    """Name a file or folder by what a move leaves as it is."""
    if stat.S_ISDIR(status.st_mode):
        return f"!{status.st_ino}"
    return f"!{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def modified_at(content: str) -> int:
    """Return the time in the identity of a file without a copy, or 0."""
    time = content.partition(" ")[0].rpartition(":")[2]
    return int(time) if ":" in content and time.isdecimal() else 0


def why_no_copy(content: str) -> str:
    """Return the reason why there is no copy of some content, or nothing if there is one."""
    return content.partition(" ")[2] if content[:1] == "!" else ""


def is_stored(content: str) -> bool:
    """Say whether some content is a copy in a pack, or a blob in git."""
    return content[:1] not in ("", "!")


def is_blob(content: str) -> bool:
    return bool(content) and " " not in content


def content_of(state: State) -> str:
    return state[1] if state else ""


def key_of(state: State) -> str:
    """Return what is equal for equal content."""
    return content_of(state).partition(" ")[0]


def has_copy(state: State) -> bool:
    return is_stored(content_of(state))


def is_file(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def is_folder(state: State) -> bool:
    return bool(state and stat.S_ISDIR(state[0]))


def same(one: State, other: State) -> bool:
    if one is None or other is None:
        return one is other
    return bool(one[0] == other[0] and key_of(one) == key_of(other))


def is_closed(entry: Entry | None) -> bool:
    """Say whether an entry is a folder that was not looked into."""
    if entry is None or not stat.S_ISDIR(entry.mode):
        return False
    return why_no_copy(entry.content) not in ("", NoCopy.IGNORED)


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a relative path, from the nearest on, without the workspace."""
    while path := path.rpartition("/")[0]:
        yield path


def is_direct(place: str) -> bool:
    """Say whether no link lies on the way to an absolute path. A link may lead anywhere."""
    folder = os.path.dirname(place)
    return os.path.realpath(folder) == folder


def read_content(place: str, mode: int, limit: int) -> bytes | None:
    """Read a file's bytes or a link's target. Return None if there are too many."""
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(place))
    fd = os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            return None
        content = b""
        while len(content) < status.st_size and (part := os.read(fd, status.st_size)):
            content += part
        return content
    finally:
        os.close(fd)
