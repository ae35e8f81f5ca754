"""A session that is open for writing."""

import time
from collections import deque

from dsh_core import Context
from dsh_hookspecs import Json, events
from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.codec import encode_message
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import EVENT_TYPES, Event
from dsh_hookspecs.messages import Message, ResultBlock
from dsh_hookspecs.models import Header, Request
from dsh_hookspecs.payloads import Payload
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.kit.codec import encode_header
from dsh_plugins.sessions.log_file import LogWriter, event_line, parse_event
from dsh_plugins.sessions.state import SessionState

_EVENT_FOR_ROLE: dict[str, type[Payload]] = {
    "user": events.UserMessage,
    "assistant": events.AssistantMessage,
    "tool": events.ToolMessage,
}
_UNANSWERED = {
    True: (
        "TOOL_OUTCOME_UNKNOWN",
        "Error: this call was interrupted. It may have done all, part or none of its work.",
    ),
    False: ("TOOL_NOT_STARTED", "Error: the turn was interrupted before this call started."),
}


def now() -> int:
    return time.time_ns() // 1_000_000


def missing_result(call_id: str, started: bool, output: str = "") -> tuple[str, Message]:
    """Make the error code and the message that stand in for a result that never came."""
    code, text = _UNANSWERED[started]
    text += f" Its output until then:\n{output}" if output else ""
    return code, Message("tool", (ResultBlock(call_id, text, is_error=True),), "session")


class OpenSession(SessionState):
    def __init__(self, ctx: Context, info: SessionInfo, writer: LogWriter) -> None:
        super().__init__()
        self.ctx, self.info, self._writer = ctx, info, writer
        self._unannounced: deque[Event] = deque()
        self._awaited: str | None = None
        """The digest of the request that has no reply yet."""
        self._outputs: dict[str, str] = {}
        self._close = ctx.on_unload(self._release)

    @property
    def id(self) -> str:
        return self.info.id

    def log(self, payload: Payload) -> Event:
        return self.append(payload.type, payload.to_json(), ignorable=payload.ignorable)

    def append(self, type: str, data: Json, *, ignorable: bool = False) -> Event:
        if type not in EVENT_TYPES and not ignorable:
            message = f"log {type!r} with ignorable=True, so that sessions open without its plugin."
            raise SessionError(message, "UNKNOWN_EVENT")
        line = event_line(Event(type, self.next_seq, now(), data, ignorable))
        event = parse_event(line)  # so that the state holds just what a resume would find
        try:
            payload = None if type == events.ReplyChunk.type else event.payload
        except KeyError as error:
            raise SessionError(f"a {type} event needs the field {error}.", "INVALID_ARGS") from None
        self.check_fits(payload)
        self._writer.write(line)
        self.apply(event, payload)
        self._unannounced.append(event)
        # With more than one, a listener is appending, and the loop below is already running.
        if len(self._unannounced) == 1:
            while self._unannounced:
                self.ctx.hooks.session_event(event=self._unannounced[0], session=self)
                self._unannounced.popleft()
        return event

    def append_message(self, message: Message, **data: object) -> Event:
        place = {} if message.role == "user" else {"turn": self.turn, "step": self.step}
        encoded = {**place, "message": encode_message(message), **data}
        if message.role == "assistant" and self._awaited and "replaces" not in data:
            encoded["request"], self._awaited = self._awaited, None
        return self.append(_EVENT_FOR_ROLE[message.role].type, encoded)

    def request(self, header: Header) -> Request:
        if changes := encode_header(header, self.header):
            self.log(events.HeaderChanged(**changes))
        assert self.header is not None
        self._awaited = self.digest()
        return Request(self, self.header, self.history)

    def note_output(self, call_id: str, output: str) -> None:
        self._outputs[call_id] = output

    def end_step(self) -> None:
        self._awaited, outputs, self._outputs = None, self._outputs, {}
        for call_id, started in list(self.unanswered.items()):
            code, result = missing_result(
                call_id, started and call_id not in self._unapproved(), outputs.get(call_id, "")
            )
            self.append_message(result, error={"code": code})
        if self.in_step:
            self.log(events.StepEnded(turn=self.turn, step=self.step))

    def _unapproved(self) -> set[str]:
        """Return the calls of this step that were stopped while they waited for approval."""
        answered, waiting = set(), set()
        for event in reversed(self.events):
            if event.type == events.StepStarted.type:
                break
            if (decided := event.read(events.ApprovalDecided)) and decided.outcome != "cancelled":
                answered.add(decided.id)
            elif (asked := event.read(events.ApprovalAsked)) and asked.id not in answered:
                waiting.add(asked.call_id)
        return waiting

    def end_turn(self, end: TurnEnd) -> None:
        self.end_step()
        if self.in_turn:
            self.log(events.TurnEnded(turn=self.turn, reason=end))

    async def flush(self) -> None:
        await self._writer.sync()
        await self.ctx.hooks.session_flush(session=self)

    def close(self) -> None:
        self._close()

    def _release(self) -> None:
        self._writer.close()
        self.ctx.hooks.session_disposed(session=self)
