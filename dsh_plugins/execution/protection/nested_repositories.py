"""When the repositories inside a writable folder are searched for and reviewed.

Those that are known are reviewed after each command. A search looks at every folder, so it is
made before a turn's first command and at its end, and in between only when time allows.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

from dsh_plugins.execution.access import Access, Level
from dsh_plugins.execution.protection.copies import Copies
from dsh_plugins.execution.protection.git_layout import exists
from dsh_plugins.execution.protection.repository_search import MAX_FOLDERS, RepositorySearch

if TYPE_CHECKING:
    from dsh_plugins.execution.protection.repository_review import RepositoryReview

_SEARCH_SHARE = 0.01
"""How much of a turn's time may go into searches."""


class NestedRepositories:
    def __init__(self, workspace: str, store: Copies, notice: Callable[[str], None]) -> None:
        self._search, self._store = RepositorySearch(workspace), store
        self._workspace = workspace
        self._tops: list[str] = []
        self._review: RepositoryReview | None = None
        self._next_search = 0.0
        self._notice: Callable[[str], None] | None = notice
        self.access: Access | None = None
        """What commands could write. None if none has run since the last search."""

    async def survey(self) -> None:
        """The first search takes long, so other tasks get their turn meanwhile."""
        for count, _ in enumerate(self._search.folders(), 1):
            if count % 500 == 0:
                await trio.lowlevel.checkpoint()

    def begin(self, access: Access, *, idle: bool) -> None:
        if self.access is None:
            self.access = access
            self.accept()
            return
        self.access = self.access.widened_by(access)
        if idle and self._review:
            self._review.accept(self._tops)

    def accept(self) -> None:
        self._look()
        if self._review:
            self._review.accept(self._tops)

    def check(self) -> list[str]:
        if time.monotonic() >= self._next_search:
            self._look()
        return self._review.check(self._tops, self.access) if self._review and self.access else []

    def settle(self, *, idle: bool) -> list[str]:
        if self.access is None:
            return []
        if idle and self._review:
            self._review.accept(self._tops)
        self._next_search = 0
        notices = self.check()
        if idle:
            self.access = None
        return notices

    def _outer_tops(self) -> list[str]:
        """The workspace's own repository counts only for the git folders that it holds in turn."""
        writable = self.access.with_level(Level.WRITE) if self.access else []
        tops = {self._workspace, *(os.path.dirname(p) for p in writable if p.endswith("/.git"))}
        return [t for t in tops if exists(f"{t}/.git/modules") or exists(f"{t}/.git/worktrees")]

    def _look(self) -> None:
        began = time.monotonic()
        found = [folder for folder, has_git in self._search.folders() if has_git]
        self._tops = [top for top in found if top != self._workspace] + self._outer_tops()
        self._next_search = began + (time.monotonic() - began) / _SEARCH_SHARE
        if self._tops and not self._review:
            from dsh_plugins.execution.protection.repository_review import RepositoryReview

            self._review = RepositoryReview(self._store)
        if self._notice and not self._search.is_complete:
            self._notice(
                f"git repositories beyond the first {MAX_FOLDERS:,} folders are unguarded."
            )
            self._notice = None
