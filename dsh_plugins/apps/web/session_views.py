"""The service `session_views`: the sessions that pages show, each read from its log.

Showing a session only reads its log, so a page can follow one that another process runs.
Its conversation is opened, and its log locked, when the user first acts in it.
"""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Annotated, cast
from weakref import WeakKeyDictionary

import attrs
import trio

from dsh_hookspecs import Json
from dsh_hookspecs.agents import AgentOptions, Agents, Choices
from dsh_hookspecs.checks import Check, NonNegativeInt, NonNegativeNumber
from dsh_hookspecs.conversations import Conversation, Conversations
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.items import Boundary, CallItem, Item, SubagentItem, Update
from dsh_hookspecs.models import EFFORTS
from dsh_hookspecs.schedules import Schedules
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_hookspecs.tools import Action, Tools
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web.records.contents import ContentFile
from dsh_plugins.kit import Agent, Context, Service, ToolCall, hookimpl, inject, plugin
from dsh_plugins.kit.flags import choices_of
from dsh_plugins.kit.transcript import Describe, Transcript

_SWEEP_SECONDS = 2
_VIEW_SECONDS = 10
_EFFORTS = ("default", *EFFORTS)


@attrs.frozen
class Pickers:
    """What the pickers of a page are set to."""

    model: str | None = None
    effort: Annotated[str, Check(_EFFORTS.__contains__, " or ".join(_EFFORTS))] | None = None
    permission: Mode | None = None
    mode: str | None = None
    plan: bool | None = None
    worktree: bool | None = None

    def choices(self) -> Choices:
        values = attrs.asdict(self)
        values["reasoning_effort"] = values.pop("effort")
        return cast("Choices", {name: value for name, value in values.items() if value is not None})


class SessionView:
    """A transcript that follows a log, and remembers in what order its items changed."""

    def __init__(self, sessions: Sessions, info: SessionInfo, describe: Describe) -> None:
        self.info, self.transcript = info, Transcript(describe=describe)
        self.cursor = time.time_ns() // 1000
        """Counts changes. It starts above any cursor that a page has from an earlier view."""
        self.contents = ContentFile()
        """Finished calls and replies are empty in the transcript. Use `contents.restored`."""
        self._sessions, self._read_new = sessions, sessions.follow(info)
        self._changed_at: dict[Item, int] = {}

    def catch_up(self) -> None:
        self._read()
        is_working = self.transcript.in_turn or self.transcript.running()
        # The writer may have logged its last events and left since the read above.
        if is_working and not self._sessions.in_use(self.info) and not self._read():
            self.record(self.transcript.mark_crashed())

    def _read(self) -> bool:
        has_grown = False
        for event in self._read_new():
            self.record(self.transcript.apply(event))
            has_grown = True
        return has_grown

    def record(self, updates: Iterable[Update]) -> None:
        for phase, item, deltas in updates:
            if phase == "ended":
                self.contents.move_out(item)
            if not (deltas or isinstance(item, Boundary)):  # a growing reply has its own topic
                self.cursor += 1
                self._changed_at.pop(item, None)
                self._changed_at[item] = self.cursor

    def since(self, cursor: int) -> list[Item]:
        """Return the items that are new or have changed, in the order of the log."""
        changed = takewhile(lambda i: self._changed_at[i] > cursor, reversed(self._changed_at))
        return sorted(changed, key=lambda item: item.seq)

    def backwards(self, before: int) -> Iterator[Item]:
        items = self.transcript.items
        return (items[index] for index in reversed(range(self.transcript.index(before))))

    def item_at(self, seq: int) -> Item | None:
        """Return the item that an event begins or ends, or else the next item."""
        index = self.transcript.index(seq)
        following = next(iter(self.transcript.items[index : index + 1]), None)
        if following and following.seq == seq:
            return following
        return next((item for item in self.backwards(seq) if item.last_seq == seq), following)


@plugin
class SessionViews(Service):
    name = "session_views"
    ctx: Context = inject()
    web: Web = inject()
    agents: Agents = inject()
    conversations: Conversations = inject()
    sessions: Sessions = inject()
    tools: Tools = inject()
    idle_seconds: NonNegativeNumber = 900
    """An idle session that no page has shown for this long is closed, so others can open it."""
    max_idle: NonNegativeInt = 6
    """If more sessions than this are idle, those that were shown longest ago are closed sooner."""
    flags: Choices = attrs.field(factory=Choices, init=False)
    """The flags of the command line, which are the first choices of each new session."""
    waiting: Counter[str] = attrs.field(factory=Counter, init=False)
    """For each session, how many of its requests the user has yet to answer."""

    def apply(self, ctx: Context) -> None:
        self._views: dict[str, SessionView] = {}
        self._used_at: dict[str, float] = {}
        self._outputs = WeakKeyDictionary[Agent, dict[str, str]]()
        """What each call of an agent's current step has printed, for a view that is made later."""
        for hook in ("session_event", "agent_status", "session_disposed"):
            ctx.on(hook, lambda: self.web.refresh())
        ctx.spawn(self._sweep)

    @hookimpl
    async def cli_parsed(self, args: Namespace) -> None:
        self.flags = choices_of(args)

    @hookimpl
    async def agent_pre_step(self, agent: Agent) -> None:
        self._outputs.pop(agent, None)

    @hookimpl
    def tools_progress(self, call: ToolCall, output: str) -> None:
        self._outputs.setdefault(call.agent, {})[call.id] = output
        if view := self._views.get(call.agent.id):
            view.catch_up()
            view.record(view.transcript.show_output(call.id, output))
            self.web.refresh()

    def view(self, id: str) -> SessionView:
        def describe(name: str, arguments: Json) -> Action:
            return self.tools.describe(name, arguments, self.agents.live.get(id))

        if is_new := id not in self._views:
            self._views[id] = SessionView(self.sessions, self.sessions.find(id), describe)
        view, self._used_at[id] = self._views[id], trio.current_time()
        view.catch_up()
        if is_new and (agent := self.agents.live.get(id)):
            for call_id, output in self._outputs.get(agent, {}).items():
                view.record(view.transcript.show_output(call_id, output))
        for item in view.transcript.running():
            if isinstance(item, SubagentItem):
                view.record(self._follow_subagent(item))
        return view

    def _follow_subagent(self, item: SubagentItem) -> Iterator[Update]:
        if (id := item.began.session_id) and id in self.agents.live:
            child = self.view(id)
            latest_first = reversed(child.transcript.items)
            call = next((call for call in latest_first if isinstance(call, CallItem)), None)
            is_new = call and not (item.activity and item.activity.seq == call.seq)
            if call and is_new and call.start >= item.start:
                item.activity = child.contents.restored(call)
                yield Update("changed", item)

    def status(self, id: str) -> str:
        agent = self.agents.live.get(id)
        return "waiting" if self.waiting[id] else agent.status if agent else "idle"

    async def start(self, cwd: str, chosen: Choices) -> Conversation:
        conversation = await self.conversations.open(AgentOptions(cwd, choices=self.flags | chosen))
        self._used_at[conversation.id] = trio.current_time()
        return conversation

    async def resume(self, id: str, chosen: Choices | None = None) -> Conversation:
        self._used_at[id] = trio.current_time()
        return await self.conversations.resume(id, self.flags, chosen)

    async def close(self, id: str) -> None:
        self._views.pop(id, None)
        self._used_at.pop(id, None)
        if conversation := self.conversations.live.get(id):
            await conversation.close()

    async def _sweep(self) -> None:
        while True:
            await trio.sleep(_SWEEP_SECONDS)
            idle, live, schedules = 0, self.conversations.live, self.ctx.get(Schedules)
            for id in live:  # a schedule or a plugin may have opened it
                self._used_at.setdefault(id, trio.current_time())
            for id in sorted(self._used_at, key=self._used_at.__getitem__, reverse=True):
                unused_for = trio.current_time() - self._used_at.get(id, trio.current_time())
                if unused_for > _VIEW_SECONDS:
                    self._views.pop(id, None)
                if id in live and live[id].busy:
                    continue
                # Opening it again for each run would also give it a new budget each time.
                own = schedules.of(live[id].agent) if schedules and id in live else ()
                if any(not schedule["stopped"] for schedule in own):
                    continue
                idle += id in live
                limit = 0 if id in live and idle > self.max_idle else self.idle_seconds
                if unused_for > max(limit, _SWEEP_SECONDS):
                    await self.close(id)
