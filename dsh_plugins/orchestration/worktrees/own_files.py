"""Keeps a merge from destroying the user's own files.

When git gives up a merge, it resets the checkout and puts back only what a stash can hold. So the
reasons for which it would give up are looked for first.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Collection
from pathlib import Path, PurePosixPath

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.worktrees import Worktree
from dsh_plugins.kit.listing import listed
from dsh_plugins.kit.user_git import UserGit
from dsh_plugins.orchestration.worktrees import submodules


async def check_none_in_the_way(main: UserGit, worktree: Worktree, change: str) -> None:
    """Refuse to put a new file where an ignored one is. git checks that only in a fast-forward."""
    options = ("--raw", "--no-renames", "--diff-filter=AT", "--ignore-submodules=none", "-z")
    fields = (await main.run("diff", *options, change)).split("\0")
    modes = {path: facts.split()[1] for facts, path in zip(fields[::2], fields[1::2], strict=False)}
    added = {path for path, mode in modes.items() if mode != submodules.MODE}
    for path in await submodules.recorded(main):  # git would delete one with all that it holds
        is_replaced = not added.isdisjoint([path, *map(str, PurePosixPath(path).parents)])
        if is_replaced and submodules.is_cloned(Path(worktree.repository, path)):
            problem = f"this work would replace your submodule {path}. Nothing was merged."
            raise DshError(f"{problem} Run `git submodule deinit {path}`, and try again.")
    above = {str(folder) for path in added for folder in PurePosixPath(path).parents}
    for path in sorted(added | above):
        place = Path(worktree.repository, path)
        is_folder = place.is_dir() and not place.is_symlink()
        if os.path.lexists(place) and (path in added or not is_folder):
            found = await main.run("ls-files", "--others", "-z", "--", f":(literal){path}")
            if own := found.partition("\0")[0]:
                problem = f"this work would replace your {own}, which git does not track."
                advice = "Ask the agent to take it out of its commits, or move yours away."
                raise DshError(f"{problem} Nothing was merged. {advice}")


async def check_none_staged(main: UserGit, tip: str, worktree: Worktree) -> None:
    """Refuse if there are staged changes and git would have to make a merge commit."""
    if paths := await staged(main):
        is_behind = (await main.attempt("merge-base", "--is-ancestor", "HEAD", tip))[0] == 0
        _, options, _ = await main.attempt("config", f"branch.{worktree.target}.mergeOptions")
        _, forwards, _ = await main.attempt("config", "--type=bool", "merge.ff")
        if not is_behind or "--no-ff" in options or forwards.startswith("false"):
            problem = f"you have staged changes to {listed(paths)}. Nothing was merged."
            raise DshError(f"{problem} Commit or unstage them, and try again.")


async def check_none_changed(main: UserGit, tree: str) -> None:
    """Refuse if git could not check out a tree, because it would overwrite uncommitted changes."""
    await main.attempt("update-index", "-q", "--refresh")
    options = ("--dry-run", "--no-recurse-submodules", "-m", "-u")
    code, _, said = await main.attempt("read-tree", *options, "HEAD", tree)
    if code:
        problem = "git cannot update your checkout, so nothing was merged."
        raise DshError(f"{problem} If you have changed this file, commit it first:\n{said.strip()}")


async def staged(git: UserGit) -> list[str]:
    """List the files that have staged changes."""
    options = ("--cached", "--name-only", "--ignore-submodules=none", "-z")
    return (await git.run("diff-index", *options, "HEAD", "--")).split("\0")[:-1]


@contextlib.asynccontextmanager
async def unhidden(main: UserGit) -> AsyncIterator[None]:
    """Let git see the changes in files that are marked `assume-unchanged`."""
    entries = await _entries(main)
    hidden = {entry[2:] for entry in entries if entry[0].islower()}
    await _mark(main, hidden, "--no-assume-unchanged")
    try:
        yield
    finally:
        if hidden:
            left = hidden.intersection(entry[2:] for entry in await _entries(main))
            await _mark(main, left, "--assume-unchanged")


async def _entries(git: UserGit) -> list[str]:
    return [*filter(None, (await git.run("ls-files", "-v", "-z")).split("\0"))]


async def _mark(git: UserGit, paths: Collection[str], option: str) -> None:
    if paths:
        await git.run("update-index", option, "-z", "--stdin", input="\0".join(paths))
