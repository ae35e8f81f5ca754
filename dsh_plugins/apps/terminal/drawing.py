"""Turns the items of a conversation into lines: short for the screen, whole for the pager."""

from collections.abc import Iterable
from functools import partial

from dsh_core.wording import describe
from dsh_hookspecs import events, items
from dsh_hookspecs.items import CallItem, Item, Notice, ReplyItem, TurnItem
from dsh_hookspecs.messages import Message
from dsh_plugins.apps.terminal import markdown, text
from dsh_plugins.apps.terminal.live import failure
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.text import ACCENT, BAD, BOLD, DIM, GOOD, WARN, Line
from dsh_plugins.apps.terminal.viewport import GAP, Block, Drawing

_SAID_ROWS = 20
_SAID_CHARS = 4000
_NOTABLE_SECONDS = 3
_ROWS_PER_LINE = 3
"""A longer line of a call's output or diff is cut, except in the pager."""
_HEADING_ROWS = 4
_MIN_SUBJECT_COLUMNS = 10
_INDENT = "    "


def whole_transcript(terminal: TerminalService, shown: Iterable[Item]) -> list[Block]:
    blocks = []
    for item in shown:
        if isinstance(item, CallItem):
            blocks += [Block(call_drawing(terminal, item, whole=True)), GAP]
        elif isinstance(item, ReplyItem):
            if item.text.strip() or item.reasoning.strip() or item.failure:
                blocks += [Block(partial(_whole_reply, item)), GAP]
        elif lines := item_lines(item, whole=True) or _details(item):
            blocks += [Block(lines), GAP]
    return blocks[:-1] or [Block([[(DIM, "Nothing has happened in this session yet.")]])]


def item_lines(item: Item, *, whole: bool) -> list[Line]:
    """Draw an item other than a call or a reply."""
    match item:
        case items.MessageItem(kind="user"):
            return _said(item.message, whole=whole)
        case items.MessageItem(kind="context", message=message) if message.source == "schedule":
            return _said(message, whole=whole)  # or its turn would seem to start by itself
        case TurnItem(outcome=end) if end.kind == "aborted":
            return text.lines("Interrupted.", WARN)
        case TurnItem(outcome=end) if end.kind == "interrupted":
            return text.lines("This turn was cut off, because dsh stopped unexpectedly.", WARN)
        case TurnItem(outcome=end, failed=True):
            *rows, last = text.lines(f"✗ Error: {end.message}", BAD)
            return [*rows, [*last, (DIM, f" ({text.one_line(end.code or end.kind)})")]]
        case items.CompactionItem(ended=ended, failed=False) if ended:
            return text.lines(f"The conversation was shortened to {ended.tokens:,} tokens.", DIM)
        case Notice(payload=events.GoalChanged(operation="round", goal=goal)) if goal:
            return text.lines(f"Working on the goal: {goal['objective'][:200]}", DIM)
        case Notice(payload=events.Verified() as check):
            verdict, style = ("passed", GOOD) if check.passed else ("failed", BAD)
            rows = text.lines(f"The check {verdict}: {check.command}", style)
            return rows + (text.lines(check.output, DIM, _INDENT) if whole else [])
        case items.SubagentItem(began=began, ended=ended) if ended and item.failed:
            return text.lines(f"✗ {began.label} stopped: {ended.reason.message}", WARN)
    return []


def _whole_reply(reply: ReplyItem, width: int) -> list[Line]:
    thought = markdown.with_plain_titles(reply.reasoning.strip())
    rows = [[(DIM, "∴ Thought")], *text.lines(thought, DIM, _INDENT), []] if thought else []
    rows += markdown.render(reply.text, width)
    return rows + (text.lines(reply.failure.message, BAD) if reply.failure else [])


def _details(item: Item) -> list[Line]:
    """Draw an item that only the pager shows."""
    match item:
        case items.MessageItem(message=message) if message.source == "parent":
            return _said(message, whole=True)
        case items.MessageItem(message=message):
            head = [(DIM, f"◦ For the model, from {text.one_line(message.source)}")]
            return [head, *text.lines(message.text, DIM, _INDENT)]
        case items.CommandItem(began=began, ended=ended):
            head_rows = text.lines(f"/{began.name} {began.arguments}", BOLD)
            return head_rows + (text.lines(ended.text, "", "  ") if ended and ended.text else [])
    return []


def call_drawing(terminal: TerminalService, call: CallItem, *, whole: bool = False) -> Drawing:
    mark = (ACCENT, "○ ") if call.end is None else (BAD, "✗ ") if call.failed else (GOOD, "● ")
    name, subject = text.one_line(call.name), text.one_line(call.action.subject)
    head = [mark, (BOLD, name), ("", f" {subject}")]
    seconds = (call.duration or 0) / 1000
    took = f" · {text.elapsed(seconds)}" if seconds >= _NOTABLE_SECONDS else ""
    body = [[("", _INDENT), *row] for row in _body(terminal, call, whole)]

    def draw(width: int) -> list[Line]:
        if whole:
            return [[*head, (DIM, took)], *body]
        heading = _heading(head[:2], call.action.command or subject, width - len(took))
        heading[-1].append((DIM, took))
        return [*heading, *(text.fit(row, _ROWS_PER_LINE * (width - len(_INDENT))) for row in body)]

    return draw


def _heading(start: Line, subject: str, width: int) -> list[Line]:
    """Put a call's subject beside its name. A command keeps its lines, up to a few rows."""
    margin = text.width_of(start) + 1
    room = max(_MIN_SUBJECT_COLUMNS, width - margin - 2)
    lines = text.lines(subject.strip()[:_SAID_CHARS])
    rows = [(n, row) for line in lines for n, row in enumerate(text.wrap(line, room))]
    heading = [[*start, ("", " "), *rows[0][1]]]
    heading += [
        [(text.CONTINUED if n else "", " " * margin), *row] for n, row in rows[1:_HEADING_ROWS]
    ]
    if len(rows) > _HEADING_ROWS:
        heading[-1].append((DIM, "…"))
    return heading


def _body(terminal: TerminalService, call: CallItem, whole: bool) -> list[Line]:
    if call.end is not None and not whole:
        try:
            own = terminal.conversation.agent.ctx.hooks.terminal_tool_lines(
                name=call.name, arguments=call.arguments, text=call.text, meta=call.meta
            )
            if own is not None:
                return text.cleaned(own)
        except Exception as error:
            return text.lines(f"A plugin failed to draw this: {describe(error)}", BAD)
    for view in reversed(terminal.call_views.current.values()):
        try:
            if (body := view.function(call, whole)) is not None:
                return text.cleaned(body)
        except Exception as error:
            return [[(BAD, failure(view, error))]]
    return []


def _said(message: Message, *, whole: bool) -> list[Line]:
    words, attached = text.typed_part(message)
    shown = words if whole else "\n".join(words[:_SAID_CHARS].split("\n")[:_SAID_ROWS])
    rows = text.lines(shown, BOLD)
    if len(shown) < len(words):
        rows.append([(DIM, f"… {len(words) - len(shown):,} more characters")])
    if attached:
        rows.append([(DIM, f"Attached: {text.one_line(', '.join(attached))}")])
    return [[(ACCENT, "  " if n else "> "), *row] for n, row in enumerate(rows)]
