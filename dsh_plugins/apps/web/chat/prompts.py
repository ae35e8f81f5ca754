"""Shows approvals and questions in every page of the session, until the user answers one."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import attrs
import trio

from dsh_hookspecs import Json
from dsh_hookspecs.approval import Answer, Request
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.questions import Question, UserAnswer
from dsh_hookspecs.web import Page, Web
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionViews
from dsh_plugins.apps.web.text.markup import markdown, visible
from dsh_plugins.kit import Agent, Context, hookimpl, inject, plugin
from dsh_plugins.kit.lineage import ancestry

Reply = Answer | Sequence[UserAnswer] | None


class _Prompt(NamedTuple):
    sessions: list[str]
    """The session of the agent that asks, and those of the agents above it."""
    agent: Agent
    shown: Json
    reply: trio.MemorySendChannel[Reply]


@attrs.frozen
class _Choice:
    id: str
    selected: tuple[str, ...]
    custom: str


@plugin
class Prompts:
    web: Web = inject()
    session_views: SessionViews = inject()

    def apply(self, ctx: Context) -> None:
        self._open: dict[str, _Prompt] = {}
        self.web.publish("session/prompts", self._for_page)
        add_routes(self.web, self)
        ctx.registration(self._leave_unanswered)

    @hookimpl(trylast=True)
    async def approval_request(self, request: Request) -> Answer | None:
        shown = {
            "tool": request.call.name,
            "reason": visible(request.reason),
            "kind": request.kind,
            "detail": visible(request.detail),
            "html": markdown(request.detail) if request.kind == "plan" else None,
            "rule": request.rule and visible(request.rule),
            "granted": request.call.granted,
        }
        reply = await self._ask(request.call.agent, shown)
        return reply if isinstance(reply, Answer) else None

    @hookimpl(trylast=True)
    async def user_questions(self, agent: Agent, questions: Sequence[Question]) -> Reply:
        shown = [
            question._asdict() | {"options": [option._asdict() for option in question.options]}
            for question in questions
        ]
        return await self._ask(agent, {"questions": shown})

    async def _ask(self, agent: Agent, shown: Json) -> Reply:
        id, sessions = os.urandom(16).hex(), [asker.id for asker in ancestry(agent)]
        reply, replies = trio.open_memory_channel[Reply](1)
        self._open[id] = _Prompt(
            sessions, agent, shown | {"id": id, "fromChild": len(sessions) > 1}, reply
        )
        self.session_views.waiting.update(sessions)
        self.web.refresh()
        try:
            return await replies.receive()
        finally:
            self._open.pop(id, None)
            self.session_views.waiting -= Counter(sessions)
            self.web.refresh()

    def _for_page(self, page: Page) -> list[Json]:
        return [prompt.shown for prompt in self._open.values() if page.session in prompt.sessions]

    @route("POST /prompts/{id}")
    async def _answer(
        self,
        id: str,
        outcome: Literal["once", "always", "rejected"] | None = None,
        feedback: str = "",
        answers: Sequence[_Choice] | None = None,
    ) -> None:
        if id not in self._open:
            raise DshError("this request has already been answered or withdrawn.", "NOT_FOUND")
        shown = self._open[id].shown
        if "questions" in shown and answers is not None:
            reply: Reply = [UserAnswer(a.id, a.selected, a.custom) for a in answers]
        elif "questions" not in shown and outcome and (outcome != "always" or shown["rule"]):
            reply = Answer(outcome, feedback if outcome == "rejected" else "")
            if outcome != "rejected" and feedback.strip():  # an `Answer` has text only in a refusal
                self._open[id].agent.steer(feedback)
        else:
            raise DshError("that is not one of the possible answers.", "INVALID_REQUEST")
        self._open.pop(id).reply.send_nowait(reply)

    def _leave_unanswered(self) -> None:
        while self._open:
            self._open.popitem()[1].reply.send_nowait(None)
