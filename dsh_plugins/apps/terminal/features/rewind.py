"""Esc Esc and a bare `/rewind`: go back to an earlier message, after a look at what will change."""

from functools import partial

from dsh_core.wording import counted
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import MessageItem
from dsh_hookspecs.session_query import Checkpoints, RewindPreview
from dsh_hookspecs.terminal import Option, Terminal, Text
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.text import BOLD, DIM, WARN
from dsh_plugins.kit import Agent, Context, inject, plugin


@plugin
class RewindPicker:
    terminal: Terminal = inject()

    def apply(self, ctx: Context) -> None:
        self.terminal.key("escape escape", self._pick, "Go back to an earlier message")
        self.terminal.picker("rewind", self._pick)

    async def _pick(self, agent: Agent) -> None:
        if agent.working:
            raise DshError("The agent is working. Interrupt it with Esc, then go back.")
        said: dict[int, str] = {}
        for item in self.terminal.conversation.transcript.active_items():
            if isinstance(item, MessageItem) and item.kind == "user":
                said.setdefault(item.turn, text.typed_part(item.message)[0])
        if not (turns := list(reversed(said))):
            self.terminal.show([[(DIM, "There is no earlier message to go back to.")]])
            return
        options = [
            Option(said[turn], f"turn {turn}", preview=partial(self._preview, agent, turn))
            for turn in turns
        ]
        if (choice := await self.terminal.choose("Go back to which message?", options)) is not None:
            await self._go_back(agent, turns[choice], said[turns[choice]])

    async def _preview(self, agent: Agent, turn: int) -> list[Text]:
        return _plan(await agent.ctx.require(Checkpoints).preview(agent.session, turn))

    async def _go_back(self, agent: Agent, turn: int, message: str) -> None:
        checkpoints = agent.ctx.require(Checkpoints)
        preview = await checkpoints.preview(agent.session, turn)
        conflicts, choice = preview.conflicts, 0
        options = [Option("Yes", key="y"), Option("No", key="n")]
        if conflicts:
            options[:1] = [
                Option("Yes, but keep the files that others edited too", key="y"),
                Option("Yes, and take those back as well"),
            ]
        if preview.changes or preview.left:
            self.terminal.show([[(BOLD, f"Going back to turn {turn}")], *_plan(preview)])
            chosen = await self.terminal.choose("Go back?", options, search=False)
            if chosen is None or chosen == len(options) - 1:
                self.terminal.show([[(DIM, "Nothing was changed.")]])
                return
            choice = chosen
        force, keep = (conflicts, ()) if choice else ((), conflicts)
        done = await checkpoints.rewind(agent.session, turn, force=force, keep=keep)
        files = counted(len(done.restored), "file")
        heading = f"↶ Back before turn {turn}, with {files} restored or removed."
        report: list[Text] = [[(WARN, heading)]]
        report += [[(WARN, f"  Not undone: {why}")] for why in done.left if why not in preview.left]
        if done.assumed and done.kept_in:
            report.append([(DIM, f"  What was replaced is kept in {text.visible(done.kept_in)}")])
        self.terminal.show([*report, [(DIM, "  /rewind --undo goes forward again.")]])
        self.terminal.insert(message)


def _plan(preview: RewindPreview) -> list[Text]:
    rows: list[Text] = []
    for path, action, to in preview.changes:
        remark = " (also edited by someone else)" if path in preview.conflicts else ""
        if path in preview.assumed:
            remark = " (changed while a command ran, perhaps by you)"
        name = text.file_name(f"{path} to {to}" if to else path)
        rows.append([(DIM, f"  {action:<9}"), ("", name), (WARN, remark)])
    rows += [[(WARN, f"  Not undone: {why}")] for why in preview.left]
    return rows if preview.changes else [[(DIM, "  No file will change.")], *rows]
