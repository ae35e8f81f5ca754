"""Git worktrees in which sessions work side by side, without touching the user's checkout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Worktree(NamedTuple):
    """A checkout that was made for a session, on a branch of its own."""

    name: str
    path: str
    branch: str
    repository: str
    """The top folder of the checkout that it was made from."""
    workspace: str
    """The folder, in that checkout, in which the session was started."""
    target: str
    """The branch that it is merged into. It is empty if no branch was checked out."""
    base: str
    """The commit that it started from."""


class Unmerged(NamedTuple):
    """What would be lost if a worktree were removed."""

    commits: Sequence[str]
    """The subject of each commit that the target branch lacks, or that only a submodule has."""
    files: Sequence[str]
    """The files with changes that are not committed."""
    ignored: Sequence[str]
    """What git ignores and so never merges, without caches and copies of the checkout's files."""


class Worktrees(Protocol):
    """The service behind `choices["worktree"]`. Its methods raise `DshError`."""

    def of(self, folder: str) -> Worktree | None:
        """Return the worktree that holds a session's folder, even if it has been removed."""

    async def unmerged(self, worktree: Worktree) -> Unmerged:
        """Return the work that exists only in a worktree."""

    async def hooks(self, worktree: Worktree) -> Sequence[str]:
        """Name the git hooks that a merge could run."""

    async def merge(self, worktree: Worktree, message: str, run_hooks: bool | None = None) -> None:
        """Commit its changed files with `message`, and merge it into its target branch.

        A conflict raises MERGE_CONFLICT, and leaves the user's checkout as it was. If there are
        hooks, `run_hooks` must be the user's choice, and None raises CHOOSE_HOOKS.
        """

    async def remove(self, worktree: Worktree, losing: Unmerged | None = None) -> None:
        """Delete a worktree and its branch.

        If it holds unmerged work, this raises UNMERGED_WORK unless `losing` is exactly that work.
        """
