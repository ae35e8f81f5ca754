"""Slash commands, which every app shares, and skills."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs import Undo
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.tools import ToolCall


class CommandResult(NamedTuple):
    """What a slash command returns to the app."""

    text: str = ""
    """The text to show the user. To tell the model something, call `agent.followup`."""
    failed: bool = False
    open_session: str | None = None
    """The id of a stored session that the app should switch to, such as a new fork."""


_Outcome = CommandResult | str | None
Run = Callable[["Agent", str], Awaitable[_Outcome] | _Outcome]
"""A function, async or not, that gets the text after the name. An error fails the command."""


class SlashCommand(NamedTuple):
    """A command that the user runs by typing `/name`."""

    name: str
    run: Run
    description: str
    hint: str = ""
    """What may follow the name, such as `[off]`."""


class Commands(Protocol):
    """The service that keeps and runs slash commands."""

    def register(
        self, name: str, run: Run, description: str, hint: str = "", *, fallback: bool = False
    ) -> Undo:
        """Add `/name` in the caller's scope. A `fallback` gives way to a user's own `/name`."""

    def source(self, name: str, find: Callable[[Agent], Iterable[SlashCommand]]) -> Undo:
        """Add a function that finds commands when needed. Registered ones override them."""

    def available(self, agent: Agent) -> Mapping[str, SlashCommand]:
        """Return an agent's commands, sorted by name."""

    async def run(self, agent: Agent, line: str) -> CommandResult | None:
        """Run and log a command line. Return None for other text, such as `/etc/hosts is wrong`."""


class Skill(NamedTuple):
    """Instructions that the model or the user loads by name when they are needed."""

    name: str
    description: str
    body: Callable[[], str]
    folder: str = ""
    """Where the files that it mentions are."""
    for_model: bool = True
    for_user: bool = True
    plugin: str = ""
    """The marketplace plugin that it belongs to."""
    hint: str = ""
    load: Callable[[ToolCall, str], Awaitable[str]] | None = None
    """Makes its text from the arguments when the model asks for it, in place of `body`."""
    run: Run | None = None
    """Runs when the user types its name, in place of sending `body`."""
    globs: tuple[str, ...] = ()
    """If given, the model is told of it only once it has read or changed a file that matches."""


class Skills(Protocol):
    """The service that finds skills."""

    def register(self, name: str, description: str, body: Callable[[], str]) -> Undo:
        """Add a skill in the caller's scope. A user's file with the same name overrides it."""

    def available(self, agent: Agent) -> Mapping[str, Skill]:
        """Return an agent's skills by name."""
