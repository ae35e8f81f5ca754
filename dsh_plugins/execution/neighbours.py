"""Finds the secret files of the repositories beside a project, and of a copy's original.

Other projects in the home are closed as a whole. In a place such as /srv or /workspaces they can be
read, since no rule could tell them from the system's own folders.
"""

import os
from collections.abc import Collection, Iterator, Sequence

from dsh_plugins.execution.access import Access, Level, is_within, upwards
from dsh_plugins.execution.files import exists, listing
from dsh_plugins.execution.helper.folder_walk import walk
from dsh_plugins.execution.workspace_search import secret_files_in

_MAX_NEIGHBOURS, _FOLDERS_OF_A_NEIGHBOUR, _FOLDERS_OF_AN_ORIGINAL = 100, 20, 2000


def secret_files_around(
    projects: Collection[str], access: Access, opened: Sequence[str]
) -> Iterator[str]:
    """Yield those in and beside the projects that commands could read, unless they are `opened`."""

    def is_exposed(path: str) -> bool:
        return access.level(path) is Level.READ and not is_within(path, opened)

    tops = {_top_of(os.path.realpath(project)) for project in projects}
    folders = [folder for folder in {*map(os.path.dirname, tops)} if access.level(folder)]
    beside = {os.path.realpath(p) for f in folders for p in listing(f) if exists(f"{p}/.git")}
    limits = dict.fromkeys(folders, 1)
    limits |= dict.fromkeys(sorted(beside)[:_MAX_NEIGHBOURS], _FOLDERS_OF_A_NEIGHBOUR)
    limits |= dict.fromkeys(tops, _FOLDERS_OF_AN_ORIGINAL)
    for top in filter(is_exposed, limits):
        yield from filter(is_exposed, secret_files_in(walk(top, {}, limits[top])[0]))


def _top_of(folder: str) -> str:
    return next((above for above in upwards(folder) if exists(f"{above}/.git")), folder)
