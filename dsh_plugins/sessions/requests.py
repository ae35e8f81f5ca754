"""Rebuilds the requests of a log, and shows one as text."""

import zlib
from collections.abc import Iterable

from dsh_hookspecs.codec import encode_message
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import AssistantMessage, Event, StepEnded
from dsh_hookspecs.messages import Message
from dsh_hookspecs.models import Header
from dsh_hookspecs.payloads import Payload
from dsh_hookspecs.session_query import LoggedRequest
from dsh_plugins.sessions.state import SessionState


def as_reply(payload: Payload | None) -> AssistantMessage | None:
    """Return the payload if it answers a request. The log up to it describes that request."""
    return payload if isinstance(payload, AssistantMessage) and not payload.replaces else None


def request_of(events: Iterable[Event], turn: int, step: int) -> LoggedRequest:
    state = SessionState()
    for event in events:
        is_there = (state.turn, state.step) == (turn, step)
        if is_there and (as_reply(event.payload) or event.read(StepEnded)):
            break
        state.apply(event)
    if (state.turn, state.step) != (turn, step) or state.header is None:
        raise SessionError(f"there was no request in turn {turn}, step {step}.", "NO_SUCH_TURN")
    return LoggedRequest(turn, step, state.header, list(state.history))


def header_text(header: Header) -> str:
    settings = (f"{k}: {v}" for k, v in header.config._asdict().items() if v is not None)
    parts = ["[model]", *settings]
    for section in header.sections:
        parts += [f"[section {section.name}, from {section.source}]", section.text]
    for tool in header.tools:
        parts += [f"[tool {tool.name}, from {tool.source}]", tool.description, tool.parameters]
    return "\n".join(parts)


def message_text(message: Message) -> str:
    parts = [f"[{message.role} message, from {message.source}]"]
    for block in encode_message(message)["content"]:
        text = block.pop("text", None)
        if block != {"type": "text"}:
            parts.append(" ".join(f"{key}={_short(key, value)}" for key, value in block.items()))
        parts += [] if text is None else [text]
    return "\n".join(parts)


def _short(key: str, value: object) -> object:
    is_opaque = key in ("data", "images", "replay")
    return f"(crc {zlib.crc32(str(value).encode()):08x})" if is_opaque else value
