"""Stands in for the user, the model and the tools of a recorded session."""

import bisect
from collections import deque
from collections.abc import Callable
from itertools import chain

from dsh_hookspecs import Next, events
from dsh_hookspecs.agents import AgentOptions, SystemPrompt
from dsh_hookspecs.approval import Answer
from dsh_hookspecs.approval import Request as ApprovalRequest
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.events import Event
from dsh_hookspecs.execution import Policy, SandboxPolicy
from dsh_hookspecs.models import ModelConfig, Reply, Request
from dsh_hookspecs.payloads import Payload
from dsh_hookspecs.sessions import Session
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import Agent, Context, Message, Reject, ToolCall, ToolResult, TurnEnd, json
from dsh_plugins.kit.folds import HistoryFold
from dsh_plugins.sessions.replay.comparison import Comparison
from dsh_plugins.sessions.replay.recording import Recording, Step
from dsh_plugins.sessions.state import TakingBack

_ENVIRONMENT = "fact:environment:"


class Player:
    _agent: Agent

    def __init__(
        self,
        recording: Recording,
        recorded_folder: str,
        folder: str,
        set_clock: Callable[[float], None],
        run_tools: bool,
    ) -> None:
        self.compared = 0
        self._recording = recording
        self._set_clock, self._run_tools = set_clock, run_tools
        self._folder, self._folders = folder, (recorded_folder, folder)
        self._comparison = Comparison(*self._folders)
        self._waiting = deque(recording.steps)
        self._step = Step()
        self._is_prepared = False
        self._entered = 0
        self._marks: list[tuple[int, int]] = []
        """Pairs of a recorded seq and today's, for the events that cite one."""
        self._difference = ""
        self._ran: set[str] = set()

    async def play(self, ctx: Context) -> str:
        """Replay every step. Return the first difference in words, or "" if there is none."""
        self._listen(ctx)
        selected = self._recording.state.last(events.ModeSelected)
        mode = selected.agent_preset if selected else None
        options, choices = AgentOptions(self._folder), None
        while self._waiting and not self._difference:
            step = self._waiting[0]
            if step.choices != choices:  # it was resumed with other flags
                if choices is not None:
                    await self._agent.close()
                    options = options._replace(session_id=self._agent.id, resume=True)
                choices = step.choices
                options = options._replace(choices={"mode": mode, **choices})
                self._agent = await ctx.agents.start(options)
            self._prepare(step)
            end = await self._agent.idle()
            if self._waiting and (self._waiting[0] is step or self._is_prepared):
                why = f"{end.kind}: {end.message}" if end.message else end.kind
                how = f"was not made in the replay. The turn ended as {why}"
                self._differ(self._waiting[0], how)
        return self._difference

    def _listen(self, ctx: Context) -> None:
        ctx.on("session/event", self._on_event)
        ctx.on("agent/session-start", self._use_recorded_environment)
        ctx.on("agent/pre-step", self._pre_step, tryfirst=True)
        ctx.on("agent/request", self._config, tryfirst=True)
        ctx.on("agent/turn-stopping", lambda: TurnEnd("completed"), tryfirst=True)
        ctx.on("agent/request-error", self._leave_out, tryfirst=True)
        ctx.on("llm/stream", self._reply, trylast=True)
        ctx.on("approval/request", self._approve, tryfirst=True)
        ctx.on("tools/execute", self._result, tryfirst=True)
        ctx.on("tools/post-execute", self._final_result, tryfirst=True)
        headers = (step.request[0] for step in self._recording.steps[:50] if step.request)
        if any(tool.name == "ask_user_question" for header in headers for tool in header.tools):
            ctx.on("user/questions", lambda: None)  # it is offered only if someone listens

    def _use_recorded_environment(self, agent: Agent) -> None:
        """Tell the model the date and the state of git as they were, and not as they are."""

        def note(facts: dict[str, str], message: Message) -> None:
            if message.source.startswith(_ENVIRONMENT):
                facts[message.source.removeprefix(_ENVIRONMENT)] = message.text

        told = HistoryFold(dict[str, str], note)

        async def facts(agent: Agent) -> dict[str, str]:
            steps = self._waiting if self._is_prepared else chain([self._step], self._waiting)
            request = next((step.request for step in steps if step.request), None)
            return told(request[1]) if request else {}

        agent.ctx.require(SystemPrompt).fact("environment", facts)

    # The user

    def _prepare(self, step: Step) -> None:
        agent = self._agent
        self._is_prepared = True
        self._set_clock(step.time / 1000)
        for seq, payload in step.carried:
            self._carry(seq, payload)
        self._mark(step.seq)
        # What a plugin has queued today stands in for its recorded message, in that one's place.
        queued = [*agent.inbox.pending("next-step"), *agent.inbox.pending("next-turn")]
        agent.inbox.discard()
        for recorded in step.inputs:
            own = next((message for message in queued if message.source == recorded.source), None)
            agent.steer(queued.pop(queued.index(own)) if own else recorded)
        for message in queued:
            agent.inject(message)

    def _carry(self, seq: int, payload: Payload) -> None:
        """Log a recorded event again, with today's seqs, ids and folder."""
        fields = dict(vars(payload))
        self._mark(seq)
        if isinstance(payload, TakingBack):
            place = bisect.bisect_right(self._marks, payload.before, key=lambda mark: mark[0])
            fields["before"] = self._marks[max(0, place - 1)][1]
        elif isinstance(payload, events.MessageEvent) and payload.replaces:
            todays = {recorded: id for id, recorded in self._comparison.ids.items()}
            fields["replaces"] = [todays.get(id, id) for id in payload.replaces]
        elif isinstance(payload, events.CwdChanged):
            fields["cwd"] = self._agent.cwd = payload.cwd.replace(*self._folders)
        self._agent.session.log(type(payload)(**fields))

    def _mark(self, recorded_seq: int) -> None:
        log = self._agent.session.events
        bisect.insort(self._marks, (recorded_seq, log[-1].seq + 1 if log else 0))

    def _on_event(self, event: Event, session: Session) -> None:
        match None if session.info.parent else event.payload:
            case events.StepStarted() if self._waiting:
                self._step, self._is_prepared = self._waiting.popleft(), False
                self._entered = 0
                self._add_hook_context()
            case events.UserMessage(replaces=[]) if session.in_turn:
                self._entered += 1
                self._add_hook_context()
            case events.StepEnded() if self._waiting and not self._difference:
                if self._waiting[0].turn == self._step.turn:
                    self._prepare(self._waiting[0])
            case events.ToolMessage(replaces=[]) as today:
                if recorded := self._step.results.get(today.result.call_id):
                    self._comparison.ids[today.message.id] = recorded.message.id

    def _add_hook_context(self) -> None:
        if message := self._step.hook_context.pop(self._entered, None):
            self._agent.session.append_message(message)

    def _pre_step(self) -> Reject | None:
        return None if self._is_prepared else Reject("the recorded turn ends here.")

    # The model

    def _config(self) -> ModelConfig | None:
        request = self._step.request
        return request[0].config if request and self._step.has_fallen_back else None

    def _reply(self, request: Request) -> Reply:
        step = self._step
        if request.session is not self._agent.session:
            raise ModelError("a replay has no replies for a subagent.", "REFUSED")
        if request.purpose != "step":
            if replies := self._recording.side_replies[request.purpose]:
                return replies.popleft()
            raise ModelError(f"no {request.purpose} was recorded here.", "REFUSED")
        if step.refusals:
            raise ModelError("a part of this request was refused.", "REFUSED")
        if step.overflows:
            problem = f"the prompt is over the limit of {step.overflows.pop(0)} tokens."
            raise ModelError(problem, "CONTEXT_WINDOW_EXCEEDED")
        if not (step.request and step.reply):
            raise ModelError("this request had no reply.", "REFUSED")
        if diff := self._comparison.difference(*step.request, request):
            self._differ(step, f"differs:\n{diff}")
            raise ModelError("this request differs.", "REFUSED")
        self.compared += 1
        return step.reply

    def _leave_out(self, agent: Agent) -> bool | None:
        """Repeat what was done about the recorded refusals of this step, if there were any."""
        step, session = self._step, self._agent.session
        if agent.session is not session or not step.refusals:
            return None
        session.log(step.refusals[-1])
        for place, message in step.left_out:
            for old in session.history.since(place)[:1]:
                session.append_message(message, replaces=[old.id, old.id])
        step.refusals = []
        return True

    def _differ(self, step: Step, how: str) -> None:
        place = f"turn {step.turn}, step {step.number}"
        self._difference = self._difference or f"The request of {place} {how}"

    # The tools

    def _approve(self, request: ApprovalRequest) -> Answer:
        """Let a call start, but never let one that really runs out of its scratch copy."""
        return Answer("unanswered" if request.call.id in self._ran else "once")

    async def _result(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult:
        recorded = self._recorded(call)
        if recorded and recorded.error == "TOOL_DENIED" and not self._step.was_judged:
            return ToolResult("(This call was denied in the recording, and would run today.)")
        if self._run_tools and _can_run_again(call) and not _was_cut(recorded):
            self._ran.add(call.id)
            return await self._run(call, call_next)
        if recorded and (span := self._step.rewrites.get(call.id)):
            return recorded._replace(text=recorded.text[slice(*span)])
        return recorded or ToolResult.failure("no result was recorded.", "NOT_RECORDED")

    async def _run(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult:
        """Run a call confined to the copy, whatever the recorded session was allowed."""

        def confine(agent: Agent, policy: Policy) -> Policy:
            mode = policy.mode if policy.mode == "read-only" else "workspace-write"
            return policy._replace(mode=mode, writable=(), network=False)

        old, new = (json.dumps(folder)[1:-1] for folder in self._folders)
        arguments = json.loads(json.dumps(call.arguments).replace(old, new))
        release = call.agent.ctx.require(SandboxPolicy).adjust(confine)
        try:
            return await call_next(call=call._replace(arguments=arguments))
        finally:
            release()

    async def _final_result(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult:
        """Let today's hooks change the result, unless the text that they need was not logged."""
        result, recorded, step = await call_next(), self._recorded(call), self._step
        is_lost = call.id in step.rewrites and not step.rewrites[call.id]
        is_fixed = is_lost or step.was_judged or (recorded and recorded.error == "TOOL_NOT_STARTED")
        if recorded and is_fixed and call.id not in self._ran:
            return recorded._replace(contexts=result.contexts)
        return result

    def _recorded(self, call: ToolCall) -> ToolResult | None:
        if (logged := self._step.results.get(call.id)) is None:
            return None
        block, code = logged.result, logged.error.code if logged.error else None
        return ToolResult(block.text, error=code, images=block.images, meta=logged.meta)


def _can_run_again(call: ToolCall) -> bool:
    tools = call.agent.ctx.require(Tools)
    if not getattr(tools.available(call.agent).get(call.name), "replayable", True):
        return False
    kind = tools.describe(call.name, call.arguments, call.agent).kind
    return kind not in ("fetch", "delegate", "switch_mode")


def _was_cut(recorded: ToolResult | None) -> bool:
    codes = ("TOOL_DENIED", "TOOL_NOT_STARTED", "TOOL_OUTCOME_UNKNOWN")
    return bool(recorded and recorded.error in codes)
