"""Prints the items of a conversation to the scrollback, and holds the reply that is under way."""

import itertools
from collections.abc import Sequence

from dsh_hookspecs import items
from dsh_hookspecs.items import CallItem, ReplyItem, Update
from dsh_hookspecs.models import Delta
from dsh_plugins.apps.terminal import markdown, text
from dsh_plugins.apps.terminal.drawing import item_lines
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.text import DIM, WARN, Line

_REPLAYED_TURNS = 3
_REPLAYED_ITEMS = 100
_THOUGHT_ROWS = 3


class Printer:
    def __init__(self, terminal: TerminalService) -> None:
        self._terminal, self._screen = terminal, terminal.screen
        self._stream = markdown.MarkdownStream()
        self._streamed = self._continues = self._after_call = False
        self._thought_start = self._thought_end = ""
        self._unfinished: tuple[tuple[str, int], list[Line]] = ("", 0), []

    def replay(self) -> None:
        """Print the end of a resumed session."""
        conversation = self._terminal.conversation
        recent = list(conversation.transcript.standing())[-_REPLAYED_ITEMS:]
        if recent and conversation.agent.resumed:
            self._note(f"Going on with the session {conversation.id}. Ctrl-O shows it all.", DIM)
        turns = sorted({item.turn for item in recent})[-_REPLAYED_TURNS:]
        for item in recent:
            if item.turn in turns:
                self._print(item)

    def draw(self, update: Update) -> None:
        if update.phase == "ended":
            self._print(update.item)
        elif isinstance(update.item, ReplyItem):
            self._deltas(update.deltas)

    def unfinished(self) -> list[Line]:
        """Return the end of the reasoning, or the part of the reply that may still change."""
        width = self._screen.width - 1
        if self._thought_end:
            return text.wrap([(DIM, " ".join(self._thought_end.split()))], width)[-_THOUGHT_ROWS:]
        if (source := (self._stream.pending, width)) != self._unfinished[0]:
            rows = markdown.render(*source) if source[0] else []
            self._unfinished = source, [part for row in rows for part in text.wrap(row, width)]
        return self._unfinished[1]

    def _print(self, item: items.Item) -> None:
        if isinstance(item, ReplyItem):
            self._reply(item)
        elif rows := item_lines(self._terminal, item, whole=False):
            is_call = isinstance(item, CallItem | items.SubagentItem)
            self._screen.show(rows, gap=not (is_call and self._after_call))
            self._after_call, self._continues = is_call, False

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
            self._note("That reply broke off, and is discarded.", WARN)
        if reply.failure and reply.retry_in_ms is not None:
            wait = f"Trying again in {reply.retry_in_ms / 1000:.1f} s"
            self._note(f"{wait}: {reply.failure.message}", WARN)
        self._streamed, self._thought_start, self._thought_end = False, "", ""

    def _commit(self, blocks: list[tuple[str, bool]]) -> None:
        for block, continues in blocks:
            rows = markdown.render(block, self._screen.width - 1)
            self._screen.show(rows, gap=not self._continues)
            self._continues, self._after_call = continues, False
        if blocks:  # or the block would show twice until the panels are next drawn
            stale = self._unfinished[1]
            self._screen.panels = [row for row in self._screen.panels if not (row and row in stale)]

    def _fold_thought(self) -> None:
        if thought := text.one_line(self._thought_start):
            self._show([text.fit([(DIM, f"∴ Thought (Ctrl-O): {thought}")], self._screen.width)])
        self._thought_start = self._thought_end = ""

    def _note(self, note: str, style: str) -> None:
        self._show(text.paragraphs(note, style, self._screen.width))

    def _show(self, rows: list[Line]) -> None:
        self._screen.show(rows, gap=True)
        self._after_call = self._continues = False
