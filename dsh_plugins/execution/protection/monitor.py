"""Looks at what the sandboxes leave open, before and after their commands.

One serves them all: a change is the user's only if no command that could make it was running.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from dsh_plugins.execution.protection.copies import Copies, unlock
from dsh_plugins.execution.protection.nested_repositories import NestedRepositories
from dsh_plugins.execution.protection.paths import PinnedFolder, ProtectedPath

if TYPE_CHECKING:
    from dsh_plugins.execution.running_sandbox import RunningSandbox

_MAX_WORKSPACES = 8
_MAX_NOTICES = 20
_ALL_RIGHTS = os.R_OK | os.W_OK | os.X_OK


class PathMonitor:
    def __init__(self, folder: str, notice: Callable[[str], None]) -> None:
        self._store, self._notice = Copies(folder), notice
        self._armed: list[RunningSandbox] = []
        self._paths: dict[str, ProtectedPath] = {}
        self._pinned: dict[str, PinnedFolder] = {}
        self._open_folders: dict[RunningSandbox, list[str]] = {}
        self._nested: dict[str, NestedRepositories] = {}

    async def survey(self, workspaces: Iterable[str]) -> None:
        """Get ready for commands that may write in these folders."""
        idle = [folder for folder, nested in self._nested.items() if not nested.access]
        for folder in idle[:-_MAX_WORKSPACES]:
            del self._nested[folder]
        for workspace in workspaces:
            if workspace not in self._nested:
                await self._nested_in(workspace).survey()

    def arm(self, sandbox: RunningSandbox) -> None:
        """Record the protected paths as the baseline, except where a command is running."""
        if sandbox in self._armed:
            return
        self._arm(sandbox, self._armed)
        for workspace in sandbox.workspaces:
            self._nested_in(workspace).begin(sandbox.access, idle=not self._is_in_use(workspace))
        self._armed.append(sandbox)

    def check(self, sandbox: RunningSandbox) -> list[str]:
        """Undo a sandbox's forbidden changes, and stop watching it once it is idle."""
        if sandbox not in self._armed:
            return []
        for folder in self._open_folders[sandbox]:  # a locked folder would hide a change
            unlock(folder)
        notices = []
        for folder in sandbox.pinned:
            if self._pinned[folder].is_deleted():
                for path in self._paths.values():
                    path.forget(folder)
            notices += self._pinned[folder].check()
        notices += [notice for path in sandbox.unguarded for notice in self._paths[path].check()]
        notices += [
            notice for folder in sandbox.workspaces for notice in self._nested[folder].check()
        ]
        if not sandbox.helper.busy:
            self._disarm(sandbox)
        return self._told(notices)

    def settle(self) -> list[str]:
        """Search for new repositories now. Where nothing runs, later ones are the user's."""
        found = [nested.settle(idle=not self._is_in_use(w)) for w, nested in self._nested.items()]
        return self._told([notice for notices in found for notice in notices])

    def accept(self) -> None:
        """Record the present state as the baseline, even where a command is running."""
        for sandbox in self._armed:
            self._arm(sandbox, ())
        for nested in self._nested.values():
            if nested.access:
                nested.accept()

    def close(self) -> None:
        self.settle()
        self._store.close()

    def _arm(self, sandbox: RunningSandbox, others: Iterable[RunningSandbox]) -> None:
        watched = {path for other in others for path in (*other.pinned, *other.unguarded)}
        for path in sandbox.unguarded:
            if path not in self._paths:
                self._paths[path] = ProtectedPath(path, self._store)
            if path not in watched:
                self._paths[path].arm()
        for folder in sandbox.pinned:
            if folder not in watched:
                self._pinned.setdefault(folder, PinnedFolder(folder)).arm()
        self._open_folders[sandbox] = [
            path for path in sandbox.above if os.access(path, _ALL_RIGHTS)
        ]

    def _disarm(self, sandbox: RunningSandbox) -> None:
        self._armed.remove(sandbox)
        del self._open_folders[sandbox]
        for folder in set(sandbox.pinned).difference(*(other.pinned for other in self._armed)):
            self._pinned.pop(folder).close()

    def _nested_in(self, workspace: str) -> NestedRepositories:
        if workspace not in self._nested:
            self._nested[workspace] = NestedRepositories(workspace, self._store, self._notice)
        return self._nested[workspace]

    def _is_in_use(self, workspace: str) -> bool:
        """A worktree lies inside its parent's workspace."""
        folders = [f"{folder}/" for sandbox in self._armed for folder in sandbox.workspaces]
        return any(f.startswith(f"{workspace}/") or f"{workspace}/".startswith(f) for f in folders)

    def _told(self, notices: list[str]) -> list[str]:
        if (more := len(notices) - _MAX_NOTICES) > 0:
            notices[_MAX_NOTICES:] = [f"{more:,} more protected files were changed."]
        for notice in notices:
            self._notice(notice)
        return notices
