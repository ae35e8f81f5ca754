"""The types of the SDK's arguments and results."""

from __future__ import annotations

import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypedDict

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", default=Any)
else:
    T = typing.TypeVar("T")

Json = dict[str, Any]
StrPath = str | PathLike[str]
Prompt = str | PathLike[str] | Sequence[str | PathLike[str] | Json]
"""Text, or a list of texts, `Path`s of files to attach, and content blocks."""


class Event(NamedTuple):
    """A record of the session log, as it is written."""

    type: str
    seq: int
    time: int
    data: Json
    session_id: str
    from_subagent: bool

    @property
    def text(self) -> str:
        """The text that this adds to the agent's own reply, if any."""
        if self.type != "assistant/chunk" or self.from_subagent:
            return ""
        return "".join(piece for kind, piece in self.data["deltas"] if kind == "text")


class Usage(NamedTuple):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    requests: int


class Result(NamedTuple, Generic[T]):
    text: str
    value: T
    """The structured answer, if the session has an `output`."""
    outcome: str
    session_id: str
    turn: int
    """The number of the session's last turn."""
    usage: Usage
    """The tokens and requests, including those of subagents."""
    cost: float | None
    """US dollars. None if a price is unknown."""
    denied_calls: list[Json]
    verification: Json | None
    changed_tests: Sequence[str] = ()
    """With `verify`: the existing tests that the agent changed or removed, unless protected."""
    attempts: Sequence[Json] = ()
    """With `best_of` or `escalate`: the model, outcome, cost and diff of each attempt."""


class Approval(NamedTuple):
    """A tool call that waits for approval. Its texts come from the model."""

    tool: str
    arguments: Json
    reason: str
    kind: Literal["command", "diff", "plan", "source", "arguments"]
    detail: str
    """Exactly what would run or change."""
    rule: str | None
    """What `always` would remember for this project."""


class Verdict(NamedTuple):
    outcome: Literal["once", "always", "rejected"]
    feedback: str = ""
    """A message for the model, such as the reason for a rejection."""


class Question(NamedTuple):
    question: str
    options: list[str]
    multi_select: bool


class StoredSession(NamedTuple):
    id: str
    title: str
    turns: int
    updated_at: int
    """Milliseconds since the epoch."""


class Options(TypedDict, total=False):
    """The options of a session. Its limits count from when it is opened, over all its turns."""

    cwd: StrPath
    model: str
    reasoning_effort: str
    permission: Literal["read-only", "workspace-write", "danger-full-access"]
    mode: str
    plan: bool
    instructions: str
    max_steps: int
    max_tokens: int
    max_cost: float
    max_time: float
    verify: str
    verify_attempts: int
    verify_timeout: float
    protect: Sequence[str]
    best_of: int
    escalate: Sequence[str]
    mcp_servers: Mapping[str, Json]
    tools: Sequence[Callable[..., Any]]
    approve: Callable[[Approval], bool | Verdict | Awaitable[bool | Verdict]]
    ask: Callable[[Question], str | Awaitable[str]]
