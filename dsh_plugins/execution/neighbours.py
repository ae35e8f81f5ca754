"""Finds the secret files of the repositories beside a project.

Other projects in the home are closed as a whole. In a place such as /srv or /workspaces they can be
read, since no rule could tell them from the system's own folders.
"""

import os
from collections.abc import Iterator, Sequence

from dsh_plugins.execution.access import Access, Level, is_within
from dsh_plugins.execution.files import exists, listing
from dsh_plugins.execution.helper.folder_walk import walk
from dsh_plugins.execution.workspace_search import secret_files_in

_MAX_REPOSITORIES, _MAX_FOLDERS_OF_EACH = 100, 20


def secret_files_beside(project: str, access: Access, opened: Sequence[str]) -> Iterator[str]:
    """Yield those that commands could read although they lie in nothing that was `opened`."""
    if access.level(folder := os.path.dirname(project)) is not Level.READ:
        return
    tops = {os.path.realpath(path) for path in listing(folder) if exists(f"{path}/.git")}
    for top in sorted(tops - {project})[:_MAX_REPOSITORIES]:
        for path in secret_files_in(walk(top, {}, _MAX_FOLDERS_OF_EACH)[0]):
            if access.level(path) is Level.READ and not is_within(path, opened):
                yield path
