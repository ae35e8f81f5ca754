"""Slash commands, which every app shares, and skills."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs import Undo
    from dsh_hookspecs.agents import Agent


class CommandResult(NamedTuple):
    text: str = ""
    """For the user, not the model. To reach that, a command calls `agent.followup`."""
    failed: bool = False
    open_session: str | None = None
    """A stored session that the app should go on in, as after a fork."""


_Outcome = CommandResult | str | None
Run = Callable[["Agent", str], Awaitable[_Outcome] | _Outcome]
"""A function, async or not, that gets the text after the name. An error fails the command."""


class SlashCommand(NamedTuple):
    name: str
    run: Run
    description: str
    hint: str = ""
    """What may follow the name, such as `[off]`."""


class Commands(Protocol):
    def register(self, name: str, run: Run, description: str, hint: str = "") -> Undo:
        """Add `/name` in the caller's scope."""

    def source(self, name: str, find: Callable[[Agent], Iterable[SlashCommand]]) -> Undo:
        """Add commands that are only known when asked for. Registered ones win a name."""

    def available(self, agent: Agent) -> Mapping[str, SlashCommand]:
        """Sorted by name."""

    async def run(self, agent: Agent, line: str) -> CommandResult | None:
        """Run and log a line. None if it is no command, as `/etc/hosts is wrong` is not."""


class Skill(NamedTuple):
    name: str
    description: str
    body: Callable[[], str]
    folder: str = ""
    """Where the files that it mentions are."""
    for_model: bool = True
    for_user: bool = True


class Skills(Protocol):
    def register(self, name: str, description: str, body: Callable[[], str]) -> Undo:
        """Add a skill in the caller's scope. A user's file of that name wins."""

    def available(self, agent: Agent) -> Mapping[str, Skill]: ...
