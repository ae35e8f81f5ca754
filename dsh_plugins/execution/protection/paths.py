"""Undoes changes to protected paths where the sandbox itself cannot prevent them.

Landlock cannot carve a folder out of a writable one, and no mount covers a path that does not
exist yet. What a command put there is renamed, never deleted, and the original comes back.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator

from dsh_plugins.execution.protection import copies, git_layout
from dsh_plugins.execution.protection.copies import Copies, Copy, set_aside, status_of


class ProtectedPath:
    """A file, or a folder with all that it holds."""

    def __init__(self, path: str, store: Copies) -> None:
        self._path, self._store = path, store
        self._saved: dict[str, Copy] = {}

    def arm(self) -> None:
        """Take it as it is now to be right."""
        if not self._is_unchanged():
            self._saved = {
                path: self._copy(path, status) for path, status in _walk(self._path, lambda _: None)
            }

    def check(self) -> list[str]:
        if self._is_unchanged():
            return []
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
            if path not in accepted and not _is_disposable(path):
                accepted[path] = copy
                try:
                    self._store.restore(copy, path)
                    notices.setdefault(path, f"{path} is protected, and was put back.")
                except OSError:
                    notices[path] = not_mended(path)
        self._saved = accepted
        return [*notices.values()]

    def forget(self, folder: str) -> None:
        if self._path.startswith(f"{folder}/"):
            self._saved = {}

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
        if not stat.S_ISREG(status.st_mode):
            return False
        if path.endswith("/.git/config") and status.st_size <= git_layout.MAX_CONFIG_BYTES:
            now = self._store.read(self._store.take(path, status, None))
            return is_harmless(now, self._store.read(before) if before else None)
        return git_layout.is_sample(path)


class PinnedFolder:
    """It holds protected paths, so moving it would free them."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._fd: int | None = None

    def arm(self) -> None:
        self.close()
        with contextlib.suppress(OSError):
            self._fd = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)

    def is_deleted(self) -> bool:
        """Said once. Whatever comes in its place is then guarded as something new."""
        if self._fd is None or os.fstat(self._fd).st_nlink:
            return False
        self.close()
        return True

    def check(self) -> list[str]:
        path, fd, status = self._path, self._fd, status_of(self._path)
        try:
            if fd is not None and not (status and os.path.samestat(status, os.fstat(fd))):
                if status:
                    set_aside(path)
                os.rename(os.readlink(f"/proc/self/fd/{fd}"), path)
                return [f"{path} holds protected files, and was moved back."]
            if status and not stat.S_ISDIR(status.st_mode):
                return [f"{path} must be a folder. It was moved to {set_aside(path)}."]
        except OSError:
            return [not_mended(path)]
        if status:
            copies.unlock(path)
        return []

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


def is_harmless(config: bytes, before: bytes | None) -> bool:
    """True of what `git init`, `git clone` and naming an author write."""
    from dsh_plugins.execution.protection.git_config import weighty

    if before is None:
        return all(setting.is_of_a_clone for setting in weighty(config))
    return weighty(config) == weighty(before)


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
