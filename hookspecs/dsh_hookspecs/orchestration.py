"""Plan mode, goals, modes, and scripts that call tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from pathlib import Path

    from dsh_hookspecs import Undo
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.tools import ToolCall, ToolResult


class Plan(Protocol):
    """The service for plan mode, in which nothing is changed until the user approves a plan."""

    def active(self, agent: Agent) -> bool:
        """Say whether an agent, or an agent above it, is in plan mode."""

    def set(self, agent: Agent, active: bool) -> None:
        """Switch plan mode on or off for an agent. `choices["plan"]` does so from the start."""


class Goal(NamedTuple):
    """An objective that an agent works on, round after round, without being prompted."""

    id: str
    revision: int
    objective: str
    phase: Literal["active", "paused", "blocked", "complete"]
    max_rounds: int
    rounds: int = 0
    check: str = ""
    """A command that decides whether it is complete, by exiting with 0."""
    reason: str = ""
    """Why it is blocked or paused."""


class Goals(Protocol):
    """The service that manages goals for the user. A change that is invalid raises `ToolError`."""

    def get(self, agent: Agent) -> Goal | None:
        """Return the goal of an agent's session, if it has one."""

    def armed(self, agent: Agent) -> bool:
        """Say whether rounds start by themselves. After a resume or a fork, they do not."""

    def create(
        self, agent: Agent, objective: str, *, max_rounds: int | None = None, check: str = ""
    ) -> Goal:
        """Set the session's goal, and start on it if the agent is idle."""

    def update(
        self,
        agent: Agent,
        action: Literal["edit", "pause", "resume", "complete", "blocked"],
        *,
        objective: str | None = None,
        max_rounds: int | None = None,
        check: str | None = None,
        reason: str = "",
    ) -> Goal:
        """Edit, pause, resume or end an agent's goal, and return it. None keeps a value."""

    def clear(self, agent: Agent) -> None:
        """Remove an agent's goal."""


class Modes(Protocol):
    """The service for modes, which are named sets of rows. `choices["mode"]` picks a session's."""

    default: str
    folder: Path
    """The folder that holds the user's own modes."""

    def list(self) -> Mapping[str, str]:
        """Return the name of each mode, with a line that describes it."""

    def files(self) -> Mapping[str, Sequence[Path]]:
        """Return the name of each mode, with the file of its rows and the files that patch it."""

    async def load(self, name: str) -> object:
        """Mount a mode as its files are now. Raises ConfigError if they do not load."""

    def of(self, agent: Agent) -> str:
        """Return the name of an agent's mode. A resumed session keeps the one that it had."""

    def register(self, name: str, path: Path) -> Undo:
        """Add a mode from a plugin's file of rows, or patch the mode of that name."""


class CodeRuntime(Protocol):
    """The service that runs the scripts that a model writes."""

    async def run(
        self, call: ToolCall, code: str, args: Any = None, *, may_write: bool = False
    ) -> ToolResult:
        """Run the body of an async Python function in the sandbox, with the agent's tools.

        Without `may_write`, it can change the workspace only through those tools.
        """
