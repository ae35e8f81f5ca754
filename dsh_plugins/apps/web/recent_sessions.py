"""The latest sessions, kept current at a cost that does not depend on how many are stored.

Other processes write sessions too, so this has to look. To list them means a look at every log, so
that is done only when the listed ones or their folders show a change, and once a minute.
"""

import os
import time
from collections.abc import Container
from pathlib import Path

from dsh_hookspecs.session_query import SessionQuery, Summary
from dsh_hookspecs.sessions import Sessions

LISTED = 300
_LISTING_SECONDS = 60
_ACTIVE_MS = 60_000


class RecentSessions:
    def __init__(self, query: SessionQuery, sessions: Sessions) -> None:
        self._query, self._sessions = query, sessions
        self.summaries: list[Summary] = []
        self.elsewhere: set[str] = set()
        """The sessions that another process has open."""
        self._signs: object = None
        self._listings_owed = 0
        self._next_listing = 0.0

    def outdate(self) -> None:
        self._listings_owed = 2  # the first may find a log that is still empty

    async def update(self, open_here: Container[str]) -> None:
        self._look_at_logs(open_here)
        signs = self._signs_of_change(open_here)
        if signs != self._signs:
            self._signs = signs
            self.outdate()
        if self._listings_owed or not self.summaries or time.monotonic() > self._next_listing:
            self._listings_owed = max(0, self._listings_owed - 1)
            self.summaries = list(await self._query.list(limit=LISTED))
            self._next_listing = time.monotonic() + _LISTING_SECONDS
            self._look_at_logs(open_here)

    def _look_at_logs(self, open_here: Container[str]) -> None:
        current = [s._replace(updated_at=_changed_at(s.info.path)) for s in self.summaries]
        self.summaries = sorted(current, key=lambda summary: -summary.updated_at)
        active = [s.info for s in current if time.time() * 1000 - s.updated_at < _ACTIVE_MS]
        foreign = [info for info in active if info.id not in open_here]
        self.elsewhere = {info.id for info in foreign if self._sessions.in_use(info)}

    def _signs_of_change(self, open_here: Container[str]) -> object:
        """Return a value that changes with the list. Open logs that have a title are left out."""
        logs = {
            s.info.id: s.updated_at
            for s in self.summaries
            if not (s.title and (s.info.id in open_here or s.info.id in self.elsewhere))
        }
        folders = {summary.info.path.parents[1] for summary in self.summaries}
        roots = [root for root in {folder.parent for folder in folders} if root.exists()]
        entries = sum(len(os.listdir(root)) for root in roots)  # the index changes a root's time
        return logs, {folder: _changed_at(folder) for folder in folders}, entries


def _changed_at(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns // 1_000_000
    except OSError:
        return 0
