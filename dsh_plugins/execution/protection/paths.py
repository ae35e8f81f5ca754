"""Undoes changes to protected paths where the sandbox itself cannot prevent them.

Landlock cannot carve a folder out of a writable one, and no mount covers a path that does not
exist yet. What a command put there is renamed, never deleted, and the original comes back.
"""

import os
import stat
from collections.abc import Callable, Iterator

from dsh_plugins.execution.protection import copies, git_layout
from dsh_plugins.execution.protection.copies import Copies, Copy, set_aside, status_of
from dsh_plugins.execution.protection.ledger import Ledger

FINISH_CHECKOUT = (
    "If git was checking it out, finish by running `git restore` on it with danger-full-access."
)


class ProtectedPath:
    """A file, or a folder with all that it holds."""

    def __init__(self, path: str, store: Copies, ledger: Ledger) -> None:
        self._path, self._store, self._ledger = path, store, ledger
        self._saved: dict[str, Copy] = {}

    def accept(self, *, vouch: bool = False) -> None:
        """Take it as it is now to be right, and with `vouch` tell other runs so."""
        if not self._is_unchanged():
            before, files = self._saved, _walk(self._path, lambda _: None)
            self._saved = {path: self._copy(path, status) for path, status in files}
            for path in {**before, **self._saved} if vouch else ():
                if before.get(path) is not self._saved.get(path) and not _is_disposable(path):
                    self._ledger.add(path)

    def check(self) -> list[str]:
        if self._is_unchanged():
            return []
        if not os.path.isdir(os.path.dirname(self._path)):  # it went with the folder around it
            self._saved = {}
        accepted, notices = {}, {}
        for path, status in _walk(self._path, copies.unlock):
            try:
                if self._is_acceptable(path, status):
                    accepted[path] = self._copy(path, status)
                elif _is_bytecode(path):  # perhaps the harness's own; Python makes it anew
                    os.unlink(path)
                else:
                    notices[path] = moved(path, set_aside(path))
            except OSError:
                notices[path] = not_mended(path)
        for path, copy in self._saved.items():
            is_missing = path not in accepted and not _is_disposable(path)
            if is_missing and (path in notices or not self._ledger.has(path)):
                accepted[path] = copy
                try:
                    self._store.restore(copy, path)
                    notices.setdefault(path, f"{path} is protected, and was put back.")
                except OSError:
                    notices[path] = not_mended(path)
        self._saved = accepted
        for path in notices:
            if path in accepted or not os.path.lexists(path):
                self._ledger.add(path)
        is_in_the_tree = notices and "/.git/" not in self._path
        return [*notices.values(), *([FINISH_CHECKOUT] if is_in_the_tree else [])]

    def _is_unchanged(self) -> bool:
        if not self._saved:
            return copies.holds(None, self._path)
        return all(copies.holds(copy.stamp, path) for path, copy in self._saved.items())

    def _copy(self, path: str, status: os.stat_result) -> Copy:
        if _is_disposable(path):
            copy = Copy(status)
            copy.stamp = status.st_ino, status.st_ctime_ns
            return copy
        return self._store.take(path, status, self._saved.get(path))

    def _is_acceptable(self, path: str, status: os.stat_result) -> bool:
        before = self._saved.get(path)
        if (before and self._store.matches(before, path, status)) or copies.is_set_aside(path):
            return True
        if stat.S_ISDIR(status.st_mode):
            return not before or stat.S_ISDIR(before.mode)
        is_sample = stat.S_ISREG(status.st_mode) and git_layout.is_sample(path)
        return is_sample or self._ledger.has(path)


def check_folder(path: str) -> list[str]:
    """Set aside a link or a file that stands in for a folder with protected paths."""
    status = status_of(path)
    if status and not stat.S_ISDIR(status.st_mode):
        try:
            return [f"{path} must be a folder. It was moved to {set_aside(path)}."]
        except OSError:
            return [not_mended(path)]
    copies.unlock(path)
    return []


def moved(path: str, aside: str) -> str:
    return f"{path} is protected. The change was moved to {aside}."


def not_mended(path: str) -> str:
    return f"{path} is protected, but could not be put back. Look at it."


def _is_bytecode(path: str) -> bool:
    return os.path.dirname(path).endswith("/__pycache__")


def _is_disposable(path: str) -> bool:
    """It is never put back, so its content need not be kept."""
    return _is_bytecode(path) or git_layout.is_sample(path) or copies.is_set_aside(path)


def _walk(root: str, prepare: Callable[[str], None]) -> Iterator[tuple[str, os.stat_result]]:
    """A folder comes before what it holds, and is listed after it has been dealt with."""
    waiting = [root]
    while waiting:
        if status := status_of(path := waiting.pop()):
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                prepare(path)
                waiting += git_layout.listing(path)
