"""Follows one agent's turns: a scan before the first call that can write, and one at the end."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence

import trio

from dsh_hookspecs import Undo
from dsh_hookspecs.events import Event, StepEnded, ToolMessage, ToolStarted, TurnEnded, TurnStarted
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Context, ToolCall
from dsh_plugins.sessions.checkpoints import journal
from dsh_plugins.sessions.checkpoints.journal import Record, Window
from dsh_plugins.sessions.checkpoints.scan import (
    CONTENT,
    TooLarge,
    Tree,
    Workspace,
    load_tree,
    save_tree,
)

_END = 1
_SHORTEST_PAUSE = 1_000_000_000
_PAUSE_PER_SCAN = 30
"""After a pause in which a person may have edited a file, scan again if that takes little of it."""


class Watch:
    def __init__(self, ctx: Context, session: Session, workspace: Workspace) -> None:
        self._ctx, self._session, self._workspace = ctx, session, workspace
        self._lock = trio.Lock()
        self._turn = self._seq = 0
        """The turn that is being followed, and the seq of its start."""
        self._tree: Tree = {}
        self._scanned_at = self._scan_took = self._quiet_since = 0
        self._windows: list[list[float]] = []
        self._running: dict[tuple[str, str], list[float]] = {}
        self._stops: list[Undo] = []
        self._trouble = ""

    @property
    def is_open(self) -> bool:
        return bool(self._stops)

    async def before(self, call: ToolCall) -> None:
        if self.is_open and self._turn != self._session.turn:
            await self._finish()
        pause = time.time_ns() - self._quiet_since
        is_long = pause > max(_SHORTEST_PAUSE, _PAUSE_PER_SCAN * self._scan_took)
        if not self.is_open or self._lock.locked() or (is_long and not self._running):
            async with self._lock:
                if not self.is_open:
                    self._listen()
                    await self._attempt(self._open)
                elif is_long and self._tree:
                    await self._attempt(self._record)
        window = self._running[call.agent.id, call.id] = [time.time_ns(), math.inf]
        self._windows.append(window)

    def stop(self) -> None:
        self._tree = {}
        while self._stops:
            self._stops.pop()()

    def _listen(self) -> None:
        self._turn = self._session.turn
        self._seq = next((e.seq for e in reversed(self._session.events) if e.read(TurnStarted)), 0)
        # At the root, to hear subagents too, and only for as long as there is something to hear.
        self._stops = [
            self._ctx.on("tools/result", self._after),
            self._ctx.on("session/event", self._on_event),
        ]

    def _after(self, call: ToolCall) -> None:
        """Later than the tool's body, so that what a formatting hook does counts as well."""
        if window := self._running.pop((call.agent.id, call.id), None):
            window[_END] = self._quiet_since = time.time_ns()

    def _on_event(self, event: Event, session: Session) -> None:
        if event.read(StepEnded):  # a call that was cancelled has no result
            for key in [key for key in self._running if key[0] == session.id]:
                self._running.pop(key)[_END] = time.time_ns()
        elif event.read(TurnEnded) and (session is self._session or not self._session.in_turn):
            self._stops.append(self._ctx.on("session/flush", self._finish))

    async def _finish(self) -> None:
        async with self._lock:
            if not self.is_open:
                return
            await self._attempt(self._close)
            self.stop()
            if self._running:  # a subagent works on in the background
                self._listen()
                await self._attempt(self._open)

    async def _attempt(self, work: Callable[[], None]) -> None:
        """Without checkpoints the work goes on, and a rewind says what it lacks."""
        try:
            await trio.to_thread.run_sync(work)
        except (OSError, TooLarge) as error:
            why = error.strerror if isinstance(error, OSError) else error
            trouble = f"no checkpoint could be taken of {self._workspace.root}: {why}"
            if isinstance(error, TooLarge):
                self._trouble = trouble
            else:
                self._ctx.notice(f"{trouble}. This turn's changes cannot be rewound.")
            self._tree = {}
            with contextlib.suppress(OSError):
                journal.append(self._session.info, {"seq": self._seq, "uncovered": [trouble]})

    def _open(self) -> None:
        self._windows = list(self._running.values())
        if self._trouble:
            journal.append(self._session.info, {"seq": self._seq, "uncovered": [self._trouble]})
            return
        self._scan()
        record_crashed_turns(self._session, self._workspace, self._tree)
        save_tree(self._tree, journal.open_turn_file(self._session.info, self._seq))

    def _record(self) -> None:
        self._note_changes()
        save_tree(self._tree, journal.open_turn_file(self._session.info, self._seq))

    def _close(self) -> None:
        workspace = self._workspace
        if self._tree:
            self._note_changes()
            save_tree(self._tree, workspace.tree_file)
            copies = (entry[CONTENT] for entry in self._tree.values())
            workspace.packs.sweep(copies, workspace.limits.keep_days, workspace.limits.keep_bytes)
        journal.open_turn_file(self._session.info, self._seq).unlink(missing_ok=True)

    def _note_changes(self) -> None:
        old, since, windows = self._tree, self._scanned_at, self._windows
        self._scan()
        self._windows = [window for window in windows if window[_END] > self._scanned_at]
        record = journal.compare(old, self._tree, since, windows)
        _keep(self._session, self._workspace, record, self._seq)

    def _scan(self) -> None:
        self._scanned_at = time.time_ns()
        self._tree = self._workspace.scan()
        self._quiet_since = time.time_ns()
        self._scan_took = self._quiet_since - self._scanned_at


def _keep(session: Session, workspace: Workspace, record: Record, seq: int) -> None:
    if any(record.values()):
        workspace.packs.keep(journal.copies_in(record))
        journal.append(session.info, record | {"seq": seq})


def record_crashed_turns(session: Session, workspace: Workspace, now: Tree) -> None:
    """Make up for the last scan of a run that was killed, from the times in its log."""
    for path in journal.open_turn_files(session.info):
        seq, since = int(path.stem.removeprefix("turn-")), path.stat().st_mtime_ns
        record: Record = {"uncovered": ["the checkpoint of a turn that crashed is lost"]}
        if old := load_tree(path):
            record = journal.compare(old, now, since, list(_calls_of_turn(session.events, seq)))
        _keep(session, workspace, record, seq)
        path.unlink()


def _calls_of_turn(events: Sequence[Event], seq: int) -> Iterator[Window]:
    """Yield when each finished call ran. For an interrupted one that is not known."""
    started = 0
    for event in events:
        if event.seq > seq and event.read(TurnEnded):
            return
        if event.seq > seq and event.read(ToolStarted):
            started = event.time
        elif started and (end := event.read(ToolMessage)) and end.message.source != "session":
            yield started * 1_000_000, (event.time + 1) * 1_000_000
