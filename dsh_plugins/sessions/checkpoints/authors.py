"""Works out who changed a path, from when it changed and from which calls were running then."""

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dsh_plugins.sessions.checkpoints.calls import Call
from dsh_plugins.sessions.checkpoints.editors import EditorTraces
from dsh_plugins.sessions.checkpoints.file_times import clock_slack
from dsh_plugins.sessions.checkpoints.journal import AGENTS, OTHERS, UNSURE
from dsh_plugins.sessions.checkpoints.scan import Scanner
from dsh_plugins.sessions.checkpoints.states import parents

_LONG_COMMAND = 2_000_000_000
"""A command that takes longer may name a file only to read it, as a test run does."""


class Period(NamedTuple):
    """The time between two scans."""

    turn_start: int
    start: int
    own_calls: Sequence[Call]
    other_calls: Sequence[Call]
    users_paths: Collection[str] = ()
    """The paths that someone else has changed earlier in the turn."""


class Author(NamedTuple):
    kind: str
    """The journal's kind for the change."""
    calls: list[Call]
    """The calls of this run that may have made it."""
    is_assumed: bool = False
    """Whether it counts as the agent's only because a command was running."""


class Authors:
    def __init__(self, scanner: Scanner, changed: Collection[str], period: Period) -> None:
        self._scanner, self._period = scanner, period
        self._editors = EditorTraces(scanner.workspace, changed, period.start)

    def of(self, path: str) -> Author:
        kind, calls = self._by_time(path)
        if kind != AGENTS or any(call.paths for call in calls):
            return Author(kind, calls)
        name = os.path.basename(path)
        is_named = any(name in c.command and c.end - c.start < _LONG_COMMAND for c in calls)
        if not is_named and self._editors.is_their_own(path):
            return Author(OTHERS, [])
        if path not in self._scanner.tree:  # nobody deletes a file by saving it
            return Author(AGENTS, calls)
        if self._editors.saved(path) or (not is_named and path in self._period.users_paths):
            return Author(UNSURE, calls)
        return Author(AGENTS, calls, is_assumed=not is_named)

    def _by_time(self, path: str) -> tuple[str, list[Call]]:
        place, period = self._scanner.workspace.place(path), self._period
        earliest, latest = self._change_time(path)
        calls = [*period.own_calls, *(c for c in period.other_calls if _holds(c.root, place))]
        running = [
            c for c in calls if c.start - clock_slack(latest) <= latest and earliest <= c.end
        ]
        sure = [call for call in running if call.is_sure]
        suspects = (
            [call for call in sure if _names(call, place)]
            or [call for call in sure if not call.paths]
            or (sure if path in self._scanner.tree else [])  # as when a hook formats another file
        )
        involved = suspects or [call for call in running if not call.is_sure]
        involved = [*involved, *(call for call in calls if place in call.paths)]
        own = [call for call in involved if call not in period.other_calls]
        if suspects and len(own) == len(involved):
            return AGENTS, own
        return UNSURE if own else OTHERS, own

    def _change_time(self, path: str) -> tuple[int, int]:
        """Return the earliest and the latest time at which a path can have changed."""
        start, now = self._period.start, self._scanner.clock.now()
        # What came or went with its folder shows no time of its own.
        for nearest in (path, *parents(path), ""):
            if entry := self._scanner.tree.get(nearest):
                changed = abs(entry.changed)
                if start - clock_slack(changed) <= changed <= now + clock_slack(changed):
                    return (changed if nearest == path else start), changed
        return start, now  # the clock was set meanwhile


def _holds(folder: str, place: str) -> bool:
    return f"{place}/".startswith(f"{folder.rstrip('/')}/")


def _names(call: Call, place: str) -> bool:
    """Say whether a call names a path, something in it, or a folder above it."""
    return any(_holds(place, named) or _holds(named, place) for named in call.paths)
