"""Ends a turn with the files that it changed, and adds `/diff`."""

from collections.abc import Sequence

from dsh_core.wording import counted
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import CallItem, MessageItem, TurnItem, Update
from dsh_hookspecs.session_query import Checkpoints, FileChange
from dsh_hookspecs.terminal import Option, Terminal, Text
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.diffs import diff_lines
from dsh_plugins.apps.terminal.text import BAD, BOLD, DIM, GOOD, WARN
from dsh_plugins.kit import Agent, Context, inject, plugin

_MAX_LISTED = 10
_MARKS = {"added": (GOOD, "A"), "changed": (WARN, "M"), "deleted": (BAD, "D")}


@plugin
class ChangedFiles:
    ctx: Context = inject()
    terminal: Terminal = inject()
    commands: Commands = inject()

    def apply(self, ctx: Context) -> None:
        self._unreported: set[tuple[str, int]] = set()
        """The sessions and turns in which files may have changed since the last summary."""
        self._reported: Sequence[FileChange] = ()
        self.terminal.watch("changes", self._follow)
        self.terminal.completions("diff", self._complete)
        about = "Show what the agent changed, in all turns or in one"
        self.commands.register("diff", self._diff, about, "[TURN]", fallback=True)

    def _follow(self, agent: Agent, update: Update) -> None:
        item, top = update.item, self.terminal.conversation.agent
        if isinstance(item, CallItem) and item.action.kind not in ("read", "search", "think"):
            self._unreported.add((top.id, top.session.turn))
        elif isinstance(item, TurnItem) and update.phase == "ended" and agent is top:
            turns = sorted(turn for id, turn in self._unreported if id == top.id)
            self._unreported.clear()
            if turns and top.ctx.loaded and top.ctx.get(Checkpoints) is not None:
                self.ctx.within(top.ctx).spawn(self._summarize, top, turns, item.turn)

    async def _summarize(self, agent: Agent, turns: list[int], latest: int) -> None:
        """Cover earlier turns too, since a subagent's work between two turns joins the first."""
        for turn in turns:
            try:
                changes = await agent.ctx.require(Checkpoints).changes(agent.id, turn)
            except (DshError, OSError) as error:
                self.terminal.show([[(WARN, f"The changed files are not known: {error}")]])
                return
            if changes and (turn == latest or changes != self._reported):
                self.terminal.show(_list(changes, turn))
            self._reported = changes

    def _complete(self, agent: Agent, earlier: str) -> list[Option]:
        items = () if earlier else self.terminal.conversation.transcript.active_items()
        said = [item for item in items if isinstance(item, MessageItem) and item.kind == "user"]
        turns = {item.turn: item.message for item in reversed(said)}
        return [Option(str(turn), text.typed_part(message)[0]) for turn, message in turns.items()]

    async def _diff(self, agent: Agent, turn: str) -> str | None:
        if turn and not (turn.isdecimal() and len(turn) < 10):
            raise DshError(f"{turn!r} is not the number of a turn. Leave it out to see all turns.")
        number = int(turn) if turn else None
        if not (changes := await agent.ctx.require(Checkpoints).changes(agent.id, number)):
            return f"The agent has changed no file{f' in turn {turn}' if turn else ''}."
        await self.terminal.page(f"Turn {turn}" if turn else "All changes", _diffs(changes))
        return None


def _hunks(change: FileChange) -> str:
    """Return a diff without the lines that name the file."""
    _, mark, rest = f"\n{change.diff}".partition("\n@@")
    return (mark + rest).strip("\n")


def _summary(change: FileChange) -> text.Line:
    starts = [line[:1] for line in _hunks(change).split("\n")]
    row = [_MARKS[change.kind], ("", f" {text.file_name(change.path)}")]
    counts = [(GOOD, "+"), (BAD, "-")]
    row += [(style, f" {sign}{starts.count(sign)}") for style, sign in counts if sign in starts]
    if change.shared:
        return [*row, (WARN, " (also edited by someone else)")]
    return [*row, (DIM, " (by a command, or by you)")] if change.assumed else row


def _list(changes: Sequence[FileChange], turn: int) -> list[Text]:
    heading = [(BOLD, f"Changed {counted(len(changes), 'file')}")]
    rows: list[Text] = [[*heading, (DIM, f" · /diff {turn} shows them")]]
    rows += [[("", "  "), *_summary(change)] for change in changes[:_MAX_LISTED]]
    if len(changes) > _MAX_LISTED:
        rows.append([(DIM, f"  … and {len(changes) - _MAX_LISTED:,} more")])
    return rows


def _diffs(changes: Sequence[FileChange]) -> list[Text]:
    rows: list[Text] = []
    for change in changes:
        hunks = _hunks(change)
        absent = text.lines("No diff: the file is empty, binary, very large or secret.", DIM, "  ")
        rows += [_summary(change), *(diff_lines(hunks, "  ") if hunks else absent), ""]
    return rows
