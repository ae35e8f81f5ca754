"""The routes for what the user does in a session, such as sending, stopping and rewinding."""

import re
from collections.abc import Sequence
from typing import Literal

import attrs

from dsh_hookspecs import Json, events
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.conversations import Conversation
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import MessageItem, TurnItem
from dsh_hookspecs.jobs import Job, Jobs
from dsh_hookspecs.messages import Block, TextBlock
from dsh_hookspecs.models import Models
from dsh_hookspecs.orchestration import Goals, Plan
from dsh_hookspecs.schedules import Schedules
from dsh_hookspecs.session_query import Checkpoints, SessionQuery
from dsh_hookspecs.sessions import Session
from dsh_hookspecs.subagents import Subagents
from dsh_hookspecs.web import Web
from dsh_plugins.apps.attachments import check_model
from dsh_plugins.apps.web.chat import uploads
from dsh_plugins.apps.web.chat.mentions import mentioned_sessions
from dsh_plugins.apps.web.chat.refusals import refused_messages
from dsh_plugins.apps.web.records.captions import split_attachments
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import Pickers, SessionViews
from dsh_plugins.kit import Agent, Context, Message, hookimpl, inject, plugin
from dsh_plugins.kit.slash_commands import split_command

_ADVICE_TO_FORCE = re.compile(r" \(force it[^)]*\)$")
"""The page has no way to take back a change that is not the agent's."""


@plugin
class Actions:
    ctx: Context = inject()
    web: Web = inject()
    session_views: SessionViews = inject()

    def apply(self, ctx: Context) -> None:
        self._refused: dict[str | None, list[Json]] = {}
        self.web.publish("session/refused", lambda page: self._refused.pop(page.session, None))
        add_routes(self.web, self)

    @hookimpl
    def session_event(self, event: events.Event, session: Session) -> None:
        """Hand a refused prompt back to one page, since the chat does not show it."""
        if (ended := event.read(events.TurnEnded)) and ended.reason.code == "PROMPT_BLOCKED":
            draft = _as_draft(refused_messages(session), session) | {"seq": event.seq}
            self._refused.setdefault(session.id, []).append(draft)

    async def _agent(self, id: str) -> Agent:
        return (await self.session_views.resume(id)).agent

    @route("POST /sessions/{id}/messages")
    async def _send(
        self,
        id: str,
        text: str,
        files: Sequence[uploads.Upload] = (),
        steer: bool = False,
        time_zone: str | None = None,
    ) -> Json:
        if time_zone and (schedules := self.ctx.get(Schedules)):
            schedules.time_zone = time_zone
        conversation = await self.session_views.resume(id)
        session = conversation.agent.session
        attached = await uploads.blocks_of(files, session)
        if split_command(text):
            return await _run_command(conversation, text, attached, steer=steer)
        message = _message(text, attached + await mentioned_sessions(self.session_views, text))
        await check_model(conversation.agent, message)
        conversation.send(message, steer=steer)
        return {}

    @route("DELETE /sessions/{id}/unused")
    async def _drop_unused(self, id: str) -> None:
        """Close a session whose first message was refused, which deletes it if it is empty."""
        if (
            conversation := self.session_views.conversations.live.get(id)
        ) and not conversation.busy:
            await self.session_views.close(id)

    @route("POST /sessions/{id}/resend")
    async def _resend(self, id: str, seq: int, text: str, pickers: Pickers) -> Json:
        """Send a message in other words, in a fork that ends before it."""
        views, view = self.session_views, self.session_views.view(id)
        if not isinstance(item := view.item_at(seq), MessageItem) or item.kind != "user":
            raise DshError("this session has no such message.", "NOT_FOUND")
        message = _reworded(item.message, text)
        ends = (end for end in view.backwards(seq) if isinstance(end, TurnItem))
        if last := next((end for end in ends if not end.rewound), None):
            fork = self.ctx.require(SessionQuery).fork(id, last.turn)
            conversation = await views.resume(fork.id, pickers.choices())
        else:
            conversation = await views.start(view.info.cwd, pickers.choices() | {"worktree": False})
        if saved := view.transcript.last(events.UploadsSaved):
            uploads.let_read(conversation.agent.session, saved.folders)
        conversation.send(message)
        return {"id": conversation.id}

    @route("POST /sessions/{id}/queue/{message}")
    async def _edit_queued(
        self, id: str, message: str, text: str | None = None, steer: bool | None = None
    ) -> None:
        """Give a waiting message another text or, without one, withdraw it."""
        conversation = await self.session_views.resume(id)
        old = next((q.message for q in conversation.queued if q.message.id == message), None)
        new = _reworded(old, text) if old and text is not None else None
        conversation.edit(message, new, steer=steer)
        self.web.refresh()

    @route("POST /sessions/{id}/release")
    async def _release(self, id: str) -> None:
        (await self.session_views.resume(id)).release()

    @route("POST /sessions/{id}/stop")
    async def _stop(self, id: str) -> None:
        (await self.session_views.resume(id)).interrupt()

    @route("GET /sessions/{id}/rewind")
    async def _preview(self, id: str, turn: int = 0) -> Json:
        """Say what a rewind to before a turn would do or, without one, what an undo would."""
        checkpoints, session = self.ctx.require(Checkpoints), (await self._agent(id)).session
        preview = await checkpoints.preview(session, turn or None, undo=not turn)
        changes = [change._asdict() for change in preview.changes]
        left = [_ADVICE_TO_FORCE.sub("", sentence) for sentence in preview.left]
        doubts = {"conflicts": preview.conflicts, "assumed": preview.assumed}
        return {"changes": changes, "left": left} | doubts

    @route("POST /sessions/{id}/rewind")
    async def _rewind(
        self, id: str, turn: int = 0, force: Sequence[str] = (), keep: Sequence[str] = ()
    ) -> Json:
        checkpoints, session = self.ctx.require(Checkpoints), (await self._agent(id)).session
        items = self.session_views.view(id).transcript.active_items()
        said = [
            i for i in items if isinstance(i, MessageItem) and (i.kind, i.turn) == ("user", turn)
        ]
        if turn:
            rewound = await checkpoints.rewind(session, turn, force=force, keep=keep)
        else:
            rewound = await checkpoints.undo(session, force=force, keep=keep)
        message = _as_draft([item.message for item in said], session)
        return {"restored": rewound.restored, "keptIn": rewound.kept_in, "message": message}

    @route("POST /sessions/{id}/rating")
    async def _rate(
        self, id: str, turn: int, rating: Literal["up", "down"] | None = None, note: str = ""
    ) -> None:
        (await self._agent(id)).session.log(events.TurnRated(turn=turn, rating=rating, note=note))

    @route("POST /sessions/{id}/choices")
    async def _choose(self, id: str, pickers: Pickers) -> None:
        agent = await self._agent(id)
        if pickers.model or pickers.effort:
            self.ctx.require(Models).select(agent, pickers.model, pickers.effort)
        if pickers.permission:
            self.ctx.require(Permission).choose(agent, pickers.permission)
        if pickers.plan is not None:
            self.ctx.require(Plan).set(agent, pickers.plan)

    @route("POST /sessions/{id}/goal")
    async def _goal(
        self,
        id: str,
        action: Literal["edit", "pause", "resume", "clear"],
        objective: str | None = None,
    ) -> None:
        goals, agent = self.ctx.require(Goals), await self._agent(id)
        if action == "clear":
            goals.clear(agent)
        else:
            goals.update(agent, action, objective=objective)

    @route("POST /sessions/{id}/subagents/{child}")
    async def _steer_subagent(self, id: str, child: str, text: str = "") -> None:
        """Send a subagent a text or, without one, stop it."""
        for subagent in self.ctx.require(Subagents).children(await self._agent(id)):
            if subagent.id == child:
                subagent.send(text) if text else subagent.interrupt()
                return
        raise DshError("this session no longer has that subagent.", "NOT_FOUND")

    async def _job(self, id: str, job: str) -> Job:
        return self.ctx.require(Jobs).get(await self._agent(id), job)

    @route("POST /sessions/{id}/jobs/{job}/kill")
    async def _kill_job(self, id: str, job: str) -> None:
        await (await self._job(id, job)).kill()

    @route("GET /sessions/{id}/jobs/{job}")
    async def _job_output(self, id: str, job: str) -> Json:
        return {"text": (await self._job(id, job)).tail()}

    @route("GET /sessions/{id}/commands")
    async def _commands(self, id: str) -> list[Json]:
        return [
            {"name": command.name, "hint": command.hint, "description": command.description}
            for command in self.ctx.require(Commands).available(await self._agent(id)).values()
        ]


async def _run_command(
    conversation: Conversation, line: str, attached: list[Block], *, steer: bool
) -> Json:
    """Run a slash command. If it queues a message for the model, the files go with that."""
    agent = conversation.agent

    def waiting() -> dict[str, Message]:
        pending = (*agent.inbox.pending("next-step"), *agent.inbox.pending("next-turn"))
        return {m.id: m for m in (*(m for _, m in agent.inbox.held), *pending)}

    await check_model(agent, Message("user", tuple(attached), "user"))
    logged, before = len(agent.session.events), waiting()
    result = await conversation.submit(line, steer=steer)
    added = [message for id, message in waiting().items() if id not in before]
    if attached and added:
        content = (*added[-1].content, *attached)
        agent.inbox.replace(added[-1].id, attrs.evolve(added[-1], content=content))
    files = {"filesUnused": bool(attached and not added)}
    if isinstance(result, Message):
        return files
    if result.failed and len(agent.session.events) == logged:  # the chat cannot show it
        raise DshError(result.text, "UNKNOWN_COMMAND")
    return files | {"open": result.open_session, "ran": not result.failed}


def _as_draft(messages: Sequence[Message], session: Session) -> Json:
    return {
        "text": "\n\n".join(split_attachments(message)[0] for message in messages),
        "files": [file for message in messages for file in uploads.files_of(message, session)],
    }


def _message(text: str, attached: list[Block]) -> Message:
    blocks = (TextBlock(text), *attached) if text.strip() else tuple(attached)
    if not blocks:
        raise DshError("the message is empty.", "INVALID_REQUEST")
    return Message("user", blocks, "user")


def _reworded(message: Message, text: str) -> Message:
    """Make a new message with other words and the same attachments."""
    return _message(text, split_attachments(message)[1])
