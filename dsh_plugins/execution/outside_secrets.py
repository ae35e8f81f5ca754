"""Finds the secret files that commands could read outside their own project.

The home is closed as a whole, but for toolchains and skills. In a place such as /srv, other
projects can be read, since no rule could tell them from the system's own folders.
"""

import os
from collections.abc import Collection, Iterator

from dsh_plugins.execution.access import Access, Level, is_within, upwards
from dsh_plugins.execution.files import exists, listing
from dsh_plugins.execution.helper.folder_walk import walk
from dsh_plugins.execution.workspace_search import secret_files_in

_MAX_NEIGHBOURS = 100
_FOLDERS_OF_A_NEIGHBOUR, _FOLDERS_OF_SKILLS, _FOLDERS_OF_AN_ORIGINAL = 20, 500, 2000


def outside_secret_files(
    projects: Collection[str], access: Access, opened: Collection[str]
) -> Iterator[str]:
    """Yield those in and beside the projects, and in the toolchains, unless they are `opened`."""
    opened = [path for path in opened if not path.endswith("/skills")]  # not the user's choice

    def is_exposed(path: str) -> bool:
        return access.level(path) is Level.READ and not is_within(path, opened)

    tops = {_top_of(os.path.realpath(project)) for project in projects}
    above = [folder for folder in {*map(os.path.dirname, tops)} if access.level(folder)]
    beside = {os.path.realpath(p) for f in above for p in listing(f) if exists(f"{p}/.git")}
    folders = [*above, *access.with_level(Level.READ), *sorted(beside)[:_MAX_NEIGHBOURS]]
    limits = {folder: _folders_to_search(folder) for folder in folders}
    limits |= dict.fromkeys(tops, _FOLDERS_OF_AN_ORIGINAL)
    for top in filter(is_exposed, limits):
        found = secret_files_in(walk(top, {}, limits[top])[0])
        yield from filter(is_exposed, map(os.path.realpath, found))


def _folders_to_search(folder: str) -> int:
    if folder.endswith("/skills"):
        return _FOLDERS_OF_SKILLS
    return _FOLDERS_OF_A_NEIGHBOUR if exists(f"{folder}/.git") else 1


def _top_of(folder: str) -> str:
    return next((above for above in upwards(folder) if exists(f"{above}/.git")), folder)
