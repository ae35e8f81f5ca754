"""What the user does in a session. Each is a call to the agent, or to the service that owns it."""

from typing import get_args

from starlette.requests import Request

from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.messages import Block, TextBlock
from dsh_hookspecs.web import Web
from dsh_plugins.apps.attachments import check_model
from dsh_plugins.apps.web.chat import uploads
from dsh_plugins.apps.web.chat.mentions import mentioned_sessions
from dsh_plugins.apps.web.desk import Desk, choices_in
from dsh_plugins.apps.web.records.captions import split_attachments
from dsh_plugins.apps.web.server.exchange import Fields
from dsh_plugins.kit import Agent, Context, Message, inject, plugin

_EMPTY = "the message is empty."


@plugin
class Actions:
    ctx: Context = inject()
    web: Web = inject()
    web_desk: Desk = inject()

    def apply(self, ctx: Context) -> None:
        for method, path, handler in [
            ("POST", "messages", self._send),
            ("POST", "resend", self._resend),
            ("POST", "queue/{message}", self._requeue),
            ("POST", "stop", self._stop),
            ("POST", "rewind", self._rewind),
            ("POST", "rating", self._rate),
            ("POST", "choices", self._choose),
            ("POST", "goal", self._goal),
            ("POST", "subagents/{child}", self._direct_child),
            ("POST", "jobs/{job}/kill", self._kill_job),
            ("GET", "jobs/{job}", self._job_output),
            ("GET", "commands", self._commands),
        ]:
            self.web.route(method, "/sessions/{id}/" + path, handler)

    async def _send(self, request: Request) -> Json:
        fields = await Fields.of(request)
        text, files = fields.need("text", str), fields.get("files", list) or []
        if not (text.strip() or files):
            raise DshError(_EMPTY, "INVALID_REQUEST")
        agent, commands = await self.web_desk.agent_of(request), self.ctx.get(Commands)
        logged = len(agent.session.events)
        if commands and not files and (result := await commands.run(agent, text)):
            if result.failed and len(agent.session.events) == logged:  # the chat cannot show it
                raise DshError(result.text, "UNKNOWN_COMMAND")
            return {"open": result.open_session, "ran": not result.failed}
        attached = await uploads.blocks_of(files, agent.session)
        attached += await mentioned_sessions(self.web_desk, text)
        message = _message(text, attached)
        await check_model(agent, message)
        _deliver(agent, message, fields.get("steer", bool))
        return {}

    async def _resend(self, request: Request) -> Json:
        """In a fork that ends before the message, and with the choices as they are now."""
        fields, desk = await Fields.of(request), self.web_desk
        transcript, seq = desk.transcript(request.path_params["id"]), fields.need("seq", int)
        if (record := transcript.holding(seq)) is None or record.kind != "user":
            raise DshError("there is no such message.", "NOT_FOUND")
        message = _reworded(decode_message(record.event.data["message"]), fields.need("text", str))
        ends = (r for r in transcript.backwards(seq) if r.kind == "turn")
        if last := next((r for r in ends if r.seq not in transcript.rewound), None):
            fork = desk.need("session_query").fork(transcript.info.id, last.turn)
            agent = await desk.agent(fork.id, choices_in(fields))
        else:
            agent = await desk.start(transcript.info.cwd, choices_in(fields))
        uploads.let_read(agent.session, transcript.latest.get(uploads.SAVED, {}).get("folders", ()))
        agent.followup(message)
        return {"id": agent.id}

    async def _requeue(self, request: Request) -> None:
        """Take a waiting message out and, if it comes with a text, put it in again."""
        fields, agent = await Fields.of(request), await self.web_desk.agent_of(request)
        text, steers = fields.get("text", str), fields.get("steer", bool)
        message = next((m for m in _waiting(agent) if m.id == request.path_params["message"]), None)
        if message is None:
            raise DshError("the agent has taken this message already.", "NOT_FOUND")
        changed = None if text is None else _reworded(message, text)
        agent.inbox.discard(message.id)
        if changed:
            _deliver(agent, changed, steers)

    async def _stop(self, request: Request) -> Json:
        """What was waiting is dropped, and goes back into the message box."""
        agent = await self.web_desk.agent_of(request)
        waiting = _waiting(agent)
        agent.cancel()
        unsent = [split_attachments(message) for message in waiting if message.source == "user"]
        files = [uploads.as_file(block) for _, attached in unsent for block in attached]
        return {"texts": [text for text, _ in unsent], "files": [*filter(None, files)]}

    async def _rewind(self, request: Request) -> Json:
        fields, agent = await Fields.of(request), await self.web_desk.agent_of(request)
        checkpoints, force = self.web_desk.need("checkpoints"), bool(fields.get("force", bool))
        if (turn := fields.get("turn", int)) is None:
            rewound = await checkpoints.undo(agent.session, force=force)
        else:
            rewound = await checkpoints.rewind(agent.session, turn, force=force)
        return {"restored": rewound.restored, "left": rewound.left, "keptIn": rewound.kept_in}

    async def _rate(self, request: Request) -> None:
        fields, agent = await Fields.of(request), await self.web_desk.agent_of(request)
        rating = {
            "turn": fields.need("turn", int),
            "rating": fields.one_of("rating", ("up", "down")),
        }
        agent.session.append("feedback/rating", rating | {"note": fields.get("note", str) or ""})

    async def _choose(self, request: Request) -> None:
        fields, agent = await Fields.of(request), await self.web_desk.agent_of(request)
        model, effort = fields.get("model", str), fields.get("effort", str)
        if model or effort:
            self.web_desk.need("models").select(agent, model, effort)
        if preset := fields.one_of("permission", get_args(Mode)):
            self.web_desk.need("permission").choose(agent, preset)
        if (plan := fields.get("plan", bool)) is not None:
            self.web_desk.need("plan").set(agent, plan)

    async def _goal(self, request: Request) -> None:
        fields, agent = await Fields.of(request), await self.web_desk.agent_of(request)
        goals = self.web_desk.need("goals")
        action = fields.one_of("action", ("edit", "pause", "resume", "clear"))
        if action == "clear":
            goals.clear(agent)
        elif action:
            goals.update(agent, action, objective=fields.get("objective", str))

    async def _direct_child(self, request: Request) -> None:
        """Send it a text or, with none, stop it."""
        fields, agent = await Fields.of(request), await self.web_desk.agent_of(request)
        text = fields.get("text", str)
        for child in self.web_desk.need("subagents").children(agent):
            if child.id == request.path_params["child"]:
                child.send(text) if text else child.interrupt()
                return
        raise DshError("this session has no such subagent any more.", "NOT_FOUND")

    async def _kill_job(self, request: Request) -> None:
        agent = await self.web_desk.agent_of(request)
        await self.web_desk.need("jobs").get(agent, request.path_params["job"]).kill()

    async def _job_output(self, request: Request) -> Json:
        agent = await self.web_desk.agent_of(request)
        return {"text": self.web_desk.need("jobs").get(agent, request.path_params["job"]).tail()}

    async def _commands(self, request: Request) -> list[Json]:
        commands = self.web_desk.need("commands").available(await self.web_desk.agent_of(request))
        return [
            {"name": command.name, "hint": command.hint, "description": command.description}
            for command in commands.values()
        ]


def _waiting(agent: Agent) -> list[Message]:
    return [*agent.inbox.pending("next-step"), *agent.inbox.pending("next-turn")]


def _deliver(agent: Agent, message: Message, steers: bool | None) -> None:
    (agent.steer if steers else agent.followup)(message)


def _message(text: str, attached: list[Block]) -> Message:
    blocks = (TextBlock(text), *attached) if text.strip() else tuple(attached)
    if not blocks:
        raise DshError(_EMPTY, "INVALID_REQUEST")
    return Message("user", blocks, "user")


def _reworded(message: Message, text: str) -> Message:
    """A new message with other words and the same attachments."""
    _, attached = split_attachments(message)
    return _message(text, attached)
