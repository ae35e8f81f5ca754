"""Adds the items of a conversation to the transcript on the screen, a reply as it arrives."""

import itertools
from collections.abc import Sequence
from functools import partial

from dsh_hookspecs import items
from dsh_hookspecs.items import CallItem, ReplyItem, Update
from dsh_hookspecs.models import Delta
from dsh_plugins.apps.terminal import markdown, text
from dsh_plugins.apps.terminal.drawing import call_drawing, item_lines
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.text import DIM, WARN, Line
from dsh_plugins.apps.terminal.viewport import EMPTY, Block, Drawing

_REPLAYED_ITEMS = 1000
_THOUGHT_ROWS = 8


class Printer:
    def __init__(self, terminal: TerminalService) -> None:
        self._terminal, self._screen = terminal, terminal.screen
        self._stream = markdown.MarkdownStream()
        self._streamed = self._continues = self._after_call = False
        self._thought_start = self._thought_end = ""
        self._unfinished = "", ""

    def replay(self) -> None:
        """Print the end of a resumed session."""
        conversation = self._terminal.conversation
        recent = list(conversation.transcript.active_items())[-_REPLAYED_ITEMS:]
        if recent and conversation.agent.resumed:
            self._note(f"Resumed the session {conversation.id}. Ctrl-O shows all of it.", DIM)
        for item in recent:
            self._print(item)

    def draw(self, update: Update) -> None:
        if update.phase == "ended":
            self._print(update.item)
        elif isinstance(update.item, ReplyItem):
            self._deltas(update.deltas)

    def show_unfinished(self) -> None:
        """Show the end of the reasoning, or the part of the reply that may still change."""
        thought, pending = state = self._thought_end, self._stream.pending
        if state != self._unfinished:
            gap: list[Line] = [[]] if thought or (pending and not self._continues) else []
            draw = _last_thoughts if thought else markdown.render
            block = Block(lambda width: gap + draw(thought or pending, width))
            block.rows(self._screen.width)  # here, so that the drawing thread stays free for keys
            self._screen.transcript.set_unfinished(block)
            self._unfinished = state
            self._screen.refresh()

    def _print(self, item: items.Item) -> None:
        if isinstance(item, ReplyItem):
            self._reply(item)
        elif isinstance(item, CallItem):
            if item.action.kind != "think" or item.failed:  # the to-do list has its own panel
                self._show(call_drawing(self._terminal, item), is_call=True)
        elif rows := item_lines(item, whole=False):
            self._show(rows, is_call=isinstance(item, items.SubagentItem))

    def _deltas(self, deltas: Sequence[Delta]) -> None:
        for kind, run in itertools.groupby(deltas, key=lambda delta: delta.kind):
            piece = "".join(delta.text for delta in run)
            if kind == "reasoning":
                self._thought_start = (self._thought_start + piece)[:300]
                self._thought_end = (self._thought_end + text.plain(piece))[-1000:]
            elif kind == "text":
                self._fold_thought()
                self._streamed = True
                self._commit(self._stream.feed(piece))

    def _reply(self, reply: ReplyItem) -> None:
        if reply.message and not self._streamed:
            self._thought_start = reply.reasoning
            self._fold_thought()
            self._commit(self._stream.feed(reply.text))
        self._commit(self._stream.finish())
        if self._streamed and not reply.message:
            self._note("The reply above was cut off, and has been discarded.", WARN)
        self._streamed, self._thought_start, self._thought_end = False, "", ""

    def _commit(self, blocks: list[tuple[str, bool]]) -> None:
        for block, continues in blocks:
            self._drop_unfinished()
            self._screen.show(partial(markdown.render, block), gap=not self._continues)
            self._continues, self._after_call = continues, False

    def _drop_unfinished(self) -> None:
        """Remove the unfinished part, which would show twice beside its finished form."""
        self._screen.transcript.set_unfinished(EMPTY)
        self._unfinished = "", ""

    def _fold_thought(self) -> None:
        if thought := text.one_line(markdown.with_plain_titles(self._thought_start)):
            self._drop_unfinished()
            self._show(lambda width: [text.fit([(DIM, f"∴ Thought (Ctrl-O): {thought}")], width)])
        self._thought_start = self._thought_end = ""

    def _note(self, note: str, style: str) -> None:
        self._show(text.lines(note, style))

    def _show(self, lines: list[Line] | Drawing, *, is_call: bool = False) -> None:
        self._screen.show(lines, gap=not (is_call and self._after_call))
        self._after_call, self._continues = is_call, False


def _last_thoughts(thought: str, width: int) -> list[Line]:
    lines = text.lines(markdown.with_plain_titles(thought).strip(), DIM)
    return [row for line in lines for row in text.wrap(line, width - 1)][-_THOUGHT_ROWS:]
