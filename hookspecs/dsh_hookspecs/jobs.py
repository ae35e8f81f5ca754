"""Work that goes on in the background of an agent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs.agents import Agent

JobStatus = Literal["running", "stopping", "completed", "killed", "failed"]


class Job(Protocol):
    """One piece of background work, with its output."""

    id: str
    """Its kind and a number, such as `bash-1`."""
    label: str
    status: JobStatus
    holds: bool
    """Whether `agent.idle()` waits for it."""
    outcome: str
    """What its work returned or raised, such as `exit code: 2`."""

    async def write(self, data: bytes) -> None:
        """Add UTF-8 bytes to its output. If too much is unread, the middle is dropped."""

    async def read(self, wait: float = 0) -> str:
        """Wait up to `wait` seconds for the job to end, then return the unread output."""

    def tail(self) -> str:
        """Return the end of its output for a user to watch, without marking it as read."""

    async def kill(self) -> None:
        """Cancel its work, and wait until that has ended."""


class Jobs(Protocol):
    """The service that runs background work for agents."""

    def start(
        self,
        agent: Agent,
        kind: str,
        label: str,
        work: Callable[[Job], Awaitable[str | None]],
        *,
        hold: bool = False,
    ) -> Job:
        """Run `work` until it ends or is killed, the agent closes, or the calling plugin unloads.

        The agent is told of an end that it has not seen, and is woken if it is idle. With `hold`,
        `agent.idle()` waits for the job, so a headless run does too. Raises TOO_MANY_JOBS.
        """

    def list(self, agent: Agent) -> Sequence[Job]:
        """Return an agent's jobs, oldest first."""

    def get(self, agent: Agent, id: str) -> Job:
        """Return one of an agent's jobs. Raises an error with the code JOB_NOT_FOUND."""
