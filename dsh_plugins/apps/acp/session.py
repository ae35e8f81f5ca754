"""A session that an editor shows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import Json
from dsh_hookspecs.approval import Answer
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.events import Event
from dsh_hookspecs.metering import Meter
from dsh_plugins.apps.acp import calls, forms, settings, updates
from dsh_plugins.apps.fences import fenced
from dsh_plugins.apps.rpc.content import message_of
from dsh_plugins.apps.rpc.hosted import Hosted
from dsh_plugins.apps.rpc.params import Params
from dsh_plugins.kit import Agent, Context, TurnEnd
from dsh_plugins.kit.jsonrpc import Peer, RpcClosed, RpcError
from dsh_plugins.kit.rewinds import standing

if TYPE_CHECKING:
    from collections.abc import Sequence

    from dsh_hookspecs.approval import Request
    from dsh_hookspecs.questions import Question, UserAnswer

_STOP_REASONS = {"max-tokens": "max_tokens", "limit": "max_turn_requests", "aborted": "cancelled"}


class EditorSession(Hosted):
    def __init__(self, ctx: Context, peer: Peer, agent: Agent) -> None:
        super().__init__(ctx, peer, agent)
        self._conversation = updates.Conversation()
        self._told: dict[str, Json] = {}

    def replay(self) -> None:
        for event in standing(self.agent.session.events):
            for update in (
                *self._conversation.replayed(event),
                *updates.of_calls(self.agent, event),
            ):
                self._send(update)

    def forward(self, agent: Agent, event: Event) -> None:
        for update in updates.of_calls(agent, event):
            self._send(update)
        if agent is self.agent:
            for update in self._conversation.live(event):
                self._send(update)
            if event.type in settings.CHANGED_BY:
                self._tell_settings()
            elif event.type == "step/end":
                self.tell_usage()

    async def prompt(self, params: Params) -> Json:
        async def work() -> tuple[TurnEnd, str]:
            message = await message_of(self.agent, params, "prompt")
            # Only what the user typed can be a command, never the text of an attached file.
            typed = params.each("prompt")[0].get("text", str) or ""
            ran = await self.command(message.text) if typed.startswith("/") else None
            return ran or (await self.agent.run(message), "")

        async with self.working() as scope:
            end, reply = await self.unless_cancelled(scope, work)
            self.tell_commands()
            self.tell_usage()
        if end.code == "INVALID_COMMAND":
            reply = end.message
        elif end.kind == "error":
            raise DshError(f"{end.code}: {end.message}", end.code)
        elif end.kind in ("blocked", "limit"):
            reply = f"The turn was stopped: {end.message}"
        if reply:
            self._send(updates.said(f"\n\n{fenced(reply)}\n"))
        return {"stopReason": _STOP_REASONS.get(end.kind, "end_turn")}

    async def approve(self, request: Request) -> Answer | None:
        options = [{"optionId": "once", "kind": "allow_once", "name": "Allow"}]
        if request.rule:
            name = f"Always allow {request.rule}"
            options.append({"optionId": "always", "kind": "allow_always", "name": name})
        options.append({"optionId": "rejected", "kind": "reject_once", "name": "Reject"})
        call = {"toolCallId": updates.call_id(request.call.agent, request.call.id)}
        asked = {"toolCall": call | calls.asked(request), "options": options}
        try:
            reply = await self.peer.request(
                "session/request_permission", {"sessionId": self.agent.id, **asked}
            )
        except (RpcError, RpcClosed):
            return None
        match reply:
            case {"outcome": {"outcome": "selected", "optionId": "always"}} if request.rule:
                answer = Answer("always")
            case {"outcome": {"outcome": "selected", "optionId": "once"}}:
                answer = Answer("once")
            case _:
                return Answer("rejected")
        self._send({"sessionUpdate": "tool_call_update", **call, "status": "in_progress"})
        return answer

    async def ask(self, questions: Sequence[Question]) -> Sequence[UserAnswer] | None:
        asked = {"sessionId": self.agent.id, **forms.form_of(questions)}
        try:
            return forms.answers_in(await self.peer.request("elicitation/create", asked), questions)
        except (RpcError, RpcClosed):
            return None

    def tell_commands(self) -> None:
        commands = self.ctx.get(Commands)
        listed = [
            {"name": command.name, "description": command.description}
            | ({"input": {"hint": command.hint}} if command.hint else {})
            for command in (commands.available(self.agent).values() if commands else ())
        ]
        self._tell("available_commands_update", {"availableCommands": listed})

    def tell_usage(self) -> None:
        if meter := self.ctx.get(Meter):
            (used, size), dollars = meter.window(self.agent), meter.run(self.agent).cost
            cost = {} if dollars is None else {"cost": {"amount": dollars, "currency": "USD"}}
            self._tell("usage_update", {"used": used, "size": size, **cost})

    def _tell_settings(self) -> None:
        state = settings.settings(self.agent)
        self._tell("config_option_update", {"configOptions": state["configOptions"]})
        if modes := state.get("modes"):
            self._tell("current_mode_update", {"currentModeId": modes["currentModeId"]})

    def _tell(self, kind: str, state: Json) -> None:
        """Unless the editor knows it already."""
        if self._told.get(kind) != state:
            self._told[kind] = state
            self._send({"sessionUpdate": kind, **state})

    def _send(self, update: Json) -> None:
        self.peer.notify("session/update", {"sessionId": self.agent.id, "update": update})
