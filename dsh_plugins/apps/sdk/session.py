"""A session that a program drives, with the notifications and requests sent to that program."""

from collections.abc import Sequence
from functools import partial

from dsh_hookspecs import Json, Next, events
from dsh_hookspecs.approval import Answer, Request
from dsh_hookspecs.conversations import Conversation
from dsh_hookspecs.models import ModelConfig
from dsh_hookspecs.questions import Question, UserAnswer
from dsh_plugins.apps.rpc.content import message_of
from dsh_plugins.apps.rpc.requests import invalid, parse
from dsh_plugins.apps.rpc.server import ClientSession
from dsh_plugins.apps.sdk.requests import OfferedTool, Options, Prompt
from dsh_plugins.kit import Agent, Context, FunctionTool, Message, ToolCall, ToolError, ToolResult
from dsh_plugins.kit.function_tools import as_result
from dsh_plugins.kit.jsonrpc import Peer, RpcClosed, RpcError


class ProgramSession(ClientSession):
    """Sends the program only the requests that it has opted in to, since some ignore them."""

    def __init__(
        self, ctx: Context, peer: Peer, conversation: Conversation, options: Options
    ) -> None:
        super().__init__(ctx, peer, conversation)
        self._approves, self._reported_running = options.approvals, False
        self._tools = [self._tool(parse(OfferedTool, entry, "tool")) for entry in options.tools]
        self._instructions = options.instructions
        self._cancelled_turn: int | None = None
        self._offer_tools(self.agent)
        self._instruct(self.agent)
        if options.questions:
            self.ctx.on("user_questions", self._ask)
        self.ctx.on("agent_status", self.report_running)

    def limit_replies(self, tokens: int) -> None:
        async def limit(call_next: Next[ModelConfig]) -> ModelConfig:
            return (await call_next())._replace(max_tokens=tokens)

        self.ctx.on("agent_request", limit)

    async def run(self, prompt: Prompt) -> Json:
        """Work on a prompt or a slash command until all is idle, and return the summary."""
        if prompt.command is None:
            message = partial(message_of, self.agent, prompt.content_blocks)
            summary = await self.conversation.run(message)
        else:
            summary = await self.conversation.run(Message.user(prompt.command), command="only")
        result = summary.as_json() | {"turn": self.agent.session.turn}
        del result["changedFiles"]  # finding them reads the whole log, so it is done on request
        return result

    def cancel(self) -> None:
        self._cancelled_turn = self.agent.session.turn
        super().cancel()

    async def steer(self, prompt: Prompt) -> Json:
        """Send a message into the running turn. A late one waits for the next, and starts none."""
        message = await message_of(self.agent, prompt.content_blocks)
        # A cancelled turn takes a moment to end, and a steer would then start another.
        if self.agent.working and self.agent.session.turn != self._cancelled_turn:
            self.conversation.send(message, steer=True)
        else:
            self.agent.inject(message)
        return {"messageId": message.id}

    # Notifications

    def add_subagent(self, parent: Agent, child: Agent) -> None:
        self._offer_tools(child)
        if child.options.choices.get("attempt"):  # it works in the place of the program's agent
            self._instruct(child)
        family = {"parentSessionId": parent.id, "childSessionId": child.id}
        self.peer.notify("subagent.started", family)

    def forward(self, agent: Agent, event: events.Event) -> None:
        record = {"type": event.type, "seq": event.seq, "time": event.time, "data": event.data}
        origin = {"sessionId": agent.id, "rootSessionId": self.agent.id}
        self.peer.notify("session.event", {**origin, "event": record})
        if ended := event.read(events.SubagentEnded):
            finished = {
                "parentSessionId": agent.id,
                "childSessionId": ended.session_id,
                "provider": ended.provider,
                "agentId": ended.id,
                "status": "ok" if ended.reason.kind == "completed" else "error",
                "stopReason": ended.reason.kind,
                "lastAssistantMessage": [{"type": "text", "text": ended.text}],
            }
            self.peer.notify("subagent.finished", finished)

    def report_running(self) -> None:
        """Report the status `running`, and `idle` once no subagent or goal may wake the agent."""

        def report(status: str) -> None:
            self._reported_running = status == "running"
            self.peer.notify("session.status", {"sessionId": self.agent.id, "status": status})

        async def until_idle() -> None:
            try:
                await self.agent.idle()
            finally:
                report("idle")

        if self.agent.working and not self._reported_running:
            report("running")
            self.ctx.spawn(until_idle)

    # Requests to the program

    async def approve(self, request: Request) -> Answer | None:
        if not self._approves:
            return None
        shown = {key: getattr(request, key) for key in ("reason", "kind", "detail", "rule")}
        try:
            reply = await self._request("approval/request", _described(request.call) | shown)
        except (RpcError, RpcClosed):
            return None
        outcome, feedback = reply.get("outcome"), str(reply.get("feedback") or "")
        if outcome == "always" and request.rule:
            return Answer("always", feedback)
        return Answer("once" if outcome in ("once", "always") else "rejected", feedback)

    async def _ask(self, questions: Sequence[Question]) -> Sequence[UserAnswer]:
        answers = []
        for item in questions:
            labels = [option.label for option in item.options]
            asked = {"question": item.question, "options": labels, "multiSelect": item.multi_select}
            text = (await self._request("user/question", asked)).get("answer")
            if not isinstance(text, str):
                raise invalid("result.answer must be text.")
            chosen, free_text = UserAnswer(item.id, (text,)), UserAnswer(item.id, (), text)
            answers.append(chosen if text in labels else free_text)
        return answers

    def _instruct(self, agent: Agent) -> None:
        if instructions := self._instructions:
            agent.ctx.system_prompt.section("caller", lambda agent: instructions, order=900)

    def _offer_tools(self, agent: Agent) -> None:
        for tool in self._tools:
            agent.ctx.tools.register(tool)

    def _tool(self, offer: OfferedTool) -> FunctionTool:
        from dsh_plugins.kit.schemas import Schema

        parameters = Schema(offer.parameters, f"the schema of {offer.name}").json
        if parameters.get("type") != "object":
            raise invalid(f'the schema of {offer.name} must have "type": "object".')
        return FunctionTool(
            self._call,
            parameters,
            name=offer.name,
            description=offer.description,
            read_only=offer.read_only,
            timeout=offer.timeout,
        )

    async def _call(self, call: ToolCall) -> ToolResult:
        try:
            return as_result((await self._request("tool/call", _described(call))).get("value"))
        except RpcError as error:
            raise ToolError(str(error), "TOOL_FAILED") from error

    async def _request(self, method: str, params: Json) -> Json:
        def withdraw(id: int) -> None:
            self.peer.notify("request.cancelled", {"sessionId": self.agent.id, "id": id})

        params = {"sessionId": self.agent.id, **params}
        result = await self.peer.request(method, params, on_cancel=withdraw)
        if not isinstance(result, dict):
            raise invalid(f"the result of {method} must be an object.")
        return result


def _described(call: ToolCall) -> Json:
    return {"callId": call.id, "tool": call.name, "arguments": call.arguments}
