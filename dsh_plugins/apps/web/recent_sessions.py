"""The latest sessions, kept current at a cost that does not depend on how many are stored.

Other processes write sessions too, so this has to poll. A full listing reads every log's status, so
it is made only when a listed log or its folder has changed, and otherwise once a minute.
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
        self._last_fingerprint: object = None
        self._listings_due = 0
        self._next_listing = 0.0

    def outdate(self) -> None:
        self._listings_due = 2  # the first may find a log that is still empty

    async def update(self, open_here: Container[str]) -> None:
        self._check_logs(open_here)
        fingerprint = self._fingerprint(open_here)
        if fingerprint != self._last_fingerprint:
            self._last_fingerprint = fingerprint
            self.outdate()
        if self._listings_due or not self.summaries or time.monotonic() > self._next_listing:
            self._listings_due = max(0, self._listings_due - 1)
            self.summaries = list(await self._query.list(limit=LISTED))
            self._next_listing = time.monotonic() + _LISTING_SECONDS
            self._check_logs(open_here)

    def _check_logs(self, open_here: Container[str]) -> None:
        current = [s._replace(updated_at=_changed_at(s.info.path)) for s in self.summaries]
        self.summaries = sorted(current, key=lambda summary: -summary.updated_at)
        active = [s.info for s in current if time.time() * 1000 - s.updated_at < _ACTIVE_MS]
        foreign = [info for info in active if info.id not in open_here]
        self.elsewhere = {info.id for info in foreign if self._sessions.in_use(info)}

    def _fingerprint(self, open_here: Container[str]) -> object:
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
