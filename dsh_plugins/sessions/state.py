"""The state that follows from a log. Live and resumed sessions derive it with the same code."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar, get_args

from dsh_hookspecs import Json, events
from dsh_hookspecs.errors import SessionError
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
TakingBack = events.HistoryRestored | events.Rewound
Boundary = events.TurnStarted | events.TurnEnded | events.StepStarted | events.StepEnded
_FOLDED = SURFACE_EVENTS | {k.type for k in get_args(Boundary | TakingBack | events.ToolStarted)}
"""Only these types are decoded when a log is opened."""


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
        self._shown: dict[int, tuple[Message, Sequence[str]]] = {}
        """By `seq`, each message of the history and the span that it replaces, if any."""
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
        """Hash the request that the header and history now make. Each reply is logged with it."""
        history, hashed = self.history, self._hashed
        if hashed is None or hashed.lineage is not history.lineage:
            hashed, self._hash = Messages(), hashlib.sha256()
        for message in history.since(len(hashed)):
            self._hash.update(json.dumps(_content(message)))
        self._hashed = history
        return hashlib.sha256(_header_digest(self.header) + self._hash.digest()).hexdigest()[:16]

    def check_fits(self, payload: Payload | None) -> None:
        """Raise an error if an event would make every later request invalid."""
        problem = ""
        if isinstance(payload, TakingBack):
            if self.unanswered or not 0 <= payload.before <= self.next_seq:
                problem = f"{payload.type} needs an earlier seq, and a result for every call."
        elif not isinstance(payload, events.MessageEvent):
            return
        elif payload.replaces:
            self.surface.span(payload.replaces)
        elif payload.message.role == "tool":
            results = (b for b in payload.message.content if isinstance(b, ResultBlock))
            if any(result.call_id not in self.unanswered for result in results):
                problem = "a result must answer a call that has none yet."
        elif self.unanswered:
            problem = "no message can come between a call and its result. Use agent.inject."
        if problem:
            raise SessionError(problem, "INVALID_HISTORY")

    def apply(self, event: Event, payload: Payload | None = None) -> None:
        """Fold in the next event. A caller that has decoded it already passes its `payload`."""
        self.next_seq = event.seq + 1
        if event.type == events.ReplyChunk.type:
            return
        self._latest[event.type] = event.data
        self.events.append(event)
        if event.type == events.StepEnded.type:
            self.in_step = False
        elif event.type == events.HeaderChanged.type:
            self.header = decode_header(event.data, self.header)
        elif event.type in _FOLDED:
            self._fold(event.seq, payload or event.payload)

    def _fold(self, seq: int, payload: Payload | None) -> None:
        match payload:
            case events.AssistantMessage() | events.ToolMessage() | events.UserMessage():
                self._add(seq, payload.message, payload.replaces)
            case events.ToolStarted():
                self.unanswered[payload.call_id] = True
            case events.StepStarted():
                self.step, self.in_step = payload.step, True
            case events.TurnStarted():
                self.turn, self.step, self.in_turn = payload.turn, 0, True
            case events.TurnEnded():
                self.in_turn = False
            case events.HistoryRestored() | events.Rewound():
                self._rebuild()

    def _add(self, seq: int, message: Message, replaces: Sequence[str]) -> None:
        if not replaces and message.role == "assistant":
            for call in (calls := message.calls):
                self._call_ids.add(call.id)
                self.unanswered[call.id] = False
            if not (calls or message.text):
                return  # providers refuse an empty one
        elif not replaces:
            for block in message.content:
                if isinstance(block, ResultBlock):
                    self.unanswered.pop(block.call_id, None)
        self._shown[seq] = message, replaces
        self.surface.add(message, replaces)

    def _rebuild(self) -> None:
        kept = []
        undone_from = self.next_seq
        for event in reversed(standing(self.events)):
            undone = event.seq >= undone_from
            if not undone and (restored := event.read(events.HistoryRestored)):
                undone_from = restored.before
            elif (shown := self._shown.get(event.seq)) and not (undone and shown[1]):
                kept.append(shown)
        self.surface = Surface()
        for message, replaces in reversed(kept):
            self.surface.add(message, replaces)


def _content(message: Message) -> list[object]:
    """List what a digest covers. A change here would fail the check of every older log."""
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
