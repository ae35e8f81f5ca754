"""Turns what a scan found into a record: what changed, who changed it, and what was moved."""

import contextlib
import os
import stat
from collections.abc import Iterable, Mapping

from dsh_plugins.sessions.checkpoints import packs
from dsh_plugins.sessions.checkpoints.authors import Authors, Period
from dsh_plugins.sessions.checkpoints.file_times import birth_time, clock_slack
from dsh_plugins.sessions.checkpoints.journal import AGENTS, IGNORED_PATHS, KINDS, OTHERS, Record
from dsh_plugins.sessions.checkpoints.scan import Before, Scanner
from dsh_plugins.sessions.checkpoints.states import (
    MAX_COPY_BYTES,
    Entry,
    NoCopy,
    State,
    content_of,
    has_copy,
    identity,
    is_blob,
    is_closed,
    is_folder,
    is_stored,
    key_of,
    parents,
    read_content,
    same,
    why_no_copy,
)


class Comparison:
    def __init__(self, scanner: Scanner, before: Before, period: Period) -> None:
        self._scanner, self._before, self._period = scanner, before, period
        self._workspace, self._tree = scanner.workspace, scanner.tree

    def record(self, ignored_files: Mapping[str, bytes] = {}) -> Record:
        """Make the record. `ignored_files` has the earlier bytes of some that have no copy."""
        paths = [path for path in sorted(self._before) if path and self._may_differ(path)]
        copies = self._copy_out_of_git(paths)
        authors = Authors(self._scanner, self._before, self._period)
        record: Record = {kind: {} for kind in KINDS} | {"by": {}, "written": [], "assumed": []}
        pairs = {}
        for path in paths:
            entries = self._before[path], self._tree.get(path)
            old, new = (_state(entry, copies) for entry in entries)
            if old and new and is_folder(old) and is_folder(new):
                old, new = (old[0], ""), (new[0], "")
            if same(old, new):
                continue
            kind, calls, is_assumed = authors.of(path)
            if all(_is_ignored(entry) for entry in entries if entry):
                if kind != AGENTS:
                    continue
                kind = IGNORED_PATHS
            pairs[path] = record[kind][path] = old, new
            if agents := sorted({agent for call in calls for agent in call.agents}):
                record["by"][path] = agents
            if calls and all(call.paths for call in calls):
                record["written"].append(path)
            if is_assumed and kind == AGENTS and content_of(new):
                record["assumed"].append(path)
        record["moved"], aliases = self._moves(pairs, record[OTHERS])
        aliases |= aliases_for(self._scanner, self._scanner.edited & pairs.keys())
        with self._workspace.packs.writing() as pack:
            for old, _ in record[IGNORED_PATHS].values():
                if content_of(old) in ignored_files and key_of(old) not in aliases:
                    aliases[key_of(old)] = pack.add(ignored_files[content_of(old)])
        record["aliases"] = aliases
        return {key: value for key, value in record.items() if value}

    def _may_differ(self, path: str) -> bool:
        """Say whether a path has changed, and not only come into view or gone out of it."""
        old, new = self._before[path], self._tree.get(path)
        if old and new:
            if (old.mode, old.content) == (new.mode, new.content):
                return False
            is_untouched = len({(abs(e.changed), e.inode, e.size, e.mode) for e in (old, new)}) == 1
            return not (is_untouched and (why_no_copy(old.content) or why_no_copy(new.content)))
        if old:
            is_hidden = any(is_closed(self._tree.get(parent)) for parent in parents(path))
            return not is_hidden or is_stored(old.content)
        if path in self._scanner.named:  # earlier scans have looked for it
            return True
        olds = (self._before.get(parent, self._tree.get(parent)) for parent in parents(path))
        return not any(map(is_closed, olds)) or not self._is_older(path, self._period.start)

    def _copy_out_of_git(self, paths: Iterable[str]) -> dict[str, str]:
        """Copy the blobs that the record names, so that it outlasts the repository."""
        entries = (e for path in paths for e in (self._before[path], self._tree.get(path)) if e)
        blobs = {entry.content for entry in entries if is_blob(entry.content)}
        if not (blobs and self._scanner.baseline):
            return {}
        with self._workspace.packs.writing() as pack:
            found = self._scanner.baseline.read(blobs)
            return {id: pack.add(content) for id, content in found}

    def _moves(
        self, pairs: Mapping[str, tuple[State, State]], of_others: Mapping[str, object]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Find where each older file came from, and copies of files that have none of their own."""
        left_behind = {
            old.inode: path
            for path in pairs
            if (old := self._before[path])
            and not stat.S_ISDIR(old.mode)
            and not (path in self._tree and self._tree[path].inode == old.inode)
        }
        moved, aliases = dict[str, str](), dict[str, str]()
        for path, (_, new) in pairs.items():
            if path in of_others or not new or is_folder(new):
                continue
            entry, old = self._tree[path], self._before[path]
            if old and old.inode == entry.inode:
                continue
            if (origin := left_behind.get(entry.inode)) is None:
                if self._is_older(path, self._period.turn_start, unless_linked=True):
                    moved[path] = ""
                continue
            earlier = pairs[origin][0]
            alias = self._alias(path, origin, earlier, new)
            aliases |= alias
            is_unchanged = alias or key_of(earlier) == key_of(new)
            if is_unchanged or self._is_older(path, self._period.start):  # inodes are used again
                moved[path] = origin
        return moved, aliases

    def _alias(self, path: str, origin: str, earlier: State, new: State) -> dict[str, str]:
        """Pair the two names of a file that has a copy on only one side of its move."""
        place, old = self._workspace.place(path), self._before[origin]
        with contextlib.suppress(OSError):
            if has_copy(new) and key_of(earlier) == identity(os.lstat(place)):
                return {key_of(earlier): content_of(new)}
            is_readable = not has_copy(new) and why_no_copy(content_of(new)) != NoCopy.SECRET
            if has_copy(earlier) and is_readable and old and old.size == self._tree[path].size:
                content = read_content(place, old.mode, MAX_COPY_BYTES)
                if content is not None and packs.digest_of(content) == key_of(earlier):
                    return {key_of(new): content_of(earlier)}
        return {}

    def _is_older(self, path: str, time: int, *, unless_linked: bool = False) -> bool:
        place = self._workspace.place(path)
        try:
            status = os.lstat(place)
        except OSError:
            return False
        born = birth_time(place, status)
        return born < time - clock_slack(born) and not (unless_linked and status.st_nlink > 1)


def aliases_for(scanner: Scanner, paths: Iterable[str]) -> dict[str, str]:
    """Pair the copies of edited files with the identities by which other turns know the files."""
    aliases = {}
    for path in paths:
        with contextlib.suppress(OSError, KeyError):
            status, entry = os.lstat(scanner.workspace.place(path)), scanner.tree[path]
            if status.st_ctime_ns == abs(entry.changed) and packs.pack_of(entry.content):
                aliases[identity(status)] = entry.content
    return aliases


def _state(entry: Entry | None, copies: Mapping[str, str]) -> State:
    if entry is None:
        return None
    mode, content = entry.mode, entry.content
    if is_blob(content):
        return mode, copies.get(content, f"!{content} {NoCopy.LOST}")
    return mode, "" if stat.S_ISDIR(mode) and not is_closed(entry) else content


def _is_ignored(entry: Entry) -> bool:
    reasons = NoCopy.IGNORED, NoCopy.UNLISTED, NoCopy.TOOLS_OWN, NoCopy.SECRET
    return why_no_copy(entry.content) in reasons
