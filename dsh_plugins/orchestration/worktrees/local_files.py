"""Gives a new worktree what a commit lacks: `.env` files, local settings and submodules."""

import glob
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.worktrees import Worktree
from dsh_plugins.kit.user_git import UserGit
from dsh_plugins.orchestration.worktrees import submodules

INCLUDE_FILE = ".worktreeinclude"
CACHE = re.compile(r"(.*/)?(__pycache__/|\.[a-z]+_cache/|\.DS_Store)")
"""The ignored paths that nobody misses."""
_SET_UP = (".dsh", ".claude", ".codex", ".agents", ".mcp.json", "AGENTS*.md", "CLAUDE*.md")
"""Without these, a worktree would lack the user's own rules, guards and instructions."""


class Differences(NamedTuple):
    """How a new worktree compares with the checkout that it was made from."""

    copied: Sequence[str]
    missing: Sequence[str]
    """The ignored files and folders, and the submodules, that it does not have."""
    uncommitted: Sequence[str]
    """The files whose changes are in no commit, and so are not in the worktree."""


async def set_up(worktree: Worktree, env: Mapping[str, str], closed: Sequence[str]) -> Differences:
    """Copy local files and clone submodules. Nothing in the `closed` paths is copied."""
    source, target = Path(worktree.repository), Path(worktree.path)
    git = UserGit(worktree.repository, env)
    await git.disable_filters()
    status = await git.status("--ignored=matching", "--ignore-submodules=dirty")
    ignored = {path for code, path in status if code == "!!"}
    wanted = {path for code, path in status if code in ("!!", "??") and is_secret_file(path)}
    listed = await listed_for_copying(git, worktree)
    wanted |= await _ignored_among(listed, UserGit(worktree.path, env))
    home = env.get("HOME", "~")
    forbidden = [Path(home + path[1:] if path[0] == "~" else path).resolve() for path in closed]
    allowed = [p for p in wanted if not any(map((source / p).is_relative_to, forbidden))]
    copied = await trio.to_thread.run_sync(_copy, sorted(allowed), source, target)
    absent = [p for p in ignored if not (CACHE.fullmatch(p) or os.path.lexists(target / p))]
    return Differences(
        copied,
        sorted([*absent, *await submodules.clone(source, target, env)]),
        [path for code, path in status if code != "!!" and path not in wanted],
    )


async def listed_for_copying(checkout: UserGit, worktree: Worktree) -> set[str]:
    """Find the untracked files that match the include file, or that set agents up."""
    options = ("-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}")
    _, matches, _ = await checkout.attempt("ls-files", *options)  # it fails without that file
    return set(filter(None, matches.split("\0"))) | await _set_up_files(checkout, worktree)


async def _set_up_files(checkout: UserGit, worktree: Worktree) -> set[str]:
    """Look in each folder from the repository's top down to the workspace."""
    inside = Path(worktree.workspace).relative_to(worktree.repository)
    folders = [glob.escape(str(folder)) for folder in (inside, *inside.parents)]
    places = (Path(folder, name) for folder in folders for name in _SET_UP)
    patterns = [f":(glob){place}{below}" for place in places for below in ("", "/**")]
    options = ("-z", "--others", "--exclude=worktrees/")
    found = await checkout.run("ls-files", *options, "--", *patterns)
    return set(filter(None, found.split("\0")))


async def _ignored_among(paths: set[str], worktree: UserGit) -> set[str]:
    """Pick the files that a merge would not commit."""
    _, ignored, _ = await worktree.attempt("check-ignore", "-z", "--stdin", input="\0".join(paths))
    return set(filter(None, ignored.split("\0")))


def _copy(paths: Sequence[str], source: Path, target: Path) -> list[str]:
    """Copy files and links, but never over a file or through a link. Return those that arrived."""
    copied = []
    for path in paths:
        copy = target / path
        if os.path.lexists(copy) or os.path.realpath(copy.parent) != str(copy.parent):
            continue
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / path, copy, follow_symlinks=False)
        except OSError:
            continue  # it is then named among the missing
        copied.append(path)
    return copied
