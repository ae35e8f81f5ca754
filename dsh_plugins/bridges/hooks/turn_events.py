"""The events that decide how a session, a turn or a subagent goes on."""

from collections.abc import Sequence

import trio

from dsh_hookspecs import Json, Next
from dsh_hookspecs.events import TurnStarted
from dsh_hookspecs.subagents import Outcome, Subagent
from dsh_plugins.bridges.hooks.bridge import Bridge
from dsh_plugins.bridges.hooks.dialects import CLAUDE, CODEX
from dsh_plugins.bridges.hooks.payloads import HookEvent, identity
from dsh_plugins.bridges.hooks.verdicts import AddedContext
from dsh_plugins.kit import Agent, Message, Reject, TurnEnd

STOP_BLOCK_CAP = 8
_CAP_VARIABLE = "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"
_SECONDS_FOR_BACKGROUND_HOOKS = 3
Admission = Sequence[Message] | Reject


class TurnEvents:
    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge
        cap = bridge.ctx.launch.env.get(_CAP_VARIABLE, "")
        self._cap = int(cap) if cap.isdecimal() else STOP_BLOCK_CAP
        on = bridge.ctx.on
        on("agent/pre-step", self._before_step, tryfirst=True)
        on("agent/turn-stopping", self._stop)
        on("subagent/start", self._subagent_start)
        on("subagent/stop", self._subagent_stop)
        on("compaction/before", self._before_compaction)
        on("compaction/after", self._after_compaction)
        on("agent/left", self._note_reason)
        on("agent/disposed", self._session_end)

    async def session_start(self, agent: Agent) -> None:
        info, events = agent.session.info, agent.session.events
        own_turns = (e for e in events if e.read(TurnStarted) and e.time > info.created_at)
        is_fork = (info.origin == "fork" and not any(own_turns)) or agent.options.seed
        anew = "clear" if agent.options.choices.get("cleared") else "startup"
        source = "fork" if is_fork else "resume" if agent.resumed else anew
        await self.bridge.fire_for_next_step(HookEvent("SessionStart", agent, {"source": source}))

    async def _before_step(
        self, agent: Agent, messages: Sequence[Message], call_next: Next[Admission]
    ) -> Admission:
        bridge, state = self.bridge, self.bridge.state(agent)
        if agent.session.step == 0:
            bridge.follow_edits(agent)
        if calls := state.batch:
            state.batch = []
            fired = HookEvent("PostToolBatch", agent, {"tool_calls": calls})
            verdict = await bridge.fire_for_next_step(fired)
            state.halt = state.halt or (verdict.reason if verdict.blocks else None)
        admitted: list[Message] = []
        refusal = None
        for message in messages:
            outcome = await self._judge_prompt(agent, message)
            if isinstance(outcome, Reject):
                refusal = outcome
            else:
                admitted += outcome
        if state.halt:
            refusal = Reject(state.halt, code="HOOK_STOPPED")
        if refusal and (state.halt or agent.session.step == 0):
            for message in admitted:  # what came with it waits for the next turn
                agent.inject(message)
            return refusal
        if refusal:
            bridge.ctx.notice(refusal.reason)
        entering = await call_next(messages=admitted)
        if isinstance(entering, Reject) or not (entering or agent.session.step):
            return entering
        contexts, state.contexts = state.contexts, []
        return [*map(_message, contexts), *entering]

    async def _judge_prompt(self, agent: Agent, message: Message) -> Admission:
        """Return the message with what hooks add to it, or their refusal."""
        if message.source != "user" or agent.options.parent:
            return [message]
        state, contexts = self.bridge.state(agent), list[AddedContext]()
        hook_events = [HookEvent("UserPromptSubmit", agent, {"prompt": message.text})]
        if command := state.expansions.pop(message.id, None):
            hook_events.insert(0, HookEvent("UserPromptExpansion", agent, command))
        for fired in hook_events:
            verdict = await self.bridge.fire(fired)
            state.halt = state.halt or verdict.halt
            if verdict.blocks or verdict.halt:
                reason = f"a hook refused the prompt: {verdict.reason or verdict.halt}"
                return Reject(reason, code="PROMPT_BLOCKED")
            contexts += verdict.contexts
        return [message, *map(_message, contexts)]

    async def _stop(self, agent: Agent) -> TurnEnd | None:
        state = self.bridge.state(agent)
        if state.halt:
            return TurnEnd("blocked", state.halt, "HOOK_STOPPED")
        if agent.options.parent or agent.inbox.pending("next-step"):
            return None
        fields = {
            "stop_hook_active": state.stop_hook_active,
            "last_assistant_message": agent.answer,
        }
        verdict = await self.bridge.fire(HookEvent("Stop", agent, fields))
        if verdict.halt:
            self.bridge.ctx.notice(verdict.halt)
        elif verdict.blocks and 0 < self._cap <= state.blocks_in_a_row:
            self.bridge.ctx.notice(
                f"a Stop hook kept the agent going {self._cap} times in a row, so the turn ends"
                f" here. {_CAP_VARIABLE} changes that limit. The hook says: {verdict.reason}"
            )
        elif verdict.blocks:
            state.stop_hook_active = True
            state.blocks_in_a_row += 1
            agent.steer(Message.user(f"A Stop hook says: {verdict.reason}", "hook"))
        return None

    async def _subagent_start(self, child: Subagent) -> str | None:
        verdict = await self.bridge.fire(HookEvent("SubagentStart", child.parent, identity(child)))
        return "\n\n".join(context.text for context in verdict.contexts) or None

    async def _subagent_stop(self, child: Subagent, outcome: Outcome, repeats: int) -> str | None:
        if not self.bridge.hooks(child.parent, "SubagentStop"):
            return None
        transcripts = self.bridge.runner.transcripts
        fields: Json = {
            **identity(child),
            "agent_transcript_path": transcripts.update(child.agent) if child.agent else "",
            "stop_hook_active": repeats > 0,
            "last_assistant_message": outcome.text,
        }
        verdict = await self.bridge.fire(HookEvent("SubagentStop", child.parent, fields))
        return verdict.reason if verdict.blocks and not verdict.halt else None

    async def _before_compaction(
        self, agent: Agent, trigger: str, instructions: str
    ) -> Reject | None:
        fields = {"trigger": trigger, "custom_instructions": instructions or None}
        verdict = await self.bridge.fire(HookEvent("PreCompact", agent, fields))
        return Reject(verdict.halt or verdict.reason) if verdict.halt or verdict.blocks else None

    async def _after_compaction(self, agent: Agent, trigger: str, summary: str) -> None:
        fields = {"trigger": trigger, "compact_summary": summary}
        await self.bridge.fire_for_next_step(HookEvent("PostCompact", agent, fields))
        if summary and not agent.options.parent:
            fired = HookEvent("SessionStart", agent, {"source": "compact"})
            await self.bridge.fire_for_next_step(fired)

    def _note_reason(self, agent: Agent, reason: str) -> None:
        self.bridge.state(agent).end_reason = reason

    async def _session_end(self, agent: Agent) -> None:
        with trio.CancelScope(shield=True):  # each hook has a short timeout of its own
            if not agent.options.parent:
                own = self.bridge.state(agent).end_reason
                for dialect, reason in ((CLAUDE, own), (CODEX, "other")):
                    fields = {"reason": reason}
                    await self.bridge.fire(HookEvent("SessionEnd", agent, fields, dialect=dialect))
            await self.bridge.settle(agent, _SECONDS_FOR_BACKGROUND_HOOKS)


def _message(context: AddedContext) -> Message:
    return Message.user(context.text, f"hook:plugin:{context.plugin}" if context.plugin else "hook")
