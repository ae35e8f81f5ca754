"""Keeps a merge from destroying the user's files that `git status` does not show."""

import contextlib
import os
from collections.abc import AsyncIterator, Collection
from pathlib import Path, PurePosixPath

import trio

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.worktrees import Worktree
from dsh_plugins.kit.user_git import UserGit


async def check_none_in_the_way(main: UserGit, worktree: Worktree, change: str) -> None:
    """Refuse to put a new file where an ignored one is. git checks that only in a fast-forward."""
    options = ("--name-only", "--no-renames", "--diff-filter=AT", "--ignore-submodules=all", "-z")
    added = {*filter(None, (await main.run("diff", *options, change)).split("\0"))}
    above = {str(folder) for path in added for folder in PurePosixPath(path).parents}
    for path in sorted(added | above):
        place = Path(worktree.repository, path)
        is_folder = place.is_dir() and not place.is_symlink()
        if os.path.lexists(place) and (path in added or not is_folder):
            found = await main.run("ls-files", "--others", "-z", "--", f":(literal){path}")
            if own := found.partition("\0")[0]:
                problem = f"this work would replace your {own}, which git does not track."
                raise DshError(f"{problem} Nothing was merged. Move it away, and try again.")


@contextlib.asynccontextmanager
async def unhidden(main: UserGit) -> AsyncIterator[None]:
    """Let git see the changes in files that are marked `assume-unchanged`.

    After a merge that fails, git resets the checkout and puts back only the changes that it saw.
    """
    entries = await _entries(main)
    hidden = {entry[2:] for entry in entries if entry[0].islower()}
    await _mark(main, hidden, "--no-assume-unchanged")
    try:
        yield
    finally:
        if hidden:
            with trio.CancelScope(shield=True):
                left = hidden.intersection(entry[2:] for entry in await _entries(main))
                await _mark(main, left, "--assume-unchanged")


async def _entries(git: UserGit) -> list[str]:
    return [*filter(None, (await git.run("ls-files", "-v", "-z")).split("\0"))]


async def _mark(git: UserGit, paths: Collection[str], option: str) -> None:
    if paths:
        await git.run("update-index", option, "-z", "--stdin", input="\0".join(paths))
