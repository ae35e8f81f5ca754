"""Checks that a log adds up to the requests that were sent, and repairs one that is damaged."""

import bisect
import contextlib
import os
import re
import time
import typing
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, ClassVar, Literal, NamedTuple

from dsh_core.files import replace_file
from dsh_hookspecs import Json, events
from dsh_hookspecs.errors import ConfigError, Failure, SessionError
from dsh_hookspecs.events import EVENT_TYPES, Event
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.kit.codec import decode_header
from dsh_plugins.sessions import log_file
from dsh_plugins.sessions.checkpoints import journal
from dsh_plugins.sessions.requests import as_reply
from dsh_plugins.sessions.session import missing_result, now
from dsh_plugins.sessions.state import Boundary, SessionState
from dsh_plugins.sessions.store import folder_name


class Findings(NamedTuple):
    matched: int
    unverifiable: int
    """Requests with no digest: those after a repair, or of a loop that logs none."""
    mismatches: list[str]
    damage: list[str]
    original: Path | None
    """Where the damaged log is kept, if it was repaired."""


def check(path: Path, cwd: str, *, repair: bool) -> Findings:
    """Check a log. `cwd` is used as its workspace if the line that names that is lost."""
    log = _UsableEvents(path, cwd)
    original = None
    if log.damage and repair:
        with contextlib.closing(log_file.LogWriter(path, create=False)):
            log = _UsableEvents(path, cwd)
            original = _replace(log)
    return Findings(log.matched, log.unverifiable, log.mismatches, log.damage, original)


class _UsableEvents:
    """Reads all that can be used of a log, and numbers it as the events of an intact one."""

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
                self._note("is not a complete event")
        for event in events:
            expected = self._old_seqs[-1] + 1 if self._old_seqs else 0
            if event.type not in EVENT_TYPES and not event.ignorable:
                self._note(f"has the unknown type {event.type!r}")
                event = event._replace(ignorable=True)
            if event.seq != expected and not self.damage:
                self._note(f"has seq {event.seq}, where {expected} was expected")
            try:
                self._take(event)
            except (SessionError, *log_file.MALFORMED):
                self._note(f"is a {event.type} event that does not fit")

    def _take(self, event: Event) -> None:
        state, data, payload = self._state, event.data, event.payload
        if payload and not _has_type(payload, type(payload)):
            raise TypeError("a value has the wrong type")
        match payload:
            case events.HeaderChanged():
                decode_header(data, state.header)
            case events.ToolStarted() if payload.call_id not in state.unanswered:
                raise ValueError("no reply asked for this call")
            case events.UserMessage() | events.AssistantMessage() if not payload.replaces:
                if payload.message.id in state.surface and event.seq <= self._old_seqs[-1]:
                    raise ValueError("it is there twice")
                self._answer_calls(event)
                data = self._compare(data) if as_reply(payload) else data
            case events.Rewound() | events.HistoryRestored():
                data = data | {"before": self.renumbered(payload.before)}
                self._answer_calls(event)
            case _ if isinstance(payload, Boundary):
                self._answer_calls(event)
            case _:
                state.check_fits(payload)
        self._keep(event._replace(data=data))

    def _compare(self, data: Json) -> Json:
        state = self._state
        if state.header and data.get("request") == state.digest():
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
            turn, step = self._state.turn, self._state.step
            made = events.ToolMessage(turn=turn, step=step, message=result, error=Failure(code))
            self._keep(Event(made.type, before.seq - 1, before.time, made.to_json()))

    def _keep(self, event: Event) -> None:
        kept = event._replace(seq=len(self.events))
        self._state.apply(kept)
        self.events.append(kept)
        self._old_seqs.append(max([event.seq, *self._old_seqs[-1:]]))

    def _note(self, problem: str) -> None:
        self.damage.append(f"line {self._line} {problem}")


def _has_type(value: object, kind: Any) -> bool:
    """Check a decoded value, and all its fields, against an annotation."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any or origin is ClassVar:
        return True
    if origin in (typing.Union, UnionType):
        return any(_has_type(value, choice) for choice in arguments)
    if origin is Literal:  # a plugin or a newer dsh may know more choices
        return isinstance(value, str)
    if origin in (Sequence, tuple):
        return isinstance(value, list | tuple) and all(_has_type(v, arguments[0]) for v in value)
    if origin is dict or typing.is_typeddict(kind):
        return isinstance(value, dict)
    return isinstance(value, int | float if kind is float else kind) and all(
        _has_type(getattr(value, name), field) for name, field in _field_types(kind).items()
    )


@cache
def _field_types(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _whole_events_in(line: bytes) -> Iterator[Event]:
    """Split a line that holds several events, because a newline was lost."""
    for piece in re.split(rb'(?=\{"type":"[^"]+","seq":\d+,"time":)', line):
        with contextlib.suppress(ValueError):
            yield log_file.parse_event(piece.rstrip(b"\0\r\n"))


def _replace(log: _UsableEvents) -> Path:
    path = log.info.path
    original = path.with_name(f"damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.log")
    note = events.SessionRepaired(original=original.name, problems=log.damage[:100])
    repaired = [*log.events, Event(note.type, len(log.events), now(), note.to_json())]
    lines = [log_file.first_line(log.info), *map(log_file.event_line, repaired)]
    try:
        replace_file(original, path.read_bytes())
        replace_file(path, b"".join(lines))
        journal.renumber(log.info, log.renumbered)
    except ConfigError as error:
        raise SessionError(f"{path} cannot be repaired: {error}", "SESSION_IO") from error
    return original
