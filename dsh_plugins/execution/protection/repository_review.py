"""Sets aside what a command has put into a repository that git would run, where no mount guards it.

Nested repositories have no mounts, so that a clone or a build folder can be made, moved and
deleted. Taking away is never undone; what is added must be harmless, or a copy of the user's own.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import Literal

from dsh_plugins.execution.access import upwards
from dsh_plugins.execution.protection import copies, git_layout
from dsh_plugins.execution.protection.config_changes import (
    leads_to_agents_hooks,
    not_kept,
    places_a_submodule,
    refused_names,
)
from dsh_plugins.execution.protection.copies import Copies, Copy, Stamp, status_of
from dsh_plugins.execution.protection.git_config import Setting, rewritten, settings_in, values_in
from dsh_plugins.execution.protection.ledger import Ledger
from dsh_plugins.execution.protection.paths import moved, not_mended

Kind = Literal["pointer", "config", "hook"]
IsWritable = Callable[[str], bool]


class RepositoryReview:
    def __init__(self, store: Copies, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger
        self._stamps: dict[str, dict[str, Stamp]] = {}
        """For each repository, those of all that was looked at."""
        self._saved: dict[str, Copy] = {}
        self._users_configs: set[Copy] = set()
        self.guarded_configs: set[str] = set()
        """The configs that no command can write, and that so hold only the user's settings."""
        self._users_targets: set[str] = set()
        self._users_hooks: dict[str, set[Copy]] = {}

    def knows(self, top: str) -> bool:
        return top in self._stamps

    def accept(self, tops: Iterable[str], *, vouch: bool = False) -> None:
        """Take these repositories as they are now to be the user's."""
        for _, path, kind, status in self._files_of_changed(tops):
            before = self._saved.get(path)
            if self._accept(path, kind, status) is not before and vouch:
                self._ledger.add(path)
                for setting in settings_in(git_layout.read(path)) if kind == "config" else ():
                    if not setting.is_harmless:
                        self._ledger.add(path, setting)

    def check(
        self, tops: Iterable[str], is_writable: IsWritable, own: Collection[str]
    ) -> list[str]:
        """Review what commands could write. `own` holds the repositories that the user works in."""
        notices = []
        for top, path, kind, status in self._files_of_changed(tops, unlocking=is_writable):
            before = self._saved.get(path)
            try:
                if before and self._store.matches(before, path, status):
                    if kind != "pointer" or not is_writable(path):
                        continue
                    del self._saved[path]  # its target can be swapped for a link
                if kind == "config" and not before and _is_link_into(path, is_writable):
                    status = _replace_link(path)
                if not is_writable(path) or self._ledger.has(path):
                    self._accept(path, kind, status)
                elif kind == "config" and _is_readable_config(path, status):
                    notices += self._mend_config(path, top if top in own else "", is_writable)
                elif self._is_harmless(path, kind, status, is_writable):
                    self._saved[path] = self._store.take(path, status, None)
                else:
                    notices.append(moved(path, copies.set_aside(path)))
                    if before := self._saved.get(path):
                        self._store.restore(before, path)
                    self._ledger.add(path)
            except OSError:
                notices.append(not_mended(path))
        return notices

    def _accept(self, path: str, kind: Kind, status: os.stat_result) -> Copy:
        copy = self._saved[path] = self._store.take(path, status, self._saved.get(path))
        if kind == "config":
            self._users_configs.add(copy)
        elif kind == "hook":
            self._users_hooks.setdefault(os.path.basename(path), set()).add(copy)
        else:
            self._users_targets.add(_target_of(path))
        return copy

    def _is_harmless(
        self, path: str, kind: Kind, status: os.stat_result, is_writable: IsWritable
    ) -> bool:
        if kind == "hook":
            known = self._users_hooks.get(os.path.basename(path), ())
            return any(self._store.matches(copy, path, status) for copy in known)
        if kind == "config" or status.st_size > git_layout.MAX_CONFIG_BYTES:
            return False
        target = _target_of(path)  # the file tools know a git folder only by its name
        return "/.git/" in f"{target}/" or not is_writable(target) or target in self._users_targets

    def _mend_config(self, path: str, own_top: str, is_writable: IsWritable) -> list[str]:
        """Undo only the settings that may not stay, so that the user's harmless ones do."""
        config, saved = git_layout.read(path), self._saved.get(path)
        before, after = values_in(self._store.read(saved) if saved else b""), values_in(config)
        # A repository that was moved or copied brings the user's settings along.
        sources = (
            map(self._store.read, self._users_configs),
            map(git_layout.read, self.guarded_configs),
        )
        users = set() if saved else {each for text in chain(*sources) for each in settings_in(text)}

        def may_stay(setting: Setting) -> bool:
            if setting.key == "core.worktree":
                return places_a_submodule(setting, path, is_writable)
            if own_top and leads_to_agents_hooks(setting, after, own_top, is_writable):
                return False
            return setting.is_harmless or setting in users or self._ledger.has(path, setting)

        notices = []
        if refused := refused_names(before, after, may_stay):
            aside = copies.set_aside(path)
            with open(path, "xb") as file:
                file.write(rewritten(config, {name: before.get(name, ()) for name in refused}))
            self._ledger.add(path)
            notices = [f"{not_kept(refused, path)} The changed file is now {aside}."]
        self._saved[path] = self._store.take(path, os.lstat(path), None)
        return notices

    def _files_of_changed(
        self, tops: Iterable[str], unlocking: IsWritable | None = None
    ) -> Iterator[tuple[str, str, Kind, os.stat_result]]:
        """Each by its real path. A link comes first as itself, and then as what it leads to."""
        for top in tops:
            if self.knows(top) and all(copies.holds(s, p) for p, s in self._stamps[top].items()):
                continue
            stamps = self._stamps[top] = {}
            for path, kind in _places(top):
                folder, name = os.path.split(path)
                real = f"{os.path.realpath(folder)}/{name}"
                if unlocking:
                    _unlock_way_to(real, unlocking)
                stamps[path] = copies.stamp_of(status) if (status := status_of(real)) else None
                if kind and status and not stat.S_ISDIR(status.st_mode):
                    yield top, real, kind, status
                if kind and kind != "pointer" and os.path.islink(real):
                    real = os.path.realpath(real)
                    stamps[real] = copies.stamp_of(status) if (status := status_of(real)) else None
                    if status and stat.S_ISREG(status.st_mode):
                        yield top, real, kind, status


def _places(top: str) -> Iterator[tuple[str, Kind | None]]:
    """Folders have no kind. A file is read only once the caller has dealt with it."""
    yield f"{top}/.git", "pointer"
    git = git_layout.git_folder(top)
    yield from _places_in(git, top)
    if common := git_layout.pointed_at(f"{git}/commondir"):
        yield from _places_in(common, None)
    for holder in (git, *git_layout.listing(f"{git}/worktrees")):
        if holder != git:
            yield from _places_in(holder, None)
        for folder, is_submodule in git_layout.module_folders(holder):
            yield from _places_in(folder, None) if is_submodule else [(f"{folder}/.", None)]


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


def _unlock_way_to(path: str, is_writable: IsWritable) -> None:
    """Git can run a hook in a folder that cannot be listed."""
    if not os.access(folder := os.path.dirname(path), os.R_OK | os.X_OK):
        for place in reversed([*upwards(folder)]):
            if is_writable(place):
                copies.unlock(place)


def _is_readable_config(path: str, status: os.stat_result) -> bool:
    is_small_file = stat.S_ISREG(status.st_mode) and status.st_size <= git_layout.MAX_CONFIG_BYTES
    return is_small_file and os.access(path, os.R_OK)


def _is_link_into(path: str, is_writable: IsWritable) -> bool:
    """`cp -r .git` copies the link that stands over the config, and its target will not last."""
    return os.path.islink(path) and is_writable(path) and is_writable(os.path.realpath(path))


def _replace_link(path: str) -> os.stat_result:
    content = git_layout.read(path)
    os.unlink(path)
    copies.overwrite(path, content)
    return os.lstat(path)


def _target_of(pointer: str) -> str:
    return os.path.realpath(git_layout.pointed_at(pointer) or pointer)
