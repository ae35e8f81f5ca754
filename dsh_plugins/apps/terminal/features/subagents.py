"""A live line for each subagent, and `/agents`, which opens their transcripts."""

from functools import partial

import trio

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
        self.terminal.panel("subagents", self._panel, order=30)
        self.terminal.watch("subagents", self._announce_end)
        self.terminal.completions("agents", self._complete)
        about = "Open the transcript of a subagent"
        self.commands.register("agents", self._open, about, "[ID]", fallback=True)

    def _announce_end(self, agent: Agent, update: Update) -> None:
        """Tell of an end in the background. In the foreground, the call's own line does that."""
        item, transcript = update.item, self.terminal.conversation.transcript
        if (
            isinstance(item, SubagentItem)
            and item.ended
            and not (item.failed or agent.options.parent)
        ):
            calls = (call for call in transcript.running() if isinstance(call, CallItem))
            if not any(call.action.kind == "delegate" for call in calls):
                note = f" has answered · /agents {item.began.id}"
                self.terminal.show([[(GOOD, "✓ "), ("", item.began.label), (DIM, note)]])

    def _panel(self, agent: Agent) -> list[Text]:
        running = self.terminal.conversation.transcript.running()
        if not (children := [item for item in running if isinstance(item, SubagentItem)]):
            return []
        heading = [(BOLD, text.counted(len(children), "subagent")), (DIM, " · /agents opens one")]
        return [heading, *map(partial(self._line, self.terminal.width), children)]

    def _line(self, width: int, item: SubagentItem) -> Text:
        call, cost = item.activity, self._cost(item)
        is_calling = call and call.end is None
        doing = f"{call.name} {call.action.subject}" if call and is_calling else "thinking"
        task = text.fit([("", text.one_line(item.began.label))], width // 2)
        row = [(ACCENT, "  ▸ "), *task, (DIM, f": {text.one_line(doing)}")]
        return [*text.fit(row, width - len(cost)), (DIM, cost)]

    def _cost(self, item: SubagentItem) -> str:
        child = self.agents.live.get(item.began.session_id or "")
        if not (child and (meter := child.ctx.get(Meter))):
            return ""
        spend = meter.run(child)
        return f" · {spend.tokens:,} tokens" if spend.cost is None else f" · ${spend.cost:.3f}"

    def _children(self) -> dict[str, SubagentItem]:
        items = self.terminal.conversation.transcript.standing()
        return {item.began.id: item for item in items if isinstance(item, SubagentItem)}

    def _complete(self, agent: Agent, earlier: str) -> list[Option]:
        return [
            Option(id, item.began.label) for id, item in self._children().items() if not earlier
        ]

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
        await self.terminal.page_transcript(title, transcript.standing())


def _state(item: SubagentItem) -> str:
    return item.ended.reason.kind if item.ended else "running" if item.end is None else "cut off"
