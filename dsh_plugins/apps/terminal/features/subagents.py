"""A live line for each subagent, and `/agents`, which opens their transcripts."""

import re
from functools import partial
from weakref import WeakKeyDictionary

import trio

from dsh_core.wording import counted
from dsh_hookspecs.agents import Agents
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import CallItem, SubagentItem, Update
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.sessions import Sessions
from dsh_hookspecs.terminal import Option, Terminal, Text
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.text import ACCENT, BOLD, DIM, GOOD
from dsh_plugins.kit import Agent, Context, inject, plugin
from dsh_plugins.kit.transcript import Transcript


@plugin
class SubagentLines:
    terminal: Terminal = inject()
    commands: Commands = inject()
    agents: Agents = inject()
    sessions: Sessions = inject()

    def apply(self, ctx: Context) -> None:
        self._running: dict[SubagentItem, Agent] = {}
        """Each subagent that is working, at any depth, with its parent."""
        self._seen = WeakKeyDictionary[Agent, dict[str, SubagentItem]]()
        self.terminal.panel("subagents", self._panel, order=30)
        self.terminal.watch("subagents", self._follow)
        self.terminal.completions("agents", self._complete)
        about = "Open the transcript of a subagent"
        self.commands.register("agents", self._open, about, "[ID]", fallback=True)

    def _follow(self, parent: Agent, update: Update) -> None:
        if not isinstance(item := update.item, SubagentItem):
            return
        top = self.terminal.conversation.agent
        self._seen.setdefault(top, {})[item.began.id] = item
        if item.end is None:
            self._running[item] = parent
        elif self._running.pop(item, None) is top and item.ended and not item.failed:
            running = self.terminal.conversation.transcript.running()
            # In the foreground, the line of the call tells of the end.
            if not any(isinstance(c, CallItem) and c.action.kind == "delegate" for c in running):
                note = f" has answered · /agents {item.began.id}"
                self.terminal.show([[(GOOD, "✓ "), ("", item.began.label), (DIM, note)]])

    def _panel(self, agent: Agent) -> list[Text]:
        self._running = {item: p for item, p in self._running.items() if p.ctx.loaded}
        if not (children := sorted(self._running, key=_place_in_tree)):
            return []
        heading = [(BOLD, counted(len(children), "subagent")), (DIM, " · /agents opens one")]
        return [heading, *map(partial(self._line, self.terminal.width), children)]

    def _line(self, width: int, item: SubagentItem) -> Text:
        call, cost = item.activity, self._cost(item)
        if call and call.end is None:
            doing = f"{call.name} {call.action.subject}"
        else:
            is_here = item.began.session_id in self.agents.live
            doing = "thinking" if is_here else f"working in {item.began.provider}"
        task = text.fit([("", text.one_line(item.began.label))], width // 2)
        mark = f"{'  ' * len(_place_in_tree(item))}▸ "
        row = [(ACCENT, mark), *task, (DIM, f": {text.one_line(doing)}")]
        return [*text.fit(row, width - len(cost)), (DIM, cost)]

    def _cost(self, item: SubagentItem) -> str:
        child = self.agents.live.get(item.began.session_id or "")
        if not (child and (meter := child.ctx.get(Meter))):
            return ""
        spend = meter.run(child)
        return f" · {spend.tokens:,} tokens" if spend.cost is None else f" · ${spend.cost:.3f}"

    def _children(self) -> dict[str, SubagentItem]:
        """Return the session's own subagents, and those below them that this run has seen."""
        conversation = self.terminal.conversation
        items = conversation.transcript.active_items()
        own = [item for item in items if isinstance(item, SubagentItem)]
        below = [item for id, item in self._seen.get(conversation.agent, {}).items() if "." in id]
        return {item.began.id: item for item in sorted(own + below, key=_place_in_tree)}

    def _complete(self, agent: Agent, earlier: str) -> list[Option]:
        children = {} if earlier else self._children()
        return [Option(id, item.began.label) for id, item in children.items()]

    async def _open(self, agent: Agent, id: str) -> None:
        if not (children := self._children()):
            raise DshError("This session has no subagents.")
        if not id:
            options = [Option(c.began.label, f"{id} · {_state(c)}") for id, c in children.items()]
            if (choice := await self.terminal.choose("Which subagent?", options)) is None:
                return
            id = list(children)[choice]
        if (child := children.get(id)) is None:
            raise DshError(f"There is no subagent {id!r}. /agents lists them.")
        title = f"{id}: {child.began.label}"
        try:
            info = self.sessions.find(child.began.session_id or "")
        except DshError:  # it runs in another program, which keeps its own log
            answer = child.ended.text if child.ended else "It has not answered yet."
            await self.terminal.page(title, [answer])
            return
        if live := self.agents.live.get(info.id):
            await live.session.flush()
        events = await trio.to_thread.run_sync(lambda: list(self.sessions.read(info)))
        transcript = Transcript(events, partial(agent.ctx.tools.describe, agent=agent))
        await self.terminal.page_transcript(title, transcript.active_items())


def _place_in_tree(item: SubagentItem) -> list[int]:
    """Read an id such as `agent-2.1`, the first child of the second subagent."""
    return [int(number) for number in re.findall(r"\d+", item.began.id)]


def _state(item: SubagentItem) -> str:
    return item.ended.reason.kind if item.ended else "running" if item.end is None else "cut off"
