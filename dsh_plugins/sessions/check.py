"""Checks that a log adds up to the requests that were sent, and repairs one that is damaged."""

import bisect
import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dsh_core.files import replace_file
from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message, decode_usage, encode_message
from dsh_hookspecs.errors import ConfigError, SessionError
from dsh_hookspecs.events import EVENT_TYPES, SURFACE_EVENTS, Event
from dsh_hookspecs.messages import ResultBlock
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.kit.codec import decode_header
from dsh_plugins.sessions import log_file
from dsh_plugins.sessions.checkpoints import journal
from dsh_plugins.sessions.requests import is_reply
from dsh_plugins.sessions.session import missing_result, now
from dsh_plugins.sessions.state import TAKING_BACK, SessionState
from dsh_plugins.sessions.store import folder_name

_ENDS_OF_CALLS = (*TAKING_BACK, "turn/start", "step/start", "step/end", "turn/end")
_TEXT_FIELDS = ("text", "id", "name", "arguments", "call_id", "data", "replay")


class Findings(NamedTuple):
    matched: int
    unverifiable: int
    """Requests with no digest: those after a repair, or of a loop that logs none."""
    mismatches: list[str]
    damage: list[str]
    original: Path | None
    """Where the damaged log is kept, if it was repaired."""


def check(path: Path, cwd: str, *, repair: bool) -> Findings:
    """`cwd` stands in for the folder if the line that names it is lost."""
    log = _Salvage(path, cwd)
    original = None
    if log.damage and repair:
        with contextlib.closing(log_file.LogWriter(path, create=False)):
            log = _Salvage(path, cwd)
            original = _replace(log)
    return Findings(log.matched, log.unverifiable, log.mismatches, log.damage, original)


class _Salvage:
    """All that can be used of a log, as the events of a sound one."""

    def __init__(self, path: Path, cwd: str) -> None:
        self.events: list[Event] = []
        self.damage: list[str] = []
        self.mismatches: list[str] = []
        self.matched = self.unverifiable = 0
        self._state = SessionState()
        self._old_seqs: list[int] = []
        self._line = 1
        self.info = self._read_info(path, cwd)
        with path.open("rb") as file:
            if not self.damage:
                file.readline()
                self._line += 1
            for line in file:
                self._read_line(line)
                self._line += 1
        self.info = self.info._replace(seed_length=self.renumbered(self.info.seed_length))

    def renumbered(self, seq: int) -> int:
        return bisect.bisect_left(self._old_seqs, seq)

    def _read_info(self, path: Path, cwd: str) -> SessionInfo:
        try:
            return log_file.read_info(path)
        except SessionError as error:
            if error.code != "SESSION_DAMAGED":
                raise
        if folder_name(cwd) != path.parents[1].name:
            problem = f"{path} has lost its first line. Run this again in the session's folder."
            raise SessionError(problem, "SESSION_DAMAGED")
        self._note("does not describe a session")
        return SessionInfo(path.parent.name, path, cwd, now())

    def _read_line(self, line: bytes) -> None:
        try:
            events = [log_file.parse_event(line)]
        except ValueError:
            events = list(_whole_events_in(line))
            if self._line > 1 and not line.isspace():
                self._note("is no whole event")
        for event in events:
            expected = self._old_seqs[-1] + 1 if self._old_seqs else 0
            if event.type not in EVENT_TYPES and not event.ignorable:
                self._note(f"has the unknown type {event.type!r}")
                event = event._replace(ignorable=True)
            if event.seq != expected and not self.damage:
                self._note(f"has seq {event.seq}, where {expected} was due")
            try:
                self._take(event)
            except (LookupError, TypeError, ValueError, AttributeError):
                self._note(f"is a {event.type} event that does not fit")

    def _take(self, event: Event) -> None:
        state, data = self._state, event.data
        _check_kinds(event)
        if event.type == "request/header":
            decode_header(data, state.header)
        elif event.type == "tool/call" and data["callId"] not in state.unanswered:
            raise ValueError("no reply asked for this call")
        elif event.type in TAKING_BACK:
            data = data | {"before": self.renumbered(data["before"])}
        if event.type in SURFACE_EVENTS:
            data = self._fit_message(event)
        elif event.type in _ENDS_OF_CALLS:
            self._answer_calls(event)
        self._keep(event._replace(data=data))

    def _fit_message(self, event: Event) -> Json:
        state, data = self._state, event.data
        message = decode_message(data["message"])
        if replaces := data.get("replaces"):
            state.surface.span(replaces)
        elif message.role == "tool":
            results = [block for block in message.content if isinstance(block, ResultBlock)]
            if any(result.call_id not in state.unanswered for result in results):
                raise ValueError("it answers no open call")
        elif message.id in state.surface and event.seq <= self._old_seqs[-1]:
            raise ValueError("it is there twice")
        else:
            self._answer_calls(event)
        return self._compare(data) if is_reply(event) else data

    def _compare(self, data: Json) -> Json:
        state = self._state
        if data.get("request") == state.digest():
            self.matched += 1
        elif "request" in data and not self.damage:
            self.mismatches.append(f"turn {state.turn}, step {state.step}")
        else:
            self.unverifiable += 1
            return {key: value for key, value in data.items() if key != "request"}
        return data

    def _answer_calls(self, before: Event) -> None:
        for call_id in list(self._state.unanswered):
            self._note(f"comes before the result of the call {call_id}")
            code, result = missing_result(call_id, started=True)
            data = {"turn": self._state.turn, "step": self._state.step, "error": {"code": code}}
            data["message"] = encode_message(result)
            self._keep(Event("tool/result", before.seq - 1, before.time, data))

    def _keep(self, event: Event) -> None:
        kept = event._replace(seq=len(self.events))
        self._state.apply(kept)
        self.events.append(kept)
        self._old_seqs.append(max([event.seq, *self._old_seqs[-1:]]))

    def _note(self, problem: str) -> None:
        self.damage.append(f"line {self._line} {problem}")


def _check_kinds(event: Event) -> None:
    """Raises where a value that readers rely on is missing or of another kind."""
    data = event.data
    texts: list[object] = []
    numbers: list[object] = []
    match event.type:
        case "turn/start":
            numbers = [data["turn"]]
        case "step/start":
            numbers = [data["step"]]
        case "turn/end":
            texts = [data["reason"]["kind"], data["reason"].get("error", {}).get("message", "")]
        case "session/title":
            texts = [data["title"]]
        case kind if kind in SURFACE_EVENTS:
            message = decode_message(data["message"])
            texts = [message.id, message.role, message.source]
            for block in message.content:
                texts += [getattr(block, field, "") for field in _TEXT_FIELDS]
            numbers = [*decode_usage(data.get("usage", {})), data.get("cost", 0)]
    if not ({*map(type, texts)} <= {str} and {*map(type, numbers)} <= {int, float}):
        raise TypeError("a value is of the wrong kind")


def _whole_events_in(line: bytes) -> Iterator[Event]:
    """Where a newline is lost, several stand in one line."""
    for piece in re.split(rb'(?=\{"type":"[^"]+","seq":\d+,"time":)', line):
        with contextlib.suppress(ValueError):
            yield log_file.parse_event(piece.rstrip(b"\0\r\n"))


def _replace(log: _Salvage) -> Path:
    path = log.info.path
    original = path.with_name(f"damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.log")
    data = {"original": original.name, "problems": log.damage[:100]}
    events = [*log.events, Event("session/repaired", len(log.events), now(), data)]
    lines = [log_file.first_line(log.info), *map(log_file.event_line, events)]
    try:
        replace_file(original, path.read_bytes())
        replace_file(path, b"".join(lines))
        journal.renumber(log.info, log.renumbered)
    except ConfigError as error:
        raise SessionError(f"{path} cannot be repaired: {error}", "SESSION_IO") from error
    return original
