"""The one projection of a session log: it folds events into the items that a person sees.

transcript = Transcript(events)
for item in transcript.active_items(): ...
for update in transcript.apply(next_event): ...
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from dsh_hookspecs import Json, events, items
from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.errors import Failure
from dsh_hookspecs.events import Event
from dsh_hookspecs.items import CallItem, Item, Notice, ReplyItem, Span, TurnItem, Update
from dsh_hookspecs.messages import CallBlock
from dsh_hookspecs.payloads import Payload
from dsh_hookspecs.tools import Action
from dsh_plugins.kit.calls import arguments_of, guess_action
from dsh_plugins.kit.waiting import WaitingMessages

_I = TypeVar("_I", bound=Item)
_P = TypeVar("_P", bound=Payload)
Describe = Callable[[str, Json], Action]

# For each kind of span: the events at its two ends, and the field that pairs them.
_SPANS: list[tuple[type[Span[Any, Any]], type[Payload], type[Payload], str]] = [
    (items.ApprovalItem, events.ApprovalAsked, events.ApprovalDecided, "id"),
    (items.HookItem, events.HookStarted, events.HookEnded, "id"),
    (items.SubagentItem, events.SubagentStarted, events.SubagentEnded, "id"),
    (items.CommandItem, events.CommandStarted, events.CommandEnded, "name"),
    (items.SideRequestItem, events.SideRequest, events.SideReply, "purpose"),
    (items.CompactionItem, events.CompactionStarted, events.CompactionEnded, ""),
]
_BEGINS = {start.type: (kind, key) for kind, start, _, key in _SPANS}
_ENDS = {end.type: (kind, key) for kind, _, end, key in _SPANS}
_OUTLAST_A_TURN = (items.SubagentItem, items.CommandItem, items.SideRequestItem)
_BEFORE_A_REQUEST = (events.StepStarted, events.UserMessage, events.HeaderChanged)


class Transcript:
    """The items of one session. Pass `Tools.describe` to have the tools describe their calls."""

    def __init__(self, log: Iterable[Event] = (), describe: Describe | None = None) -> None:
        self.items: list[Item] = []
        """In the order of the log, those that were rewound included."""
        self.turn = self.step = 0
        self.in_turn = False
        self.reply: ReplyItem | None = None
        """The latest attempt of the present turn to get a reply."""
        self.rewinds = 0
        self.waiting = WaitingMessages()
        self._describe = describe or (lambda name, arguments: guess_action(arguments))
        self._event = Event("", -1, 0, {})
        self._updates: list[Update] = []
        self._open: dict[tuple[type, object], Item] = {}
        self._announced: dict[str, CallBlock] = {}
        self._latest: dict[str, Notice] = {}
        self._turn_began = 0
        self._asked_at: int | None = None
        self._model = self._answer = ""
        for event in log:
            self.apply(event)

    def active_items(self) -> Iterator[Item]:
        """Yield the items that no rewind has taken back."""
        return (item for item in self.items if not item.rewound)

    def running(self) -> list[Item]:
        """Return the calls, subagents and other spans that are under way."""
        return [item for item in self._open.values() if item.end is None]

    def last(self, kind: type[_P]) -> _P | None:
        """Return the data of the newest notice of a type that was not rewound."""
        notice = self._latest.get(kind.type)
        return notice.payload if notice and isinstance(notice.payload, kind) else None

    def index(self, seq: int) -> int:
        """Return the position in `items` of the first item from `seq` on."""
        return bisect_left(self.items, seq, key=lambda item: item.seq)

    def apply(self, event: Event) -> list[Update]:
        """Fold in the next event, and say what changed. An event that was seen is ignored."""
        self._updates = []
        if event.seq > self._event.seq:
            self._event = event
            self._fold(payload := event.payload)
            self.waiting.apply(event.seq, payload)
        return self._updates

    def show_output(self, call_id: str, output: str) -> list[Update]:
        """Note what a running call has printed, as the hook `tools_progress` reports it."""
        if not isinstance(call := self._open.get((CallItem, call_id)), CallItem) or call.cut_off:
            return []
        call.output = output
        return [Update("changed", call)]

    def mark_crashed(self) -> list[Update]:
        """End all that is under way, for a log that no process is writing any more."""
        self._updates, last = [], self._event
        self._event = last._replace(seq=last.seq + 1)  # the resume will use it for a closing event
        self._cut_off(lambda item: True)
        if self.in_turn:
            self._end_turn(outcome := TurnEnd("interrupted"))
            self.waiting.apply(last.seq, events.TurnEnded(turn=self.turn, reason=outcome))
        self._event, self._asked_at = last, None
        self._announced.clear()
        return self._updates

    def _fold(self, payload: Payload | None) -> None:
        event = self._event
        if self._asked_at and isinstance(payload, (*_BEFORE_A_REQUEST, events.CompactionEnded)):
            self._asked_at = event.time
        match payload:
            case events.ReplyChunk():
                self._grow_reply(payload)
            case events.UserMessage() | events.AssistantMessage() | events.ToolMessage() if (
                payload.replaces
            ):
                self._add(items.MessageItem("replacement", payload.message))
            case events.UserMessage(message=message):
                is_typed = message.source == "user"
                self._add(items.MessageItem("user" if is_typed else "context", message))
            case events.AssistantMessage():
                self._complete_reply(payload)
            case events.RequestFailed() | events.RequestRetried() | events.FallbackChosen():
                self._fail_reply(payload)
            case events.ToolStarted():
                self._begin_call(payload.call_id, payload.name, payload.arguments)
            case events.ScriptCallStarted():
                call = self._begin_call(payload.call_id, payload.name, payload.arguments)
                call.parent_call_id = payload.parent_call_id
            case events.ToolFinishedEarly():
                if early := self._open.get((CallItem, payload.call_id)):
                    early.end = event.time
                    self._updates.append(Update("changed", early))
            case events.ToolMessage() | events.ScriptCallEnded():
                self._end_call(payload)
            case events.TurnStarted() | events.StepStarted() | events.StepEnded():
                self._pass_boundary(payload)
            case events.TurnEnded():
                if self.in_turn:
                    self._end_turn(payload.reason)
            case events.InboxChanged():
                pass
            case Payload() if event.type in _BEGINS or event.type in _ENDS:
                self._fold_span(payload)
            case _:
                self._add_notice(payload)

    # Items

    def _stamp(self, item: _I) -> _I:
        item.seq = item.last_seq = self._event.seq
        item.turn, item.step, item.start = self.turn, self.step, self._event.time
        return item

    def _begin(self, item: _I) -> _I:
        self.items.append(self._stamp(item))
        self._updates.append(Update("began", item))
        return item

    def _end(self, item: Item) -> None:
        item.end, item.last_seq = item.end or self._event.time, self._event.seq
        self._updates.append(Update("ended", item))

    def _add(self, item: _I) -> _I:
        self.items.append(self._stamp(item))
        self._end(item)
        return item

    def _keep_open(self, key: tuple[type, object], item: Item) -> None:
        earlier = self._open.get(key)  # such as a side request that failed, which logs no end
        if earlier:
            self._cut_off(lambda other: other is earlier)
        self._open[key] = item

    def _cut_off(self, applies: Callable[[Item], bool]) -> None:
        for item in [item for item in self._open.values() if applies(item) and not item.cut_off]:
            item.cut_off = True
            if isinstance(item, CallItem) and item.approval == "asked":
                item.approval = "cancelled"
            self._end(item)

    # Turns

    def _pass_boundary(
        self, payload: events.TurnStarted | events.StepStarted | events.StepEnded
    ) -> None:
        if probe := self._open.get((items.SideRequestItem, "probe")):  # a refused one has no end
            self._cut_off(lambda item: item is probe)
        if isinstance(payload, events.TurnStarted):
            self.turn, self.step, self.in_turn = payload.turn, 0, True
            self._turn_began, self.reply, self._answer = self._event.time, None, ""
            boundary = items.Boundary("turn_start")
        elif isinstance(payload, events.StepStarted):
            self.step, self._asked_at = payload.step, self._event.time
            boundary = items.Boundary("step_start")
        else:
            if self._asked_at:
                self._end_reply(None)
            reply = self.reply if self.reply and self.reply.step == self.step else None
            boundary = items.Boundary("step_end", reply.usage if reply else None)
        self._end(self._stamp(boundary))

    def _end_turn(self, outcome: TurnEnd) -> None:
        if self.reply and self.reply.end is None:
            self._end_reply(None)
        if self.reply and self.reply.cut_off and outcome.kind == "error":
            # An older log records the failure only at the end of the turn.
            self.reply.failure, self.reply.cut_off = Failure(outcome.code, outcome.message), False
            self._updates.append(Update("changed", self.reply))
        self._cut_off(lambda item: not isinstance(item, _OUTLAST_A_TURN))
        self.in_turn, self.reply = False, None
        self._add(TurnItem(outcome, self._answer)).start = self._turn_began

    # Replies

    def _open_reply(self) -> ReplyItem:
        if self.reply is None or self.reply.end is not None:
            self.reply = self._begin(ReplyItem(self._model))
            self.reply.start = min(self._asked_at or self._event.time, self._event.time)
        return self.reply

    def _grow_reply(self, chunk: events.ReplyChunk) -> None:
        deltas = [delta for delta in chunk.deltas if delta.kind != "restart"]
        if len(deltas) < len(chunk.deltas) and self.reply and self.reply.end is None:
            self._end_reply(None)
            self._asked_at = self._event.time
        if deltas:
            reply = self._open_reply()
            reply.first_token_at = reply.first_token_at or self._event.time
            reply.pieces += deltas
            self._updates.append(Update("changed", reply, deltas))

    def _complete_reply(self, payload: events.AssistantMessage) -> None:
        reply, message = self._open_reply(), payload.message
        reply.message, reply.model, reply.pieces = message, message.source, []
        reply.usage, reply.cost, reply.cut_off = payload.usage, payload.cost, payload.interrupted
        self._announced = {call.id: call for call in message.calls}
        self._answer, self._asked_at = message.text, None
        self._end(reply)

    def _end_reply(self, failure: Failure | None) -> ReplyItem:
        reply = self._open_reply()
        reply.failure, reply.cut_off, self._asked_at = failure, failure is None, None
        self._end(reply)
        return reply

    def _fail_reply(
        self, payload: events.RequestFailed | events.RequestRetried | events.FallbackChosen
    ) -> None:
        reply, now = self.reply, self._event.time
        if not isinstance(payload, events.FallbackChosen):
            is_compacting = any(isinstance(item, items.CompactionItem) for item in self.running())
            if is_compacting or self._asked_at is None:
                return self._add_notice(payload)  # of a side request
            reply = self._end_reply(payload.failure)
        elif reply and reply.step == self.step and not (reply.message or reply.retry_in_ms):
            reply.failure, reply.cut_off = payload.failure, False
            self._updates.append(Update("changed", reply))
        else:
            reply = self._end_reply(payload.failure)
        if isinstance(payload, events.RequestRetried):
            reply.retry_in_ms, self._asked_at = payload.delay_ms, now + int(payload.delay_ms)
            reply.retry = payload.retry, payload.max_retries
        elif isinstance(payload, events.FallbackChosen):
            reply.fallback, self._asked_at = payload.to, now
        return None

    # Calls

    def _begin_call(self, call_id: str, name: str, given: str | Json) -> CallItem:
        arguments = arguments_of(given)
        try:
            action = self._describe(name, arguments)
        except Exception:  # a plugin's `describe` may not expect the model's wrong arguments
            action = guess_action(arguments)
        call = self._begin(CallItem(call_id, name, arguments, action))
        if not arguments and isinstance(given, str) and given.strip() not in ("", "{}"):
            call.malformed = given
        self._keep_open((CallItem, call_id), call)
        return call

    def _end_call(self, payload: events.ToolMessage | events.ScriptCallEnded) -> None:
        result = payload.result if isinstance(payload, events.ToolMessage) else payload
        if (CallItem, result.call_id) not in self._open:
            if (block := self._announced.get(result.call_id)) is None:
                return
            self._begin_call(block.id, block.name, block.arguments).started = False
        call = self._open.pop((CallItem, result.call_id))
        assert isinstance(call, CallItem)
        call.text, call.images, call.output = result.text, getattr(result, "images", ()), ""
        call.error, call.meta = payload.error.code if payload.error else None, payload.meta or {}
        call.cut_off = call.error in ("TOOL_OUTCOME_UNKNOWN", "TOOL_NOT_STARTED")
        self._end(call)

    # All else

    def _fold_span(self, payload: Payload) -> None:
        kind, field = _BEGINS.get(payload.type) or _ENDS[payload.type]
        key = kind, getattr(payload, field, None)
        if payload.type in _BEGINS:
            span: Item | None = self._begin(kind(payload))
            self._keep_open(key, self.items[-1])
        elif isinstance(span := self._open.pop(key, None), Span):
            span.ended, span.end, span.cut_off = payload, None, False
            self._end(span)
        else:
            self._add_notice(payload)
        if isinstance(span, items.ApprovalItem):
            self._note_approval(span)
        elif isinstance(span, items.CompactionItem) and self.reply and self.reply.failure:
            self._asked_at = self._event.time  # the refused request is sent again
        if isinstance(payload, events.CompactionEnded) and payload.error:
            self._cut_off(lambda item: isinstance(item, items.SideRequestItem))

    def _note_approval(self, approval: items.ApprovalItem) -> None:
        if isinstance(call := self._open.get((CallItem, approval.began.call_id)), CallItem):
            call.approval = approval.ended.outcome if approval.ended else "asked"
            call.approved_at = approval.end
            self._updates.append(Update("changed", call))

    def _add_notice(self, payload: Payload | None) -> None:
        event = self._event
        self._latest[event.type] = self._add(Notice(event.type, payload, event.data))
        match payload:
            case events.HeaderChanged(config=config) if config:
                self._model = f"{config['provider']}/{config['model']}"
            case events.SessionReopened():
                self._cut_off(lambda item: True)
            case events.Rewound():
                self._mark_rewound()
            case events.TurnRated(rating=rating) if rating or not payload.note:  # not a bare remark
                turns = (item for item in reversed(self.items) if isinstance(item, TurnItem))
                if rated := next((item for item in turns if item.turn == payload.turn), None):
                    rated.rating = rating
                    self._updates.append(Update("changed", rated))

    def _mark_rewound(self) -> None:
        """Judge every item again, since a rewind can void earlier rewinds."""
        self.rewinds += 1
        void_from = self._event.seq + 1
        for item in reversed(self.items):
            item.rewound = item.seq >= void_from
            payload = item.payload if isinstance(item, Notice) else None
            if isinstance(payload, events.Rewound) and not item.rewound:
                void_from = payload.before
        self._latest = {item.type: item for item in self.active_items() if isinstance(item, Notice)}
