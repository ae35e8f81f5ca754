"""Finds the git repositories and the secret files in a folder that commands can see."""

import contextlib
import marshal
import os
import subprocess
import sys
import time

import trio

from dsh_core.secrets import is_secret_file
from dsh_plugins.execution.helper.folder_walk import Folders, walk

_SEARCH_SHARE = 0.01
"""How much of a turn's time may go into searches, beside those at its start and its end."""
_SMALL_TREE = 300
"""Up to this many folders are listed sooner than another process would start."""


def bare_python(module: str, argument: str) -> list[str]:
    """Return the command that calls `main` of one of the helper's modules in a bare interpreter."""
    # Imported, the module comes from cached bytecode. As a script it would be compiled each time.
    boot = (
        f"import sys; sys.path += sys.argv[1:2]; import helper.{module} as m; m.main(sys.argv[2])"
    )
    return [sys.executable, "-ISWignore", "-c", boot, os.path.dirname(__file__), argument]


class WorkspaceSearch:
    """Only the folders that have changed since the last search are listed again."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.folders: Folders = {}
        """Those that the last search found, the nearest first."""
        self.repositories: list[str] = []
        self.is_complete = True
        self._deeper_secret_files: list[str] = []
        self._top: Folders = {}
        self._last_search = self._next_search = self._expired_at = 0.0
        self._searching = trio.Lock()

    @property
    def is_due(self) -> bool:
        return self._expired_at >= self._last_search or time.monotonic() >= self._next_search

    def expire(self) -> None:
        """Make a search due, even if one is under way."""
        self._expired_at = time.monotonic()

    def secret_files(self) -> list[str]:
        """List those that the last search found, and those that the top folder has now."""
        self._top, _ = walk(self.root, self._top, limit=1)
        return [*secret_files_in(self._top), *self._deeper_secret_files]

    def search(self) -> None:
        began = time.monotonic()
        self._keep(*walk(self.root, self.folders), began)

    async def update(self) -> None:
        """Search if that is due, without holding up the rest of this process."""
        async with self._searching:
            if not self.is_due:  # it has waited for another caller's search
                return
            began = time.monotonic()
            if len(self.folders) > _SMALL_TREE:
                found = await trio.to_thread.run_sync(walk, self.root, self.folders)
            elif not (found := walk(self.root, self.folders, _SMALL_TREE))[1]:
                found = await _walk_in_another_process(self.root)
            self._keep(*found, began)

    def _keep(self, folders: Folders, is_complete: bool, began: float) -> None:
        with_names = {path: entry for path, entry in folders.items() if entry[3]}
        self.repositories = [path for path, entry in with_names.items() if ".git" in entry[3]]
        with_names.pop(self.root, None)
        self._deeper_secret_files = secret_files_in(with_names)
        self.folders, self.is_complete, self._last_search = folders, is_complete, began
        self._next_search = began + (time.monotonic() - began) / _SEARCH_SHARE


async def _walk_in_another_process(root: str) -> tuple[Folders, bool]:
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = bare_python("folder_walk", root)
        done = await trio.run_process(
            command, capture_stdout=True, capture_stderr=True, start_new_session=True
        )
        result: tuple[Folders, bool] = marshal.loads(done.stdout)
        return result
    return walk(root, {})  # a command must not start before the secret files are known


def secret_files_in(folders: Folders) -> list[str]:
    return [
        f"{path}/.git/config" if name == ".git" else f"{path}/{name}"
        for path, entry in folders.items()
        for name in entry[3]
        if name == ".git" or is_secret_file(name)
    ]
