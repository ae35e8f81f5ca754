"""Prints the items of a conversation to the scrollback."""

import itertools
from collections.abc import Sequence

from dsh_core.wording import describe
from dsh_hookspecs import events, items
from dsh_hookspecs.conversations import Conversation
from dsh_hookspecs.items import CallItem, Notice, ReplyItem, TurnItem, Update
from dsh_hookspecs.models import Delta
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.markdown import MarkdownStream
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.text import ACCENT, BAD, DIM, GOOD, WARN, Line

_OUTPUT_ROWS = 4
_DIFF_ROWS = 40
_SAID_ROWS = 20
_SAID_CHARS = 4000
_REPLAYED_TURNS = 3
_REPLAYED_ITEMS = 100
_TODO_MARKS = {"completed": (DIM, "✓"), "in_progress": (ACCENT, "▸"), "pending": ("", "○")}
_INDENT = "    "


class Printer:
    def __init__(self, screen: Screen, conversation: Conversation) -> None:
        self._screen, self._conversation = screen, conversation
        self._stream = MarkdownStream()
        self._streamed = self._continues = self._after_call = False
        self._thought: list[str] = []
        self._folded = ""

    def replay(self) -> None:
        """Print the end of a resumed session."""
        transcript = self._conversation.transcript
        recent = list(transcript.standing())[-_REPLAYED_ITEMS:]
        if recent and self._conversation.agent.resumed:
            self._note(f"Going on with the session {self._conversation.id}.", DIM)
        turns = sorted({item.turn for item in recent})[-_REPLAYED_TURNS:]
        for item in recent:
            if item.turn in turns:
                self._print(item)

    def expand(self) -> None:
        self._show(text.lines(self._folded or "Nothing is folded.", DIM, _INDENT))

    def draw(self, update: Update) -> None:
        screen = self._screen
        match update.item:
            case items.Boundary(kind="step_start"):
                screen.activity = "Waiting for the model"
            case item if update.phase == "ended":
                self._print(item)
            case ReplyItem():
                self._deltas(update.deltas)
            case CallItem() as call:
                screen.activity = f"{call.name} {_subject(call)}"[:60]
                screen.preview = "\n".join(call.output.splitlines()[-_OUTPUT_ROWS:])
            case items.SubagentItem(activity=activity, began=began) if activity:
                screen.activity = f"{began.label}: {activity.name} {_subject(activity)}"[:60]
            case items.CompactionItem():
                screen.activity = "Shortening the conversation"
        screen.refresh()

    def _print(self, item: items.Item) -> None:
        match item:
            case ReplyItem():
                self._reply(item)
            case CallItem():
                self._result(item)
            case items.MessageItem(kind="user"):
                self._said(item.message.text)
            case TurnItem(outcome=end) if end.kind == "aborted":
                self._note("Interrupted.", WARN)
            case TurnItem(outcome=end) if end.kind == "interrupted":
                self._note("This turn was cut off, because dsh stopped unexpectedly.", WARN)
            case TurnItem(outcome=end, failed=True):
                self._note(f"{end.code or end.kind}: {end.message}", BAD)
            case items.CompactionItem(ended=ended, failed=False) if ended:
                self._note(f"The conversation was shortened to {ended.tokens:,} tokens.", DIM)
            case items.SubagentItem(began=began, ended=ended) if ended:
                note = f"A subagent has ended ({began.label}): {ended.reason.kind}."
                self._note(note, WARN if item.failed else DIM)
            case Notice(payload=events.TodosWritten(todos=todos)):
                marks = [(*_TODO_MARKS[todo["status"]], todo["content"]) for todo in todos]
                self._show([r for s, mark, t in marks for r in text.lines(f"{mark} {t}", s, "  ")])
            case Notice(payload=events.GoalChanged(operation="round", goal=goal)) if goal:
                self._note(f"Working on the goal: {goal['objective'][:200]}", DIM)

    def _deltas(self, deltas: Sequence[Delta]) -> None:
        for kind, run in itertools.groupby(deltas, key=lambda delta: delta.kind):
            piece = "".join(delta.text for delta in run)
            if kind == "reasoning":
                self._thought.append(piece)
                self._screen.activity = "Thinking"
            elif kind == "text":
                self._fold_thought()
                self._streamed, self._screen.activity = True, "Writing"
                self._commit(self._stream.feed(piece))
            else:
                self._screen.activity = "Writing a call"

    def _reply(self, reply: ReplyItem) -> None:
        if reply.message and not self._streamed:
            self._thought = [reply.reasoning]
            self._fold_thought()
            self._commit(self._stream.feed(reply.text))
        self._commit(self._stream.finish())
        if self._streamed and not reply.message:
            self._note("That reply broke off, and is discarded.", WARN)
        if reply.failure and reply.retry_in_ms is not None:
            wait = f"Trying again in {reply.retry_in_ms / 1000:.1f} s"
            self._note(f"{wait}: {reply.failure.message}", WARN)
        self._streamed, self._thought = False, []

    def _commit(self, blocks: list[tuple[str, bool]]) -> None:
        for block, continues in blocks:
            self._screen.show_markdown(block, gap=not self._continues)
            self._continues, self._after_call = continues, False
        self._screen.preview = self._stream.pending

    def _fold_thought(self) -> None:
        if thought := "".join(self._thought).strip():
            self._folded = thought
            line = f"∴ Thought (Ctrl-O): {' '.join(text.plain(thought[:300]).split())}"
            self._show([text.fit([(DIM, line)], self._screen.width)])
        self._thought = []

    def _said(self, words: str) -> None:
        shown = "\n".join(words[:_SAID_CHARS].split("\n")[:_SAID_ROWS])
        rows = text.lines(shown, "bold")
        if len(shown) < len(words):
            rows.append([(DIM, f"… {len(words) - len(shown):,} more characters")])
        self._show([[(ACCENT, "  " if n else "> "), *row] for n, row in enumerate(rows)])

    def _result(self, call: CallItem) -> None:
        output, self._folded, self._screen.preview = call.text, call.text, ""
        try:
            own = self._conversation.agent.ctx.hooks.terminal_tool_lines(
                name=call.name, arguments=call.arguments, text=output, meta=call.meta
            )
        except Exception as error:
            own = [f"A plugin failed to draw this: {describe(error)}"]
        if own is not None:
            rows = text.lines("\n".join(own), "", _INDENT) if own else []
        elif call.change:
            self._folded = call.change.diff
            rows = _first(text.diff_lines(self._folded, _INDENT), _DIFF_ROWS)
        elif "exitCode" in call.meta:
            rows = _first(text.lines(output.strip(), DIM, _INDENT)[::-1], _OUTPUT_ROWS)[::-1]
        else:
            rows = _first(text.lines(output, BAD, _INDENT), _OUTPUT_ROWS) if call.failed else []
        head = [(BAD, "✗ ") if call.failed else (GOOD, "● "), ("bold", text.plain(call.name))]
        rows = [[*head, ("", f" {_subject(call)}")], *rows]
        self._screen.show([text.fit(r, self._screen.width) for r in rows], gap=not self._after_call)
        self._after_call = True

    def _note(self, note: str, style: str) -> None:
        self._show(text.lines(note, style))

    def _show(self, rows: list[Line]) -> None:
        self._screen.show(rows, gap=True)
        self._after_call = self._continues = False


def _first(rows: list[Line], count: int) -> list[Line]:
    if len(rows) <= count + 1:
        return rows
    return [*rows[:count], [(DIM, f"{_INDENT}… {len(rows) - count} more lines (Ctrl-O)")]]


def _subject(call: CallItem) -> str:
    return " ".join(text.plain(call.action.subject[:500]).split())
