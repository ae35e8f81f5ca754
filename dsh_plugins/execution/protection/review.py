"""Undoes a command's changes to what later runs outside the sandbox, where no mount guards it.

A protected path must stay as it is. A repository may be made, moved or deleted, but what is added
to it must be harmless, or a copy of the user's own.
"""

import os
import stat
import time
from collections.abc import Iterator, Sequence

from dsh_plugins.execution import files
from dsh_plugins.execution.access import upwards
from dsh_plugins.execution.protection import config_changes, git_layout
from dsh_plugins.execution.protection.copies import Baseline, Copy, unlock
from dsh_plugins.execution.protection.git_config import Setting, rewritten, settings_in, values_in
from dsh_plugins.execution.protection.git_layout import Kind
from dsh_plugins.execution.protection.ledger import Ledger
from dsh_plugins.execution.running_sandbox import RunningSandbox

_STALE = (0, 0)
"""A stamp that never holds."""


class Review:
    """The review of one protected path, or of the repository that is checked out in a folder."""

    def __init__(self, root: str, is_protected: bool, baseline: Baseline, ledger: Ledger) -> None:
        self._root, self._is_protected = root, is_protected
        self._baseline, self._ledger, self._users_targets = baseline, ledger, set[str]()
        self._stamps, self._inodes = dict[str, files.Stamp](), dict[str, int]()
        self._suspects: Sequence[RunningSandbox] = ()
        self._has_users_change = False
        self.last_look: int | None = None

    def check(self, suspects: Sequence[RunningSandbox], is_approved: bool) -> list[str]:
        """Undo what the suspects have done, and accept the rest. Approved changes go on record."""
        began, before, notices = time.time_ns(), self._stamps, dict[str, str]()
        if not (before and all(files.holds(stamp, path) for path, stamp in before.items())):
            self._suspects, self._stamps, self._has_users_change = suspects, {}, False
            for path, kind in self._changes(before):
                try:
                    notices[path] = notices.get(path) or self._judge(path, kind, is_approved)
                except OSError:
                    notices[path] = f"{path} is protected, but could not be put back. Look at it."
            self._stamps |= {path: _STALE for path, notice in notices.items() if notice}
            statuses = {p: files.status_of(p) for p in (*self._stamps, *upwards(self._root))}
            self._inodes = {path: each.st_ino if each else 0 for path, each in statuses.items()}
        is_gone = not (self._is_protected or self._stamps[f"{self._root}/.git"])
        self.last_look = None if is_gone else began
        return [*filter(None, notices.values())]

    def _changes(self, before: dict[str, files.Stamp]) -> Iterator[tuple[str, Kind]]:
        places = _tree(self._root) if self._is_protected else _resolved(self._root)
        for path, real, kind in places:
            self._stamps[path] = files.stamp_of(status := files.status_of(real))
            if (is_folder := status and stat.S_ISDIR(status.st_mode)) and self._is_open(real):
                unlock(real)  # git can run a hook in a folder that cannot be listed
            if status and (kind == "protected" or not (is_folder or kind == "folder")):
                is_same = kind != "pointer" and files.holds(before.get(path), real)
                if not (is_same or self._is_open(real)) and self._awaits_report(real):
                    self._stamps[path] = _STALE
                elif not is_same:
                    yield real, kind
        missing = [path for path in before if path in self._baseline and not os.path.lexists(path)]
        yield from ((path, "protected") for path in missing)

    def _judge(self, path: str, kind: Kind, is_approved: bool) -> str:
        baseline, ledger = self._baseline, self._ledger
        saved, now = baseline.get(path, Copy()), baseline.copy_of(path)
        if now.fingerprint == saved.fingerprint:
            if kind != "pointer":  # whose target may have been swapped for a link
                return ""
            saved = Copy()
        facts = path, self.last_look, self._inodes
        is_suspect = any(sandbox.may_have_changed(*facts) for sandbox in self._suspects)
        is_suspect |= kind == "pointer" and self._is_open(path)
        if kind == "hook" and self._has_users_change and "/.git/" not in path:
            # What the user has just named, by a link or by `core.hooksPath`, is theirs as it is.
            is_suspect &= not {path, os.path.dirname(path)}.isdisjoint(self._inodes)
        if not is_suspect or ledger.has(path, now.fingerprint):
            self._has_users_change = True
            return self._accept(path, kind, now, is_approved)
        if "/__pycache__/" in path and not stat.S_ISDIR(now.mode):
            if now.mode:  # it may be the harness's own, but Python makes it anew
                os.unlink(path)
            return self._accept(path, kind, Copy(), is_approved=False)
        if kind == "config" and (plain := self._as_plain_file(path, saved, now)):
            return self._mend_config(path, saved, plain)
        if self._is_harmless(path, kind, saved, now):
            baseline[path] = now
            return ""
        if now.mode:
            aside = ledger.set_aside(path, now.fingerprint, will_restore=bool(saved.mode))
            outcome = f"The change was moved to {aside}."
        else:
            outcome = "It was put back."
            ledger.note_way_back(path, now.fingerprint, ["rm", "-df", path])
        baseline[path] = saved
        ledger.add(path, saved.fingerprint)
        baseline.restore(saved, path)
        return f"{path} is protected. {outcome}"

    def _is_open(self, path: str) -> bool:
        return any(sandbox.may_write(path) for sandbox in self._suspects)

    def _awaits_report(self, path: str) -> bool:
        return any(sandbox.awaits_report(path) for sandbox in self._suspects)

    def _accept(self, path: str, kind: Kind, now: Copy, is_approved: bool) -> str:
        self._baseline[path] = now
        name = "config" if kind == "config" else os.path.basename(path)
        self._baseline.users.setdefault(name, {})[now.fingerprint] = now
        if kind == "pointer":
            self._users_targets.add(_target_of(path))
        if is_approved:
            settings = settings_in(self._baseline.read(now)) if kind == "config" else []
            for what in (now.fingerprint, *settings):
                self._ledger.add(path, what)
        return ""

    def _is_harmless(self, path: str, kind: Kind, saved: Copy, now: Copy) -> bool:
        if not now.mode:  # a protected path may only go with the folder around it
            return not (self._is_protected and os.path.isdir(os.path.dirname(self._root)))
        if kind in ("hook", "hooks"):
            return now.fingerprint in self._baseline.users.get(os.path.basename(path), ())
        if kind == "pointer" and now.size <= files.MAX_READ_BYTES:
            target = _target_of(path)  # the file tools know a git folder only by its name
            is_known = "/.git/" in f"{target}/" or target in self._users_targets
            return is_known or not self._is_open(target)
        return stat.S_ISDIR(now.mode) and (not saved.mode or stat.S_ISDIR(saved.mode))

    def _as_plain_file(self, path: str, saved: Copy, now: Copy) -> Copy | None:
        # `cp -r .git` copies the link that is mounted over the config, whose target will not last.
        if stat.S_ISLNK(now.mode) and not saved.mode and self._is_open(os.path.realpath(path)):
            files.replace(path, files.read(path))
            now = self._baseline.copy_of(path)
        is_small = stat.S_ISREG(now.mode) and now.size <= files.MAX_READ_BYTES
        return now if is_small and os.access(path, os.R_OK) else None

    def _mend_config(self, path: str, saved: Copy, now: Copy) -> str:
        """Undo only the settings that may not stay, so that the harmless ones do."""
        baseline, config = self._baseline, self._baseline.read(now)
        before, after = values_in(baseline.read(saved)), values_in(config)
        users = () if saved.mode else map(baseline.read, baseline.users.get("config", {}).values())
        copied = {s for text in users for s in settings_in(text) if s.key != "core.worktree"}
        top = next((s.view.top for s in self._suspects if s.view.top == self._root), "")

        def may_stay(setting: Setting) -> bool:
            is_harmless = config_changes.is_harmless(setting, path, after, top, self._is_open)
            return is_harmless or setting in copied or self._ledger.has(path, setting)

        baseline[path] = now
        if not (refused := config_changes.refused_names(before, after, may_stay)):
            return ""
        for name in refused:
            for number, value in reversed([*enumerate(dict.fromkeys(after[name]))]):
                git = ["git", "config", "--file", path, "--add" if number else "--replace-all"]
                command = [*git, str(name), value] if name.key else ["echo", "Left out:", value]
                self._ledger.note_way_back(path, Setting(name, value), command)
        mended = rewritten(config, {name: before.get(name, ()) for name in refused})
        baseline[path] = baseline.store(now.mode, [mended])
        self._ledger.add(path, baseline[path].fingerprint)
        baseline.restore(baseline[path], path)
        return config_changes.not_kept(refused, path)


def _tree(root: str) -> Iterator[tuple[str, str, Kind]]:
    for path in (waiting := [root]):
        yield path, path, "protected"
        waiting += () if os.path.islink(path) else git_layout.runnable_entries(path)


def _resolved(top: str) -> Iterator[tuple[str, str, Kind]]:
    """Add each place's real path. A link comes first as itself, and then as what it leads to."""
    for path, kind in git_layout.places_of(top):
        folder, name = os.path.split(path)
        yield path, (real := f"{os.path.realpath(folder)}/{name}"), kind
        if kind != "pointer" and os.path.islink(real):
            yield (target := os.path.realpath(real)), target, kind


def _target_of(pointer: str) -> str:
    return os.path.realpath(git_layout.pointed_at(pointer) or pointer)
