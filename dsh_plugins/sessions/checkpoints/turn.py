"""The checkpoint of one turn. Its tree is kept beside the log, so that it outlasts a crash."""

import contextlib
import marshal
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dsh_hookspecs.events import Event, ToolMessage, ToolStarted, TurnEnded
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.sessions.checkpoints import calls, frames, journal
from dsh_plugins.sessions.checkpoints.baseline import Baseline, Index
from dsh_plugins.sessions.checkpoints.branches import heads_of
from dsh_plugins.sessions.checkpoints.calls import Call, CallLog
from dsh_plugins.sessions.checkpoints.comparison import Comparison, Period, aliases_for
from dsh_plugins.sessions.checkpoints.journal import Record
from dsh_plugins.sessions.checkpoints.scan import Before, Scanner
from dsh_plugins.sessions.checkpoints.states import (
    CONTENT,
    IGNORED,
    MODE,
    SECRET,
    TOO_LARGE,
    UNLISTED,
    UNREADABLE,
    Tree,
    is_stored,
)
from dsh_plugins.sessions.checkpoints.workspace import Workspace


class OpenTurn:
    """Its methods block, and raise OSError."""

    def __init__(
        self, info: SessionInfo, seq: int, workspace: Workspace, check: Callable[[], None]
    ) -> None:
        self._info, self._seq, self._workspace = info, seq, workspace
        self._file = info.path.with_name(f"turn-{seq}.tree")
        self.scanner = scanner = Scanner(workspace, check)
        try:
            scanner.start(next(iter(frames.read(workspace.cache_file)), {}))
            self.calls = CallLog(workspace, scanner.clock)
        except BaseException:
            if scanner.baseline:
                scanner.baseline.remove()
            raise
        self._start = scanner.scanned_at
        self._heads = heads_of(workspace, scanner.repositories())
        self._saved_names: set[str] = set()

    def save(self) -> None:
        """Save the first scan. It is not synced, which would hold up the turn."""
        baseline = self.scanner.baseline
        names = self.calls.path.name, baseline.folder.name if baseline else ""
        index = [tuple(baseline.index)] if baseline else []
        frames.write(self._file, (*names, *index))
        self._save_scan(self.scanner.tree)

    def _save_scan(self, entries: Before | Tree) -> None:
        names = self.scanner.named - self._saved_names
        self._saved_names |= names
        frames.append(self._file, (names, self.scanner.scanned_at, self._heads, entries))

    def record(self, left_out: Collection[str] = ()) -> None:
        """Scan again, and add what has changed to the journal."""
        scanner, since, heads = self.scanner, self.scanner.scanned_at, self._heads
        before = scanner.rescan()
        own_calls = self.calls.since(since)
        self._heads = heads_of(self._workspace, scanner.repositories())
        if new := {path: entry for path, entry in before.items() if path not in left_out}:
            others = calls.calls_of_other_runs(self.calls.path, since)
            record = Comparison(
                scanner, new, Period(self._start, since, own_calls, others)
            ).record()
            keep(self._info, self._workspace, record and record | {"heads": heads}, self._seq)
        if before or own_calls:
            self._save_scan({path: scanner.tree.get(path) for path in before})

    def cover(self, paths: Collection[str]) -> None:
        """Copy files that an editing tool is about to change, although git ignores them."""
        entries = self.scanner.cover(paths)
        self._save_scan(entries)
        if aliases := aliases_for(self.scanner, entries):
            keep(self._info, self._workspace, {"aliases": aliases}, self._seq)

    def close(self) -> None:
        """End the turn, once all its changes have been recorded."""
        workspace, tree = self._workspace, self.scanner.tree
        reusable = {path: entry for path, entry in tree.items() if is_stored(entry[CONTENT])}
        self.discard()
        frames.write(workspace.cache_file, reusable)
        copies = (entry[CONTENT] for entry in reusable.values())
        workspace.packs.sweep(copies, workspace.limits.keep_days, workspace.limits.keep_bytes)

    def discard(self) -> None:
        self._file.unlink(missing_ok=True)
        self.calls.close()
        if self.scanner.baseline:
            self.scanner.baseline.remove()

    def abandon(self) -> None:
        """Leave the turn as a crash would, for a later run to record."""
        if not self._file.exists():
            self.discard()
            return
        self.calls.close(finished=False)
        if self.scanner.baseline:
            self.scanner.baseline.release()


def keep(info: SessionInfo, workspace: Workspace, record: Record, seq: int) -> None:
    """Add a record to a session's journal, unless it is empty."""
    if record:
        workspace.packs.keep(journal.copies_in(record))
        journal.append(info, record | {"seq": seq})


class UnfinishedTurn:
    """A turn that has crashed, or that runs in another process."""

    def __init__(self, file: Path, workspace: Workspace, events: Sequence[Event]) -> None:
        self._file, self._workspace, self._events = file, workspace, events
        self.seq = int(file.stem.removeprefix("turn-"))
        header, *self._scans = _read(file) or [("", "")]
        calls_name, git_name, *index = header
        self._calls_file = workspace.calls_folder / (calls_name or "none")
        self._knows_only_changes = bool(index)
        """Whether the tree leaves out the files that were as git's index has them."""
        self._baseline = None
        if git_name:
            folder = workspace.packs.folder / git_name
            self._baseline = Baseline(folder, workspace.root, Index(*index[0] if index else ()))

    def record(self) -> Record:
        """Return what has changed since its last scan. Raises OSError."""
        baseline = self._baseline if self._knows_only_changes else None
        if not self._scans or (baseline and not baseline.is_usable()):
            return {"uncovered": ["the checkpoint of a turn that crashed is lost"]}
        scanner, (_, since, heads, _) = Scanner(self._workspace), self._scans[-1]
        entries = {path: entry for *_, part in self._scans for path, entry in part.items()}
        scanner.tree = {path: entry for path, entry in entries.items() if entry}
        scanner.named = {path for names, *_ in self._scans for path in names or ()}
        scanner.baseline = baseline
        before = scanner.rescan()
        scanner.baseline = self._baseline
        own_calls = calls.calls_in(self._calls_file, since)
        if not self._calls_file.exists():
            own_calls = list(_logged_calls(self._events, self.seq, self._workspace.root))
        others = calls.calls_of_other_runs(self._calls_file, since)
        period = Period(self._scans[0][1], since, own_calls, others)
        record = Comparison(scanner, before, period).record()
        return record and record | {"heads": heads}

    def remove(self) -> None:
        self._file.unlink()
        self._calls_file.unlink(missing_ok=True)
        calls.remove_unneeded(self._calls_file.parent)
        if self._baseline:
            self._baseline.remove()


def unfinished_turns(
    info: SessionInfo, workspace: Workspace, events: Iterable[Event]
) -> list[UnfinishedTurn]:
    files = list(info.path.parent.glob("turn-*.tree"))
    log = list(events) if files else []
    return sorted((UnfinishedTurn(file, workspace, log) for file in files), key=lambda t: t.seq)


def record_crashed_turns(info: SessionInfo, workspace: Workspace, events: Sequence[Event]) -> None:
    """Make up for the last scan of a run that was killed. The session must be open for writing."""
    for turn in unfinished_turns(info, workspace, events):
        keep(info, workspace, turn.record(), turn.seq)
        turn.remove()


def _read(file: Path) -> list[Any]:
    """Read a turn's file: a header, and then the names, time, heads and entries of each scan."""
    values = frames.read(file) or _in_first_format(file)
    if values and isinstance(
        values[0][0], tuple
    ):  # the header is part of a first scan of all files
        values[:1] = values[0][0], (None, *values[0][1:])
    return values


def _in_first_format(file: Path) -> list[tuple[tuple[str, str], int, dict[str, str], Tree]]:
    """Read a tree that version 0.1 saved: one value, with bare reasons and folders' stamps."""
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError, AttributeError):
        tree: Tree = marshal.loads(file.read_bytes())
        for path, entry in tree.items():
            why, is_folder = entry[CONTENT], stat.S_ISDIR(entry[MODE])
            if why in (IGNORED, TOO_LARGE, UNREADABLE, SECRET):
                tree[path] = (
                    *entry[:CONTENT],
                    f"! {UNLISTED if is_folder and why == IGNORED else why}",
                )
            elif is_folder:
                tree[path] = *entry[:CONTENT], ""
        return [(("", ""), file.stat().st_mtime_ns, {}, tree)]
    return []


def _logged_calls(events: Sequence[Event], seq: int, root: str) -> Iterator[Call]:
    """Yield when each finished call of a turn ran. For an interrupted one that is not known."""
    started = 0
    for event in events:
        if event.seq > seq and event.read(TurnEnded):
            return
        if event.seq > seq and event.read(ToolStarted):
            started = event.time
        elif started and (end := event.read(ToolMessage)) and end.message.source != "session":
            yield Call(started * 1_000_000, (event.time + 1) * 1_000_000, root)
