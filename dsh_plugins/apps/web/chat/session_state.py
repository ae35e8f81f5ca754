"""Sends a page its session's title, status, choices, todos, background work and usage."""

import contextlib
import os
from collections.abc import Mapping
from typing import get_args
from weakref import WeakKeyDictionary

from dsh_hookspecs import Json, events
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.conversations import Queued
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.items import CommandItem, MessageItem
from dsh_hookspecs.jobs import Jobs
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.models import Header, Llm, Models
from dsh_hookspecs.orchestration import Goals
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_hookspecs.subagents import Subagents
from dsh_hookspecs.web import Page, Web
from dsh_hookspecs.worktrees import Worktrees
from dsh_plugins.apps.web.chat.tally import Tally
from dsh_plugins.apps.web.records.captions import caption, gist, split_attachments
from dsh_plugins.apps.web.session_views import SessionView, SessionViews
from dsh_plugins.kit import Agent, Context, inject, plugin
from dsh_plugins.kit.transcript import Transcript

_TITLE_CHARS = 80


@plugin
class SessionState:
    ctx: Context = inject()
    web: Web = inject()
    session_views: SessionViews = inject()
    sessions: Sessions = inject()
    meter: Meter = inject()
    llm: Llm = inject()

    def apply(self, ctx: Context) -> None:
        self._tallies = WeakKeyDictionary[SessionView, Tally]()
        self._labels = WeakKeyDictionary[SessionView, str]()
        self.web.publish("session/state", self._state)

    def _state(self, page: Page) -> Json | None:
        if page.session is None:
            return None
        views = self.session_views
        view, agent = views.view(page.session), views.agents.live.get(page.session)
        info, transcript = view.info, view.transcript
        elsewhere = agent is None and self.sessions.in_use(info)
        read_only = _why_read_only(info, elsewhere)
        tally = self._tallies.setdefault(view, Tally(self.meter, self.llm, self.sessions))
        usage = tally.totals(view, agent)
        mode, todos = transcript.last(events.ModeSelected), transcript.last(events.TodosWritten)
        is_used = transcript.turn or any(isinstance(i, CommandItem) for i in transcript.items)
        return {
            "id": info.id,
            "title": self._title(view)[:_TITLE_CHARS],
            "cwd": info.cwd,
            "parent": info.parent,
            "origin": info.origin,
            "worktree": self._worktree(info),
            "mode": mode and mode.agent_preset,
            "status": "running" if elsewhere and transcript.in_turn else views.status(info.id),
            "readOnly": read_only,
            "blank": not is_used,
            "cursor": view.cursor,
            "choices": self._choices(transcript, tally.header, agent),
            "todos": todos.todos if todos else [],
            "goal": self._goal(transcript, agent),
            "usage": usage,
            "queue": [] if read_only else self._queue(view),
            **self._work(agent, tally),
        }

    def _worktree(self, info: SessionInfo) -> Json | None:
        worktrees = self.ctx.get(Worktrees)
        worktree = worktrees.of(info.cwd) if worktrees and os.path.isdir(info.cwd) else None
        return worktree._asdict() if worktree else None

    def _title(self, view: SessionView) -> str:
        """Name a subagent's session by the label that its parent gave it."""
        info = view.info
        if info.origin != "subagent" or not info.parent:
            return _title(view.transcript)
        if view not in self._labels:
            self._labels[view] = _label(self.sessions, info.parent, info.id)
        return self._labels[view] or _title(view.transcript)

    def _choices(self, transcript: Transcript, header: Header | None, agent: Agent | None) -> Json:
        """Ask the services about a live agent's choices, and read any other's from the log."""
        plan = transcript.last(events.PlanMode)
        choices: Json = {"plan": bool(plan and plan.active)}
        if agent is None and (chosen := transcript.last(events.ModelSelected)):
            name = f"{chosen.provider}/{chosen.model}"
            choices |= {"model": name, "effort": chosen.reasoning_effort}
        elif models := self.ctx.get(Models):
            last_used = header.config if header else models.default
            config = models.current(agent) if agent else last_used
            choices |= {"model": config.name, "effort": config.reasoning_effort}
        if permission := self.ctx.get(Permission):
            choices["permission"] = (
                permission.preset(agent)
                if agent
                else self._preset_on_resume(transcript, permission)
            )
        return choices

    def _preset_on_resume(self, transcript: Transcript, permission: Permission) -> Mode:
        """Return the preset for the next message. A resumed session gets at most the default."""
        if self.session_views.flags.get("permission") == "read-only":
            return "read-only"
        logged = transcript.last(events.PresetChosen)
        presets = permission.default, logged.preset if logged else permission.default
        return min(presets, key=get_args(Mode).index)

    def _goal(self, transcript: Transcript, agent: Agent | None) -> Mapping[str, object] | None:
        goal = change.goal if (change := transcript.last(events.GoalChanged)) else None
        goals = self.ctx.get(Goals)
        is_pursued = agent and goals and goals.armed(agent)
        if goal and goal["phase"] == "active" and not is_pursued:
            return {**goal, "phase": "paused"}
        return goal

    def _queue(self, view: SessionView) -> list[Json]:
        """List the waiting messages. Those of a session that is not open are all held."""
        conversation = self.session_views.conversations.live.get(view.info.id)
        own = (e for e in view.transcript.waiting.entries if e.seq >= view.info.seed_length)
        stored = [Queued(entry.message, entry.target == "next-step", held=True) for entry in own]
        stored.sort(key=lambda entry: not entry.steering)
        return [
            {"id": message.id, "text": split_attachments(message)[0], "gist": gist(message)}
            | {"steering": steering, "held": held}
            for message, steering, held in (conversation.queued if conversation else stored)
        ]

    def _work(self, agent: Agent | None, tally: Tally) -> Json:
        if agent is None:
            return {"jobs": [], "children": []}
        jobs, subagents = self.ctx.get(Jobs), self.ctx.get(Subagents)
        return {
            "jobs": [
                {"id": job.id, "label": job.label, "status": job.status, "outcome": job.outcome}
                for job in (jobs.list(agent) if jobs else ())
            ],
            "children": self._family(subagents, agent, tally) if subagents else [],
        }

    def _family(self, subagents: Subagents, parent: Agent, tally: Tally) -> list[Json]:
        """List an agent's subagents, each with those that it has started while it runs."""
        return [
            {"id": c.id, "label": c.label, "status": c.status, "session": c.session_id}
            | {"tokens": tally.tokens_of(c.session_id)}
            | {"children": self._family(subagents, c.agent, tally) if c.agent else []}
            for c in subagents.children(parent)
        ]


def _title(transcript: Transcript) -> str:
    if named := transcript.last(events.TitleSet):
        return named.title
    for item in transcript.items:
        if isinstance(item, MessageItem) and item.message.source in ("user", "parent"):
            return caption(item, "").summary
    change = transcript.last(events.GoalChanged)
    return change.goal["objective"] if change and change.goal else ""


def _label(sessions: Sessions, parent: str, child: str) -> str:
    labels = {}
    with contextlib.suppress(SessionError):  # the parent of a fork's subagent may be deleted
        for event in sessions.read(sessions.find(parent)):
            if began := event.read(events.SubagentStarted):
                labels[began.id] = began.label
            if (named := began or event.read(events.SubagentEnded)) and named.session_id == child:
                return labels.get(named.id, "")
    return ""


def _why_read_only(info: SessionInfo, is_open_elsewhere: bool) -> str | None:
    if info.origin == "subagent":
        return "subagent"
    if is_open_elsewhere:
        return "elsewhere"
    return None if os.path.isdir(info.cwd) else "folderless"
