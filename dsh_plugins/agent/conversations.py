"""The `conversations` service: opens the sessions that users work in, once each."""

from weakref import WeakValueDictionary

import attrs
import trio

from dsh_hookspecs.agents import AgentOptions, Agents, Choices
from dsh_hookspecs.conversations import Conversation
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.sessions import Sessions
from dsh_plugins.agent.conversation import OpenConversation
from dsh_plugins.kit import Agent, Context, Service, inject, plugin
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.runs import remind_of_jobs

_LOGGED_CHOICES: Choices = {"model": None, "reasoning_effort": None, "mode": None, "plan": None}


@plugin
class ConversationRegistry(Service):
    name = "conversations"
    ctx: Context = inject()
    agents: Agents = inject()
    sessions: Sessions = inject()
    live: dict[str, Conversation] = attrs.field(factory=dict, init=False)

    def apply(self, ctx: Context) -> None:
        self._locks = WeakValueDictionary[str, trio.Lock]()
        ctx.on("agent/session-start", self._set_up)

    async def _set_up(self, agent: Agent) -> None:
        if agent.options.choices.get("unattended"):
            remind_of_jobs(agent)

    async def open(self, options: AgentOptions) -> Conversation:
        agent = await self.agents.start(options)
        conversation = OpenConversation(self.ctx, agent, self._lock(agent.id))
        self.live[agent.id] = conversation
        self.ctx.within(agent.ctx).on_unload(lambda: self.live.pop(agent.id))
        return conversation

    async def resume(
        self, id: str, defaults: Choices | None = None, chosen: Choices | None = None
    ) -> Conversation:
        async with self._lock(id):  # it may be opening or closing just now
            if id in self.live:
                return self.live[id]
            if self.sessions.find(id).origin == "subagent":  # alone, it would lose its limits
                problem = "this is a subagent's session. Send your message in its parent's session."
                raise DshError(problem, "SUBAGENT")
            choices = (defaults or Choices()) | _LOGGED_CHOICES
            if choices.get("permission") != "read-only":
                choices["permission"] = None
            choices |= chosen or Choices()
            return await self.open(AgentOptions(session_id=id, resume=True, choices=choices))

    def of(self, agent: Agent) -> Conversation | None:
        return self.live.get(ancestry(agent)[-1].id)

    def _lock(self, id: str) -> trio.Lock:
        return self._locks.setdefault(id, trio.Lock())
