"""Splits a log into steps: what each was given, what it sent, and what came back."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import cast

import attrs

from dsh_hookspecs import events
from dsh_hookspecs.agents import Choices
from dsh_hookspecs.events import Event
from dsh_hookspecs.messages import Message
from dsh_hookspecs.models import Header, Reply
from dsh_hookspecs.payloads import Payload
from dsh_hookspecs.sessions import History
from dsh_plugins.sessions.state import SessionState, TakingBack

_SETTINGS = (
    events.CwdChanged,
    events.GoalChanged,
    events.ModelSelected,
    events.PresetChosen,
    events.PlanMode,
    events.TodosWritten,
)
"""What the user or a tool decided. A replay copies these, since neither takes part in it."""
_BY_COMMAND = events.MessageEvent | TakingBack | events.CompactionStarted | events.CompactionEnded


@attrs.define
class Step:
    seq: int = 0
    """Its first event: the start of its turn, or the event after the previous step."""
    turn: int = 0
    number: int = 0
    time: int = 0
    choices: Choices = attrs.Factory(lambda: Choices())
    carried: list[tuple[int, Payload]] = attrs.Factory(list)
    """The events before it that the replay copies, each with its seq."""
    inputs: list[Message] = attrs.Factory(list)
    hook_context: dict[int, Message] = attrs.Factory(dict)
    """What shell hooks and nudges added, by its place among the step's messages."""
    overflows: list[int] = attrs.Factory(list)
    """The window that was learned from each refusal of its request."""
    refusals: list[events.PartLeftOut] = attrs.Factory(list)
    left_out: list[tuple[int, Message]] = attrs.Factory(list)
    """What replaced each message that the provider refused, with its place in the history."""
    request: tuple[Header, History] | None = None
    reply: Reply | None = None
    results: dict[str, events.ToolMessage] = attrs.Factory(dict)
    rewrites: dict[str, Sequence[int]] = attrs.Factory(dict)
    was_judged: bool = False
    """The user or a shell hook had a say on its calls."""
    has_fallen_back: bool = False


class Recording:
    def __init__(self, log: Iterable[Event]) -> None:
        self.steps: list[Step] = []
        self.side_replies: defaultdict[str, deque[Reply]] = defaultdict(deque)
        self.state = SessionState()
        self._next, self._entered = Step(), 0
        self._queued: dict[str, Message] = {}
        for event in log:
            if payload := event.payload:
                self._read(event, payload)
                if self.state.in_step:
                    self._read_in_step(payload, self.steps[-1])
            self.state.apply(event, payload)

    def _read(self, event: Event, payload: Payload) -> None:
        step, in_turn = self._next, self.state.in_turn
        if isinstance(payload, _SETTINGS) or (isinstance(payload, _BY_COMMAND) and not in_turn):
            step.carried.append((event.seq, payload))
        match payload:
            case events.SessionReopened():
                step.choices = {}
            case events.ChoicesMade():
                step.choices = cast("Choices", payload.to_json())  # only the declared flags
            case events.TurnStarted():
                step.seq, step.inputs = event.seq, []
            case events.InboxChanged():
                self._queued |= {message.id: message for message in payload.inserted}
                if payload.outcome == "claimed":
                    step.inputs += filter(None, map(self._queued.get, payload.removed))
            case events.StepStarted():
                step.turn, step.number, step.time = payload.turn, payload.step, event.time
                step.has_fallen_back = step.number > 1 and self.steps[-1].has_fallen_back
                self.steps.append(step)
                self._next, self._entered = Step(choices=step.choices), 0
            case events.StepEnded():
                step.seq = event.seq + 1
            case events.SideReply() if in_turn:
                self.side_replies[payload.purpose].append(_reply(payload))

    def _read_in_step(self, payload: Payload, step: Step) -> None:
        match payload:
            case events.AssistantMessage(replaces=[]) if self.state.header:
                step.request, step.reply = (self.state.header, self.state.history), _reply(payload)
            case events.ToolMessage(replaces=[]):
                step.results[payload.result.call_id] = payload
            case events.ToolRewritten():
                step.rewrites[payload.call_id] = payload.span
            case events.UserMessage(replaces=[], message=message):
                author = message.source.partition(":")[0]  # a plugin's hook adds its name
                if author in ("hook", "nudge") and message.id not in self._queued:
                    step.hook_context[self._entered] = message
                self._entered += 1
            case events.PartLeftOut():
                step.refusals.append(payload)
            case events.UserMessage() | events.AssistantMessage() | events.ToolMessage() if (
                step.refusals and set(payload.replaces) & set(step.refusals[-1].messages)
            ):
                ids = [message.id for message in self.state.history]
                step.left_out.append((ids.index(payload.replaces[0]), payload.message))
            case events.WindowLearned():
                step.overflows.append(payload.tokens)
            case events.FallbackChosen():
                step.has_fallen_back = True
            case events.ApprovalAsked() | events.HookStarted():
                step.was_judged = True


def _reply(logged: events.AssistantMessage | events.SideReply) -> Reply:
    return Reply(logged.message, logged.finish or "stop", logged.usage, logged.cost)
