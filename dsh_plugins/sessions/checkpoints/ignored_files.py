"""Holds a workspace's small ignored files in memory during a turn, in case a command destroys one.

Most are build products, and some hold secrets. So one is stored only if the agent has changed it.
"""

import contextlib
import os

from dsh_core.secrets import is_secret_file
from dsh_plugins.sessions.checkpoints.states import (
    NoCopy,
    Tree,
    identity,
    is_file,
    read_content,
    why_no_copy,
)
from dsh_plugins.sessions.checkpoints.workspace import Workspace

_MAX_FILES = 1000
_MAX_BYTES = 4 * 1024 * 1024


def read_small_ones(workspace: Workspace, tree: Tree, known: dict[str, bytes]) -> dict[str, bytes]:
    """Return the bytes of ignored files, by their content in the tree. `known` has earlier ones."""

    def rank(path: str) -> tuple[bool, bool, int]:
        folder = tree.get(os.path.dirname(path))
        return not is_secret_file(path), not folder or bool(folder.content), tree[path].size

    ignored = (path for path in tree if why_no_copy(tree[path].content) == NoCopy.IGNORED)
    paths = [path for path in ignored if is_file(tree[path].mode)]
    found, bytes_left = {}, _MAX_BYTES
    for path in sorted(paths, key=rank)[:_MAX_FILES]:  # those in ignored folders come last
        _, _, size, mode, name = tree[path]
        if size <= bytes_left:
            content = known[name] if name in known else _read(workspace.place(path), mode, name)
            if content is not None:
                found[name] = content
                bytes_left -= size
    return found


def _read(place: str, mode: int, name: str) -> bytes | None:
    """Read a file, unless it has changed since it was scanned."""
    with contextlib.suppress(OSError):
        content = read_content(place, mode, _MAX_BYTES)
        return content if name.startswith(f"{identity(os.lstat(place))} ") else None
    return None
