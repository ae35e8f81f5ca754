"""Which folders git must write to commit, and which of its files can make it run a program."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dsh_plugins.execution.access import is_within, upwards
from dsh_plugins.execution.protection.git_config import settings_in

MAX_CONFIG_BYTES = 1024 * 1024
CONFIGS = ("config", "config.worktree")
_DANGEROUS = ("hooks", *CONFIGS, "commondir")
_MAX_INCLUDED_FILES = 100


class Repository(NamedTuple):
    """The repository that holds a workspace, or that may yet be made in it."""

    protected: list[str]
    """What git would run. Its own configs are left out, since they are judged by their content."""
    top: str = ""
    folders: Sequence[str] = ()
    """Its git folder, and last the one that it shares with other worktrees."""
    readable: Sequence[str] = ()
    """What git needs to see although it may lie in a closed folder."""
    configs: Mapping[str, str] = {}
    """Its config and those of its submodules, each with the folder that is checked out."""


def repository_of(workspace: str, home: str) -> Repository:
    own = f"{workspace}/.git"
    protected = [own] if os.path.isfile(own) else [f"{own}/hooks", f"{own}/commondir"]
    top = next((folder for folder in upwards(workspace) if exists(f"{folder}/.git")), None)
    # A repository at or above the home folder holds the user's hidden files.
    if top is None or (top != workspace and is_within(home, [top])):
        return Repository(protected)
    if not (folders := _vouched_folders(top)):
        return Repository(protected)
    common, readable = folders[-1], [top]
    trees = {common: top}
    for module in (module for folder in dict.fromkeys(folders) for module in submodules(folder)):
        # One that is not checked out is only reviewed afterwards, so that it can be deleted.
        checkouts = [tree for tree in _work_trees(module) if exists(f"{tree}/.git")]
        if checkouts and os.path.realpath(config := f"{module}/config") == config:
            trees[module] = checkouts[-1]
    user_configs = f"{home}/.gitconfig", f"{home}/.config/git/config"
    for folder, tree in trees.items():
        own_configs = [f"{folder}/{name}" for name in CONFIGS]
        for path in dangerous_paths(folder, tree, user_configs):
            if path not in own_configs or os.path.islink(path):
                protected.append(path)
    if folders[0] != common:
        protected += [f"{folders[0]}/commondir", f"{folders[0]}/gitdir"]
    for record in listing(f"{common}/worktrees"):
        # `git gc` would prune the record of a worktree whose pointer it cannot see.
        pointer = os.path.normpath(pointed_at(f"{record}/gitdir") or "")
        if pointer.endswith("/.git") and os.path.realpath(pointed_at(pointer) or "") == record:
            readable.append(pointer)
    configs = {f"{folder}/config": tree for folder, tree in trees.items()}
    return Repository([*dict.fromkeys(protected)], top, folders, readable, configs)


def dangerous_paths(folder: str, top: str, user_configs: Sequence[str] = ()) -> list[str]:
    """Of a git folder whose files are checked out in `top`."""
    configs = with_includes([*user_configs, *(f"{folder}/{name}" for name in CONFIGS)])
    paths = [*(f"{folder}/{name}" for name in _DANGEROUS), *configs]
    for hooks in hook_folders(folder, top, configs):
        paths.append(hooks)
        with contextlib.suppress(OSError), os.scandir(hooks) as entries:
            paths += [entry.path for entry in entries if entry.is_symlink()]
    return paths


def with_includes(paths: Sequence[str]) -> dict[str, bytes]:
    """These configs and those that they include, each with its content."""
    configs: dict[str, bytes] = {}
    waiting = [*paths]
    while waiting and len(configs) < _MAX_INCLUDED_FILES:
        if (path := waiting.pop(0)) not in configs:
            configs[path] = read(path)
            for key in ("include.path", "includeif.path"):
                waiting += _paths(configs[path], key, os.path.dirname(path))
    return configs


def hook_folders(folder: str, top: str, configs: dict[str, bytes]) -> list[str]:
    named = [path for config in configs.values() for path in _paths(config, "core.hookspath", top)]
    above_stubs = [path.removesuffix("/_") for path in named if path.endswith("/_")]  # husky's
    return [f"{folder}/hooks", *above_stubs, *named]


def git_folder(top: str) -> str:
    """What its `.git` is or names. Links are not resolved."""
    return pointed_at(f"{top}/.git") or f"{top}/.git"


def pointed_at(pointer: str) -> str | None:
    """The path in a file such as `.git` or `commondir`."""
    path = os.fsdecode(read(pointer)).removeprefix("gitdir: ").rstrip("\r\n").partition("\0")[0]
    return os.path.join(os.path.dirname(pointer), path) if path else None


def submodules(folder: str) -> Iterator[str]:
    """The git folders that a git folder holds. A submodule's name may have slashes."""
    return (path for path, is_submodule in module_folders(folder) if is_submodule)


def module_folders(folder: str) -> Iterator[tuple[str, bool]]:
    """Yield each place below `modules` where a submodule could be, and whether one is."""
    waiting = [f"{folder}/modules"]
    while waiting:
        if not exists(above := waiting.pop()) or os.path.islink(above):
            continue
        for path in listing(above):
            yield path, (is_submodule := exists(f"{path}/HEAD"))
            waiting.append(f"{path}/modules" if is_submodule else path)


def is_run_by_git(path: str) -> bool:
    """By its name alone, in any letter case, and in whichever repository."""
    _, git, inside = f"{path.casefold()}/".partition("/.git/")
    names = inside.split("/")[:-1]
    return bool(git) and (not names or "hooks" in names or names[-1] in (".git", *_DANGEROUS))


def is_config(path: str) -> bool:
    """Say whether a path names the config of a repository or of one of its submodules."""
    inside = "/" + path.rpartition("/.git/")[2] if "/.git/" in path else ""
    if inside.endswith("/config") and "/modules/" in inside:
        return is_git_folder(os.path.dirname(path))  # a branch can be named `config` too
    return inside == "/config"


def is_git_folder(path: str) -> bool:
    return exists(f"{path}/HEAD") and (exists(f"{path}/objects/") or exists(f"{path}/commondir"))


def is_sample(path: str) -> bool:
    return path.endswith(".sample") and os.path.dirname(path).endswith("/hooks")


def exists(path: str) -> bool:
    """Several times quicker than `os.path.exists` for what does not."""
    return os.access(path, os.F_OK)


def listing(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder)] if exists(folder) else []
    except OSError:
        return []


def read(path: str) -> bytes:
    if not (exists(path) and os.path.isfile(path)):
        return b""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            return file.read(min(os.fstat(file.fileno()).st_size, MAX_CONFIG_BYTES)) or b""
    except OSError:
        return b""


def _vouched_folders(top: str) -> list[str]:
    """Its git folder, and last the one that it shares with other worktrees.

    These become writable, and anyone can write a pointer. So what it names must point back.
    """
    git = common = pointer = f"{top}/.git"
    if os.path.islink(pointer) or not os.path.isdir(pointer):
        git = common = os.path.realpath(git_folder(top))
    if git != pointer and top not in map(os.path.realpath, _work_trees(git)):
        back = os.path.realpath(pointed_at(f"{git}/gitdir") or git)
        common = os.path.dirname(os.path.dirname(git))
        if back != pointer or os.path.dirname(git) != f"{common}/worktrees":
            return []
    return [git, common] if exists(f"{git}/HEAD") and exists(f"{common}/objects/") else []


def _work_trees(folder: str) -> list[str]:
    return _paths(read(f"{folder}/config"), "core.worktree", folder)


def _paths(config: bytes, key: str, base: str) -> list[str]:
    if key.partition(".")[2].encode() not in config.lower():
        return []
    values = [each.value.partition("\0")[0] for each in settings_in(config) if each.key == key]
    return [os.path.normpath(os.path.join(base, os.path.expanduser(v))) for v in values if v]
