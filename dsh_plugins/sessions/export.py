"""Writes a session as plain text, Markdown, JSON lines or a self-contained HTML page."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from dsh_core.wording import counted
from dsh_hookspecs import events, items
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.messages import ImageBlock
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_plugins.kit.transcript import Transcript
from dsh_plugins.sessions import log_file, reports
from dsh_plugins.sessions.reading import arguments_text, retitled

_SHORT_LINES = 6
_SHORT_WIDTH = 160
_STREAM_ENDS = (events.AssistantMessage.type, events.RequestFailed.type, events.StepEnded.type)


class _Passage(NamedTuple):
    kind: str
    """turn, user, context, reasoning, assistant, call, result, error or note."""
    label: str
    text: str = ""
    images: Sequence[ImageBlock] = ()


def export(sessions: Sessions, info: SessionInfo, log: Iterable[events.Event], format: str) -> str:
    if format == "jsonl":
        lines = map(log_file.event_line, log)
        return b"".join([log_file.first_line(info), *lines]).decode()
    if format not in ("markdown", "html"):
        raise SessionError(f"{format!r} is not markdown, jsonl or html.", "INVALID_ARGS")
    return (_markdown if format == "markdown" else _html)(*_read(sessions, info, log))


def with_whole_streams(log: Iterable[events.Event]) -> list[events.Event]:
    """Move each reply's pieces into its first chunk, since a secret in pieces cannot be masked."""
    whole, stream = list[events.Event](), list[list[str]]()
    for event in log:
        if chunk := event.read(events.ReplyChunk):
            is_first = not stream or any(kind == "restart" for kind, _ in chunk.deltas)
            stream = [] if is_first else stream
            event = event._replace(data={"deltas": stream if is_first else []})
            for kind, text in chunk.deltas:
                if stream and stream[-1][0] == kind:
                    stream[-1][1] += text
                else:
                    stream.append([kind, text])
        elif event.type in _STREAM_ENDS:
            stream = []
        whole.append(event)
    return whole


def plain_text(sessions: Sessions, info: SessionInfo, full: bool) -> str:
    """Show a session. Only `full` keeps context, reasoning, and whole calls and results."""
    title, about, passages = _read(sessions, info, sessions.read(info))
    lines = [title, about]
    for kind, label, text, images in passages:
        if kind == "turn":
            lines += ["", f"── {label} ──"]
        elif full or kind not in ("context", "reasoning"):
            body = text.splitlines() + ["(an image)"] * len(images)
            if not full and kind in ("call", "result", "error"):
                body = _shortened(body)
            lines += [label, *(f"  {line}" for line in body)]
    return "\n".join(lines)


def _read(
    sessions: Sessions, info: SessionInfo, log: Iterable[events.Event]
) -> tuple[str, str, list[_Passage]]:
    is_over = not sessions.in_use(info)
    log = list(log)
    transcript = Transcript(log)
    if is_over:
        transcript.mark_crashed()
    passages, turn = list[_Passage](), 0
    for item in transcript.active_items():
        new = list(_passages(item))
        if new and item.turn != turn and not isinstance(item, items.Notice):
            turn = item.turn
            passages.append(_Passage("turn", f"Turn {turn}"))
        passages += new
    return reduce(retitled, log, "") or info.id, reports.about(info), passages


def _passages(item: items.Item) -> Iterator[_Passage]:
    match item:
        case items.MessageItem(kind=kind, message=message) if message.role == "user":
            images = [block for block in message.content if isinstance(block, ImageBlock)]
            labels = {"user": "User", "replacement": "Summary for the model"}
            label = labels.get(kind, f"Context from {message.source}")
            yield _Passage("user" if kind == "user" else "context", label, message.text, images)
        case items.ReplyItem(failure=failure) if failure:
            yield _Passage("note", f"A request failed with {failure.code}", failure.message)
        case items.ReplyItem():
            if item.reasoning:
                yield _Passage("reasoning", "Reasoning", item.reasoning)
            if item.text:
                yield _Passage("assistant", "Assistant", item.text)
        case items.CallItem():
            arguments = item.malformed or arguments_text(item.arguments)
            yield _Passage("call", f"Call of {item.name}", arguments)
            if item.text or item.images or not (item.cut_off or item.end is None):
                outcome = "error" if item.failed else "result"
                yield _Passage(outcome, f"{outcome.title()} of {item.name}", item.text, item.images)
        case items.TurnItem(outcome=end) if end.kind != "completed":
            yield _Passage("note", f"The turn ended as {end.kind}", end.message)
        case items.Notice(payload=events.Rewound(undo=False, turn=turn)):
            yield _Passage("note", f"Rewound to the start of turn {turn}")


def _shortened(lines: Sequence[str]) -> list[str]:
    kept = [
        line if len(line) <= _SHORT_WIDTH else line[:_SHORT_WIDTH] + "…"
        for line in lines[:_SHORT_LINES]
    ]
    more = len(lines) - len(kept)
    return [*kept, f"… {counted(more, 'more line')}"] if more else kept


def _markdown(title: str, about: str, passages: Iterable[_Passage]) -> str:
    parts = [f"# {_escaped(title)}", _escaped(about)]
    for kind, label, text, images in passages:
        parts.append(f"## {label}" if kind == "turn" else f"**{_escaped(label)}**")
        if text:
            parts.append(text if kind == "assistant" and _is_harmless(text) else _fenced(text))
        parts += [f"*An image ({_escaped(image.media_type)})*" for image in images]
    return "\n\n".join(parts) + "\n"


def _is_harmless(text: str) -> bool:
    """Say whether a reply has no HTML, no image to fetch and no code block left open."""
    from markdown_it import MarkdownIt

    blocks = MarkdownIt().parse(text + "\n\n---")
    kinds = {token.type for block in blocks for token in (block, *(block.children or ()))}
    return blocks[-1].type == "hr" and not kinds & {"html_block", "html_inline", "image"}


def _fenced(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`{3,}", text)), default=2) + 1)
    return f"{fence}\n{text}\n{fence}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>#]", r"\\\g<0>", " ".join(text.split()))


def _html(title: str, about: str, passages: Iterable[_Passage]) -> str:
    import jinja2
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("js-default").disable("image")
    source = Path(__file__).with_name("export.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    return page.render(title=title, about=about, passages=passages, markdown=markdown.render)
