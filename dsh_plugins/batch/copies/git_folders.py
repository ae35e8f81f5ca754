"""Gives a copy of a workspace a git repository of its own.

It has its own branches, index and config, so nothing that git does there reaches the original.
It reads the original's objects where they are, as `git clone --shared` does.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Set
from pathlib import Path

import trio

from dsh_plugins.batch.copies.trees import copy_tree
from dsh_plugins.kit.git import PrivateGit, Repository, find_repository, tracked_files
from dsh_plugins.kit.ignoring import RULES_FILE
from dsh_plugins.kit.user_git import UserGit

ALTERNATES = ".git/objects/info/alternates"
_MAX_OWN_COMMITS = 1000
_SHARED = {"config", "hooks", "info", "lfs", "logs", "packed-refs", "refs", "reftable", "shallow"}
"""What a linked worktree takes from its repository's common folder, besides the objects."""
_NOT_SHARED = {"logs/HEAD", "info/sparse-checkout", "refs/bisect", "refs/worktree"}
"""What each worktree has for itself, inside those shared folders."""
_LINKS_TO_THE_ORIGINAL = {"objects", "worktrees", "commondir", "gitdir", "locked"}
# A copied file has another inode and change time. Without this, git would read each file again.
_SETTINGS = "\n[core]\n\tbare = false\n\tcheckStat = minimal\n\ttrustctime = false\n"


def repository_of(workspace: Path, home: Path) -> Repository | None:
    """Find the repository that a workspace belongs to.

    One around the workspace counts only if it tracks files there, and is not that of the home.
    """
    repository = find_repository(str(workspace))
    if repository is None or repository.top == workspace:
        return repository
    is_related = not home.is_relative_to(repository.top) and tracked_files(str(workspace))
    return repository if is_related else None


def is_linked(repository: Repository) -> bool:
    """Say whether a working tree was made by `git worktree add`."""
    return repository.git_folder.resolve() != repository.common_folder.resolve()


def borrowed_objects(top: Path) -> list[str]:
    """List the folders from which a new copy's git reads objects, for the sandbox to open."""
    file = top / ALTERNATES
    return os.fsdecode(file.read_bytes()).splitlines() if file.is_file() else []


async def snapshot(
    original: Repository, top: Path, subfolder: str, private: Set[Path], env: Mapping[str, str]
) -> None:
    """Make `top` a repository in the original's state, with only `subfolder` checked out."""
    await trio.to_thread.run_sync(_copy_state, original, top, subfolder, private)
    git = UserGit(str(top), env)
    for config in (top / ".git/config", top / ".git/config.worktree"):
        if config.is_file():
            if re.search(rb"(?im)^\s*worktree\s*=", config.read_bytes()):  # it names the original
                outside = UserGit(str(top.parent), env)
                await outside.attempt("config", f"--file={config}", "--unset-all", "core.worktree")
            with config.open("a") as file:
                file.write(_SETTINGS)
    if is_linked(original):  # with reftables, its HEAD is not a file that could be copied
        head, commit = original.head(), original.commit()
        if head == commit:
            await git.run("update-ref", "--no-deref", "HEAD", commit)
        else:
            await git.run("symbolic-ref", "HEAD", f"refs/heads/{head}")
    if subfolder != ".":  # or git would take the rest of the repository for deleted
        staged = (await git.run("ls-files", "-z", "--stage")).split("\0")[:-1]
        merged = (entry.partition(" 0\t")[2] for entry in staged)
        others = "".join(f"{p}\0" for p in merged if p and not p.startswith(f"{subfolder}/"))
        await git.run("update-index", "-z", "--skip-worktree", "--stdin", input=others)


def _copy_state(original: Repository, top: Path, subfolder: str, private: Set[Path]) -> None:
    own, common = original.git_folder.resolve(), original.common_folder.resolve()
    target = top / ".git"

    def is_unfit(place: Path) -> bool:
        return place in private or place.suffix == ".lock"

    left_out = set(_LINKS_TO_THE_ORIGINAL)
    if is_linked(original):
        left_out |= {"reftable", "modules"}

        def is_not_shared(path: str) -> bool:
            is_shared = path.partition("/")[0] in _SHARED and path not in _NOT_SHARED
            return not is_shared or is_unfit(common / path)

        copy_tree(common, target, is_not_shared)
    copy_tree(own, target, lambda path: path in left_out or is_unfit(own / path))
    for config in target.glob("config*"):
        if config.is_symlink():  # the settings that are added must not reach the original
            config.unlink()
            shutil.copyfile((common if config.name == "config" else own) / config.name, config)
    for name in ("info", "pack"):
        (target / "objects" / name).mkdir(parents=True)
    (top / ALTERNATES).write_bytes(bytes((common / "objects").resolve()) + b"\n")
    _copy_outer_rules(original.top, top, subfolder)


def copy(source: Path, top: Path, subfolder: str) -> None:
    """Copy a snapshot's repository, if it has one."""
    if (source / ".git").is_dir() and not (source / ".git").is_symlink():
        copy_tree(source / ".git", top / ".git")
        _copy_outer_rules(source, top, subfolder)


def _copy_outer_rules(source: Path, top: Path, subfolder: str) -> None:
    """Copy the ignore rules of the folders between a repository's top and the workspace."""
    for folder in Path(subfolder).parents:
        if (rules := source / folder / RULES_FILE).is_file() and not rules.is_symlink():
            shutil.copyfile(rules, top / folder / RULES_FILE)


def base_commit(copy: Repository, origin: Repository) -> str:
    """Return the newest commit of the copy's HEAD that its origin has too, or else that HEAD."""
    head = copy.commit()
    options = ("--first-parent", f"--max-count={_MAX_OWN_COMMITS}", "--end-of-options")
    try:
        commits = read_objects(copy, "rev-list", *options, head, "--")
        found = read_objects(origin, "cat-file", "--batch-check", input=commits).decode()
    except OSError:
        return head
    return next((line.split()[0] for line in found.splitlines() if " commit " in line), head)


def read_objects(repository: Repository, *arguments: str, input: bytes = b"") -> bytes:
    """Run git on a repository's objects, without the config that an agent may have written."""
    with tempfile.TemporaryDirectory(prefix="dsh-git-") as folder:
        git, common = PrivateGit(Path(folder)), repository.common_folder
        git.create(repository)
        Path(folder, "objects/info/alternates").write_bytes(bytes(common / "objects"))
        if (common / "shallow").is_file():
            shutil.copy(common / "shallow", folder)
        return git.output(git.start(*arguments), input)
