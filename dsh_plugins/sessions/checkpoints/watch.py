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
from typing import Any, NamedTuple

import trio

from dsh_hookspecs import Undo
from dsh_hookspecs.events import Event, StepEnded, TurnEnded, TurnStarted
from dsh_hookspecs.jobs import Job, Jobs
from dsh_hookspecs.sessions import Session
from dsh_hookspecs.tools import Action
from dsh_plugins.kit import Context, ToolCall
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.sessions.checkpoints import journal
from dsh_plugins.sessions.checkpoints.calls import HEARTBEAT_SECONDS
from dsh_plugins.sessions.checkpoints.listing import TooLarge
from dsh_plugins.sessions.checkpoints.turn import OpenTurn
from dsh_plugins.sessions.checkpoints.unfinished import record_crashed_turns
from dsh_plugins.sessions.checkpoints.workspace import Workspace
from dsh_plugins.sessions.reading import latest_turn_seq

_SHORTEST_PAUSE = 0.02
_PAUSE_PER_PATH = 12e-6
"""A pause is worth a scan if it is several times as long as the scan will be."""
CallKey = tuple[str, str]
"""The ids of an agent and of its call."""


class _Running(NamedTuple):
    number: int
    """Its number in the turn's `CallLog`."""
    about: dict[str, Any]
    is_delegating: bool


class _NotNeeded(Exception):
    """The turn ended without a call that can write, while its first scan was under way."""


class Watch:
    def __init__(self, ctx: Context, session: Session, workspace: Workspace) -> None:
        self._ctx, self._session, self._workspace = ctx, session, workspace
        self._lock = trio.Lock()
        """Held during each scan."""
        self._turn: OpenTurn | None = None
        """None before the first scan, and after a scan has failed."""
        self._number = self._seq = 0
        """The turn that is being followed, and the seq of its start."""
        self._running: dict[CallKey, _Running] = {}
        self._jobs: dict[Job, int] = {}
        self._has_written = self._has_unscanned_calls = self._is_ending = False
        self._quiet_since = 0.0
        self._scan_started = trio.Event()
        self._timer = trio.CancelScope()
        self._stops: list[Undo] = []
        self._failure: OSError | None = None
        self._reported: set[object] = set()

    @property
    def is_open(self) -> bool:
        return bool(self._stops)

    async def start_early(self) -> None:
        """Start the turn's first scan, and return as soon as git is at work on it."""

        async def scan() -> None:
            try:
                await self._open_if_needed()
            finally:
                started.set()

        # Without this wait, the scan's thread would get no time until the request has been sent.
        started = self._scan_started = trio.Event()
        self._ctx.spawn(scan)
        await started.wait()

    async def before(self, call: ToolCall, action: Action) -> None:
        """Make sure that what a call is about to change can be taken back."""
        was_ready = self._turn is not None and self._number == self._session.turn
        is_quiet = not self._running and trio.current_time() > self._quiet_since + self._pause
        if not was_ready or self._lock.locked():
            await self._open_if_needed(for_a_call=True)
        if was_ready and is_quiet:
            await self.catch_up()
        self._has_written = True
        named = [path for path in action.paths if action.kind == "edit" and "\0" not in path]
        places = [os.path.realpath(os.path.join(call.agent.cwd, path)) for path in named]
        await self._cover(places)
        self._report()
        lineage = [member.id for member in ancestry(call.agent)]
        agents = lineage[: lineage.index(self._session.id)]
        about = {"paths": places, "agents": agents, "command": action.command}
        self._begin((call.agent.id, call.id), about, action.kind == "delegate")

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
        self._drop_turn()
        while self._stops:
            self._stops.pop()()

    # Calls

    def _begin(self, key: CallKey, about: dict[str, Any], is_delegating: bool) -> None:
        self._end(key)
        if self._turn:
            self._running[key] = _Running(self._turn.calls.begin(**about), about, is_delegating)
            self._set_timer()

    def _after(self, call: ToolCall) -> None:
        """End a call later than the tool's body, so that what a formatting hook does counts too."""
        if self._turn and (call.agent.id, call.id) in self._running:
            jobs = call.agent.ctx.get(Jobs)
            for job in jobs.list(call.agent) if jobs else ():
                if job.status == "running" and job not in self._jobs:
                    self._jobs[job] = self._turn.calls.begin(is_sure=False)
        self._end((call.agent.id, call.id))

    def _end(self, key: CallKey) -> None:
        if (running := self._running.pop(key, None)) and self._turn:
            self._turn.calls.end(running.number)
            self._quiet_since, self._has_unscanned_calls = trio.current_time(), True
            self._set_timer()

    def _on_event(self, event: Event, session: Session) -> None:
        if self._turn:
            for job in [job for job in self._jobs if job.status not in ("running", "stopping")]:
                self._turn.calls.end(self._jobs.pop(job))
        if event.type == StepEnded.type:  # a call that was cancelled has no result
            for key in [key for key in self._running if key[0] == session.id]:
                self._end(key)
        elif event.type == TurnStarted.type:  # of a subagent in this process, whose calls are heard
            delegating = [key for key, call in self._running.items() if call.is_delegating]
            for key in [key for key in delegating if key[0] == session.info.parent][:1]:
                self._end(key)
        elif event.type == TurnEnded.type and not self._session.in_turn:
            self._is_ending = True
            self._stops.append(self._ctx.on("session/flush", self._finish))

    # When to scan

    @property
    def _pause(self) -> float:
        return max(_SHORTEST_PAUSE, self._turn.scanner.size * _PAUSE_PER_PATH if self._turn else 0)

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

    async def _open_if_needed(self, *, for_a_call: bool = False) -> None:
        if self.is_open and self._number != self._session.turn:
            await self._finish()
        async with self._lock:
            if not self.is_open and (for_a_call or self._session.in_turn):
                await self._open()

    async def _finish(self) -> None:
        """Take the last scan of a turn. If a subagent works on, follow it into the next turn."""
        async with self._lock:
            if not self.is_open:
                return
            if self._has_written:
                await self._record()
            if self._running and self._number == self._session.turn:
                self._is_ending = False
                return
            turn, running, self._turn, self._running = self._turn, self._running, None, {}
            self._jobs.clear()
            if turn:
                with contextlib.suppress(OSError), trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(turn.close)  # a failure loses only a cache
            self.stop()
            if running:
                await self._open()
                self._has_written = True
                for key, call in running.items():
                    self._begin(key, call.about, call.is_delegating)

    # Scans

    async def _open(self) -> None:
        self._number, self._seq = self._session.turn, latest_turn_seq(self._session.events)
        self._has_written = self._has_unscanned_calls = self._is_ending = False
        scope = trio.CancelScope()
        self._ctx.spawn(self._keep_time, scope)
        # At the root, to hear subagents too, and only for as long as there is something to hear.
        self._stops = [
            self._ctx.on("tools/result", self._after),
            self._ctx.on("session/event", self._on_event),
            scope.cancel,
        ]
        if not isinstance(self._failure, TooLarge):
            self._failure = None
            try:
                await self._attempt(self._scan_first, may_be_cancelled=True)
            except trio.Cancelled:
                self.stop()
                raise
        self._quiet_since = trio.current_time()

    def _scan_first(self) -> None:
        def check() -> None:
            trio.from_thread.check_cancelled()
            if not self._scan_started.is_set():
                trio.from_thread.run_sync(self._scan_started.set)
            if self._is_ending and not self._has_written:
                raise _NotNeeded

        record_crashed_turns(self._session, self._workspace)
        self._turn = OpenTurn(self._session.info, self._seq, self._workspace, check)
        self._turn.save()

    async def _record(self, left_out: Collection[str] = ()) -> None:
        self._has_unscanned_calls = False
        if self._turn:
            await self._attempt(partial(self._turn.record, left_out))
            self._report()

    async def _cover(self, places: Collection[str]) -> None:
        """Copy the files that an editing tool names, if scans do not, as with ignored files."""
        inside = self._workspace.place("")
        paths = [place.removeprefix(inside) for place in places if place.startswith(inside)]
        if self._turn and (paths := [*filter(self._turn.scanner.lacks_copy, paths)]):
            async with self._lock:
                if self._has_unscanned_calls or self._running:  # a file may have been moved there
                    await self._record()
                if self._turn:
                    await self._attempt(partial(self._turn.cover, paths))

    async def _attempt(self, work: Callable[[], None], *, may_be_cancelled: bool = False) -> None:
        """Scan in a thread. If that fails, the turn goes on without a checkpoint."""
        try:
            with trio.CancelScope(shield=not may_be_cancelled):
                await trio.to_thread.run_sync(work)
        except (OSError, _NotNeeded) as error:
            self._failure = error if isinstance(error, OSError) else None
            self._drop_turn()

    def _drop_turn(self) -> None:
        turn, self._turn = self._turn, None
        if turn and self._has_written:
            turn.abandon()  # a later scan can still record what it has done so far
        elif turn:
            turn.discard()

    def _report(self) -> None:
        """Tell the user, and a later rewind, what cannot be taken back of a turn that may write."""
        root = self._workspace.root
        if not self._has_written:
            return
        if self._failure and self._is_news((self._seq, self._failure.strerror)):
            problem = f"no checkpoint could be taken of {root}: {self._failure.strerror}"
            with contextlib.suppress(OSError):
                journal.append(self._session.info, {"seq": self._seq, "uncovered": [problem]})
            self._ctx.notice(f"{problem}. What this turn changes now cannot be rewound.")
        elif self._turn and (count := self._turn.scanner.over_limit) and self._is_news("limits"):
            self._ctx.notice(
                f"{count:,} files in {root} are past the limits on checkpoints, so changes to them"
                " cannot be rewound. Have git track or ignore them, or raise maxBytes and maxFiles"
                " of the row `checkpoints`."
            )

    def _is_news(self, what: object) -> bool:
        is_new = what not in self._reported
        self._reported.add(what)
        return is_new
