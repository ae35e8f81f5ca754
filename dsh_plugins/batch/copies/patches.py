"""Writes the change of one file in the form that `git apply` takes, with modes and binary data."""

import base64
import hashlib
import io
import os
import stat
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from dsh_plugins.kit.diffs import hunks

_BYTES_PER_LINE = 52
_LENGTH_LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class Version(NamedTuple):
    """A file as it is on one side. The content of a link is its target."""

    mode: int
    content: bytes

    @property
    def git_mode(self) -> bytes:
        if stat.S_ISLNK(self.mode):
            return b"120000"
        return b"100755" if self.mode & stat.S_IXUSR else b"100644"

    @property
    def is_binary(self) -> bool:
        """Whether it is anything but UTF-8 text. A patch is itself always such text."""
        try:
            return "\0" in self.content.decode()
        except UnicodeDecodeError:
            return True


def patch(path: str, old: Version | None, new: Version | None) -> bytes:
    """Return the patch from one version to the other. It is empty if git sees no difference."""
    if old and new and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        return patch(path, old, None) + patch(path, None, new)
    before, after = old.content if old else b"", new.content if new else b""
    lines = list(_modes(old, new))
    if before != after and ((old and old.is_binary) or (new and new.is_binary)):
        lines += [b"index %s..%s\n" % (_blob_id(old), _blob_id(new)), *_binary(after)]
    elif before != after:
        lines.append(b"--- %s\n" % (_name("a", path, b"\t") if old else b"/dev/null"))
        lines.append(b"+++ %s\n" % (_name("b", path, b"\t") if new else b"/dev/null"))
        lines += _text(before, after)
    header = b"diff --git %s %s\n" % (_name("a", path), _name("b", path))
    return header + b"".join(lines) if lines else b""


def _modes(old: Version | None, new: Version | None) -> Iterator[bytes]:
    if old and new:
        if old.git_mode != new.git_mode:
            yield b"old mode %s\nnew mode %s\n" % (old.git_mode, new.git_mode)
    elif new:
        yield b"new file mode %s\n" % new.git_mode
    elif old:
        yield b"deleted file mode %s\n" % old.git_mode


def _name(side: str, path: str, after_space: bytes = b"") -> bytes:
    """Spell a path as git does: in quotes with octal escapes, if it has unusual bytes."""
    raw = os.fsencode(f"{side}/{path}")
    escaped = b"".join(
        b"%c" % byte if 32 <= byte < 127 and byte not in b'"\\' else b"\\%03o" % byte
        for byte in raw
    )
    if escaped != raw:
        return b'"%s"' % escaped
    return raw + after_space if b" " in raw else raw


def _blob_id(version: Version | None) -> bytes:
    if version is None:
        return b"0" * 40
    blob = b"blob %d\0%s" % (len(version.content), version.content)
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest().encode()


def _binary(content: bytes) -> Iterator[bytes]:
    yield b"GIT binary patch\nliteral %d\n" % len(content)
    packed = zlib.compress(content)
    for start in range(0, len(packed), _BYTES_PER_LINE):
        part = packed[start : start + _BYTES_PER_LINE]
        yield b"%c%s\n" % (_LENGTH_LETTERS[len(part) - 1], base64.b85encode(part, pad=True))
    yield b"\n"


def _text(before: bytes, after: bytes) -> Iterator[bytes]:
    old, new = ([line.decode() for line in io.BytesIO(side)] for side in (before, after))
    for line in hunks(old, new):
        if not line.endswith("\n"):
            line += "\n" if line.startswith("@@") else "\n\\ No newline at end of file\n"
        yield line.encode()
