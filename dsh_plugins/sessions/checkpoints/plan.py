"""Decides what a rewind changes. It never takes away the only copy of anything."""

import os
import stat
from collections import defaultdict
from collections.abc import Sequence

from dsh_plugins.sessions.checkpoints import journal
from dsh_plugins.sessions.checkpoints.branches import Heads, heads_of, other_branch
from dsh_plugins.sessions.checkpoints.journal import AGENTS, IGNORED_PATHS, OTHERS, UNSURE, Record
from dsh_plugins.sessions.checkpoints.only_copies import doubts_about
from dsh_plugins.sessions.checkpoints.present import Present
from dsh_plugins.sessions.checkpoints.states import (
    NoCopy,
    State,
    content_of,
    has_copy,
    is_folder,
    key_of,
    modified_at,
    parents,
    same,
    why_no_copy,
)

Changes = dict[str, tuple[State, State]]
"""For each path, in sorted order, how it is and how it is to be."""
NEW_FOLDER = stat.S_IFDIR | 0o755, ""
_FORCE_IT = "(force it by name to take it back)"
_WHOSE = {
    UNSURE: "a background job, another run or you may have changed it",
    OTHERS: "changed outside the agent's calls",
}


def moves_in(changes: Changes) -> dict[str, str]:
    """Pair each path whose present content is wanted elsewhere with that other path."""
    offered = defaultdict(list)
    for path, (now, wanted) in changes.items():
        if key_of(now) not in ("", "!", key_of(wanted)):
            offered[_move_key(now)].append(path)
    moves = {}
    for path, (now, wanted) in changes.items():
        # A file that has a copy counts as moved only if it left its place altogether.
        if key_of(now) != key_of(wanted) and not (now and has_copy(wanted)):
            sources = offered[_move_key(wanted)]
            while sources and has_copy(wanted) and changes[sources[-1]][1]:
                sources.pop()
            if sources:
                moves[sources.pop()] = path
    return moves


def _move_key(state: State) -> tuple[int, str]:
    return stat.S_IFMT(state[0]) if state else 0, key_of(state)


class Plan:
    """The changes that undo some records. A path in `force` goes back whoever changed it."""

    def __init__(
        self, records: Sequence[Record], present: Present, force: set[str], keep: set[str]
    ) -> None:
        self._records, self._present, self._force = records, present, force
        self._reasons: dict[str, str] = {}
        histories = journal.net_changes(records, AGENTS, IGNORED_PATHS)
        everyones = journal.net_changes(records, *journal.KINDS)
        histories |= {path: everyones[path] for path in self._force & everyones.keys()}
        self._histories = {p: [*map(present.resolved, states)] for p, states in histories.items()}
        for kind, whose in _WHOSE.items():
            for path in journal.net_changes(records, kind).keys() - histories.keys():
                if not same(present.state(path), present.resolved(everyones[path][0])):
                    self._reasons.setdefault(path, f"{whose} {_FORCE_IT}")
        scanned = journal.net_changes(records, AGENTS, UNSURE, OTHERS)
        self._ignored = histories.keys() - scanned.keys()
        self.changes: Changes = {
            path: (now, states[0])
            for path, states in sorted(self._histories.items())
            if not same(now := present.state(path), states[0])
        }
        repositories = {folder for record in records for folder in record.get("heads", ())}
        self.heads = heads_of(present.workspace, repositories)
        self.first_branch = self._leave_other_branches(self.heads)
        """The branch that the workspace was on, if that keeps files from going back."""
        for path in self.changes.keys() & keep:
            self._leave(path, "kept, as you asked")
        self._leave_ignored_paths()
        count = -1
        while count != len(self.changes):  # each path that stays can make others stay
            count = len(self.changes)
            self._leave_what_has_no_copy()
            self._leave_only_copies()
            self._leave_what_does_not_fit()
        self.conflicts = [path for path in self.changes if self._is_conflict(path)]
        self._add_missing_folders()
        moved = {path for record in records for path in record.get("moved", ())}
        assumed = journal.assumed_in(records) - moved
        self.assumed = sorted(assumed & self.changes.keys() - {*self.conflicts, *force})
        self.times = {
            path: time
            for path in self._ignored & self.changes.keys()
            if self.changes[path][1] and (time := modified_at(content_of(histories[path][0])))
        }
        """When ignored files that come back were last written. An old build must not look new."""

    @property
    def left(self) -> list[str]:
        troubles = dict.fromkeys(why for r in self._records for why in r.get("uncovered", ()))
        return [
            *troubles,
            *(f"{path}: {why}" for path, why in sorted(self._reasons.items()) if why),
        ]

    def reason_for(self, path: str) -> str:
        """Say why a path stays as it is, if it was changed."""
        return self._reasons.get(path, "")

    def _leave(self, path: str, why: str) -> None:
        del self.changes[path]
        self._reasons[path] = why

    def _is_conflict(self, path: str) -> bool:
        return journal.was_edited_between([*self._histories[path], *self.changes[path]])

    def _leave_other_branches(self, heads: Heads) -> str:
        first_branch, seen = "", set[str]()
        for record in self._records:
            paths = journal.paths_in([record]) - seen
            seen |= paths
            for path in paths & self.changes.keys():
                if branch := other_branch(path, record.get("heads", {}), heads):
                    self._leave(path, f"its earlier form belongs to the branch {branch}")
                    first_branch = other_branch("", self._records[0].get("heads", {}), heads)
        return first_branch

    def _leave_ignored_paths(self) -> None:
        """Keep of the changes to ignored paths only the moves, and the deletions with a copy."""
        moves = moves_in(self.changes)
        needed = {*moves, *moves.values(), *self._force}
        needed |= {
            path for path, (now, wanted) in self.changes.items() if has_copy(wanted) and not now
        }
        needed |= {parent for path in needed for parent in parents(path)}
        for path in (self._ignored & self.changes.keys()) - needed:
            now, wanted = self.changes[path]
            why = why_no_copy(content_of(wanted or now))
            why = f"{NoCopy.IGNORED} by git {_FORCE_IT}" if has_copy(wanted) else why
            is_routine = why == NoCopy.TOOLS_OWN and not (wanted and path.endswith(".git"))
            is_new_inside = not wanted and os.path.dirname(path) in self._ignored
            self._leave(path, "" if is_routine or is_new_inside else why)

    def _leave_what_has_no_copy(self) -> None:
        moves = moves_in(self.changes)
        moved_back = set(moves.values())
        for path, (now, wanted) in list(self.changes.items()):
            is_mode_only = now and wanted and _move_key(now) == _move_key(wanted)
            if is_mode_only:
                continue
            if content_of(wanted) and path not in moved_back and not self._present.can_read(wanted):
                why = why_no_copy(content_of(wanted))
                why = f"{why}, so it has no copy" if why else "its copy has been cleaned up"
                if path in moves:  # what took its place can still go back to its own
                    self.changes[path], self._reasons[path] = (now, None), why
                else:
                    self._leave(path, why)
            elif content_of(now) and path not in moves and not self._is_replaceable(path, now):
                self._leave(path, f"{why_no_copy(content_of(now)) or 'unreadable'} by now")

    def _is_replaceable(self, path: str, now: State) -> bool:
        return self._present.can_read(now) or self._present.can_copy(path)

    def _goes_back(self, path: str) -> bool:
        """Say whether a path gets its first content again, with nobody's later edits at stake."""
        if path not in self._histories:
            return False
        states = self._histories[path]
        was_edited = journal.was_edited_between(states)
        is_accepted = path in self._force or path in self.changes  # then it is a conflict
        return key_of(self._final(path)) == key_of(states[0]) and (is_accepted or not was_edited)

    def _leave_only_copies(self) -> None:
        """Leave each file that may be all that remains of one that cannot be brought back."""
        doubts = doubts_about(self._records, self._goes_back, self._present.resolved)
        moves = moves_in(self.changes)
        for path in (doubts.keys() & self.changes.keys()) - self._force:
            now, wanted = self.changes[path]
            is_destroyed = path not in moves and key_of(now) != key_of(wanted)
            if now and not is_folder(now) and is_destroyed:
                self._leave(path, doubts[path])

    def _final(self, path: str) -> State:
        return self.changes[path][1] if path in self.changes else self._present.state(path)

    def _leave_what_does_not_fit(self) -> None:
        assumed = {path for path, state in self._present.assumed.items() if state}
        inside = defaultdict(set)
        for path in assumed | self.changes.keys():
            inside[os.path.dirname(path)].add(path)
        for path, (now, wanted) in reversed(list(self.changes.items())):
            above = (self._final(parent) for parent in parents(path))
            if wanted and any(state and not is_folder(state) for state in above):
                self._leave(path, "a link or a file has taken the place of its folder")
                continue
            is_removed = is_folder(now) and not content_of(now) and not is_folder(wanted)
            if is_removed and any(map(self._final, self._present.names_in(path) | inside[path])):
                self._leave(path, "the folder holds files that stay")

    def _add_missing_folders(self) -> None:
        for path in [path for path, (_, wanted) in self.changes.items() if wanted]:
            for parent in parents(path):
                if self._final(parent) is None:
                    self.changes[parent] = self._present.state(parent), NEW_FOLDER
        self.changes = dict(sorted(self.changes.items()))
