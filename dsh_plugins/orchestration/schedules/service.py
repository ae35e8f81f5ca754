"""The `schedules` service. It keeps schedules in the session's log, and an index in storage."""

import time
from argparse import Namespace
from collections.abc import Mapping, Sequence
from os.path import isdir
from typing import cast
from weakref import WeakKeyDictionary

import trio

from dsh_core.wording import describe, nearest
from dsh_hookspecs import events
from dsh_hookspecs.agents import Agents, Choices
from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.conversations import Conversations
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.events import ScheduleData
from dsh_hookspecs.management import Storage
from dsh_hookspecs.schedules import Timing
from dsh_hookspecs.sessions import Sessions
from dsh_hookspecs.worktrees import Worktrees
from dsh_plugins.kit import (
    Agent,
    Context,
    Message,
    Reject,
    Service,
    ToolError,
    hookimpl,
    inject,
    plugin,
)
from dsh_plugins.kit.flags import choices_of
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.orchestration.schedules import timing as times
from dsh_plugins.orchestration.schedules.allowance import (
    Allowance,
    allowance_for,
    choices_within,
    limits_of,
)
from dsh_plugins.orchestration.schedules.tools import add_tools

Index = dict[str, list[ScheduleData]]
_POLL_SECONDS = 30
"""The clock is read at least this often, because timers stop while a computer sleeps."""
_MAX_PER_SESSION = 50
_MAX_PROMPT_CHARS = 20_000


@plugin
class Scheduler(Service):
    name = "schedules"
    ctx: Context = inject()
    agents: Agents = inject()
    sessions: Sessions = inject()
    storage: Storage = inject()
    min_interval_seconds: PositiveInt = 300
    """The shortest time between two runs of one schedule."""
    open_sessions: bool = False
    """Whether a stored session is opened when one of its schedules is due."""

    def apply(self, ctx: Context) -> None:
        self.time_zone: str | None = None
        self._flags: Choices | None = None
        self._known = WeakKeyDictionary[Agent, list[ScheduleData]]()
        self._allowances = WeakKeyDictionary[Agent, Allowance]()
        """For the turn that a schedule has started in each agent, until its end has been seen."""
        self._reported: set[str] = set()
        self._changed = trio.Event()
        ctx.inject(["tools"], lambda ctx: add_tools(ctx, self))
        ctx.spawn(self._run_when_due)

    @hookimpl
    async def cli_parsed(self, args: Namespace) -> None:
        self._flags = choices_of(args)
        self._changed.set()

    @hookimpl
    def agent_created(self, agent: Agent) -> None:
        if agent.resumed and self.of(agent):
            self.ctx.spawn(self._index, agent.id, self.of(agent))

    @hookimpl
    def agent_status(self, agent: Agent) -> None:
        if agent.status == "idle" and self._known.get(agent):
            self._changed.set()

    @hookimpl
    async def agent_pre_step(self, agent: Agent, messages: Sequence[Message]) -> Reject | None:
        allowance = self._allowances.get(root := ancestry(agent)[-1])
        is_scheduled = allowance and allowance.turn == root.session.turn
        if allowance and is_scheduled and not messages and (reason := allowance.exceeded(root)):
            return Reject(reason, "limit", "SCHEDULE_LIMIT")
        return None

    def of(self, agent: Agent) -> Sequence[ScheduleData]:
        if agent not in self._known:  # a fork starts with none, or each would run twice
            own = agent.session.events[agent.session.info.seed_length :]
            changes = (event.read(events.SchedulesChanged) for event in reversed(own))
            self._known[agent] = next((list(c.schedules) for c in changes if c), [])
        return self._known[agent]

    async def all(self) -> Mapping[str, Sequence[ScheduleData]]:
        index: Index = await self.storage.get("sessions", {})
        for id in [id for id in index if self._has_ended(id)]:
            del index[id]
            await self._index(id, [])
        return index

    def _has_ended(self, id: str) -> bool:
        """Say whether a session or its worktree was removed. Any other folder may come back."""
        try:
            folder, worktrees = self.sessions.find(id).cwd, self.ctx.get(Worktrees)
        except DshError as error:
            return error.code == "SESSION_NOT_FOUND"
        return bool(not isdir(folder) and worktrees and worktrees.of(folder))

    async def create(self, agent: Agent, prompt: str, timing: Timing) -> ScheduleData:
        present = self.of(agent)
        if agent.options.parent:
            raise ToolError("a subagent cannot make schedules. Ask your parent to.", "INVALID_ARGS")
        if not 0 < len(prompt.strip()) <= _MAX_PROMPT_CHARS:
            raise ToolError(
                f"a prompt must have 1 to {_MAX_PROMPT_CHARS:,} characters.", "INVALID_ARGS"
            )
        if len(present) >= _MAX_PER_SESSION:
            problem = f"a session can have at most {_MAX_PER_SESSION} schedules. Delete one first."
            raise ToolError(problem, "INVALID_ARGS")
        zone = timing.time_zone or self.time_zone or times.local_zone(self.ctx.launch.env)
        inherited = present[0]["limits"] if present else {}
        schedule = ScheduleData(
            id=f"schedule-{len(agent.session.events)}",
            prompt=prompt.strip(),
            due=times.first_due(timing, zone, time.time(), self.min_interval_seconds),
            everySeconds=timing.every_seconds,
            cron=timing.cron,
            timeZone=zone,
            limits=limits_of(agent.options.choices) | inherited,
            stopped="",
        )
        await self._save(agent, "create", [*present, schedule])
        return schedule

    async def delete(self, agent: Agent, id: str) -> None:
        present = {schedule["id"]: schedule for schedule in self.of(agent)}
        if present.pop(id, None) is None:
            raise ToolError(f"there is no schedule {id!r}.{nearest(id, present)}", "NOT_FOUND")
        await self._save(agent, "delete", list(present.values()))

    async def _save(self, agent: Agent, operation: str, schedules: list[ScheduleData]) -> None:
        agent.session.log(events.SchedulesChanged(operation=operation, schedules=schedules))
        self._known[agent] = schedules
        await self._index(agent.id, schedules)

    async def _index(self, id: str, schedules: Sequence[ScheduleData]) -> None:
        def change(index: Index) -> Index:
            return {key: own for key, own in (index | {id: list(schedules)}).items() if own}

        with trio.CancelScope(shield=True):
            await self.storage.update("sessions", change, {})
        self._changed.set()

    async def _run_when_due(self) -> None:
        while True:
            self._changed, waits = trio.Event(), [float(_POLL_SECONDS)]
            for id, schedules in (await self._watched()).items():
                dues = [s["due"] - time.time() for s in schedules if not s["stopped"]]
                waits += [wait for wait in dues if wait > 0]
                try:
                    await self._serve(id, is_due=any(wait <= 0 for wait in dues))
                except (DshError, OSError) as error:
                    self._report(f"a schedule of the session {id} cannot run: {describe(error)}")
            with trio.move_on_after(min(waits)):
                await self._changed.wait()

    async def _watched(self) -> Mapping[str, Sequence[ScheduleData]]:
        stored: Mapping[str, Sequence[ScheduleData]] = {}
        if self.open_sessions and self._flags is not None:
            try:
                stored = await self.all()
            except DshError as error:
                self._report(f"the schedules of closed sessions cannot be read: {error}")
        return {**stored, **{a.id: own for a, own in self._known.items() if own and a.ctx.loaded}}

    def _report(self, text: str) -> None:
        if text not in self._reported:
            self._reported.add(text)
            self.ctx.notice(text)

    async def _serve(self, id: str, *, is_due: bool) -> None:
        """Run one due schedule of a session, once the session is idle."""
        agent = self.agents.live.get(id) or (await self._open(id) if is_due else None)
        if agent is None or agent.working:
            return
        ended, last = agent.session.last(events.TurnEnded), self._allowances.pop(agent, None)
        if ended and last and last.turn == ended.turn and ended.reason.kind == "limit":
            await self._stop(agent, ended.reason.message)
        due = [s for s in self.of(agent) if not s["stopped"] and s["due"] <= time.time()]
        if not due:
            return
        schedule = min(due, key=lambda each: each["due"])
        allowance = await allowance_for(agent, schedule["limits"])
        if reason := allowance.exceeded(agent):
            await self._stop(agent, reason)
        elif schedule in self.of(agent) and not agent.working:
            self._allowances[agent] = allowance
            await self._run(agent, schedule)

    async def _open(self, id: str) -> Agent | None:
        info = self.sessions.find(id)
        if self.sessions.in_use(info):
            return None
        if not isdir(info.cwd):
            raise DshError(
                f"its folder {info.cwd} is gone. Delete the session to remove its schedules."
            )
        limits = {k: v for s in (await self.all()).get(id, ()) for k, v in s["limits"].items()}
        flags = choices_within(limits, self._flags or {})
        agent = (await self.ctx.require(Conversations).resume(id, flags)).agent
        if not self.of(agent):
            await self._index(id, [])
        return agent

    async def _stop(self, agent: Agent, reason: str) -> None:
        stopped = [cast("ScheduleData", {**s, "stopped": reason}) for s in self.of(agent)]
        await self._save(agent, "stop", stopped)
        self.ctx.notice(f"the schedules of the session {agent.id} have stopped: {reason}")

    async def _run(self, agent: Agent, schedule: ScheduleData) -> None:
        rest = [other for other in self.of(agent) if other != schedule]
        if due := times.next_due(schedule, time.time()):
            rest.append(cast("ScheduleData", {**schedule, "due": due}))
        planned, now = (
            times.spelled(t, schedule["timeZone"]) for t in (schedule["due"], time.time())
        )
        heading = f"{schedule['id']} was due at {planned}, and it is {now}. Its prompt:"
        agent.followup(Message.user(f"{heading}\n\n{schedule['prompt']}", "schedule"))
        await self._save(agent, "run", rest)
