"""The record of which state of a file the model has seen, for a result's `meta["observed"]`."""

import hashlib

from dsh_hookspecs import Json

MAX_HASHED_BYTES = 2_000_000
"""A larger file is known by its version alone, so that a read need not go through all of it."""


def digest(data: bytes | None) -> str | None:
    """Hash a file's content, unless it is unknown or large."""
    if data is None or len(data) > MAX_HASHED_BYTES:
        return None
    return hashlib.sha256(data).hexdigest()[:32]


def observed(
    path: str, version: str, data: bytes | None, earlier: tuple[str, bytes] | None = None
) -> Json:
    """Record a state of a file.

    An edit passes the version and content that it started from as `earlier`. The new state then
    counts as seen only if that one was. A read of a part adds `parts`, which lists the first and
    last line of each, with None for the file's end.
    """
    record: Json = {"path": path, "version": version, "digest": digest(data)}
    if earlier:
        record["earlier"] = {"version": earlier[0], "digest": digest(earlier[1])}
    return record
