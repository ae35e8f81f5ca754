"""Finds the files that the user's `deny` rules cover, so that a sandbox can close them."""

import fnmatch
import os
import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import trio

from dsh_hookspecs.execution import Policy
from dsh_plugins.execution.access import Level, absolute, is_within
from dsh_plugins.execution.helper.folder_walk import MAX_FOLDERS
from dsh_plugins.kit import path_globs

_QUICK_SECONDS, _SEARCH_SHARE = 0.02, 0.02
"""A quick search is made before each command. A slow one may take this share of the time."""
_SYSTEM = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr")
_FOR_TOOLS = (".git", "node_modules", "site-packages", "__pycache__", ".venv", "venv")
"""People deny these to save tokens, and no command would work without them."""


class _Folder(NamedTuple):
    stamp: object
    inner: Sequence[str]
    found: dict[str, Level]


class DeniedPaths:
    """Only the folders that have changed since the last search are listed again."""

    def __init__(self, policy: Policy, workspace: str, home: str, trees: Sequence[str]) -> None:
        self._rules = [(Level.HIDDEN, text.split("\n")) for text in policy.denied_reads]
        self._rules += [(Level.READ, text.split("\n")) for text in policy.denied_edits]
        self._bases = workspace, home
        starts = {_start_of(globs[0], workspace, home) for _, globs in self._rules}
        # A pattern that starts above the project, as `/**/*.pem` does, is looked for only in it.
        starts = {start for start in starts if not any(is_within(t, [start]) for t in trees)}
        self._starts = sorted(s for s in starts if not is_within(s, [*_SYSTEM, *trees]))
        self._trees = trees
        self._folders: dict[str, _Folder] = {}
        self._next_search = 0.0
        self._found: dict[str, Level] = {}

    async def find(self) -> Mapping[str, Level]:
        """Return the most that commands may do with each real path. Hidden ones come first."""
        if time.monotonic() >= self._next_search:
            await trio.to_thread.run_sync(self._search)
        return self._found

    def _search(self) -> None:
        began, seen = time.thread_time(), dict[str, _Folder]()
        found = self._covered([start for start in self._starts if os.path.lexists(start)])
        waiting = deque([*self._trees, *(start for start in self._starts if start not in found)])
        while waiting and len(seen) < MAX_FOLDERS:
            try:
                path = waiting.popleft()
                folder = seen[path] = self._look_at(path)
            except OSError:
                continue
            found |= folder.found
            waiting += folder.inner
            trio.from_thread.check_cancelled()
        real_paths: dict[str, Level] = {}
        for path, level in sorted(found.items(), key=lambda item: item[1]):
            if os.path.exists(real := os.path.realpath(path)) and not is_within(real, _SYSTEM):
                real_paths.setdefault(real, level)
        self._folders, self._found = seen, real_paths
        if (seconds := time.thread_time() - began) > _QUICK_SECONDS:
            self._next_search = time.monotonic() + seconds / _SEARCH_SHARE

    def _look_at(self, path: str) -> _Folder:
        status = os.stat(path)
        stamp, known = (status.st_ino, status.st_ctime_ns), self._folders.get(path)
        if known and known.stamp == stamp:
            return known
        patterns = {path_globs.last_name(globs[0], path, *self._bases) for _, globs in self._rules}
        if not (patterns := patterns - {""}):
            return _Folder(stamp, (), {})
        is_candidate = re.compile("|".join(map(fnmatch.translate, sorted(patterns)))).match
        with os.scandir(path) as listing:
            entries = [entry for entry in listing if entry.name not in _FOR_TOOLS]
        found = self._covered(sorted(e.path for e in entries if is_candidate(e.name.casefold())))
        inner = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        return _Folder(stamp, [p for p in inner if found.get(p) is not Level.HIDDEN], found)

    def _covered(self, paths: Sequence[str]) -> dict[str, Level]:
        def covers(globs: Sequence[str], path: str) -> bool:
            folder = os.path.dirname(path)  # one mount is enough for all that a folder holds
            return matches(globs, path) and (folder in self._trees or not matches(globs, folder))

        def matches(globs: Sequence[str], path: str) -> bool:
            return path_globs.matches(globs, path, *self._bases)

        rules = self._rules[::-1]  # of two levels for one path, the lower comes last
        return {path: level for level, globs in rules for path in paths if covers(globs, path)}


def _start_of(glob: str, workspace: str, home: str) -> str:
    """Return the part of a glob before its first wildcard, as an absolute path."""
    plain = re.sub(r"/[^/]*[*?\[\\].*", "", glob, flags=re.DOTALL) or "/"
    return os.path.normpath(absolute(plain.replace("\0", ""), workspace, home))
