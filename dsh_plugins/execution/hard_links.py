"""Carries the replacement of a file over to its other names in the workspace.

Package managers such as pnpm and uv link installed files to a store that all projects share.
Writing through such a link would change every project, so a file is never overwritten for the sake
of its links. It is replaced, and only the links among the project's own files are made again.
"""

import contextlib
import os
import re

from dsh_plugins.execution.files import draft_name, opened_parent

_NOT_THE_PROJECTS = re.compile(r"node_modules|(site|dist)-packages|\.git|\..*(store|cache)")
"""Folders of installed packages and their stores. Equal files of two packages share one copy."""


def other_names(path: str, old: os.stat_result, workspace: str) -> list[str]:
    """Find the project's own files that still are `old`, which has been replaced at `path`."""
    *above, _ = path.removeprefix(f"{workspace}/").split("/")
    if not path.startswith(f"{workspace}/") or any(map(_NOT_THE_PROJECTS.fullmatch, above)):
        return []
    folders, names = [workspace], list[str]()
    while folders and len(names) < old.st_nlink - 1:
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(folders.pop())):
                if entry.is_dir(follow_symlinks=False):
                    if not _NOT_THE_PROJECTS.fullmatch(entry.name):
                        folders.append(entry.path)
                elif os.path.samestat(entry.stat(follow_symlinks=False), old):
                    names.append(entry.path)
    return names


def relink(path: str, other: str) -> None:
    """Atomically make `other` a hard link to `path`. If that fails, it keeps its content."""
    with (
        contextlib.suppress(OSError),
        opened_parent(path) as (source, name),
        opened_parent(other) as (folder, other_name),
    ):
        draft = draft_name()
        os.link(name, draft, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
        try:
            os.replace(draft, other_name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
