"""The events of a session log, with a class for the data of each type.

session.log(events.PlanMode(active=True))        # write one
latest = session.last(events.PlanMode)           # the newest of a type, or None
match event.payload:                             # read any
    case events.ToolStarted(name="bash"): ...
"""

import builtins
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar

from dsh_hookspecs import Json
from dsh_hookspecs.agents import Target, TurnEnd
from dsh_hookspecs.approval import DetailKind
from dsh_hookspecs.errors import Failure
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.messages import Message, ResultBlock
from dsh_hookspecs.models import Delta, Finish, Usage
from dsh_hookspecs.payloads import Payload

FORMAT_VERSION = 1
_P = TypeVar("_P", bound=Payload)


class Event(NamedTuple):
    """One line of a log."""

    type: str
    seq: int
    """Its position in the log, counted from 0."""
    time: int
    """Milliseconds since the epoch."""
    data: Json
    """The data as it is logged. Every reader shares it, so never change it."""
    ignorable: bool = False
    """Whether a reader that does not know this type may skip the event."""

    @property
    def payload(self) -> Payload | None:
        """The data as its class, or None if dsh does not declare this type."""
        kind = EVENT_TYPES.get(self.type)
        return kind.from_json(self.data) if kind else None

    def read(self, kind: builtins.type[_P]) -> _P | None:
        """Return the data if the event is of this type. Other events are not decoded."""
        return kind.from_json(self.data) if self.type == kind.type else None


# Turns and messages


class TurnStarted(Payload, type="turn/start"):
    """The agent began to work on a message."""

    turn: int


class TurnEnded(Payload, type="turn/end"):
    """The agent stopped. A turn that a crash cut off ends as `interrupted` at the next resume."""

    turn: int
    reason: TurnEnd


class StepStarted(Payload, type="step/start"):
    """A step began: one reply of the model, and the calls in it."""

    turn: int
    step: int


class StepEnded(Payload, type="step/end"):
    """Every call of the step has its result."""

    turn: int
    step: int


class InboxChanged(Payload, type="agent/inbox/spliced"):
    """Messages entered or left one of the agent's queues."""

    target: Target
    inserted: Sequence[Message]
    removed: Sequence[str] = ()
    outcome: Literal["claimed", "discarded"] | None = None


class UserMessage(Payload, type="user/message"):
    """The user or a plugin added a message to the history."""

    message: Message
    replaces: Sequence[str] = ()
    """The ids of the first and last message of the span that this one replaces, if any."""


class ReplyChunk(Payload, type="assistant/chunk"):
    """The pieces of a reply that one network read brought."""

    deltas: Sequence[Delta]


class AssistantMessage(Payload, type="assistant/message"):
    """The model's reply is complete, or was interrupted."""

    turn: int = 0
    step: int = 0
    message: Message
    finish: Finish | None = None
    usage: Usage | None = None
    cost: float | None = None
    interrupted: bool = False
    request: str = ""
    """A digest of the request, which `dsh session check` compares."""
    replaces: Sequence[str] = ()


# Tool calls


class ToolStarted(Payload, type="tool/call"):
    """A call is about to be judged and run. This is on disk before the call runs."""

    turn: int
    step: int
    call_id: str
    name: str
    arguments: str
    """As the model wrote them, so not always valid JSON."""


class ToolFinishedEarly(Payload, type="tool/finished", ignorable=True):
    """A call ended while an earlier one still ran. Its result follows in the model's order."""

    call_id: str


class ToolMessage(Payload, type="tool/result"):
    """A call's result entered the history."""

    turn: int = 0
    step: int = 0
    message: Message
    error: Failure | None = None
    meta: Json | None = None
    """What the apps draw, such as a diff or an exit code. The model never sees it."""
    replaces: Sequence[str] = ()

    @property
    def result(self) -> ResultBlock:
        """The block that holds the call's result."""
        return next(block for block in self.message.content if isinstance(block, ResultBlock))


class ToolRewritten(Payload, type="tool/rewritten"):
    """A plugin changed the text of a call's result."""

    call_id: str
    span: Sequence[int] = ()
    """Where the tool's own text starts and ends in the final one, if it is still whole."""


class ScriptCallStarted(Payload, type="tool/code-dispatch-start"):
    """A script that the model wrote called a tool."""

    call_id: str
    parent_call_id: str
    name: str
    arguments: Json


class ScriptCallEnded(Payload, type="tool/code-dispatch"):
    """A script's call has its result."""

    call_id: str
    parent_call_id: str
    name: str
    text: str
    error: Failure | None = None
    meta: Json | None = None


class Todo(TypedDict):
    """One entry of the model's to-do list."""

    content: str
    status: Literal["pending", "in_progress", "completed"]


class TodosWritten(Payload, type="todo/write"):
    """The model replaced its to-do list."""

    todos: Sequence[Todo]


class CwdChanged(Payload, type="agent/cwd"):
    """Relative paths start at another folder from here on."""

    cwd: str


# Requests to models


class HeaderChanged(Payload, type="request/header"):
    """The parts of a request's header that differ from the last one."""

    config: Json | None = None
    sections: Sequence[Json] | None = None
    tools: Sequence[Json] | None = None


class RequestRetried(Payload, type="llm/retry"):
    """A request failed and will be sent again. The chunks of its reply are void."""

    retry: int
    max_retries: int
    delay_ms: float
    failure: Failure


class RequestFailed(Payload, type="request/failed", ignorable=True):
    """A request failed and will not be sent again as it is."""

    failure: Failure


class PartLeftOut(Payload, type="request/left-out", ignorable=True):
    """A provider refused a part of the request, so later requests go without it."""

    failure: Failure
    messages: Sequence[str] = ()
    """The ids of the messages that were replaced with ones that lack the part."""
    model: str = ""
    tools: Sequence[str] = ()
    """The names of all the tools that `model` is no longer offered."""


class FallbackChosen(Payload, type="llm/fallback"):
    """Another model takes over for the rest of this turn."""

    from_: str
    to: str
    failure: Failure


class SideRequest(Payload, type="request/side"):
    """A request outside the conversation was sent, such as for a title or a summary."""

    purpose: str
    header: Json
    """Its differences from the session's header."""
    messages: Sequence[str | Json]
    """The id of each message that the history holds, and any other in full."""


class SideReply(Payload, type="request/side-reply"):
    """A request outside the conversation was answered."""

    purpose: str
    message: Message
    finish: Finish
    usage: Usage | None = None
    cost: float | None = None


class UsageEstimated(Payload, type="llm/estimated"):
    """Tokens were spent that no logged reply reports."""

    model: str
    usage: Usage
    cost: float | None = None


class ModelSelected(Payload, type="model/selected"):
    """The user chose the model for the requests from here on."""

    provider: str
    model: str
    reasoning_effort: str | None = None


# Permissions and checks


class PresetChosen(Payload, type="permission/preset"):
    """The session's permission preset changed."""

    preset: Mode


class UploadsSaved(Payload, type="upload/saved"):
    """The folders with files that the user has sent, which the agent may read."""

    folders: Sequence[str]


class ApprovalAsked(Payload, type="approval/asked"):
    """The user was asked whether a call may run."""

    id: str
    call_id: str
    tool: str
    kind: DetailKind
    reason: str
    detail: str
    rule: str | None = None


class ApprovalDecided(Payload, type="approval/decided"):
    """A request for approval was answered, or ended without an answer."""

    id: str
    outcome: Literal["once", "always", "rejected", "unanswered", "cancelled"]
    feedback: str = ""


class HookStarted(Payload, type="hook/invoked"):
    """A handler from a Claude Code or Codex hook file began to run."""

    id: str
    event: str
    source: str
    handler: str
    call_id: str | None = None
    status: str | None = None


class HookEnded(Payload, type="hook/result"):
    """A hook file's handler ended."""

    id: str
    event: str
    exit_code: int | None = None
    decision: str | None = None
    updated_input: Json | None = None
    reason: str = ""
    failure: str = ""
    stdout: str = ""
    stderr: str = ""
    duration_ms: int


class Verified(Payload, type="verify/result"):
    """The command of `--verify` ran."""

    turn: int
    attempt: int
    command: str
    passed: bool
    exit_code: int
    timed_out: bool
    output: str
    replaced: Sequence[str] = ()
    """The protected files that differed from their originals, and were replaced for the run."""


class AttemptsEnded(Payload, type="attempts/end", ignorable=True):
    """The attempts of `--best-of` or `--escalate` have ended."""

    turn: int
    attempts: Sequence[Json]
    """The model, session, outcome, cost and diff of each, and whether it was applied."""


class OutputGiven(Payload, type="output/value"):
    """The model gave an answer that fits the agent's output schema."""

    turn: int
    step: int
    value: Any


# Commands and compaction


class CommandStarted(Payload, type="command/run"):
    """The user ran a slash command."""

    name: str
    arguments: str


class CommandEnded(Payload, type="command/done"):
    """A slash command ended."""

    name: str
    text: str
    failed: bool


class CompactionStarted(Payload, type="compaction/start"):
    """The history is about to be shortened."""

    trigger: Literal["auto", "manual"]
    tokens: int


class CompactionEnded(Payload, type="compaction/end"):
    """A compaction ended. `pruned` and `summarised` count messages."""

    tokens: int
    pruned: int
    summarised: int
    error: str | None = None


class WindowLearned(Payload, type="compaction/window"):
    """A provider's refusal showed the real size of a model's context window."""

    model: str
    tokens: int
    is_token_limit: bool = False
    """False in older logs, where a limit in bytes was also recorded as a window."""


# Subagents, plans, goals and modes


class SubagentStarted(Payload, type="subagent/start"):
    """A subagent was given work."""

    id: str
    label: str
    provider: str
    role: Json
    """The fields of its `Role` that differ from the defaults."""
    cwd: str
    worktree: str | None
    session_id: str | None


class SubagentEnded(Payload, type="subagent/end"):
    """A subagent stopped. `text` is its last reply."""

    id: str
    provider: str
    session_id: str | None
    reason: TurnEnd
    text: str


class PlanMode(Payload, type="plan/mode"):
    """Plan mode was turned on or off."""

    active: bool


class GoalData(TypedDict):
    """A goal as the log stores it."""

    id: str
    revision: int
    objective: str
    phase: Literal["active", "paused", "blocked", "complete"]
    maxGoalRounds: int
    rounds: int
    check: str
    reason: str


class GoalChanged(Payload, type="goal/change"):
    """The session's goal was set, changed or cleared, or began another round."""

    operation: str
    goal: GoalData | None = None


class ScheduleData(TypedDict):
    """A schedule as the log stores it. With neither an interval nor a cron line, it runs once."""

    id: str
    prompt: str
    due: int
    """When it next runs, in seconds since the epoch."""
    everySeconds: int | None
    cron: str | None
    timeZone: str
    limits: Json
    """The choices that limited the session when it was made, such as `max_cost`."""
    stopped: str
    """Why it no longer runs, if it has been stopped."""


class SchedulesChanged(Payload, type="schedule/change", ignorable=True):
    """A schedule was created, deleted, run or stopped. `schedules` are all that remain."""

    operation: str
    schedules: Sequence[ScheduleData]


class ModeSelected(Payload, type="agent-preset/selected"):
    """The session runs in the mode of this name."""

    agent_preset: str


class PluginDefined(Payload, type="cordis/defined"):
    """The model wrote a version of a plugin. Without `code`, all its versions are dropped."""

    plugin_id: str
    purpose: str | None = None
    code: str | None = None


# The session itself


class SessionReopened(Payload, type="session/end-seed"):
    """The session was resumed or forked here."""


class ChoicesMade(Payload, type="agent/choices", camel_case=False):
    """The flags of this run that shape its requests and have no event of their own."""

    no_network: bool = False
    output_schema: Json | None = None
    verify: str | None = None
    writable: Sequence[str] = ()
    protect: Sequence[str] = ()


class TitleSet(Payload, type="session/title"):
    """The session was named."""

    title: str


class Rewound(Payload, type="session/rewind"):
    """The events from the `seq` in `before` up to here are void, earlier rewinds too."""

    before: int
    turn: int = 0
    undo: bool = False
    """Whether this takes the last rewind back."""


class HistoryRestored(Payload, type="history/restore"):
    """The replacements from the `seq` in `before` up to here are undone."""

    before: int


class SessionRepaired(Payload, type="session/repaired"):
    """`dsh session check` repaired the log. `original` names the copy of the damaged one."""

    original: str
    problems: Sequence[str]


class TurnRated(Payload, type="feedback/rating"):
    """The user said what they thought of a turn."""

    turn: int
    rating: Literal["up", "down"] | None
    note: str


EVENT_TYPES = {kind.type: kind for kind in Payload.__subclasses__() if kind.__module__ == __name__}
"""Each type that this version declares. Plugins log their own as ignorable."""

MessageEvent = UserMessage | AssistantMessage | ToolMessage
"""The events that put a message in the history: at its end, or in place of a span."""
SURFACE_EVENTS = frozenset({UserMessage.type, AssistantMessage.type, ToolMessage.type})
"""The names of those types."""
