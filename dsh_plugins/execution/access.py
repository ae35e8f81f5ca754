"""Rules on real paths, which the file tools and every sandbox follow."""

import enum
import os
from collections.abc import Iterable, Iterator

_MAX_PLAIN_PATH = 500
"""A longer one could have more folders than a function can recurse."""
_MAX_LINKS = 40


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
        """Return the lowest level of any spelling, since a file system may ignore letter case."""
        folded = Access()
        for place, level in sorted(self.items(), key=lambda rule: -rule[1]):
            folded[place.casefold()] = level
        return min(self.level(path), folded.level(path.casefold()))

    def with_level(self, level: Level) -> list[str]:
        return [path for path, own in self.items() if own is level]

    def protect(self, paths: list[str]) -> None:
        """Make paths read-only, with the links on the way, which could be pointed elsewhere."""
        for path, real in zip(paths, real_paths(paths), strict=True):
            for place in (real, *(links_on_the_way(path) if real != path else ())):
                if self.level(place) is Level.WRITE:
                    self[place] = Level.READ

    def carved_out(self) -> list[str]:
        """List the paths that may not be written although the folder around them may."""
        return [
            path
            for path, level in self.items()
            if level is not Level.WRITE and self.level(os.path.dirname(path)) is Level.WRITE
        ]

    def pinned(self) -> list[str]:
        """List the writable folders that must not move, since they hold a read-only path."""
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


def is_within(path: str, folders: Iterable[str]) -> bool:
    """Say whether a path is one of these folders, or lies below one."""
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def absolute(path: str, cwd: str, home: str) -> str:
    return home + path[1:] if path == "~" or path.startswith("~/") else os.path.join(cwd, path)


def is_coverable(path: str) -> bool:
    """Say whether something can be mounted over a path: it must exist, and not be a link."""
    return os.path.exists(path) and not os.path.islink(path)


def links_on_the_way(path: str) -> dict[str, str]:
    """Map each link that is followed to resolve a path, by its real place, to its target."""
    links: dict[str, str] = {}
    reached, names = "/", path.split("/")
    while names and len(links) < _MAX_LINKS:
        step = os.path.normpath(os.path.join(reached, names.pop(0)))
        if step not in links and _is_link(step):
            links[step] = target = os.readlink(step)
            reached = "/" if target.startswith("/") else reached
            names[:0] = target.split("/")
        else:
            reached = os.path.realpath(step) if step in links else step
    return links


def real_paths(paths: Iterable[str], known: dict[str, str] | None = None) -> list[str]:
    """Resolve each path like `realpath`, but look up a folder that they share only once."""
    known = known or {"": ""}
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
