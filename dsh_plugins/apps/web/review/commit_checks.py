"""Refuses a commit of chosen files where git would record something else than the user means."""

import os
from collections.abc import Mapping

from dsh_hookspecs.errors import DshError
from dsh_plugins.kit.git import find_repository
from dsh_plugins.kit.user_git import Status

_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


def require_committable(cwd: str, files: Mapping[str, Status]) -> None:
    """Check the repository and the chosen files, which are keyed by the names on the page."""
    if (repository := find_repository(cwd)) is None:
        return
    for name, operation in _UNFINISHED.items():
        # A commit would take the place of the operation's own, and an abort would discard it.
        if os.path.exists(repository.git_folder / name):
            problem = f"a {operation} is in progress, so nothing was committed."
            raise DshError(f"{problem} Finish it in the terminal first.", "CANNOT_COMMIT")
    for name, entry in files.items():
        if entry.has_conflict:
            problem = f"{name} has a conflict, so nothing was committed."
            raise DshError(f"{problem} Resolve it, and run `git add` on it.", "CANNOT_COMMIT")
        # git commits what it finds at the path, such as a `.env` that was meant to be untracked.
        if "D" in entry.code and os.path.lexists(repository.top / entry.path):
            problem = f"{name} is to be removed from git, but its path still exists."
            raise DshError(f"{problem} Untick it, or commit in the terminal.", "CANNOT_COMMIT")
