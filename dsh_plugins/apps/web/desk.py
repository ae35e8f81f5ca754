"""The service `web_desk`: the sessions that pages look at, and the agents that work in them.

To look at a session is only to read its log, so one that another process runs can be followed.
Its agent is started, and its log locked, when the user first acts in it.
"""

from argparse import Namespace
from collections import Counter
from typing import Any, get_args
from weakref import WeakValueDictionary

import attrs
import trio
from starlette.requests import Request

from dsh_hookspecs import Json
from dsh_hookspecs.agents import AgentOptions, Agents
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.jobs import Jobs
from dsh_hookspecs.models import EFFORTS
from dsh_hookspecs.sessions import Sessions
from dsh_hookspecs.subagents import Subagents
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web.records.transcript import Transcript
from dsh_plugins.apps.web.server.exchange import Fields
from dsh_plugins.kit import Agent, Context, Service, hookimpl, inject, plugin

_SWEEP_SECONDS = 2
_TRANSCRIPT_SECONDS = 10


def choices_in(fields: Fields) -> Json:
    """What the pickers of a page are set to, as an agent's options name it."""
    choices = {
        "model": fields.get("model", str),
        "reasoning_effort": fields.one_of("effort", ("default", *EFFORTS)),
        "permission": fields.one_of("permission", get_args(Mode)),
        "mode": fields.get("mode", str),
        "plan": fields.get("plan", bool),
    }
    return {name: value for name, value in choices.items() if value is not None}


@plugin
class Desk(Service):
    name = "web_desk"
    ctx: Context = inject()
    web: Web = inject()
    agents: Agents = inject()
    sessions: Sessions = inject()
    idle_seconds: float = 900
    """A session that nobody has looked at for so long is closed, so that others can open it."""
    max_idle: int = 20
    """Beyond so many idle sessions, those that were looked at longest ago are closed sooner."""
    flags: Json = attrs.field(factory=dict, init=False)
    """Those of the command line, which are the first choices of each new session."""
    waiting: Counter[str] = attrs.field(factory=Counter, init=False)
    """For each session, how many of its requests the user has yet to answer."""

    def apply(self, ctx: Context) -> None:
        self._transcripts: dict[str, Transcript] = {}
        self._used_at: dict[str, float] = {}
        self._opening = WeakValueDictionary[str, trio.Lock]()
        for hook in ("session_event", "agent_status", "session_disposed"):
            ctx.on(hook, lambda: self.web.refresh())
        ctx.spawn(self._sweep)

    @hookimpl
    async def cli_parsed(self, args: Namespace) -> None:
        self.flags = vars(args)

    def need(self, service: str) -> Any:
        if (found := self.ctx.get(service)) is None:
            raise DshError(f"this needs the service {service!r}. Enable its plugin.", "NO_SERVICE")
        return found

    def transcript(self, id: str) -> Transcript:
        if id not in self._transcripts:
            info = self.sessions.find(id)
            self._transcripts[id] = Transcript(info, self.sessions.follow(info))
        self._used_at[id] = trio.current_time()
        self._transcripts[id].catch_up()
        return self._transcripts[id]

    def status(self, id: str) -> str:
        agent = self.agents.live.get(id)
        return "waiting" if self.waiting[id] else agent.status if agent else "idle"

    async def start(self, cwd: str, choices: Json) -> Agent:
        agent = await self.agents.start(AgentOptions(cwd, choices=self.flags | choices))
        self._used_at[agent.id] = trio.current_time()
        return agent

    async def agent(self, id: str, choices: Json | None = None) -> Agent:
        async with self._opening.setdefault(id, trio.Lock()):
            self._used_at[id] = trio.current_time()
            if id in self.agents.live:
                return self.agents.live[id]
            if self.sessions.find(id).origin == "subagent":  # alone, it would lose its limits
                raise DshError("a subagent takes messages from its parent's session.", "SUBAGENT")
            # What a session has chosen for itself is in its log, and a flag must not undo that.
            own = dict.fromkeys(("model", "reasoning_effort", "permission", "mode", "plan"))
            options = AgentOptions(
                session_id=id, resume=True, choices=self.flags | own | (choices or {})
            )
            return await self.agents.start(options)

    async def agent_of(self, request: Request) -> Agent:
        return await self.agent(request.path_params["id"])

    async def close(self, id: str) -> None:
        async with self._opening.setdefault(id, trio.Lock()):
            await self._close(id)

    async def _close(self, id: str) -> None:
        if agent := self.agents.live.get(id):
            await agent.close()
        self._transcripts.pop(id, None)
        self._used_at.pop(id, None)

    async def _sweep(self) -> None:
        while True:
            await trio.sleep(_SWEEP_SECONDS)
            latest_first = sorted(self._used_at, key=self._unused_for)
            idle = [id for id in latest_first if id in self.agents.live and not self._is_busy(id)]
            surplus = set(idle[self.max_idle :])
            for id in latest_first:
                if self._unused_for(id) > _TRANSCRIPT_SECONDS:
                    self._transcripts.pop(id, None)
                await self._close_if_unused(id, 0 if id in surplus else self.idle_seconds)

    async def _close_if_unused(self, id: str, seconds: float) -> None:
        async with self._opening.setdefault(id, trio.Lock()):
            if self._unused_for(id) > max(seconds, _SWEEP_SECONDS) and not self._is_busy(id):
                await self._close(id)

    def _unused_for(self, id: str) -> float:
        now = trio.current_time()
        return now - self._used_at.get(id, now)

    def _is_busy(self, id: str) -> bool:
        if (agent := self.agents.live.get(id)) is None:
            return False
        jobs, subagents = self.ctx.get(Jobs), self.ctx.get(Subagents)
        children = subagents.children(agent) if subagents else ()
        work = [agent, *children, *(jobs.list(agent) if jobs else ())]
        return bool(agent.options.parent) or any(part.status == "running" for part in work)
