"""Finds the work that exists only in a worktree, and that removing it would lose."""

import filecmp
import os
from collections.abc import Mapping
from pathlib import Path

import trio

from dsh_hookspecs.worktrees import Unmerged, Worktree
from dsh_plugins.kit.user_git import UserGit
from dsh_plugins.orchestration.worktrees import submodules
from dsh_plugins.orchestration.worktrees.local_files import CACHE


async def find_unmerged(worktree: Worktree, env: Mapping[str, str]) -> Unmerged:
    tips = ["HEAD", f"refs/heads/{worktree.branch}"]
    merged = [worktree.base, f"refs/heads/{worktree.target}"]
    commits = await UserGit(worktree.path, env).commits(*tips, "--not", *merged)
    changed, ignored = await _local_files(worktree, "", env)
    for path in await submodules.paths(Path(worktree.path), env):
        if submodules.is_cloned(folder := Path(worktree.path, path)):
            own = await submodules.own_commits(worktree, path, env)
            commits += [f"{commit} (in {path})" for commit in own]
            inner_changed, inner_ignored = await _local_files(worktree, f"{path}/", env)
            changed += inner_changed
            ignored += inner_ignored
        elif folder.is_dir() and os.listdir(folder):  # git does not look into it
            changed.append(f"{path}/")
    return Unmerged(commits, changed, ignored)


async def _local_files(
    worktree: Worktree, prefix: str, env: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """List the changed and the ignored files of the repository at `prefix` in the worktree."""
    git = UserGit(f"{worktree.path}/{prefix}", env)
    await git.disable_filters()  # a filter may be a script that the agent has edited
    changed, ignored = list[str](), list[str]()
    for entry in await git.status("--ignored=matching", "--ignore-submodules=dirty"):
        path, is_ignored = prefix + entry.path, entry.code == "!!"
        if (is_ignored or entry.is_new_secret) and (
            CACHE.fullmatch(path) or await trio.to_thread.run_sync(_is_copy, worktree, path)
        ):
            continue
        (ignored if is_ignored else changed).append(path)
    # `git status` can be told to skip a file, which may then hold unseen edits.
    entries = filter(None, (await git.run("ls-files", "-v", "-z")).split("\0"))
    skipped = (prefix + entry[2:] for entry in entries if entry[0] == "S" or entry[0].islower())
    changed += [path for path in skipped if os.path.lexists(Path(worktree.path, path))]
    return changed, ignored


def _is_copy(worktree: Worktree, path: str) -> bool:
    """Say whether the checkout has the same content, so that removing it here loses nothing."""
    own, original = Path(worktree.path, path), Path(worktree.repository, path)
    try:
        if own.is_symlink():
            return own.readlink() == original.readlink()
        if own.is_dir():
            return all(_is_copy(worktree, os.path.join(path, name)) for name in os.listdir(own))
        return not original.is_symlink() and filecmp.cmp(own, original)
    except OSError:
        return False
