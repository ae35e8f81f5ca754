"""The `commands` service."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable

from dsh_core.wording import describe, nearest
from dsh_hookspecs import Undo, events
from dsh_hookspecs.commands import CommandResult, Run, SlashCommand
from dsh_hookspecs.errors import DshError
from dsh_plugins.kit import Agent, Context, Registry, Service, plugin, with_caller
from dsh_plugins.kit.markdown_files import places_of
from dsh_plugins.kit.redaction import redacted
from dsh_plugins.kit.slash_commands import split_command

Source = Callable[[Agent], Iterable[SlashCommand]]


@plugin
class CommandRegistry(Service):
    name = "commands"

    def apply(self, ctx: Context) -> None:
        self._commands = Registry[SlashCommand]("command")
        self._fallbacks = Registry[SlashCommand]("command")
        self._sources = Registry[Source]("source of commands")
        self._commands.add(ctx, "help", SlashCommand("help", self._help, "List the commands"))
        self._sources.add(ctx, "files", _from_files)

    @with_caller
    def register(
        self,
        caller: Context,
        name: str,
        run: Run,
        description: str,
        hint: str = "",
        *,
        fallback: bool = False,
    ) -> Undo:
        command = SlashCommand(name, run, description, hint)
        registry = self._fallbacks if fallback else self._commands
        return registry.add(caller, name, _owned(command, caller.name))

    @with_caller
    def source(self, caller: Context, name: str, find: Source) -> Undo:
        return self._sources.add(
            caller, name, lambda agent: [_owned(command, caller.name) for command in find(agent)]
        )

    def available(self, agent: Agent) -> dict[str, SlashCommand]:
        sources = self._sources.values(agent.ctx).values()
        found = {command.name: command for find in sources for command in find(agent)}
        found = self._fallbacks.values(agent.ctx) | found
        return dict(sorted((found | self._commands.values(agent.ctx)).items()))

    async def run(self, agent: Agent, line: str) -> CommandResult | None:
        if (parts := split_command(line)) is None:
            return None
        typed, arguments = parts[0], redacted(agent.ctx, parts[1])
        commands = self.available(agent)
        if typed not in commands:
            await agent.ctx.hooks.commands_missing(agent=agent, name=typed)
            commands = self.available(agent)
        command = commands.get(typed) or commands.get(typed.lower())
        if command is None:  # a plugin's command may go without its prefix, if that is clear
            short = [each for name, each in commands.items() if name.endswith(f":{typed}")]
            command = short[0] if len(short) == 1 else None
        if command is None and arguments and os.path.exists(f"/{typed}"):
            return None  # as in `/app holds the code`
        if command is None:
            problem = f"There is no command /{typed}.{nearest(typed, commands)}"
            return CommandResult(problem, failed=True)
        agent.session.log(events.CommandStarted(name=command.name, arguments=arguments))
        result = await _run(command, agent, arguments)
        if agent.ctx.loaded:
            ended = events.CommandEnded(name=command.name, text=result.text, failed=result.failed)
            agent.session.log(ended)
        return result

    async def _help(self, agent: Agent, arguments: str) -> str:
        usages = {f"/{c.name} {c.hint}".strip(): c for c in self.available(agent).values()}
        width = min(30, max(map(len, usages)))
        return "\n".join(f"{usage:<{width}}  {c.description}" for usage, c in usages.items())


class _OwnedCommand(SlashCommand):
    plugin: str


def _owned(command: SlashCommand, plugin: str) -> SlashCommand:
    owned = _OwnedCommand(*command)
    owned.plugin = plugin
    return owned


async def _run(command: SlashCommand, agent: Agent, arguments: str) -> CommandResult:
    """Run a command, async or not. A bug in it is reported under the name of its plugin."""
    name = f"The command /{command.name} of the plugin {getattr(command, 'plugin', 'commands')}"
    try:
        outcome: object = command.run(agent, arguments)
        outcome = await outcome if inspect.isawaitable(outcome) else outcome
    except DshError as error:
        return CommandResult(str(error), failed=True)
    except Exception as error:
        return CommandResult(f"{name} failed: {describe(error)}", failed=True)
    result = outcome if isinstance(outcome, CommandResult) else None
    text = result.text if result else "" if outcome is None else outcome
    if isinstance(text, str):
        return result or CommandResult(text)
    expected = "It must return a str, a CommandResult with text, or None."
    return CommandResult(f"{name} returned {type(text).__name__}. {expected}", failed=True)


def _from_files(agent: Agent) -> Iterable[SlashCommand]:
    from dsh_plugins.context.user_files import find_commands

    return find_commands(agent, places_of(agent, "commands"))
