"""A policy as rules on real paths. The file tools and every sandbox follow these same rules."""

import enum
import os
from collections.abc import Iterator
from functools import lru_cache

from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.execution import Policy

_MAX_PLAIN_PATH = 500
"""A longer one could have more folders than a function can recurse."""


class Level(enum.IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


class Access(dict[str, Level]):
    """Of the rules on a path and on the folders above it, the deepest holds."""

    def level(self, path: str) -> Level:
        return self[self.rule_for(path)]

    def rule_for(self, path: str) -> str:
        while path not in self:
            path = path.rpartition("/")[0] or "/"
        return path

    def level_in_any_case(self, path: str) -> Level:
        """No higher than for other spellings, since a file system may ignore letter case."""
        folded = Access()
        for place, level in sorted(self.items(), key=lambda rule: -rule[1]):
            folded[place.casefold()] = level
        return min(self.level(path), folded.level(path.casefold()))

    def with_level(self, level: Level) -> list[str]:
        return [path for path, own in self.items() if own is level]

    def widened_by(self, other: "Access") -> "Access":
        """With the other's writable folders too."""
        more = [path for path in other.with_level(Level.WRITE) if path not in self]
        return Access(self | dict.fromkeys(more, Level.WRITE)) if more else self

    def carved_out(self) -> list[str]:
        """The paths that may not be written although the folder around them may."""
        return [
            path
            for path, level in self.items()
            if level is not Level.WRITE and self.level(os.path.dirname(path)) is Level.WRITE
        ]

    def pinned(self) -> list[str]:
        """The writable folders that must not move, since that would free what is carved out."""
        folders = {
            folder
            for path in self.carved_out()
            for folder in upwards(os.path.dirname(path))
            if self.level(os.path.dirname(folder)) is Level.WRITE
        }
        return sorted(folder for folder in folders if self.level(folder) is Level.WRITE)


def upwards(path: str) -> Iterator[str]:
    yield path
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        yield path


def resolve(path: str, cwd: str, home: str) -> str:
    return os.path.realpath(_absolute(path, cwd, home))


def is_coverable(path: str) -> bool:
    """A mount cannot cover what does not exist, and would follow a link."""
    return os.path.exists(path) and not os.path.islink(path)


@lru_cache(maxsize=64)
def real_workspace(policy: Policy, home: str) -> str:
    """Links are followed only as far as no agent can have made them."""
    outer = policy.enclosure or policy.workspace
    return os.path.normpath(resolve(outer, "/", home) + policy.workspace.removeprefix(outer))


@lru_cache(maxsize=64)
def read_access(policy: Policy, home: str) -> Access:
    """Enough to judge reads, and cheap. Do not change the result."""
    if policy.mode == "danger-full-access":
        return Access({"/": Level.WRITE})

    def absolute(*paths: str) -> list[str]:
        return [_absolute(path, policy.workspace, home) for path in paths]

    def real(*paths: str) -> list[str]:
        return _real(absolute(*paths))

    own = Level.WRITE if policy.mode == "workspace-write" else Level.READ
    access = Access({"/": Level.READ})
    access |= dict.fromkeys(real(*policy.secrets), Level.HIDDEN)
    access |= {path: Level.READ for path in real(*policy.readable) if not access.level(path)}
    # One that is named by way of the workspace could be swapped for a link to anywhere.
    inside = f"{policy.workspace}/"
    beside = [p for p in absolute(*policy.writable) if not os.path.normpath(p).startswith(inside)]
    for path in (real_workspace(policy, home), *real(*beside)):
        if access.get(path) is not Level.HIDDEN:
            access[path] = own
    _protect(access, absolute(*policy.protected, *policy.secrets))
    return access


def full_access(policy: Policy, home: str, temp: str) -> Access:
    """With the scratch folder, and git's folders as they are now."""
    access = Access(read_access(policy, home))
    if policy.mode == "danger-full-access":
        return access
    access[temp] = Level.WRITE
    if policy.mode == "workspace-write":
        from dsh_plugins.execution.protection.git_layout import layout

        workspace = real_workspace(policy, home)
        if policy.enclosure and os.path.realpath(workspace) != workspace:
            problem = f"{workspace} is reached through a link, so it cannot be a workspace."
            raise ToolError(problem, "FS_SANDBOX_DENIED")
        folders, protected = layout(workspace, home)
        access |= {path: Level.WRITE for path in folders if access.level(path) is Level.READ}
        _protect(access, protected)
    return access


def writable_folders(policy: Policy, home: str) -> list[str]:
    """Of a confined policy: the workspace and those beside it."""
    is_confined = policy.mode != "danger-full-access"
    return read_access(policy, home).with_level(Level.WRITE) if is_confined else []


def may_write(path: str, policy: Policy, home: str, temp: str) -> bool:
    """For the file tools, which can also keep out of each repository on the way to a real path."""
    from dsh_plugins.execution.protection import git_layout

    if policy.mode == "danger-full-access":
        return True
    access = full_access(policy, home, temp)
    if git_layout.is_run_by_git(path.removeprefix(real_workspace(policy, home))):
        return False
    for top in upwards(os.path.dirname(path)):
        if git_layout.exists(f"{top}/.git") and access.level(top) is Level.WRITE:
            _protect(access, git_layout.dangerous_paths(git_layout.git_folder(top), top))
    # A file in place of such a folder could be a pointer to another.
    is_pinned = path.casefold() in map(str.casefold, access.pinned())
    return access.level_in_any_case(path) is Level.WRITE and not is_pinned


def _absolute(path: str, cwd: str, home: str) -> str:
    return home + path[1:] if path == "~" or path.startswith("~/") else os.path.join(cwd, path)


def _real(paths: list[str]) -> list[str]:
    """Like `realpath` for each, but a folder that they share is looked up once."""

    known = {"": ""}
    return [_real_path(path, known) or "/" for path in paths]


def _real_path(path: str, known: dict[str, str]) -> str:
    if path not in known:
        folder, _, name = path.rpartition("/")
        if name in ("", ".", "..") or len(path) > _MAX_PLAIN_PATH or _is_link(path):
            known[path] = os.path.realpath(path).rstrip("/")
        else:
            known[path] = f"{_real_path(folder, known)}/{name}"
    return known[path]


def _is_link(path: str) -> bool:
    """Most paths do not exist, and asking that is quicker than failing."""
    return os.access(path, os.F_OK, follow_symlinks=False) and os.path.islink(path)


def _protect(access: Access, paths: list[str]) -> None:
    """Also the links on the way to each, which could else be pointed elsewhere."""
    for path, real in zip(paths, _real(paths), strict=True):
        places = [real]
        for link in filter(os.path.islink, upwards(path) if real != path else ()):
            folder, name = os.path.split(link)
            places.append(os.path.join(os.path.realpath(folder), name))
        for place in places:
            if access.level(place) is Level.WRITE:
                access[place] = Level.READ
