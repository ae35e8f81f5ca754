"""Finds the secret files that commands could read outside their own project.

The home is closed as a whole, but for toolchains and skills. In a place such as /srv, other
projects can be read, since no rule could tell them from the system's own folders.
"""

import os
import re
from collections.abc import Collection

from dsh_plugins.execution.access import Access, Level, is_within, real_paths, upwards
from dsh_plugins.execution.files import exists, listing
from dsh_plugins.execution.helper.folder_walk import walk
from dsh_plugins.execution.policy_rules import PolicyRules
from dsh_plugins.execution.protection.git_layout import top_above
from dsh_plugins.execution.workspace_search import secret_files_in

MAX_OUTSIDE_FILES = 200
"""Each takes a mount, and many mounts slow the start of a sandbox."""
_MAX_NEIGHBOURS = 100
_FOLDERS_OF_A_NEIGHBOUR, _FOLDERS_OF_SKILLS, _FOLDERS_OF_AN_ORIGINAL = 20, 500, 2000
_SKILLS = r".*/\.[^/]+/skills"
"""Such a folder is open by default, and not because the user has chosen to show its secrets."""


def outside_secret_files(
    projects: Collection[str], access: Access, rules: PolicyRules, own: Collection[str]
) -> list[str]:
    """List those in and beside the projects, and in the toolchains, with the nearest first.

    What lies in the paths that are `own`, or in those that the user has opened, is left out.
    """
    chosen = (os.path.normpath(p) for p in rules.opened if not re.fullmatch(_SKILLS, p))
    opened = [*own, *real_paths([p for p in chosen if not is_within(p, [rules.workspace])])]

    def is_exposed(path: str) -> bool:
        return access.level(path) is Level.READ and not is_within(path, opened)

    tops = {_top_of(os.path.realpath(project)) for project in projects}
    above = [folder for folder in {*map(os.path.dirname, tops)} if access.level(folder)]
    beside = {os.path.realpath(p) for f in above for p in listing(f) if exists(f"{p}/.git")}
    folders = [*above, *access.with_level(Level.READ), *sorted(beside)[:_MAX_NEIGHBOURS]]
    limits = {folder: _folders_to_search(folder) for folder in folders}
    limits |= dict.fromkeys(tops, _FOLDERS_OF_AN_ORIGINAL)
    trees = (walk(top, {}, limit)[0] for top, limit in limits.items() if is_exposed(top))
    found = {os.path.realpath(path) for tree in trees for path in secret_files_in(tree)}
    exposed = (path for path in found if is_exposed(path) and _can_be_mounted_on(path))
    return sorted(exposed, key=lambda path: (not is_within(path, tops), path.count("/"), path))


def _can_be_mounted_on(path: str) -> bool:
    """bubblewrap fails at a folder that cannot be listed. Such a one is another user's."""
    return all(os.access(folder, os.R_OK) for folder in upwards(path))


def _folders_to_search(folder: str) -> int:
    if re.fullmatch(_SKILLS, folder):
        return _FOLDERS_OF_SKILLS
    return _FOLDERS_OF_A_NEIGHBOUR if exists(f"{folder}/.git") else 1


def _top_of(folder: str) -> str:
    return top_above(folder) or folder
