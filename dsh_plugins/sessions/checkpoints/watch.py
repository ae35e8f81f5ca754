"""Follows one agent's turns, and decides when its workspace is scanned.

A scan comes before the first call that can write and at the end of the turn. Whenever the model
takes its time, there is also one after a call and one before the next, which tell apart what the
agent did and what the user did meanwhile, even in the same file.
"""

import contextlib
import math
import os
from collections.abc import AsyncIterator, Callable, Collection
from functools import partial

import trio

from dsh_hookspecs import Undo
from dsh_hookspecs.events import Event, StepEnded, TurnEnded, TurnStarted
from dsh_hookspecs.jobs import Job, Jobs
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Context, ToolCall
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.sessions.checkpoints import journal
from dsh_plugins.sessions.checkpoints.calls import HEARTBEAT_SECONDS
from dsh_plugins.sessions.checkpoints.listing import TooLarge
from dsh_plugins.sessions.checkpoints.turn import OpenTurn, record_crashed_turns
from dsh_plugins.sessions.checkpoints.workspace import Workspace

_SHORTEST_PAUSE = 0.02
_PAUSE_PER_ENTRY = 12e-6
"""A pause is worth a scan if it is several times as long as the scan will be."""
CallKey = tuple[str, str]


class _NotNeeded(Exception):
    """The turn ended without a call that can write, while its first scan was under way."""


class Watch:
    def __init__(self, ctx: Context, session: Session, workspace: Workspace) -> None:
        self._ctx, self._session, self._workspace = ctx, session, workspace
        self._lock = trio.Lock()
        self._turn: OpenTurn | None = None
        self._number = self._seq = 0
        """The turn that is being followed, and the seq of its start."""
        self._running: dict[CallKey, int] = {}
        self._delegating: list[CallKey] = []
        self._jobs: dict[Job, int] = {}
        self._has_written = self._has_unscanned_calls = self._is_ending = False
        self._scan_started = trio.Event()
        self._quiet_since = 0.0
        self._timer = trio.CancelScope()
        self._stops: list[Undo] = []
        self._trouble = self._warning = ""
        self._warned: set[str] = set()
        self._is_too_large = False

    @property
    def is_open(self) -> bool:
        return bool(self._stops)

    async def start_early(self) -> None:
        """Start the turn's first scan, and return as soon as git is at work on it."""

        async def scan() -> None:
            try:
                if self.is_open and self._number != self._session.turn:
                    await self._finish()
                async with self._lock:
                    if not self.is_open and self._session.in_turn:
                        await self._open()
            finally:
                started.set()

        # Without this wait, the scan's thread would get no time until the request has been sent.
        started = self._scan_started = trio.Event()
        self._ctx.spawn(scan)
        await started.wait()

    async def before(self, call: ToolCall) -> None:
        if self.is_open and self._number != self._session.turn:
            await self._finish()
        is_long = not self._running and trio.current_time() > self._quiet_since + self._pause
        if not self.is_open or self._lock.locked() or is_long:
            was_ready = self._turn is not None
            async with self._lock:
                if not self.is_open:
                    await self._open()
                elif is_long and was_ready:
                    await self._record()
        self._has_written = True
        self._warn()
        action = call.agent.ctx.tools.describe(call.name, call.arguments, call.agent)
        named = [path for path in action.paths if action.kind == "edit" and "\0" not in path]
        places = [os.path.realpath(os.path.join(call.agent.cwd, path)) for path in named]
        await self._cover(places)
        if self._turn:
            self._begin(call, self._turn, places)
            if action.kind == "delegate":
                self._delegating.append((call.agent.id, call.id))

    async def _cover(self, places: Collection[str]) -> None:
        """Copy the files that an editing tool names, if scans do not, as with ignored files."""
        inside = self._workspace.place("")
        paths = [place.removeprefix(inside) for place in places if place.startswith(inside)]
        if not (self._turn and (paths := [*filter(self._turn.scanner.lacks_copy, paths)])):
            return
        async with self._lock:
            if self._has_unscanned_calls:  # a command may have moved another file there
                await self._record()
            if self._turn:
                await self._attempt(partial(self._turn.cover, paths))

    async def catch_up(self) -> None:
        """Bring the journal up to date with what the turn has done so far."""
        async with self._lock:
            await self._record()

    @contextlib.asynccontextmanager
    async def excepting(self, paths: Collection[str]) -> AsyncIterator[None]:
        """Leave out of the journal what the block does to some paths, as it records that itself."""
        async with self._lock:
            await self._record()
            try:
                yield
            finally:
                await self._record(paths)

    def stop(self) -> None:
        """Stop at once. What is not in the journal yet is recorded as after a crash."""
        self._is_ending = True
        self._let_go()
        while self._stops:
            self._stops.pop()()

    # Calls

    def _begin(self, call: ToolCall, turn: OpenTurn, paths: list[str]) -> None:
        agent, key = call.agent, (call.agent.id, call.id)
        lineage = [member.id for member in ancestry(agent)]
        self._end(key)
        self._running[key] = turn.calls.begin(paths, lineage[: lineage.index(self._session.id)])
        self._set_timer()

    def _after(self, call: ToolCall) -> None:
        """Later than the tool's body, so that what a formatting hook does counts as well."""
        if self._turn and (call.agent.id, call.id) in self._running:
            jobs = call.agent.ctx.get(Jobs)
            for job in jobs.list(call.agent) if jobs else ():
                if job.status == "running" and job not in self._jobs:
                    self._jobs[job] = self._turn.calls.begin(is_sure=False)
        self._end((call.agent.id, call.id))

    def _end(self, key: CallKey) -> None:
        if key in self._delegating:
            self._delegating.remove(key)
        if (number := self._running.pop(key, None)) and self._turn:
            self._turn.calls.end(number)
            self._quiet_since, self._has_unscanned_calls = trio.current_time(), True
            self._set_timer()

    def _on_event(self, event: Event, session: Session) -> None:
        if self._turn:
            for job in [job for job in self._jobs if job.status not in ("running", "stopping")]:
                self._turn.calls.end(self._jobs.pop(job))
        if event.read(StepEnded):  # a call that was cancelled has no result
            for key in [key for key in self._running if key[0] == session.id]:
                self._end(key)
        elif event.read(TurnStarted):  # a subagent in this process, whose own calls are heard
            for key in [key for key in self._delegating if key[0] == session.info.parent][:1]:
                self._end(key)
        elif event.read(TurnEnded) and (session is self._session or not self._session.in_turn):
            self._is_ending = True
            self._stops.append(self._ctx.on("session/flush", self._finish))

    # Scans

    @property
    def _pause(self) -> float:
        entries = self._turn.scanner.size if self._turn else 0
        return max(_SHORTEST_PAUSE, entries * _PAUSE_PER_ENTRY)

    def _set_timer(self) -> None:
        wait = HEARTBEAT_SECONDS if self._running or self._jobs else math.inf
        if self._has_unscanned_calls and not self._running:
            wait = min(wait, self._quiet_since + self._pause - trio.current_time())
        self._timer.deadline = trio.current_time() + wait

    async def _keep_time(self, scope: trio.CancelScope) -> None:
        with scope:
            while True:
                with trio.CancelScope() as self._timer:
                    self._set_timer()
                    await trio.sleep_forever()
                if self._turn:
                    self._turn.calls.heartbeat()
                is_quiet = trio.current_time() >= self._quiet_since + self._pause
                if self._has_unscanned_calls and is_quiet and not self._running:
                    await self.catch_up()

    async def _open(self) -> None:
        session = self._session
        self._number = session.turn
        self._seq = next((e.seq for e in reversed(session.events) if e.read(TurnStarted)), 0)
        self._has_written = self._has_unscanned_calls = self._is_ending = False
        scope = trio.CancelScope()
        self._ctx.spawn(self._keep_time, scope)
        # At the root, to hear subagents too, and only for as long as there is something to hear.
        self._stops = [
            self._ctx.on("tools/result", self._after),
            self._ctx.on("session/event", self._on_event),
            scope.cancel,
        ]
        if not self._is_too_large:
            self._trouble = ""
            try:
                await self._attempt(self._scan_first, may_be_cancelled=True)
            except trio.Cancelled:
                self.stop()
                raise
        if self._turn and (count := self._turn.scanner.over_limit):
            self._warning = (
                f"{count:,} files in {self._workspace.root} are past the limits on checkpoints, so"
                " changes to them cannot be rewound. Have git track or ignore them, or raise"
                " maxBytes and maxFiles of the row `checkpoints`."
            )
        self._quiet_since = trio.current_time()

    def _scan_first(self) -> None:
        def check() -> None:
            trio.from_thread.check_cancelled()
            if not self._scan_started.is_set():
                trio.from_thread.run_sync(self._scan_started.set)
            if self._is_ending and not self._has_written:
                raise _NotNeeded

        info = self._session.info
        record_crashed_turns(info, self._workspace, self._session.events)
        self._turn = OpenTurn(info, self._seq, self._workspace, check)
        self._turn.save()

    async def _record(self, left_out: Collection[str] = ()) -> None:
        self._has_unscanned_calls = False
        if self._turn:
            await self._attempt(partial(self._turn.record, left_out))
            self._warn()

    async def _finish(self) -> None:
        async with self._lock:
            if not self.is_open:
                return
            if self._has_written:
                await self._record()
            if self._running:  # a subagent works on in the background
                self._is_ending = False
                if self._number != self._session.turn:
                    await self._go_on_in_new_turn()
                return
            turn, self._turn = self._turn, None
            self._jobs.clear()
            if turn:
                with contextlib.suppress(OSError), trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(turn.close)  # a failure loses only a cache
            self.stop()

    async def _go_on_in_new_turn(self) -> None:
        running, self._running = self._running, {}
        turn, self._turn = self._turn, None
        calls = {key: turn.calls.running(number) for key, number in running.items()} if turn else {}
        if turn:
            turn.discard()
        self._jobs.clear()
        self.stop()
        await self._open()
        self._has_written = True
        if opened := self._current():
            self._running = {k: opened.calls.begin(c.paths, c.agents) for k, c in calls.items()}

    def _current(self) -> OpenTurn | None:
        return self._turn

    async def _attempt(self, work: Callable[[], None], *, may_be_cancelled: bool = False) -> None:
        """Without checkpoints the work goes on. The user is told, and so is a later rewind."""
        try:
            with trio.CancelScope(shield=not may_be_cancelled):
                await trio.to_thread.run_sync(work)
            return
        except _NotNeeded:
            pass
        except OSError as error:
            why = error.strerror
            self._trouble = f"no checkpoint could be taken of {self._workspace.root}: {why}"
            self._warning = f"{self._trouble}. What this turn changes now cannot be rewound."
            self._is_too_large = isinstance(error, TooLarge)
        self._let_go()

    def _let_go(self) -> None:
        turn, self._turn = self._turn, None
        if turn and self._has_written:
            turn.abandon()  # a later scan can still record what it has done so far
        elif turn:
            turn.discard()

    def _warn(self) -> None:
        """Tell the user what cannot be rewound, but only of a turn that may write."""
        if not self._has_written:
            return
        if self._trouble and (mark := f"{self._seq} {self._trouble}") not in self._warned:
            self._warned.add(mark)
            self._warned.discard(self._warning)
            with contextlib.suppress(OSError):
                record = {"seq": self._seq, "uncovered": [self._trouble]}
                journal.append(self._session.info, record)
        if self._warning and self._warning not in self._warned:
            self._warned.add(self._warning)
            self._ctx.notice(self._warning)
