"""The agent loop: ask the model, run its calls, and again, until it has nothing more to do."""

from collections.abc import Sequence

import trio

from dsh_core.tasks import unchanged
from dsh_hookspecs import events
from dsh_hookspecs.agents import SystemPrompt, Target
from dsh_hookspecs.errors import Failure, ModelError
from dsh_hookspecs.messages import ResultBlock, TextBlock
from dsh_hookspecs.models import Delta, Header, Llm, ModelConfig, Reply, Request
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import Agent, Message, Reject, Service, TurnEnd, inject, plugin
from dsh_plugins.kit.codec import encode_outcome

_COMPLETED = TurnEnd("completed")
_CUT_OFF = TurnEnd("max-tokens", "the reply was cut off at the output limit.", "MAX_TOKENS")
_CALL_CUT_OFF = "Error: your reply hit the output limit, so no call ran. Work in smaller pieces."
_MAX_CUTS_IN_A_ROW = 3
_PAUSED = TurnEnd("error", "the provider keeps pausing the reply. Try again later.", "SERVER")
_MAX_PAUSES_IN_A_ROW = 8


@plugin
class Loop(Service):
    name = "agent_loop"
    llm: Llm = inject()
    tools: Tools = inject()
    system_prompt: SystemPrompt = inject()

    async def run_turn(self, agent: Agent) -> TurnEnd:
        session, hooks = agent.session, agent.ctx.hooks
        cuts = pauses = 0
        while True:
            await agent.ctx.ready()  # no step is built while rows are reloading
            entering = await _admit(agent)
            if isinstance(entering, Reject):
                return TurnEnd(entering.kind, entering.reason, entering.code)
            if session.step == 0 and not entering:
                return _COMPLETED

            session.log(events.StepStarted(turn=session.turn, step=session.step + 1))
            for message in entering:
                session.append_message(message)
            reply = await self._ask(agent)
            goes_on = await self._act(agent, reply)
            session.end_step()

            cuts = cuts + 1 if reply.finish == "max-tokens" else 0
            if cuts == _MAX_CUTS_IN_A_ROW or (cuts and not goes_on):
                return _CUT_OFF
            pauses = pauses + 1 if reply.finish == "paused" and not reply.message.calls else 0
            if pauses == _MAX_PAUSES_IN_A_ROW:
                return _PAUSED
            if pauses:
                agent.steer(Message.user("Your reply was paused. Go on from there.", "nudge"))
            if goes_on or agent.inbox.pending("next-step"):
                continue
            end = await hooks.agent_turn_stopping(agent=agent)
            if end or not agent.inbox.pending("next-step"):
                return end or _COMPLETED

    async def _ask(self, agent: Agent) -> Reply:
        hooks = agent.ctx.hooks
        while True:
            await agent.ctx.ready()
            config = await hooks.agent_request(agent=agent, call_next=_no_model)
            schemas = await hooks.tools_offer(
                agent=agent,
                schemas=self.tools.schemas(agent),
                call_next=unchanged("schemas"),
            )
            header = Header(config, await self.system_prompt.assemble(agent), tuple(schemas))
            try:
                return await self._stream(agent, agent.session.request(header))
            except ModelError as error:
                agent.session.log(events.RequestFailed(failure=Failure(error.code, str(error))))
                if not await hooks.agent_request_error(agent=agent, error=error):
                    raise

    async def _stream(self, agent: Agent, request: Request) -> Reply:
        session, partial = agent.session, list[str]()

        def record(deltas: Sequence[Delta]) -> None:
            session.log(events.ReplyChunk(deltas=deltas))
            for kind, text in deltas:
                if kind == "restart":
                    partial.clear()
                elif kind == "text":
                    partial.append(text)

        try:
            reply = await self.llm.stream(request, record)
        except trio.Cancelled:  # what the user has seen stays in the conversation
            if text := "".join(partial).strip():
                message = Message("assistant", (TextBlock(text),), request.header.config.name)
                session.append_message(message, interrupted=True)
            raise
        session.append_message(reply.message, **encode_outcome(reply))
        return reply

    async def _act(self, agent: Agent, reply: Reply) -> bool:
        """Answer the reply's calls, and say whether the model must be asked again."""
        calls = reply.message.calls
        if reply.finish == "max-tokens":
            for call in calls:
                refusal = Message("tool", (ResultBlock(call.id, _CALL_CUT_OFF, True),), call.name)
                agent.session.append_message(refusal, error={"code": "MAX_TOKENS"})
            return bool(calls)
        results = await self.tools.run_calls(agent, calls)
        return bool(calls) and not any(result.concludes_turn for result in results)


async def _admit(agent: Agent) -> Sequence[Message] | Reject:
    steering = agent.inbox.pending("next-step")
    claimed = agent.inbox.claim(new_turn=agent.session.step == 0)
    try:
        return await agent.ctx.hooks.agent_pre_step(
            agent=agent, messages=claimed, call_next=unchanged("messages")
        )
    except BaseException as error:
        for message in claimed:
            target: Target = "next-step" if message in steering else "next-turn"
            if message.source == "user" and isinstance(error, trio.Cancelled):
                agent.inbox.put(target, message, held=True)
            elif message.source != "user" and message in steering:  # such as a job's end
                agent.inbox.put(target, message)
        raise


async def _no_model(agent: Agent) -> ModelConfig:
    raise ModelError("no model is chosen. Enable the row agent-default-model.", "UNKNOWN_MODEL")
