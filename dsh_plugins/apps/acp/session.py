"""A session that an editor shows."""

from collections.abc import Sequence
from functools import partial

from dsh_hookspecs import Json
from dsh_hookspecs.approval import Answer, Request
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.conversations import Conversation
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import Boundary, CallItem, Notice, Update
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.questions import Question, UserAnswer
from dsh_plugins.apps.acp import calls, forms, settings, sign_in, updates
from dsh_plugins.apps.fences import fenced
from dsh_plugins.apps.rpc.content import command_of, message_of
from dsh_plugins.apps.rpc.server import ClientSession
from dsh_plugins.kit import Agent, Context, Message
from dsh_plugins.kit.jsonrpc import Peer, RpcClosed, RpcError
from dsh_plugins.kit.slash_commands import split_command

_STOP_REASONS = {"max-tokens": "max_tokens", "limit": "max_turn_requests", "aborted": "cancelled"}
_REFUSED_NOTE = (
    "[The provider refused a request here, so it is left out with all that followed."
    " Files may have changed meanwhile.]"
)


class EditorSession(ClientSession):
    def __init__(
        self, ctx: Context, peer: Peer, conversation: Conversation, spent: float | None
    ) -> None:
        super().__init__(ctx, peer, conversation)
        self._spent_before = spent
        """What earlier runs of the session cost, since the protocol reports the total."""
        self._told: dict[str, Json] = {}
        self._told_held: set[str] = set()
        conversation.watch(self._show)

    async def greet(self) -> None:
        self._tell_commands()
        self._tell_held()

    def replay(self) -> None:
        """Show the history, with the starts and ends of its items in their original order."""
        history = list(self.conversation.transcript.active_items())
        moments = [(item.seq, Update("began", item)) for item in history]
        moments += [(item.last_seq, Update("ended", item)) for item in history]
        for _, update in sorted(moments, key=lambda moment: moment[0]):
            self._show(self.agent, update, replay=True)

    def _show(self, agent: Agent, update: Update, *, replay: bool = False) -> None:
        match update.item:
            case CallItem() as call:
                if news := calls.update_of(agent, call, update.phase):
                    self._send(news)
            case _ if agent is not self.agent:
                pass
            case Boundary(kind="step_end"):
                self._tell_usage()
            case Notice(payload=payload) if isinstance(payload, settings.CHANGED_BY) and not replay:
                self._tell_settings()
            case _:
                for news in updates.of_item(update, replay=replay):
                    self._send(news)

    async def prompt(self, blocks: Sequence[Json]) -> Json:
        is_command = bool(blocks and split_command(str(blocks[0].get("text"))))
        message = partial(command_of if is_command else message_of, self.agent, blocks)
        summary = await self.conversation.run(message, command=is_command)
        self._tell_commands()
        self._tell_usage()
        self._tell_held()
        end, reply = summary.end, summary.answer if summary.from_command else ""
        if end.code == "INVALID_COMMAND":
            reply = end.message
        elif end.code in ("AUTH", "MISSING_CREDENTIAL"):
            raise sign_in.auth_required(end.message, end.code)
        elif end.kind == "error" and end.code == "REFUSED":
            self._send(updates.said(f"\n\n{fenced(end.message)}\n"))
            self._forget_prompt(is_command=is_command)
            return {"stopReason": "refusal"}
        elif end.kind == "error":
            raise DshError(f"{end.code}: {end.message}", end.code)
        elif end.kind in ("blocked", "limit"):
            reply = f"The turn was stopped: {end.message}"
        if reply:
            self._send(updates.said(f"\n\n{fenced(reply)}\n"))
        return {"stopReason": _STOP_REASONS.get(end.kind, "end_turn")}

    def _forget_prompt(self, *, is_command: bool) -> None:
        """Take a refused prompt and all that followed out of the history, as editors expect."""
        history = list(self.agent.session.history)
        prompts = [message for message in history if message.source == "user"]
        if prompts and self.agent.status == "idle":
            if is_command and history[history.index(prompts[-1]) - 1] in prompts[:-1]:
                prompts.pop()  # its attachments went just before it, and may be what was refused
            note = Message.user(_REFUSED_NOTE, "nudge")
            self.agent.session.append_message(note, replaces=[prompts[-1].id, history[-1].id])

    async def approve(self, request: Request) -> Answer | None:
        options = [{"optionId": "once", "kind": "allow_once", "name": "Allow"}]
        if request.rule:
            name = f"Always allow {request.rule}"
            options.append({"optionId": "always", "kind": "allow_always", "name": name})
        options.append({"optionId": "rejected", "kind": "reject_once", "name": "Reject"})
        call = calls.call_id(request.call.agent, request.call.id)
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

    def _tell_held(self) -> None:
        for message, _, is_held in self.conversation.queued:
            if is_held and message.id not in self._told_held:
                self._told_held.add(message.id)
                note = "This queued message is kept, and goes before your next one:"
                self._send(updates.said(f"\n\n*{note}*\n\n{fenced(message.text)}\n"))

    def _tell_commands(self) -> None:
        commands = self.ctx.get(Commands)
        listed = [
            {"name": command.name, "description": command.description}
            | ({"input": {"hint": command.hint}} if command.hint else {})
            for command in (commands.available(self.agent).values() if commands else ())
        ]
        self._tell("available_commands_update", {"availableCommands": listed})

    def _tell_usage(self) -> None:
        if meter := self.ctx.get(Meter):
            (used, size), dollars = meter.window(self.agent), meter.run(self.agent).cost
            cost: Json = {}
            if dollars is not None and self._spent_before is not None:
                cost["cost"] = {"amount": self._spent_before + dollars, "currency": "USD"}
            self._tell("usage_update", {"used": used, "size": size, **cost})

    def _tell_settings(self) -> None:
        state = settings.settings(self.agent)
        self._tell("config_option_update", {"configOptions": state["configOptions"]})
        if modes := state.get("modes"):
            self._tell("current_mode_update", {"currentModeId": modes["currentModeId"]})

    def _tell(self, kind: str, state: Json) -> None:
        """Send a state, unless the editor knows it already."""
        if self._told.get(kind) != state:
            self._told[kind] = state
            self._send({"sessionUpdate": kind, **state})

    def _send(self, update: Json) -> None:
        self.peer.notify("session/update", {"sessionId": self.agent.id, "update": update})
