"""A log, cut into what each step was given, what it sent, and what came back."""

from collections import defaultdict, deque
from collections.abc import Iterable

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message, decode_usage
from dsh_hookspecs.events import SURFACE_EVENTS, Event
from dsh_hookspecs.messages import Message
from dsh_hookspecs.models import Header, Reply
from dsh_hookspecs.sessions import History
from dsh_plugins.sessions.query import REPLAYED_CHOICES
from dsh_plugins.sessions.requests import is_reply
from dsh_plugins.sessions.state import TAKING_BACK, SessionState

_SETTINGS = (
    "agent/cwd",
    "goal/change",
    "model/selected",
    "permission/preset",
    "plan/mode",
    "todo/write",
)
"""What the user or a tool decided. Neither is there to do so again."""
_BY_COMMAND = (*SURFACE_EVENTS, *TAKING_BACK, "compaction/start", "compaction/end")


@attrs.define
class Step:
    seq: int = 0
    """The first that can belong to it: its turn's start, or the one after the step before."""
    turn: int = 0
    number: int = 0
    time: int = 0
    choices: Json = attrs.Factory(dict)
    carried: list[Event] = attrs.Factory(list)
    """Events from before it that the replay copies."""
    inputs: list[Message] = attrs.Factory(list)
    hook_context: dict[int, Message] = attrs.Factory(dict)
    """What shell hooks added, by its place among the step's messages. A replay runs none."""
    overflows: list[int] = attrs.Factory(list)
    """The window that was learned from each refusal of its request."""
    request: tuple[Header, History] | None = None
    reply: Reply | None = None
    results: dict[str, Json] = attrs.Factory(dict)
    rewrites: dict[str, list[int] | None] = attrs.Factory(dict)
    was_judged: bool = False
    """The user or a shell hook had a say on its calls."""
    has_fallen_back: bool = False


class Recording:
    def __init__(self, events: Iterable[Event]) -> None:
        self.steps: list[Step] = []
        self.side_replies: defaultdict[str, deque[Reply]] = defaultdict(deque)
        self.state = SessionState()
        self._next, self._entered = Step(), 0
        self._queued: dict[str, Json] = {}
        for event in events:
            self._read(event)
            if self.state.in_step:
                self._read_in_step(event, self.steps[-1])
            self.state.apply(event)

    def _read(self, event: Event) -> None:
        data, step = event.data, self._next
        if event.type in _SETTINGS or (event.type in _BY_COMMAND and not self.state.in_turn):
            step.carried.append(event)
        match event.type:
            case "session/end-seed":
                step.choices = {}
            case "agent/choices":
                step.choices = {key: data[key] for key in REPLAYED_CHOICES if key in data}
            case "turn/start":
                step.seq, step.inputs = event.seq, []
            case "agent/inbox/spliced":
                self._queued |= {message["id"]: message for message in data["inserted"]}
                if data.get("outcome") == "claimed":
                    claimed = filter(None, map(self._queued.get, data["removed"]))
                    step.inputs += map(decode_message, claimed)
            case "step/start":
                step.turn, step.number, step.time = data["turn"], data["step"], event.time
                step.has_fallen_back = step.number > 1 and self.steps[-1].has_fallen_back
                self.steps.append(step)
                self._next, self._entered = Step(choices=step.choices), 0
            case "step/end":
                step.seq = event.seq + 1
            case "request/side-reply" if self.state.in_turn:
                self.side_replies[data["purpose"]].append(_reply(data))

    def _read_in_step(self, event: Event, step: Step) -> None:
        data = event.data
        match event.type:
            case "assistant/message" if is_reply(event) and self.state.header:
                step.request, step.reply = (self.state.header, self.state.history), _reply(data)
            case "tool/result" if not data.get("replaces"):
                step.results[data["message"]["content"][0]["callId"]] = data
            case "tool/rewritten":
                step.rewrites[data["callId"]] = data.get("span")
            case "user/message" if not data.get("replaces"):
                message = decode_message(data["message"])
                if message.source == "hook" and message.id not in self._queued:
                    step.hook_context[self._entered] = message
                self._entered += 1
            case "compaction/window":
                step.overflows.append(data["tokens"])
            case "llm/fallback":
                step.has_fallen_back = True
            case "approval/asked" | "hook/invoked":
                step.was_judged = True


def _reply(data: Json) -> Reply:
    usage = decode_usage(data["usage"]) if "usage" in data else None
    message = decode_message(data["message"])
    return Reply(message, data.get("finish", "stop"), usage, data.get("cost"))
