"""The `agents` service: starts agents, each in a scope of its own."""

import itertools
import os

import attrs
import trio

from dsh_hookspecs.agents import Agent, AgentOptions, SystemPrompt
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.sessions import Session, Sessions
from dsh_hookspecs.tools import Tools
from dsh_plugins.agent.agent import LiveAgent, close_unused
from dsh_plugins.kit import Context, Service, hookimpl, inject, plugin

_RECENT_SESSIONS = 50


@plugin
class AgentRegistry(Service):
    name = "agents"
    ctx: Context = inject()
    sessions: Sessions = inject()
    # Injected so that `agent.ctx` has them.
    tools: Tools = inject()
    system_prompt: SystemPrompt = inject()
    live: dict[str, LiveAgent] = attrs.field(factory=dict, init=False)

    async def start(self, options: AgentOptions) -> Agent:
        if workspace := await self.ctx.hooks.agent_workspace(options=options):
            options = options._replace(cwd=workspace)
        if options.resume and not options.session_id:
            options = options._replace(session_id=self._newest(self._workspace(options)))
        shared = await self.ctx.hooks.agent_scope(options=options)
        scope = await self.ctx.branch(shared)
        agent = None
        try:
            agent = LiveAgent(scope, self._session(scope.sessions, options), options)
            self._track(agent)
            await scope.hooks.agent_session_start(agent=agent)
        except BaseException:
            with trio.CancelScope(shield=True):
                await (close_unused(self.ctx, agent) if agent else scope.dispose())
            raise
        scope.spawn(agent.drive)
        scope.hooks.agent_created(agent=agent)
        return agent

    def _track(self, agent: LiveAgent) -> None:
        self.live[agent.id] = agent
        agent.ctx.on_unload(lambda: self.live.pop(agent.id))
        if agent.options.parent and (parent := self.live.get(agent.options.parent.id)):
            parent.children.add(agent)
            agent.ctx.on_unload(lambda: parent.children.discard(agent))

    def _workspace(self, options: AgentOptions) -> str:
        parent = options.parent
        return options.cwd or (parent.session.info.cwd if parent else str(self.ctx.launch.cwd))

    def _newest(self, cwd: str) -> str:
        for info in self.sessions.list(cwd):
            if info.origin != "subagent":
                return info.id
        problem = f"there is no session to continue in {cwd}."
        for info in itertools.islice(self.sessions.list(), _RECENT_SESSIONS):
            if info.origin != "subagent" and not os.path.isdir(info.cwd):
                problem += f" If this folder was {info.cwd}, use --session-id {info.id}."
                break
        raise SessionError(problem, "SESSION_NOT_FOUND")

    def _session(self, sessions: Sessions, options: AgentOptions) -> Session:
        if options.resume and options.session_id:
            return sessions.open(options.session_id)
        cwd, id, seed = self._workspace(options), options.session_id, options.seed
        if options.choices.get("trial"):
            return sessions.create(cwd, temporary=True)
        if options.parent:
            return sessions.create(
                cwd, id=id, seed=seed, parent=options.parent.id, origin="subagent"
            )
        return sessions.create(cwd, id=id, seed=seed)

    @hookimpl
    async def kernel_stopping(self) -> None:
        async with trio.open_nursery() as nursery:
            for agent in self.live.values():
                nursery.start_soon(agent.close)
