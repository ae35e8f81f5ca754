"""Sets aside what a command has put into a nested repository that git would run.

No mount guards these, so that a clone or a build folder can be made, moved and deleted. Taking
away is never undone; what is added must be harmless, or a copy of what the user had.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from typing import Literal

from dsh_plugins.execution.access import Access, Level, upwards
from dsh_plugins.execution.protection import copies, git_layout
from dsh_plugins.execution.protection.copies import Copies, Copy, Stamp, status_of
from dsh_plugins.execution.protection.git_config import Setting, settings_in
from dsh_plugins.execution.protection.paths import moved, not_mended

Kind = Literal["pointer", "config", "hook"]


class RepositoryReview:
    def __init__(self, store: Copies) -> None:
        self._store = store
        self._stamps: dict[str, dict[str, Stamp]] = {}
        """For each repository, those of all that was looked at."""
        self._saved: dict[str, Copy] = {}
        self._users_settings: set[Setting] = set()
        self._users_targets: set[str] = set()
        self._users_hooks: dict[str, set[Copy]] = {}

    def accept(self, tops: Iterable[str]) -> None:
        """Take these repositories as they are now to be the user's."""
        for path, kind, status in self._files_of_changed(tops):
            copy = self._saved[path] = self._store.take(path, status, self._saved.get(path))
            if kind == "config":
                self._users_settings.update(settings_in(self._store.read(copy)))
            elif kind == "hook":
                self._users_hooks.setdefault(os.path.basename(path), set()).add(copy)
            else:
                self._users_targets.add(_target_of(path))

    def check(self, tops: Iterable[str], access: Access) -> list[str]:
        """Only what `access` lets a command write is touched."""
        notices = []
        for path, kind, status in self._files_of_changed(tops, unlocking=access):
            before = self._saved.get(path)
            if access.level(path) is not Level.WRITE:
                continue
            try:
                if before and self._store.matches(before, path, status):
                    if kind != "pointer":  # whose target can be swapped for a link
                        continue
                    del self._saved[path]
                if self._is_harmless(path, kind, status, access):
                    self._saved[path] = self._store.take(path, status, None)
                else:
                    notices.append(self._undo(path, kind, status, access))
            except OSError:
                notices.append(not_mended(path))
        return notices

    def _is_harmless(self, path: str, kind: Kind, status: os.stat_result, access: Access) -> bool:
        if kind == "hook":
            known = self._users_hooks.get(os.path.basename(path), ())
            return any(self._store.matches(copy, path, status) for copy in known)
        if status.st_size > git_layout.MAX_CONFIG_BYTES:
            return False
        if kind == "pointer":  # the file tools know a git folder only by its name
            target = _target_of(path)
            is_closed = "/.git/" in f"{target}/" or access.level(target) is not Level.WRITE
            return is_closed or target in self._users_targets
        if not (stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)):
            return False
        return all(self._may_stay(setting, path, access) for setting in _settings(path))

    def _may_stay(self, setting: Setting, config: str, access: Access) -> bool:
        if setting.key == "core.worktree" and "\0" not in setting.value:  # as a submodule has
            tree = os.path.realpath(os.path.join(os.path.dirname(config), setting.value))
            return "/modules/" in config and access.level(tree) is Level.WRITE
        return setting.is_inert or setting.is_of_a_clone or setting in self._users_settings

    def _undo(self, path: str, kind: Kind, status: os.stat_result, access: Access) -> str:
        aside = copies.set_aside(path)
        if before := self._saved.get(path):
            self._store.restore(before, path)
        elif kind == "config" and stat.S_ISREG(status.st_mode):
            kept = [each for each in _settings(aside) if self._may_stay(each, path, access)]
            with open(path, "xb") as file:
                file.writelines(setting.written() for setting in kept if setting.key)
        return moved(path, aside)

    def _files_of_changed(
        self, tops: Iterable[str], unlocking: Access | None = None
    ) -> Iterator[tuple[str, Kind, os.stat_result]]:
        """Each by its real path. A link comes first as itself, and then as what it leads to."""
        earlier, self._stamps = self._stamps, {}
        for top in tops:
            if top in earlier and all(copies.holds(s, path) for path, s in earlier[top].items()):
                self._stamps[top] = earlier[top]
                continue
            stamps = self._stamps[top] = {}
            for path, kind in _places(top):
                folder, name = os.path.split(path)
                real = f"{os.path.realpath(folder)}/{name}"
                if unlocking:
                    _unlock_way_to(real, unlocking)
                stamps[path] = copies.stamp_of(status) if (status := status_of(real)) else None
                if kind and status and not stat.S_ISDIR(status.st_mode):
                    yield real, kind, status
                if kind and kind != "pointer" and os.path.islink(real):
                    real = os.path.realpath(real)
                    stamps[real] = copies.stamp_of(status) if (status := status_of(real)) else None
                    if status and stat.S_ISREG(status.st_mode):
                        yield real, kind, status


def _places(top: str) -> Iterator[tuple[str, Kind | None]]:
    """Folders have no kind. A file is read only once the caller has dealt with it."""
    yield f"{top}/.git", "pointer"
    git = git_layout.git_folder(top)
    yield from _places_in(git, top)
    if common := git_layout.pointed_at(f"{git}/commondir"):
        yield from _places_in(common, None)
    for module in git_layout.submodules(git):
        yield from _places_in(module, None)
    for worktree in git_layout.listing(f"{git}/worktrees"):
        yield from _places_in(worktree, None)


def _places_in(git: str, top: str | None) -> Iterator[tuple[str, Kind | None]]:
    for name in (".", "modules", "worktrees"):
        yield f"{git}/{name}", None
    yield f"{git}/commondir", "pointer"
    own = [f"{git}/{name}" for name in git_layout.CONFIGS]
    yield from ((path, "config") for path in own)
    configs = git_layout.with_includes(own)
    yield from ((path, "config") for path in configs if path not in own)
    for hooks in git_layout.hook_folders(git, top or git, configs):
        yield hooks, "hook"
        yield f"{hooks}/.", None
        for path in git_layout.listing(hooks):
            if not (git_layout.is_sample(path) or copies.is_set_aside(path)):
                yield path, "hook"


def _unlock_way_to(path: str, access: Access) -> None:
    """Git can run a hook in a folder that cannot be listed."""
    if not os.access(folder := os.path.dirname(path), os.R_OK | os.X_OK):
        for place in reversed([*upwards(folder)]):
            if access.level(place) is Level.WRITE:
                copies.unlock(place)


def _settings(path: str) -> list[Setting]:
    return [*settings_in(git_layout.read(path))]


def _target_of(pointer: str) -> str:
    return os.path.realpath(git_layout.pointed_at(pointer) or pointer)
