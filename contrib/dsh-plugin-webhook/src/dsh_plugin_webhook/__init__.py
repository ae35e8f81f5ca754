"""When a task ends, has the model sum it up, and posts that to WeCom, Slack or any URL."""

import html
import re
from collections.abc import Callable
from typing import Literal

import trio

from dsh_hookspecs import Json, events
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.http import Http
from dsh_hookspecs.models import Credentials, Header, Llm, Request
from dsh_plugins.kit import Agent, Context, Message, hookimpl, inject, json, plugin
from dsh_plugins.kit.history import Messages
from dsh_plugins.kit.http import host_of, request

_ASK = "Sum up this task for a team chat in three sentences at most, in the language of the task."
_FORMATS = {"qyapi.weixin.qq.com": "wecom", "hooks.slack.com": "slack"}


@plugin
class Webhook:
    ctx: Context = inject()
    llm: Llm = inject()
    http: Http = inject()
    credentials: Credentials = inject()
    url: str = ""
    """Where to post. It is a secret, so write `${env.WEBHOOK_URL}`."""
    format: Literal["wecom", "slack", "json"] | None = None
    """By default the address decides."""

    @hookimpl
    def agent_status(self, agent: Agent) -> None:
        if self.url and agent.status == "idle" and not agent.options.parent:
            self.ctx.spawn(self._report, agent, agent.hold())  # or a headless run would exit first

    async def _report(self, agent: Agent, release: Callable[[], object]) -> None:
        try:
            ended = agent.session.last(events.TurnEnded)
            if ended and (outcome := ended.reason.kind) != "aborted":
                with trio.fail_after(60):
                    text = self.credentials.redact(await self._summary(agent, outcome))
                    await self._post(self._payload(text, outcome, agent.id))
        except (DshError, trio.TooSlowError) as error:
            self.ctx.notice(f"the webhook was not posted: {str(error) or 'it took over 60 s.'}")
        finally:
            release()

    async def _summary(self, agent: Agent, outcome: str) -> str:
        session = agent.session
        if session.header is None or outcome != "completed":  # a limit must not be spent past
            return f"The task ended early: {outcome}."
        task = next((m.text for m in reversed([*session.history]) if m.source == "user"), "")
        ask = f"{_ASK}\n\nTask:\n{task[:4000]}\n\nResult:\n{agent.answer[-8000:]}"
        history = Messages([Message.user(ask, "webhook")])
        reply = await self.llm.stream(
            Request(session, Header(session.header.config), history, "webhook")
        )
        return reply.message.text

    def _payload(self, text: str, outcome: str, session: str) -> Json:
        guess = next((name for host, name in _FORMATS.items() if f"//{host}/" in self.url), None)
        match self.format or guess:
            case "wecom":  # it takes 2,048 bytes, and <@name> would call a person
                content = text.replace("<@", "< @").encode()[:2048].decode(errors="ignore")
                return {"msgtype": "text", "text": {"content": content}}
            case "slack":  # or <!channel> would call everyone
                return {"text": html.escape(text, quote=False)}
        return {"text": text, "outcome": outcome, "session": session}

    async def _post(self, payload: Json) -> None:
        headers = {"content-type": "application/json"}
        async with request(self.http, "POST", self.url, headers, json.dumps(payload)) as response:
            body = await response.read(1000)
        # WeCom refuses with status 200.
        if response.status >= 300 or re.search(rb'"errcode"\s*:\s*-?[1-9]', body):
            said = body[:200].decode(errors="replace")
            raise DshError(f"{host_of(self.url)} answered {response.status}: {said}")
