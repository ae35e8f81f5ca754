"""What a person sees of a session: the items that a log's events are folded into.

Apps, exports and telemetry draw these. `dsh_plugins.kit.transcript.Transcript` makes them, and
changes an item in place until it has ended. Times are milliseconds since the epoch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import attrs

from dsh_hookspecs import Json, events
from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.errors import Failure
from dsh_hookspecs.messages import ImageBlock, Message
from dsh_hookspecs.models import Delta, Usage
from dsh_hookspecs.payloads import Payload
from dsh_hookspecs.tools import Action

_Start = TypeVar("_Start", bound=Payload)
_End = TypeVar("_End", bound=Payload)


@attrs.define(eq=False)
class Item:
    """One thing that happened in a session."""

    seq: int = attrs.field(init=False)
    """The `seq` of its first event, which identifies it."""
    last_seq: int = attrs.field(init=False)
    turn: int = attrs.field(init=False)
    step: int = attrs.field(init=False)
    start: int = attrs.field(init=False)
    end: int | None = attrs.field(init=False, default=None)
    """None while it is under way."""
    cut_off: bool = attrs.field(init=False, default=False)
    """Whether an interrupt or a crash ended it before it had an outcome."""
    rewound: bool = attrs.field(init=False, default=False)

    @property
    def failed(self) -> bool:
        """Whether an app should show it as a failure. Each kind of item decides that itself."""
        return False

    @property
    def duration(self) -> int | None:
        """How many milliseconds it took, or None while it is under way."""
        return None if self.end is None else self.end - self.start


@attrs.define(eq=False)
class Boundary(Item):
    """A turn or a step began, or a step ended. It is announced, but not kept in a transcript."""

    kind: Literal["turn_start", "step_start", "step_end"]
    usage: Usage | None = None
    """At the end of a step, the tokens of its reply."""


@attrs.define(eq=False)
class TurnItem(Item):
    """The end of a turn. `start` is when the turn began, and `step` how many steps it took."""

    outcome: TurnEnd
    answer: str
    """The text of its last reply."""
    rating: Literal["up", "down"] | None = None

    @property
    def failed(self) -> bool:
        return self.outcome.kind not in ("completed", "aborted")


@attrs.define(eq=False)
class MessageItem(Item):
    """A message for the model that is neither a reply nor a call's result."""

    kind: Literal["user", "context", "replacement"]
    """The user's words, a plugin's, or a summary or pruned text that replaced earlier messages."""
    message: Message


@attrs.define(eq=False)
class ReplyItem(Item):
    """One attempt to get a reply from the model. `start` is when the request was sent."""

    model: str
    pieces: list[Delta] = attrs.Factory(list)
    """What has been streamed so far. It is emptied when `message` is set."""
    first_token_at: int | None = None
    message: Message | None = None
    usage: Usage | None = None
    cost: float | None = None
    failure: Failure | None = None
    retry_in_ms: float | None = None
    """After a failure, how long dsh waits before it sends the request again."""
    retry: tuple[int, int] | None = None
    """With `retry_in_ms`, the number of the coming retry, and how many there can be."""
    fallback: str | None = None
    """After a failure, the model that takes over."""

    @property
    def text(self) -> str:
        """The text of the reply, as far as it has arrived."""
        return self.message.text if self.message else self._streamed("text")

    @property
    def reasoning(self) -> str:
        """The model's reasoning, as far as it has arrived."""
        return self.message.reasoning if self.message else self._streamed("reasoning")

    @property
    def failed(self) -> bool:
        return self.failure is not None

    def _streamed(self, kind: str) -> str:
        return "".join([piece.text for piece in self.pieces if piece.kind == kind])


class Change(NamedTuple):
    """What a call did to a file."""

    path: str
    diff: str
    """The hunks of a unified diff."""
    created: bool


@attrs.define(eq=False)
class CallItem(Item):
    """A tool call, with its own start and end also when it ran beside others."""

    call_id: str
    name: str
    arguments: Json
    """Empty if the model did not write a JSON object."""
    action: Action
    malformed: str = ""
    """What the model wrote, if that was not a JSON object."""
    parent_call_id: str | None = None
    """The call of the script that made this one, if any."""
    started: bool = True
    """False if the turn ended, or the reply was cut off, before it could run."""
    approval: str | None = None
    """`asked` while the user decides, and then the outcome of `events.ApprovalDecided`."""
    approved_at: int | None = None
    output: str = ""
    """The end of what it has printed so far, while it runs in this process."""
    text: str = ""
    """Its result, as the model reads it."""
    images: Sequence[ImageBlock] = ()
    error: str | None = None
    """The code of its failure. A command that exits with a status has not failed in this way."""
    meta: Json = attrs.Factory(dict)

    @property
    def exit_code(self) -> int | None:
        """The exit code, if the call ran a command to its end."""
        return self.meta.get("exitCode")

    @property
    def change(self) -> Change | None:
        """The change that the call made to a file, if it made one."""
        match self.meta.get("change"):  # any plugin's tool may have written it
            case {"path": str(path), "diff": str(diff), **others}:
                return Change(path, diff, bool(others.get("created")))
        return None

    @property
    def failed(self) -> bool:
        return bool(self.error or self.exit_code or self.meta.get("timedOut"))

    @property
    def duration(self) -> int | None:
        """The time that it ran, without the wait for approval."""
        return None if self.end is None else self.end - (self.approved_at or self.start)


@attrs.define(eq=False)
class Span(Item, Generic[_Start, _End]):
    """Something that one event begins and another ends."""

    began: _Start
    ended: _End | None = None


class ApprovalItem(Span[events.ApprovalAsked, events.ApprovalDecided]):
    """A question to the user about a call."""

    @property
    def failed(self) -> bool:
        return self.ended is not None and self.ended.outcome not in ("once", "always")


class HookItem(Span[events.HookStarted, events.HookEnded]):
    """A run of a handler from a Claude Code or Codex hook file."""

    @property
    def failed(self) -> bool:
        return bool(self.ended and (self.ended.failure or self.ended.decision in ("deny", "block")))


class CommandItem(Span[events.CommandStarted, events.CommandEnded]):
    """A slash command."""

    @property
    def failed(self) -> bool:
        return bool(self.ended and self.ended.failed)


class CompactionItem(Span[events.CompactionStarted, events.CompactionEnded]):
    """A shortening of the history."""

    @property
    def failed(self) -> bool:
        return bool(self.ended and self.ended.error)


class SideRequestItem(Span[events.SideRequest, events.SideReply]):
    """A request outside the conversation, such as for a title."""


class SubagentItem(Span[events.SubagentStarted, events.SubagentEnded]):
    """A subagent's work on one prompt."""

    activity: CallItem | None = None
    """Its latest call, while it runs in this process."""

    @property
    def failed(self) -> bool:
        return bool(self.ended and self.ended.reason.kind != "completed")


@attrs.define(eq=False)
class Notice(Item):
    """Any other event, such as a to-do list, a verification, a rewind or a plugin's own."""

    type: str
    payload: Payload | None
    """None if dsh does not declare the type."""
    data: dict[str, Any]

    @property
    def failed(self) -> bool:
        return isinstance(self.payload, events.Verified) and not self.payload.passed


class Update(NamedTuple):
    """A change to an item. An item that takes no time only ever has the phase `ended`."""

    phase: Literal["began", "changed", "ended"]
    item: Item
    deltas: Sequence[Delta] = ()
    """For a reply that has grown, its new pieces."""
