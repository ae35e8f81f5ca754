"""What a log amounts to. Live sessions and resumed ones are folded by the same code."""

import hashlib
from functools import lru_cache
from typing import TypeVar

from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message
from dsh_hookspecs.events import SURFACE_EVENTS, Event
from dsh_hookspecs.messages import Message, ResultBlock
from dsh_hookspecs.models import Header
from dsh_hookspecs.payloads import Payload
from dsh_plugins.kit import json
from dsh_plugins.kit.codec import decode_header
from dsh_plugins.kit.history import Messages
from dsh_plugins.kit.rewinds import standing
from dsh_plugins.sessions.surface import Surface

P = TypeVar("P", bound=Payload)
TAKING_BACK = ("history/restore", "session/rewind")


class SessionState:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.next_seq = 0
        self.surface = Surface()
        self.header: Header | None = None
        self.turn = self.step = 0
        self.in_turn = self.in_step = False
        self.unanswered: dict[str, bool] = {}
        """The calls that have no result yet, and whether each was started."""
        self._call_ids: set[str] = set()
        self._latest: dict[str, Json] = {}
        self._shown: dict[int, Message] = {}
        """The message of each surface event, by `seq`."""
        self._hash = hashlib.sha256()
        self._hashed: Messages | None = None

    @property
    def history(self) -> Messages:
        return self.surface.history

    def latest(self, type: str) -> Json | None:
        return self._latest.get(type)

    def last(self, kind: type[P]) -> P | None:
        data = self._latest.get(kind.type)
        return None if data is None else kind.from_json(data)

    def has_call(self, call_id: str) -> bool:
        return call_id in self._call_ids

    def digest(self) -> str:
        """Stands for the request that header and history now make. Each reply is logged with it."""
        history, hashed = self.history, self._hashed
        if hashed is None or hashed.lineage is not history.lineage:
            hashed, self._hash = Messages(), hashlib.sha256()
        for message in history.since(len(hashed)):
            self._hash.update(json.dumps(_content(message)))
        self._hashed = history
        return hashlib.sha256(_header_digest(self.header) + self._hash.digest()).hexdigest()[:16]

    def apply(self, event: Event) -> None:
        self.next_seq = event.seq + 1
        if event.type == "assistant/chunk":
            return
        data = self._latest[event.type] = event.data
        self.events.append(event)
        match event.type:
            case kind if kind in SURFACE_EVENTS:
                self._add(event)
            case "tool/call":
                self.unanswered[data["callId"]] = True
            case "step/start":
                self.step, self.in_step = data["step"], True
            case "step/end":
                self.in_step = False
            case "turn/start":
                self.turn, self.step, self.in_turn = data["turn"], 0, True
            case "turn/end":
                self.in_turn = False
            case "request/header":
                self.header = decode_header(data, self.header)
            case kind if kind in TAKING_BACK:
                self._rebuild()

    def _add(self, event: Event) -> None:
        message = decode_message(event.data["message"])
        if not event.data.get("replaces"):
            calls = message.calls if message.role == "assistant" else ()
            for call in calls:
                self._call_ids.add(call.id)
                self.unanswered[call.id] = False
            for block in message.content:
                if isinstance(block, ResultBlock):
                    self.unanswered.pop(block.call_id, None)
            if message.role == "assistant" and not (calls or message.text):
                return  # providers refuse an empty one
        self._shown[event.seq] = message
        self._show(event)

    def _show(self, event: Event) -> None:
        if replaces := event.data.get("replaces"):
            self.surface.replace(replaces, self._shown[event.seq])
        else:
            self.surface.append(self._shown[event.seq])

    def _rebuild(self) -> None:
        kept = []
        undone_from = self.next_seq
        for event in reversed(standing(self.events)):
            undone = event.seq >= undone_from
            if event.type == "history/restore" and not undone:
                undone_from = event.data["before"]
            elif event.seq in self._shown and not (undone and event.data.get("replaces")):
                kept.append(event)
        self.surface = Surface()
        for event in reversed(kept):
            self._show(event)


def _content(message: Message) -> list[object]:
    """Part of the log format: a change here would fail the check of every older log."""
    parts: list[object] = [message.role]
    for block in message.content:
        parts += [getattr(block, field, None) for field in _HASHED_FIELDS]
        parts += [image.data for image in getattr(block, "images", ())]
    return parts


_HASHED_FIELDS = ("text", "id", "name", "arguments", "call_id", "is_error", "data", "replay")


@lru_cache(maxsize=8)
def _header_digest(header: Header) -> bytes:
    tools = [(tool.name, tool.description, tool.parameters) for tool in header.tools]
    settings = [value for value in header.config if value is not None]
    return hashlib.sha256(json.dumps([settings, header.system, tools])).digest()
