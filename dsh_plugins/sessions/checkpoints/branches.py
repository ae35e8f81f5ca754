"""Which branch each repository in a workspace is on. Files go back only onto their own branch."""

from collections.abc import Iterable, Mapping, Sequence

from dsh_plugins.kit.git import find_repository
from dsh_plugins.sessions.checkpoints.states import parents
from dsh_plugins.sessions.checkpoints.workspace import Workspace

Heads = Mapping[str, Sequence[str]]
"""By a repository's folder in the workspace, its branch and its commit."""


def heads_of(workspace: Workspace, folders: Iterable[str] = ()) -> dict[str, list[str]]:
    """Read the heads of the repositories in some folders, and of the one around the workspace."""
    heads = {}
    for folder in {"", *folders}:
        repository = find_repository(workspace.place(folder))
        if repository and (not folder or str(repository.top) == workspace.place(folder)):
            heads[folder] = [repository.head(), repository.commit()]
    return heads


def other_branch(path: str, then: Heads, now: Heads) -> str:
    """Return the branch that a path was on, if its repository has since gone to other content."""
    folder = next((parent for parent in parents(path) if parent in then), "")
    if folder not in then or folder not in now:
        return ""
    (branch, commit), (present_branch, present_commit) = then[folder], now[folder]
    return "" if branch == present_branch or commit == present_commit else branch
