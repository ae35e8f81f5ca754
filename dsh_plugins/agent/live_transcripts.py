"""Keeps the transcripts of an agent and its subagents up to date, and tells watchers."""

from collections.abc import Callable, Iterable
from functools import partial

from dsh_hookspecs import Undo
from dsh_hookspecs.agents import Agents
from dsh_hookspecs.events import Event
from dsh_hookspecs.items import CallItem, SubagentItem, Update
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Agent, Context, ToolCall
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.transcript import Transcript

Listener = Callable[[Agent, Update], None]


class LiveTranscripts:
    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._agents, self._top = ctx.require(Agents), agent
        self._transcripts: dict[str, Transcript] = {}
        self._listeners: list[Listener] = []
        self.of(agent)
        # At the root, where subagents are heard too, and for no longer than the agent lives.
        everywhere = agent.ctx.within(ctx.root)
        everywhere.on("session_event", self._on_event)
        everywhere.on("tools_progress", self._on_output)
        everywhere.on("session_disposed", lambda session: self._transcripts.pop(session.id, None))

    def of(self, agent: Agent, before: int | None = None) -> Transcript:
        """Return an agent's transcript. A new one starts with the events before that `seq`."""
        if agent.id not in self._transcripts:
            past = (e for e in agent.session.events if before is None or e.seq < before)
            describe = partial(agent.ctx.tools.describe, agent=agent)
            self._transcripts[agent.id] = Transcript(past, describe)
        return self._transcripts[agent.id]

    def watch(self, listener: Listener) -> Undo:
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener) if listener in self._listeners else None

    def _on_event(self, event: Event, session: Session) -> None:
        if (agent := self._agents.live.get(session.id)) and self._top in ancestry(agent):
            self._tell(agent, self.of(agent, event.seq).apply(event))

    def _on_output(self, call: ToolCall, output: str) -> None:
        if self._top in ancestry(call.agent):
            self._tell(call.agent, self.of(call.agent).show_output(call.id, output))

    def _tell(self, agent: Agent, updates: Iterable[Update]) -> None:
        for update in updates:
            for listener in tuple(self._listeners):
                listener(agent, update)
            parent = agent.options.parent
            if parent and update.phase == "began" and isinstance(update.item, CallItem):
                for item in self.of(parent).running():
                    if isinstance(item, SubagentItem) and item.began.session_id == agent.id:
                        item.activity = update.item
                        self._tell(parent, [Update("changed", item)])
