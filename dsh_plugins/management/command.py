"""Runs the commands that plugins add through the hook `cli_commands`."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable

from dsh_core import Loader
from dsh_core.profiles import profile_files
from dsh_core.wording import nearest, tell
from dsh_plugins.kit import ConfigError, Context, Service, hookimpl, inject, plugin

Main = Callable[[Namespace], Awaitable[int | None]]


@plugin
class CommandRunner(Service):
    name = "app"
    ctx: Context = inject()
    loader: Loader = inject()

    def summaries(self) -> dict[str, str]:
        return {name: summary for name, (_, summary) in self._collect({}).items()}

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        wanted = self.loader.profile.name
        commands = self._collect({wanted: parser})
        if wanted not in commands:
            known = [*commands, *profile_files(self.ctx.launch, self.loader.installed)]
            hint = nearest(wanted, set(known) - {"command"}, list_all=False)
            tell(
                f"there is no command or profile {wanted!r}.{hint or ' See `dsh --help`.'}\n"
                f"To give it to the agent as a task, run `dsh terminal {shlex.quote(wanted)}`."
                ' Put a task of several words in quotes: dsh "Fix the tests"'
            )
            parser.exit(ConfigError.exit_code)
        self._main, parser.description = commands[wanted]

    async def main(self, args: Namespace) -> int:
        return await self._main(args) or 0

    def _collect(self, parsers: dict[str, ArgumentParser]) -> dict[str, tuple[Main, str]]:
        commands: dict[str, tuple[Main, str]] = {}
        profiles = profile_files(self.ctx.launch, self.loader.installed)

        def add(name: str, main: Main, summary: str = "") -> ArgumentParser:
            if name in commands or name in profiles:
                raise ConfigError(f"there is a command {name!r} already. Give yours another name.")
            commands[name] = main, summary
            return parsers.get(name) or ArgumentParser()

        self.ctx.hooks.cli_commands(add=add)
        return commands
