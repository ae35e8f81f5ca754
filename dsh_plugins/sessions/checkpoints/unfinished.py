"""Takes the last scan of a turn that has crashed, or that runs in another process."""

import contextlib
import marshal
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from dsh_hookspecs.events import Event, ToolMessage, ToolStarted, TurnEnded
from dsh_hookspecs.sessions import Session, SessionInfo
from dsh_plugins.sessions.checkpoints import calls, frames, journal
from dsh_plugins.sessions.checkpoints.authors import Period
from dsh_plugins.sessions.checkpoints.baseline import Baseline, Index
from dsh_plugins.sessions.checkpoints.calls import Call
from dsh_plugins.sessions.checkpoints.comparison import Comparison
from dsh_plugins.sessions.checkpoints.journal import Record
from dsh_plugins.sessions.checkpoints.scan import Scanner
from dsh_plugins.sessions.checkpoints.states import Entry, NoCopy
from dsh_plugins.sessions.checkpoints.workspace import Workspace

Log = Callable[[], Iterable[Event]]
"""Reads a session's events, which only a turn of version 0.1 needs."""


class UnfinishedTurn:
    def __init__(self, file: Path, workspace: Workspace, log: Log) -> None:
        self._file, self._workspace, self._log = file, workspace, log
        self.seq = int(file.stem.removeprefix("turn-"))
        header, *self._scans = frames.read(file) or _in_first_format(file) or [("", "")]
        calls_name, git_name, *index = header
        self._calls_file = workspace.calls_folder / (calls_name or "none")
        self._baseline = None
        if git_name:
            self._baseline = Baseline(workspace, git_name, Index(*index[0]), lambda: None)

    def record(self) -> Record:
        """Return what has changed since its last scan. Raises OSError."""
        if not self._scans or (self._baseline and not self._baseline.is_usable()):
            return {"uncovered": ["the checkpoint of a turn that crashed is lost"]}
        scanner, (_, since, heads, _) = Scanner(self._workspace), self._scans[-1]
        entries = {path: entry for *_, part in self._scans for path, entry in part.items()}
        scanner.tree = {path: Entry._make(entry) for path, entry in entries.items() if entry}
        scanner.named = {path for names, *_ in self._scans for path in names}
        scanner.baseline = self._baseline
        before = scanner.rescan()
        own_calls = calls.calls_in(self._calls_file, since)
        if not self._calls_file.exists():
            own_calls = list(_logged_calls(self._log(), self.seq, self._workspace.root))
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


def unfinished_turns(info: SessionInfo, workspace: Workspace, log: Log) -> list[UnfinishedTurn]:
    files = info.path.parent.glob("turn-*.tree")
    return sorted((UnfinishedTurn(file, workspace, log) for file in files), key=lambda t: t.seq)


def record_crashed_turns(session: Session, workspace: Workspace) -> None:
    """Make up for the last scan of a run that was killed."""
    for turn in unfinished_turns(session.info, workspace, lambda: session.events):
        journal.add(session.info, workspace.packs, turn.record(), turn.seq)
        turn.remove()


def _in_first_format(file: Path) -> list[Any]:
    """Read a tree that version 0.1 saved: one value, with bare reasons and folders' stamps."""
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError, AttributeError):
        tree = marshal.loads(file.read_bytes())
        for path, (*start, mode, content) in tree.items():
            if content in list(NoCopy):
                is_unlisted = stat.S_ISDIR(mode) and content == NoCopy.IGNORED
                tree[path] = *start, mode, f"! {NoCopy.UNLISTED if is_unlisted else content}"
            elif stat.S_ISDIR(mode):
                tree[path] = *start, mode, ""
        return [("", ""), ((), file.stat().st_mtime_ns, {}, tree)]
    return []


def _logged_calls(events: Iterable[Event], seq: int, root: str) -> Iterator[Call]:
    """Yield when each finished call of a turn ran. For an interrupted one that is not known."""
    started = 0
    for event in events:
        if event.seq > seq and event.read(TurnEnded):
            return
        if event.seq > seq and event.read(ToolStarted):
            started = event.time
        elif started and (end := event.read(ToolMessage)) and end.message.source != "session":
            yield Call(started * 1_000_000, (event.time + 1) * 1_000_000, root)
