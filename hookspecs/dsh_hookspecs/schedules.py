"""Prompts that a session receives later: once, at an interval, or by a cron line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.events import ScheduleData


class Timing(NamedTuple):
    """When a schedule runs. Exactly one of the first four fields is set."""

    after_seconds: int | None = None
    at: str | None = None
    """A date and time in ISO 8601. Without an offset, it is read in `time_zone`."""
    every_seconds: int | None = None
    cron: str | None = None
    time_zone: str | None = None
    """A name such as `Europe/Paris`. The default is the user's."""


class Schedules(Protocol):
    """The service that keeps schedules and runs them. An invalid change raises `ToolError`."""

    time_zone: str | None
    """The user's time zone, if an app knows it better than this computer does."""

    def of(self, agent: Agent) -> Sequence[ScheduleData]:
        """Return the schedules of an agent's session."""

    async def all(self) -> Mapping[str, Sequence[ScheduleData]]:
        """Return the schedules of every session that has any, by the session's id."""

    async def create(self, agent: Agent, prompt: str, timing: Timing) -> ScheduleData:
        """Add a schedule to an agent's session."""

    async def delete(self, agent: Agent, id: str) -> None:
        """Remove a schedule from an agent's session."""
