"""Finds the git repositories and the secret files in a folder that commands can see."""

import os
import stat
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsh_core.secrets import is_secret_file
from dsh_plugins.execution.protection.copies import Stamp, stamp_of, status_of

MAX_FOLDERS = 100_000
_SEARCH_SHARE = 0.01
"""How much of a turn's time may go into searches, beside those at its start and its end."""
_INSTALLED = ("/node_modules/", "/site-packages/")
"""What a published package holds is no secret."""


class _Folder(NamedTuple):
    stamp: Stamp = None
    inner: Sequence[str] = ()
    has_git: bool = False
    secret_files: Sequence[str] = ()


class WorkspaceSearch:
    """Only the folders that have changed since the last search are listed again."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._folders: dict[str, _Folder] = {}
        self._deeper_secret_files: list[str] = []
        self._next_search = 0.0
        self.repositories: list[str] = []
        self.is_complete = True

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_search

    def secret_files(self) -> list[str]:
        """List those that the last search found, and those that the top folder has now."""
        top = self._look_at(self.root) or _Folder()
        return [*top.secret_files, *self._deeper_secret_files]

    def search(self) -> None:
        for _ in self.steps():
            pass

    def steps(self) -> Iterator[None]:
        """Search the nearest folders first, without following links, and pause now and then."""
        began = time.monotonic()
        waiting, seen = deque([self.root]), dict[str, _Folder]()
        while waiting and len(seen) < MAX_FOLDERS:
            if folder := self._look_at(path := waiting.popleft()):
                seen[path] = folder
                waiting += folder.inner
                if len(seen) % 500 == 0:
                    yield
        self._folders, self.is_complete = seen, not waiting
        self.repositories = [path for path, folder in seen.items() if folder.has_git]
        deeper = (folder for path, folder in seen.items() if path != self.root)
        self._deeper_secret_files = [path for folder in deeper for path in folder.secret_files]
        self._next_search = began + (time.monotonic() - began) / _SEARCH_SHARE

    def _look_at(self, path: str) -> _Folder | None:
        status = status_of(path)
        if not (status and stat.S_ISDIR(status.st_mode)):
            return None
        known = self._folders.get(path)
        if known is None or known.stamp != (status.st_ino, status.st_ctime_ns):
            known = self._folders[path] = _listed(path, status)
        return known


def _listed(path: str, status: os.stat_result) -> _Folder:
    is_installed = any(part in path for part in _INSTALLED)
    inner: list[str] = []
    names: list[str] = []
    try:
        # Where links are counted, a folder has one more for each folder in it.
        if status.st_nlink != 2:
            with os.scandir(path) as listing:
                entries = [entry for entry in listing if entry.name != ".git"]
            inner = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
            names = [entry.name for entry in entries]
        elif not is_installed:
            names = os.listdir(path)
    except OSError:
        names = [".env"]  # what cannot be listed can still be opened by name
    # Few folders have a hidden or an env file, and one look at all names is quick.
    text = "" if is_installed else "/".join(["", *names]).lower()
    candidates = names if "/." in text or ".env" in text else ()
    files = [f"{path}/{name}" for name in candidates if is_secret_file(name)]
    has_git = os.access(f"{path}/.git", os.F_OK, follow_symlinks=False)
    return _Folder(stamp_of(status), inner, has_git, files + [f"{path}/.git/config"] * has_git)
