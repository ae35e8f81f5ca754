"""Tells a page how its session stands: title, status, choices, todos, background work, usage."""

import os
from weakref import WeakKeyDictionary

from dsh_hookspecs import Json
from dsh_hookspecs.agents import Target
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.jobs import Jobs
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.models import Header, Llm, Models
from dsh_hookspecs.orchestration import Goals
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_hookspecs.subagents import Subagents
from dsh_hookspecs.web import Page, Web
from dsh_plugins.apps.web.chat.tally import Tally
from dsh_plugins.apps.web.desk import Desk
from dsh_plugins.apps.web.records.captions import caption, gist, split_attachments
from dsh_plugins.apps.web.records.transcript import Transcript
from dsh_plugins.kit import Agent, Context, inject, plugin

_QUEUES: tuple[Target, ...] = ("next-step", "next-turn")
_TITLE_CHARS = 80


@plugin
class SessionState:
    ctx: Context = inject()
    web: Web = inject()
    web_desk: Desk = inject()
    sessions: Sessions = inject()
    meter: Meter = inject()
    llm: Llm = inject()

    def apply(self, ctx: Context) -> None:
        self._tallies = WeakKeyDictionary[Transcript, Tally]()
        self.web.publish("session/state", self._state)

    def _state(self, page: Page) -> Json | None:
        if page.session is None:
            return None
        desk = self.web_desk
        transcript, agent = desk.transcript(page.session), desk.agents.live.get(page.session)
        info, latest = transcript.info, transcript.latest
        elsewhere = agent is None and self.sessions.in_use(info)
        tally = self._tallies.setdefault(transcript, Tally(self.ctx))
        usage = tally.totals(transcript, agent)
        return {
            "id": info.id,
            "title": _title(transcript, page),
            "cwd": info.cwd,
            "parent": info.parent,
            "mode": latest.get("agent-preset/selected", {}).get("agentPreset"),
            "status": "running" if elsewhere and transcript.in_turn else desk.status(info.id),
            "readOnly": _why_read_only(info, elsewhere),
            "blank": not (transcript.turn or "command/run" in latest),
            "cursor": transcript.cursor,
            "choices": self._choices(latest, tally.header, agent),
            "todos": latest.get("todo/write", {}).get("todos", []),
            "goal": self._goal(latest, agent),
            "usage": usage,
            **self._work(agent, tally),
        }

    def _choices(self, latest: dict[str, Json], header: Header | None, agent: Agent | None) -> Json:
        """The services know them of a live agent. Of any other, the log has the last word."""
        choices = {"plan": latest.get("plan/mode", {}).get("active", False)}
        if agent is None and (chosen := latest.get("model/selected")):
            name = f"{chosen['provider']}/{chosen['model']}"
            choices |= {"model": name, "effort": chosen.get("reasoningEffort")}
        elif models := self.ctx.get(Models):
            last_used = header.config if header else models.default
            config = models.current(agent) if agent else last_used
            choices |= {"model": config.name, "effort": config.reasoning_effort}
        if permission := self.ctx.get(Permission):
            logged = latest.get("permission/preset", {}).get("preset", permission.default)
            choices["permission"] = permission.preset(agent) if agent else logged
        return choices

    def _goal(self, latest: dict[str, Json], agent: Agent | None) -> Json | None:
        goal: Json | None = latest.get("goal/change", {}).get("goal")
        goals = self.ctx.get(Goals)
        is_pursued = agent and goals and goals.armed(agent)
        if goal and goal["phase"] == "active" and not is_pursued:
            return goal | {"phase": "paused"}
        return goal

    def _work(self, agent: Agent | None, tally: Tally) -> Json:
        if agent is None:
            return {"queue": [], "jobs": [], "children": []}
        jobs, subagents = self.ctx.get(Jobs), self.ctx.get(Subagents)
        return {
            "queue": [
                {
                    "id": message.id,
                    "text": split_attachments(message)[0],
                    "gist": gist(message),
                    "steering": target == "next-step",
                }
                for target in _QUEUES
                for message in agent.inbox.pending(target)
                if message.source == "user"
            ],
            "jobs": [
                {"id": job.id, "label": job.label, "status": job.status, "outcome": job.outcome}
                for job in (jobs.list(agent) if jobs else ())
            ],
            "children": [
                {"id": c.id, "label": c.label, "status": c.status, "session": c.session_id}
                | {"tokens": tally.tokens_of(c.session_id)}
                for c in (subagents.children(agent) if subagents else ())
            ],
        }


def _title(transcript: Transcript, page: Page) -> str:
    latest = transcript.latest
    if "session/title" in latest:
        return str(latest["session/title"]["title"])
    if not page.memory.get("title"):  # a message with images is slow to read
        opening = next((record for record in transcript.records if record.kind == "user"), None)
        goal = latest.get("goal/change", {}).get("goal") or {}
        page.memory["title"] = caption(opening, "").summary if opening else goal.get("objective")
    return str(page.memory["title"] or "")[:_TITLE_CHARS]


def _why_read_only(info: SessionInfo, is_open_elsewhere: bool) -> str | None:
    if info.origin == "subagent":
        return "subagent"
    if is_open_elsewhere:
        return "elsewhere"
    return None if os.path.isdir(info.cwd) else "folderless"
