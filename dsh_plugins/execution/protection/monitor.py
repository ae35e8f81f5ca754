"""Looks at what the sandboxes leave open, before and after their commands.

One serves them all: a change is the user's only if no command that could make it was running.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from dsh_plugins.execution.access import is_within
from dsh_plugins.execution.protection.copies import SET_ASIDE_MARK, Copies, unlock
from dsh_plugins.execution.protection.ledger import Ledger
from dsh_plugins.execution.protection.paths import ProtectedPath, check_folder

if TYPE_CHECKING:
    from dsh_plugins.execution.protection.repository_review import RepositoryReview
    from dsh_plugins.execution.running_sandbox import RunningSandbox

_MAX_NOTICES = 20
_IF_IT_WAS_YOURS = (
    "While a job runs, dsh cannot tell its changes to that file from yours. If the change was"
    " yours, stop the job, then give the file its old name again, and a hook its `chmod +x`."
)
_ALL_RIGHTS = os.R_OK | os.W_OK | os.X_OK


class PathMonitor:
    def __init__(self, folder: str, notice: Callable[[str], None]) -> None:
        self._store, self._notice, self._ledger = Copies(folder), notice, Ledger()
        self._review: RepositoryReview | None = None
        self._paths: dict[str, ProtectedPath] = {}
        self._armed: dict[RunningSandbox, list[str]] = {}
        """The sandboxes in which something runs, each with the folders that it found unlocked."""
        self._unsettled: list[RunningSandbox] = []
        """Those whose commands may have made a repository that no search has found yet."""

    def arm(self, sandbox: RunningSandbox) -> None:
        """Record the protected paths as the baseline, except where a command is running."""
        if sandbox not in self._armed:
            self._ledger.folder = sandbox.view.ledger or self._ledger.folder
            watched = {path for other in self._armed for path in other.unguarded}
            for path in sandbox.unguarded:
                self._paths.setdefault(path, ProtectedPath(path, self._store, self._ledger))
                if path not in watched:
                    self._paths[path].accept()
            self._accept_idle(sandbox.repositories())
            self._armed[sandbox] = [path for path in sandbox.above if os.access(path, _ALL_RIGHTS)]
            if sandbox not in self._unsettled:
                self._unsettled.append(sandbox)
        self._told(sandbox.exchange_config())

    def check(self, sandbox: RunningSandbox) -> list[str]:
        """Undo a sandbox's forbidden changes, and stop watching it once it is idle."""
        if sandbox not in self._armed:
            return []
        for folder in self._armed[sandbox]:  # a locked folder would hide a change
            unlock(folder)
        notices = [notice for folder in sandbox.pinned for notice in check_folder(folder)]
        notices += [notice for path in sandbox.unguarded for notice in self._paths[path].check()]
        notices += sandbox.exchange_config()
        for search in sandbox.searches:
            if search.is_due:
                search.search()
        notices += self._review_repositories(sandbox.repositories())
        if not sandbox.helper.busy:
            del self._armed[sandbox]
        return self._told(notices)

    def settle(self) -> list[str]:
        """Search for new repositories now. Where nothing runs, later ones are the user's."""
        tops = self._search_again()
        self._accept_idle(tops)
        notices = self._review_repositories(tops)
        self._unsettled = [*self._armed]
        return self._told(notices)

    def accept(self) -> None:
        """Record the present state as the baseline, even where a command is running."""
        for path in self._paths.values():
            path.accept(vouch=True)
        if tops := self._search_again():
            self._reviewer().accept(tops, vouch=True)

    def close(self) -> None:
        self.settle()
        self._store.close()

    def _search_again(self) -> list[str]:
        for search in {search for sandbox in self._unsettled for search in sandbox.searches}:
            search.search()
        return [*{top: 0 for sandbox in self._unsettled for top in sandbox.repositories()}]

    def _accept_idle(self, tops: list[str]) -> None:
        if tops:
            review = self._reviewer()
            review.accept(
                top
                for top in tops
                if not _reach(self._armed if review.knows(top) else self._unsettled, top)
            )

    def _review_repositories(self, tops: list[str]) -> list[str]:
        def is_writable(path: str) -> bool:
            return any(sandbox.may_write(path) for sandbox in self._unsettled)

        if not tops:
            return []
        review, own = self._reviewer(), {sandbox.view.top for sandbox in self._unsettled}
        configs = {each.real for sandbox in self._unsettled for each in sandbox.view.git_configs}
        review.guarded_configs = {path for path in configs if not is_writable(path)}
        return review.check(tops, is_writable, own)

    def _reviewer(self) -> RepositoryReview:
        if self._review is None:
            from dsh_plugins.execution.protection.repository_review import RepositoryReview

            self._review = RepositoryReview(self._store, self._ledger)
        return self._review

    def _told(self, notices: list[str]) -> list[str]:
        if (more := len(notices) - _MAX_NOTICES) > 0:
            notices[_MAX_NOTICES:] = [f"{more:,} more protected files were changed."]
        for notice in notices:
            self._notice(notice)
        if self._armed and any(SET_ASIDE_MARK in notice for notice in notices):
            self._notice(_IF_IT_WAS_YOURS)
        return notices


def _reach(sandboxes: Iterable[RunningSandbox], top: str) -> bool:
    return any(top == each.view.top or is_within(top, each.view.writable) for each in sandboxes)
