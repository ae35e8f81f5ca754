"""Which folders git must write to commit, and which of its files can make it run a program."""

import contextlib
import os
from collections.abc import Iterator, Sequence

MAX_CONFIG_BYTES = 1024 * 1024
CONFIGS = ("config", "config.worktree")
_DANGEROUS = ("hooks", *CONFIGS, "commondir")
_MAX_INCLUDED_FILES = 100


def layout(workspace: str, home: str) -> tuple[list[str], list[str]]:
    """The folders to open and the paths to protect, of the repository that holds the workspace.

    Or of one that may yet be made in it.
    """
    own = f"{workspace}/.git"
    protected = [own] if os.path.isfile(own) else _dangerous(own)
    top = workspace
    while not exists(f"{top}/.git"):
        if top == os.path.dirname(top):
            return [], protected
        top = os.path.dirname(top)
    if not (folders := _vouched_folders(top)):
        return [], protected
    common = folders[-1]
    protected += dangerous_paths(common, top, (f"{home}/.gitconfig", f"{home}/.config/git/config"))
    for module in submodules(common):
        trees = _work_trees(module)
        protected += dangerous_paths(module, trees[-1] if trees else module)
        protected += [f"{tree}/.git" for tree in trees]
    for worktree in listing(f"{common}/worktrees"):
        protected += [f"{worktree}/commondir", f"{worktree}/config.worktree"]
    return folders, [*dict.fromkeys(protected)]


def dangerous_paths(folder: str, top: str, user_configs: Sequence[str] = ()) -> list[str]:
    """Of a git folder whose files are checked out in `top`."""
    configs = with_includes([*user_configs, *(f"{folder}/{name}" for name in CONFIGS)])
    paths = [*_dangerous(folder), *configs]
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
    waiting = [f"{folder}/modules"]
    while waiting:
        if not exists(above := waiting.pop()) or os.path.islink(above):
            continue
        for path in listing(above):
            if exists(f"{path}/HEAD"):
                yield path
                waiting.append(f"{path}/modules")
            else:
                waiting.append(path)


def is_run_by_git(path: str) -> bool:
    """By its name alone, in any letter case, and in whichever repository."""
    _, git, inside = f"{path.casefold()}/".partition("/.git/")
    names = inside.split("/")[:-1]
    return bool(git) and (not names or "hooks" in names or names[-1] in (".git", *_DANGEROUS))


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
    from dsh_plugins.execution.protection.git_config import settings_in

    values = [each.value.partition("\0")[0] for each in settings_in(config) if each.key == key]
    return [os.path.normpath(os.path.join(base, os.path.expanduser(v))) for v in values if v]


def _dangerous(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in _DANGEROUS]
