"""Finds the git repositories in a workspace. Only folders that have changed are listed again."""

import contextlib
import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence

from dsh_plugins.execution.protection.copies import Stamp, stamp_of, status_of

MAX_FOLDERS = 100_000


class RepositorySearch:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._folders: dict[str, tuple[Stamp, Sequence[str], bool]] = {}
        self.is_complete = True

    def folders(self) -> Iterator[tuple[str, bool]]:
        """Each with whether it has a `.git`; the nearest first. No link is followed."""
        waiting, seen = deque([self._workspace]), set[str]()
        while waiting and len(seen) < MAX_FOLDERS:
            status = status_of(folder := waiting.popleft())
            if not (status and stat.S_ISDIR(status.st_mode)):
                continue
            stamp, inner, has_git = self._folders.get(folder, (None, (), False))
            if stamp != (status.st_ino, status.st_ctime_ns):
                stamp = stamp_of(status)
                # Where links are counted, a folder has one more for each folder in it.
                inner = () if status.st_nlink == 2 else _folders_in(folder)
                has_git = os.access(f"{folder}/.git", os.F_OK, follow_symlinks=False)
                self._folders[folder] = stamp, inner, has_git
            seen.add(folder)
            waiting += inner
            yield folder, has_git
        self.is_complete = not waiting
        for folder in self._folders.keys() - seen:
            del self._folders[folder]


def _folders_in(folder: str) -> Sequence[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [e.path for e in entries if e.is_dir(follow_symlinks=False) and e.name != ".git"]
    return ()
