"""A log as a person reads it: the turns that stand, and what was said in each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsh_core.wording import printable
from dsh_hookspecs.codec import decode_message
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import SURFACE_EVENTS, Event
from dsh_hookspecs.messages import (
    CallBlock,
    ImageBlock,
    Message,
    ReasoningBlock,
    ResultBlock,
    TextBlock,
)
from dsh_plugins.kit import json
from dsh_plugins.kit.rewinds import standing

TITLE_LENGTH = 80


class Entry(NamedTuple):
    kind: str
    """turn, user, context, reasoning, assistant, call, result, error or note."""
    label: str
    text: str = ""
    images: Sequence[ImageBlock] = ()


def as_title(text: str) -> str:
    line = printable(" ".join(text[:1000].split()))
    return line if len(line) <= TITLE_LENGTH else line[: TITLE_LENGTH - 1].rstrip() + "…"


def said(event: Event) -> Message | None:
    """The message that an event adds at the end of the history."""
    if event.type in SURFACE_EVENTS and not event.data.get("replaces"):
        return decode_message(event.data["message"])
    return None


def users_words(event: Event) -> str:
    message = said(event) if event.type == "user/message" else None
    return message.text if message and message.source == "user" else ""


def retitled(title: str, event: Event) -> str:
    """A session's title after one more event."""
    if event.type == "session/title":
        return as_title(event.data["title"])
    if not title and event.type == "goal/change" and (goal := event.data.get("goal")):
        return as_title(goal["objective"])
    if title or event.type != "user/message":
        return title
    message = said(event)
    if not message or message.source not in ("user", "parent"):
        return ""
    texts = (as_title(block.text) for block in message.content if isinstance(block, TextBlock))
    return next(filter(None, texts), "An image")  # what follows the first text is attached


def start_of_turn(events: Sequence[Event], turn: int | None) -> Event:
    """Of the turns that stand, that one or the last."""
    starts = {e.data["turn"]: e for e in standing(events) if e.type == "turn/start"}
    if not starts:
        raise SessionError("the session has no turn.", "NO_SUCH_TURN")
    if turn is not None and turn not in starts:
        known = ", ".join(map(str, starts)) if len(starts) < 10 else f"up to {max(starts)}"
        raise SessionError(f"the session has no turn {turn}. It has {known}.", "NO_SUCH_TURN")
    return starts[max(starts) if turn is None else turn]


def entries(events: Sequence[Event]) -> Iterator[Entry]:
    for event in standing(events):
        data = event.data
        if message := said(event):
            yield from _message_entries(message)
        elif event.type == "turn/start":
            yield Entry("turn", f"Turn {data['turn']}")
        elif event.type == "turn/end" and data["reason"]["kind"] != "completed":
            why = data["reason"].get("error", {}).get("message", "")
            yield Entry("note", f"The turn ended as {data['reason']['kind']}", why)
        elif event.type == "user/message":
            yield Entry("context", "Summary for the model", decode_message(data["message"]).text)
        elif event.type == "session/rewind" and not data.get("undo"):
            yield Entry("note", f"Rewound to the start of turn {data.get('turn')}")


def _message_entries(message: Message) -> Iterator[Entry]:
    if message.role == "user":
        images = [block for block in message.content if isinstance(block, ImageBlock)]
        if message.source == "user":
            yield Entry("user", "User", message.text, images)
        else:
            yield Entry("context", f"Context from {message.source}", message.text, images)
    for block in message.content:
        if isinstance(block, ReasoningBlock) and block.text:
            yield Entry("reasoning", "Reasoning", block.text)
        elif isinstance(block, ResultBlock):
            kind = "error" if block.is_error else "result"
            yield Entry(kind, f"{kind.title()} of {message.source}", block.text, block.images)
    if message.role == "assistant" and message.text:
        yield Entry("assistant", "Assistant", message.text)
    for call in message.calls:
        yield Entry("call", f"Call of {call.name}", arguments_text(call))


def arguments_text(call: CallBlock) -> str:
    """One line for each argument, with text as it is and not in JSON's escapes."""
    try:
        return "\n".join(
            f"{name}: {value if isinstance(value, str) else json.dumps(value).decode()}"
            for name, value in json.well_formed(json.loads(call.arguments)).items()
        )
    except (ValueError, AttributeError, RecursionError):
        return call.arguments


def whole_text(message: Message) -> str:
    calls = [f"{call.name} {arguments_text(call)}" for call in message.calls]
    return "\n".join(filter(None, [message.text, *calls]))
