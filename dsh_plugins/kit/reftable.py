"""Looks up a ref in a repository that keeps its refs in git's reftable format.

The format is described at https://git-scm.com/docs/reftable. It is read here, and not by git,
because the system's git may be older than the one that made the repository.
"""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

__all__ = ["read_ref"]

_DELETED, _COMMIT, _PEELED_TAG, _SYMBOLIC = range(4)


def read_ref(folder: Path, name: str) -> str:
    """Return a ref as its file would read: a hash, or `ref: NAME`. A missing one gives nothing."""
    wanted = os.fsencode(name)
    with contextlib.suppress(OSError, IndexError):  # a damaged table ends early
        for table in reversed(_content(folder / "tables.list").split()):  # the newest comes last
            for found, value in _refs(_content(folder / os.path.basename(os.fsdecode(table)))):
                if found == wanted:
                    return value
                if found > wanted:
                    break
    return ""


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""  # a pipe would never end


def _refs(table: bytes) -> Iterator[tuple[bytes, str]]:
    """Yield a table's refs with their values, in the order of their names."""
    header_size = 24 if table[4] == 1 else 28
    hash_size = 32 if table[24:header_size] == b"s256" else 20
    block_size = int.from_bytes(table[5:8])
    start, at = 0, header_size  # the first block includes the file's header
    while table[at : at + 1] == b"r":
        end = start + int.from_bytes(table[at + 1 : at + 4])
        if not at < end < len(table):
            return
        restart_points = int.from_bytes(table[end - 2 : end])
        yield from _records(table[at + 4 : end - 2 - 3 * restart_points], hash_size)
        is_padded = table[end] == 0
        start = at = max(end, start + block_size) if is_padded else end


def _records(block: bytes, hash_size: int) -> Iterator[tuple[bytes, str]]:
    stream, name = io.BytesIO(block), b""
    while stream.tell() < len(block):
        shared_length = _number(stream)
        own_length, kind = divmod(_number(stream), 8)
        name = name[:shared_length] + stream.read(own_length)
        _number(stream)  # which update wrote it
        if kind == _SYMBOLIC:
            yield name, f"ref: {os.fsdecode(stream.read(_number(stream)))}"
        else:
            hashes = {_DELETED: 0, _COMMIT: 1, _PEELED_TAG: 2}.get(kind, 0)
            yield name, stream.read(hashes * hash_size)[:hash_size].hex()


def _number(stream: io.BytesIO) -> int:
    value = -1
    for _ in range(8):
        byte = stream.read(1)[0]
        value = (value + 1) << 7 | byte & 0x7F
        if byte < 0x80:
            return value
    raise IndexError("a number in a reftable is too long")
