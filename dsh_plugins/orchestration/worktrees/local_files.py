"""Gives a new worktree what a commit lacks: the checkout's `.env` files and its submodules."""

import filecmp
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.worktrees import Worktree
from dsh_plugins.kit.user_git import UserGit

INCLUDE_FILE = ".worktreeinclude"
CACHE = re.compile(r"(.*/)?(__pycache__/|\.[a-z]+_cache/|\.DS_Store)")
"""The ignored paths that nobody misses."""
_SUBMODULE_MODE = "160000"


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
    wanted |= await _included(git, UserGit(worktree.path, env))
    home = env.get("HOME", "~")
    forbidden = [Path(home + path[1:] if path[0] == "~" else path).resolve() for path in closed]
    allowed = [p for p in wanted if not any(map((source / p).is_relative_to, forbidden))]
    copied = await trio.to_thread.run_sync(_copy, sorted(allowed), source, target)
    absent = [p for p in ignored if not (CACHE.fullmatch(p) or os.path.lexists(target / p))]
    return Differences(
        copied,
        sorted([*absent, *await _clone_submodules(source, target, env)]),
        [path for code, path in status if code != "!!" and path not in wanted],
    )


async def _included(checkout: UserGit, worktree: UserGit) -> set[str]:
    """Find the files that match the include file, and that a merge would not commit."""
    options = ("-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}")
    _, matches, _ = await checkout.attempt("ls-files", *options)  # it fails without that file
    _, ignored, _ = await worktree.attempt("check-ignore", "-z", "--stdin", input=matches)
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


async def submodules(git: UserGit) -> dict[str, str]:
    """Return the commit of each submodule, by its path."""
    entries = (await git.run("ls-files", "--stage", "-z")).split("\0")
    links = (entry.partition("\t") for entry in entries if entry.startswith(_SUBMODULE_MODE))
    return {path: facts.split()[1] for facts, _, path in links}


async def _clone_submodules(source: Path, target: Path, env: Mapping[str, str]) -> list[str]:
    """Clone those that the checkout has, which needs no network. Return the ones that failed."""
    failed, outer = [], UserGit(str(target), env)
    for path, commit in (await submodules(outer)).items():
        if not (source / path / ".git").exists():
            continue
        clone = UserGit(str(target / path), env)
        try:
            options = ("--quiet", "--no-checkout", "--origin=checkout")
            await outer.run("clone", *options, "--", str(source / path), path)
            # Without this ref, its history would count as work that exists nowhere else.
            await clone.run("update-ref", "refs/remotes/checkout/worktree-base", commit)
            await clone.run("checkout", "--quiet", "--detach", commit)
            inner = await _clone_submodules(source / path, target / path, env)
            failed += [f"{path}/{name}" for name in inner]
        except DshError:
            failed.append(f"{path}/")
    return failed


def is_copy(worktree: Worktree, path: str) -> bool:
    """Say whether the checkout has the same content, so that removing it here loses nothing."""
    own, original = Path(worktree.path, path), Path(worktree.repository, path)
    try:
        if own.is_symlink():
            return own.readlink() == original.readlink()
        if own.is_dir():
            return all(is_copy(worktree, os.path.join(path, name)) for name in os.listdir(own))
        return not original.is_symlink() and filecmp.cmp(own, original)
    except OSError:
        return False
