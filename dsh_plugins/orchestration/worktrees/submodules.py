"""The submodules of a worktree. Each is a clone of the checkout's, with commits of its own."""

import os
from collections.abc import Mapping
from pathlib import Path

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.worktrees import Worktree
from dsh_plugins.kit.user_git import UserGit

MODE = "160000"


def is_cloned(folder: Path) -> bool:
    return (folder / ".git").exists()


async def recorded(git: UserGit) -> dict[str, str]:
    """Return the commit of each submodule, by its path."""
    entries = (await git.run("ls-files", "--stage", "-z")).split("\0")
    links = (entry.partition("\t") for entry in entries if entry.startswith(MODE))
    return {path: facts.split()[1] for facts, _, path in links}


async def paths(top: Path, env: Mapping[str, str]) -> list[str]:
    """List the submodules at any depth, except those that a link has replaced."""
    found = []
    for path in await recorded(UserGit(str(top), env)):
        if os.path.realpath(top / path) == str(top / path):
            inner = await paths(top / path, env) if is_cloned(top / path) else []
            found += [path, *(f"{path}/{name}" for name in inner)]
    return found


async def clone(source: Path, target: Path, env: Mapping[str, str]) -> list[str]:
    """Clone those that the checkout has, which needs no network. Return the ones that failed."""
    failed, outer = [], UserGit(str(target), env)
    for path, commit in (await recorded(outer)).items():
        if not is_cloned(source / path):
            continue
        git = UserGit(str(target / path), env)
        try:
            options = ("--quiet", "--no-checkout", "--origin=checkout")
            await outer.run("clone", *options, "--", str(source / path), path)
            # Without this ref, its history would count as work that exists nowhere else.
            await git.run("update-ref", "refs/remotes/checkout/worktree-base", commit)
            await git.run("checkout", "--quiet", "--detach", commit)
            failed += [f"{path}/{name}" for name in await clone(source / path, target / path, env)]
        except DshError:
            failed.append(f"{path}/")
    return failed


async def own_commits(
    worktree: Worktree, path: str, env: Mapping[str, str], tips: str = "--all"
) -> list[str]:
    """List a submodule's commits and stashes that neither a remote nor the checkout has."""
    original, kept = Path(worktree.repository, path), ""
    if is_cloned(original):
        kept = await UserGit(str(original), env).run("rev-parse", "--branches", "--tags")
    git = UserGit(f"{worktree.path}/{path}", env)
    return await git.commits(tips, "--not", "--remotes", *kept.split())


async def fetch_commits(worktree: Worktree, env: Mapping[str, str]) -> list[str]:
    """Give the checkout's submodules the commits that a merge will refer to. Return their paths."""
    fetched = []
    for path in await paths(Path(worktree.path), env):
        own, original = Path(worktree.path, path), Path(worktree.repository, path)
        if not (is_cloned(own) and is_cloned(original)):
            continue
        if commits := await own_commits(worktree, path, env, "HEAD"):
            branch = f"refs/heads/{worktree.branch}-{commits[0].split()[0]}"
            options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
            await UserGit(str(original), env).run("fetch", *options, str(own), f"HEAD:{branch}")
            fetched.append(path)
    return fetched
