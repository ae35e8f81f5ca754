"""The subagents of one agent."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dsh_core.wording import nearest
from dsh_hookspecs import events
from dsh_hookspecs.events import Event
from dsh_hookspecs.subagents import Outcome, Role
from dsh_plugins.kit import Agent, Message, ToolError, ToolResult, TurnEnd
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.rewinds import standing
from dsh_plugins.kit.schemas import Schema
from dsh_plugins.orchestration.subagents.child import Child

if TYPE_CHECKING:
    from dsh_plugins.orchestration.subagents.service import Delegation

_LOST = Outcome(TurnEnd("interrupted", "the harness stopped while it worked.", "INTERRUPTED"))
_INHERITED = (
    "belongs to the session that this one was forked from, so its answer will not come here."
)
_MAX_LABEL = 80


class Family:
    def __init__(self, service: Delegation, parent: Agent) -> None:
        self.service, self.parent = service, parent
        self.ctx = service.ctx.within(parent.ctx)
        self.children: dict[str, Child] = {}
        self._last_number = 0
        self._depth = len(ancestry(parent))
        above = service.families.get(parent.options.parent) if parent.options.parent else None
        self.running: set[Child] = above.running if above else set()
        """The subagents that are working. All families below one session share this set."""
        self._own_id = next((child.id for child in self.running if child.agent is parent), None)
        service.families[parent] = self
        self.ctx.on_unload(lambda: service.families.pop(parent))
        self.ctx.on("session/event", self._stop_with_the_turn)
        self.ctx.on("session/event", self._follow_rewind)
        self.ctx.on("agent/disposed", self._end_all)
        if parent.session.last(events.SubagentStarted):
            self._recall()

    def add(self, role: Role, label: str) -> Child:
        if self._depth > self.service.max_depth:
            problem = f"subagents nest at most {self.service.max_depth} deep. Do this yourself."
            raise ToolError(problem, "SUBAGENT_DEPTH")
        self.require_capacity()
        if role.output_schema is not None:
            Schema(role.output_schema, "`schema`")
        self._last_number += 1
        id = f"{self._own_id}.{self._last_number}" if self._own_id else f"agent-{self._last_number}"
        child = self.children[id] = Child(self, id, " ".join(label.split())[:_MAX_LABEL], role)
        return child

    def require_capacity(self) -> None:
        if len(self.running) >= (limit := self.service.max_running):
            raise ToolError(f"{limit} subagents are at work. Wait for some.", "SUBAGENT_LIMIT")

    def members(self, *, deep: bool) -> Iterator[Child]:
        for child in self.children.values():
            yield child
            if deep and child.agent and (family := self.service.families.get(child.agent)):
                yield from family.members(deep=True)

    def find(self, id: str, *, deep: bool) -> Child:
        known = {child.id: child for child in self.members(deep=deep)}
        if id not in known:
            raise ToolError(f"you have no subagent {id!r}.{nearest(id, known)}", "UNKNOWN_AGENT")
        return known[id]

    async def delegate(self, role: Role, label: str, prompt: str, background: bool) -> ToolResult:
        """Start a child for a tool call."""
        if not prompt.strip():
            raise ToolError("the prompt is empty.", "INVALID_ARGS")
        child = self.add(role, label or prompt)
        if background:
            child.send(prompt)
            text = f"Started {child.id}. Its answer will come as a message, also after your turn."
            return ToolResult(text, child.id, meta={"subagent": child.id})
        outcome = await child.run(prompt)
        meta = {"subagent": child.id, "sessionId": child.session_id}
        if outcome.end.kind != "completed":
            return ToolResult.failure(child.account(outcome), "SUBAGENT_FAILED")._replace(meta=meta)
        value = outcome.text if role.output_schema is None else outcome.value
        return ToolResult(child.account(outcome), value, meta=meta)

    def _recall(self) -> None:
        """Restore the children after a resume or a reload. None of them starts by itself."""
        unfinished: dict[str, Child] = {}
        for event in self.parent.session.events:
            if start := event.read(events.SubagentStarted):
                child = Child(self, start.id, start.label, Role(**start.role))
                child.session_id, child.worktree_name = start.session_id, start.worktree
                child.asked_at = event.seq
                self.children[child.id] = unfinished[child.id] = child
                number = int(child.id.replace("-", ".").rpartition(".")[2])
                self._last_number = max(self._last_number, number)
            elif (end := event.read(events.SubagentEnded)) and end.id in unfinished:
                unfinished.pop(end.id).session_id = end.session_id
        self._restore_unheard()
        for child in unfinished.values():
            child.log_end(_LOST)
            is_inherited = child.asked_at < self.parent.session.info.seed_length
            child.tell(f"{child.id} {_INHERITED}" if is_inherited else child.account(_LOST))

    def _restore_unheard(self) -> None:
        """Make the inbox hold just those messages of subagents that the parent has yet to see."""
        inbox, unheard = self.parent.inbox, dict[str, Message]()
        for event in standing(self.parent.session.events):
            if change := event.read(events.InboxChanged):
                unheard |= {m.id: m for m in change.inserted if m.source == "subagent"}
            elif unheard and (added := event.read(events.UserMessage)):
                unheard.pop(added.message.id, None)
        for message in inbox.pending("next-step"):
            if message.source == "subagent" and not unheard.pop(message.id, None):
                inbox.discard(message.id)
        for message in unheard.values():
            inbox.put("next-step", message)

    def _follow_rewind(self, event: Event) -> None:
        """Stop the subagents, whose files have gone back, and keep word of them in step."""
        if rewind := event.read(events.Rewound):
            for child in self.children.values():
                child.interrupt(tell_parent=child.asked_at < rewind.before)
            self._restore_unheard()

    def _stop_with_the_turn(self, event: Event) -> None:
        """Stop the subagents after a failed turn, so that no answer wakes the parent again."""
        ended = event.read(events.TurnEnded)
        if not ended or ended.reason.code == "PROMPT_BLOCKED":  # a refused prompt is no failure
            return
        if ended.reason.kind not in ("completed", "aborted"):
            self._interrupt_all()

    def _interrupt_all(self) -> None:
        for child in self.children.values():
            child.interrupt()

    async def _end_all(self) -> None:
        self._interrupt_all()
        for child in list(self.children.values()):
            await child.stopped()
