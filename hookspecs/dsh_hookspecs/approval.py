"""Asking the user before a call, and the presets and rules that decide when to ask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.execution import Mode
    from dsh_hookspecs.tools import ToolCall

DetailKind = Literal["command", "diff", "plan", "source", "arguments"]
Verdict = Literal["allow", "ask", "deny"]


class Request(NamedTuple):
    """A request for approval. Its texts come from the model: show them whole, as text."""

    id: str
    call: ToolCall
    """The call to approve. Its `agent` may be a subagent, and `granted` is the access it wants."""
    reason: str
    kind: DetailKind
    """How to show `detail`. A plan is Markdown, source is Python, and arguments are JSON."""
    detail: str
    """Exactly what would run or change."""
    rule: str | None = None
    """The rule that the answer `always` would store. If it is None, do not offer `always`."""


class Answer(NamedTuple):
    """The user's answer to a request for approval."""

    outcome: Literal["once", "always", "rejected", "unanswered"]
    """`unanswered` is what `approval.ask` returns when no listener answers."""
    feedback: str = ""
    """The user's words for the model."""

    @property
    def allowed(self) -> bool:
        """Whether the call may run."""
        return self.outcome in ("once", "always")


class Approval(Protocol):
    """The service that asks the user whether a tool call may run."""

    async def ask(
        self,
        call: ToolCall,
        reason: str,
        detail: str | None = None,
        *,
        kind: DetailKind = "arguments",
        rule: str | None = None,
    ) -> Answer:
        """Ask the listeners of `approval_request`, and log both the request and the answer.

        Without `detail`, the call's command, diff or arguments are shown.
        """


class Rule(NamedTuple):
    """A permission rule, which allows, asks about or denies the calls that match `text`."""

    verdict: Verdict
    text: str
    """Such as `bash(git status)`, `edit(docs/**)` or `mcp__github__*`."""
    remembered: bool = False
    """Whether it is stored for this project and can be forgotten. Other rules come from config."""
    origin: str = ""
    """The file that it was translated from. No `allow` rule or hook outranks such a restriction."""
    globs: tuple[str, ...] = ()
    """If given, these decide which paths it matches: see `dsh_plugins.kit.path_globs`."""


class Permission(Protocol):
    """The service that holds each agent's permission preset and each project's rules."""

    @property
    def default(self) -> Mode:
        """The preset of a new agent for which none is chosen."""

    def preset(self, agent: Agent) -> Mode:
        """Return an agent's preset, which never allows more than its parent's."""

    def choose(self, agent: Agent, preset: Mode) -> None:
        """Change and log an agent's preset. Running commands keep the sandbox that they have."""

    def rules(self, folder: str) -> Sequence[Rule]:
        """Return the permission rules that apply in `folder`."""

    async def unreadable(self, call: ToolCall) -> Callable[[str], bool] | None:
        """Return a test of the absolute paths that a search must leave out, if there are any."""

    def remember(self, folder: str, verdict: Verdict, text: str) -> None:
        """Store a rule in the harness's home, where no agent or repository can write one."""

    def forget(self, folder: str, text: str) -> None:
        """Delete a rule that `remember` stored for `folder`."""
