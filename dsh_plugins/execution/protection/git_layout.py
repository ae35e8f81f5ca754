"""Which folders git must write to commit, and which of its files can make it run a program."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from dsh_plugins.execution.access import is_within, upwards
from dsh_plugins.execution.files import exists, is_plain_file, listing, read
from dsh_plugins.execution.protection.git_config import settings_in

CONFIGS = ("config", "config.worktree")
INCLUDES = ("include.path", "includeif.path")
SET_ASIDE_MARK = ".set-aside-"
_MAX_INCLUDED_FILES = 100
Kind = Literal["protected", "folder", "pointer", "config", "hooks", "hook"]
Places = Iterator[tuple[str, Kind]]


class Repository(NamedTuple):
    """A repository, or the place in a workspace where one may yet be made."""

    protected: list[str]
    """What git would run. Its own configs are left out, since they are judged by their content."""
    top: str = ""
    folders: Sequence[str] = ()
    """Its git folder, and last the one that it shares with other worktrees."""
    readable: Sequence[str] = ()
    """What git needs to see although it may lie in a closed folder."""
    configs: Mapping[str, str] = {}
    """Each config that commands get a copy of, with the folder that is checked out."""


def repository_of(workspace: str, home: str) -> Repository:
    own = f"{workspace}/.git"
    protected = [own] if os.path.isfile(own) else [f"{own}/hooks", f"{own}/commondir"]
    top = next((folder for folder in upwards(workspace) if exists(f"{folder}/.git")), "")
    # A repository at or above the home folder holds the user's hidden files.
    is_users = top != workspace and is_within(home, [top])
    if not top or is_users or not (found := repository_at(top, home)).top:
        return Repository(protected)
    (git, common), readable, configs = found.folders, [top], {**found.configs}
    protected += [*found.protected, *(f"{git}/commondir", f"{git}/gitdir") * (git != common)]
    for record in listing(f"{common}/worktrees"):
        # `git gc` would prune the record of a worktree whose pointer it cannot see.
        pointer = os.path.normpath(pointed_at(f"{record}/gitdir") or "")
        if pointer.endswith("/.git") and os.path.realpath(pointed_at(pointer) or "") == record:
            readable.append(pointer)
            if is_plain_file(config := f"{record}/config.worktree"):
                configs[config] = os.path.dirname(pointer)
    return found._replace(protected=[*dict.fromkeys(protected)], readable=readable, configs=configs)


def repository_at(top: str, home: str) -> Repository:
    """Describe what is checked out in a folder.

    Its git folders become writable, and anyone can write a pointer. So they must point back.
    """
    git = common = pointer = f"{top}/.git"
    if os.path.islink(pointer) or not os.path.isdir(pointer):
        git = common = os.path.realpath(git_folder(top))
        named = (p for name in CONFIGS for p in _paths(read(f"{git}/{name}"), "core.worktree", git))
        if top not in map(os.path.realpath, named):
            back = os.path.realpath(pointed_at(f"{git}/gitdir") or git)
            common = os.path.dirname(os.path.dirname(git))
            if back != pointer or os.path.dirname(git) != f"{common}/worktrees":
                return Repository([])
    if not (exists(f"{git}/HEAD") and exists(f"{common}/objects/")):
        return Repository([])
    configs = [f"{common}/{name}" for name in CONFIGS]
    paths = dangerous_paths(common, top, (f"{home}/.gitconfig", f"{home}/.config/git/config"))
    protected = [path for path in paths if path not in configs or os.path.islink(path)]
    per_worktree = (f"{folder}/config.worktree" for folder in (git, common))
    copied = [configs[0], *filter(is_plain_file, per_worktree)]
    return Repository(protected, top, [git, common], configs=dict.fromkeys(copied, top))


def dangerous_paths(git: str, top: str, user_configs: Sequence[str] = ()) -> list[str]:
    """List what to protect in a git folder. A hook's folder covers it, unless it is a link."""
    places = _places_in(git, top, user_configs)
    return [p for p, kind in places if kind != "folder" and (kind != "hook" or os.path.islink(p))]


def places_of(top: str) -> Places:
    """Yield all that git would obey in a checkout, its worktrees and its submodules."""
    yield f"{top}/.git", "pointer"
    yield from _places_in(git := git_folder(top), top)
    if common := pointed_at(f"{git}/commondir"):
        yield from _places_in(common, common)
    for holder in (git, *listing(f"{git}/worktrees")):
        yield from _places_in(holder, holder) if holder != git else ()
        for folder, is_submodule in module_folders(holder):
            yield folder, "folder"
            yield from _places_in(folder, folder) if is_submodule else ()


def _places_in(git: str, top: str, user_configs: Sequence[str] = ()) -> Places:
    """Yield those of one git folder. Each is read only once the caller has dealt with it."""
    yield from ((path, "folder") for path in (git, f"{git}/modules", f"{git}/worktrees"))
    yield f"{git}/commondir", "pointer"
    configs, hooks = [*user_configs, *(f"{git}/{name}" for name in CONFIGS)], [f"{git}/hooks"]
    for path in configs:
        yield path, "config"
        config, folder = read(path), os.path.dirname(path)
        included = {each for key in INCLUDES for each in _paths(config, key, folder)}
        configs += sorted(included.difference(configs))[: _MAX_INCLUDED_FILES - len(configs)]
        for named in _paths(config, "core.hookspath", top):
            hooks += dict.fromkeys([named.removesuffix("/_"), named])  # husky's are above its stubs
    for folder in hooks:
        yield folder, "hooks"
        yield from ((path, "hook") for path in runnable_entries(folder))


def runnable_entries(folder: str) -> list[str]:
    """List a folder, but for what nothing runs: git's samples, and what was set aside."""
    paths = [p for p in listing(folder) if not p.rpartition(SET_ASIDE_MARK)[2].isalnum()]
    return [p for p in paths if not (folder.endswith("/hooks") and p.endswith(".sample"))]


def top_above(folder: str) -> str:
    """Return the nearest folder with a `.git`, from this one upwards, or nothing."""
    return next((above for above in upwards(folder) if exists(f"{above}/.git")), "")


def git_folder(top: str) -> str:
    """Return the folder that `.git` is or names. Links are not resolved."""
    return pointed_at(f"{top}/.git") or f"{top}/.git"


def pointed_at(pointer: str) -> str | None:
    """Read the path in a file such as `.git` or `commondir`."""
    path = os.fsdecode(read(pointer)).removeprefix("gitdir: ").rstrip("\r\n").partition("\0")[0]
    return os.path.join(os.path.dirname(pointer), path) if path else None


def module_folders(folder: str) -> Iterator[tuple[str, bool]]:
    """Yield each place below `modules` where a submodule could be, and whether one is."""
    for above in (waiting := [f"{folder}/modules"]):
        for path in listing(above) if exists(above) and not os.path.islink(above) else ():
            yield path, (is_submodule := exists(f"{path}/HEAD"))
            waiting.append(f"{path}/modules" if is_submodule else path)


def is_run_by_git(path: str) -> bool:
    """Judge a path by its name alone, in any letter case, and in whichever repository."""
    _, git, inside = f"{path.casefold()}/".partition("/.git/")
    names = inside.split("/")[:-1] or [".git"]
    return bool(git) and ("hooks" in names or names[-1] in (".git", "commondir", *CONFIGS))


def is_config(path: str) -> bool:
    """Say whether a path names the config of a repository or of one of its submodules."""
    inside = "/" + path.rpartition("/.git/")[2] if "/.git/" in path else ""
    if inside.endswith("/config.worktree"):
        return is_git_folder(os.path.dirname(path))
    if inside.endswith("/config") and "/modules/" in inside:
        return is_git_folder(os.path.dirname(path))  # a branch can be named `config` too
    return inside == "/config"


def is_git_folder(path: str) -> bool:
    return exists(f"{path}/HEAD") and (exists(f"{path}/objects/") or exists(f"{path}/commondir"))


def _paths(config: bytes, key: str, base: str) -> list[str]:
    if key.partition(".")[2].encode() not in config.lower():
        return []
    values = [each.value.partition("\0")[0] for each in settings_in(config) if each.key == key]
    return [os.path.normpath(os.path.join(base, os.path.expanduser(v))) for v in values if v]
