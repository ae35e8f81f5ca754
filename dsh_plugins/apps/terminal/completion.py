"""Completes `/` commands, their arguments and `@` files in the composer."""

import math
import os
import re
from collections.abc import Sequence

import trio

from dsh_core.tasks import settle
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, SandboxPolicy, Subprocess
from dsh_hookspecs.terminal import Option
from dsh_plugins.apps.terminal.composer import Menu
from dsh_plugins.apps.terminal.fuzzy import best_matches
from dsh_plugins.apps.terminal.live import failure
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.text import BAD, plain
from dsh_plugins.kit import Agent

_MAX_SHOWN = 50
_MAX_TYPED_CHARS = 300
_MAX_LIST_BYTES = 20_000_000
_SECONDS_TO_LIST = 5
_FRESH_SECONDS = 10
_MENTION = re.compile(r"(?<![A-Za-z0-9_.@/-])@(\S*)\Z")
_ARGUMENT = re.compile(r"/([\w:-]+) ((?:.* )?)(\S*)")
_HINT_WORD = re.compile(r"(?:^|[\[|])\s*((?:--)?[a-z][a-z0-9-]*)(?![\w:/])")


class Suggestions:
    def __init__(self, terminal: TerminalService) -> None:
        self._terminal = terminal
        self._files: list[str] = []
        self._listed_in, self._listed_at = "", -math.inf

    async def follow_typing(self) -> None:
        screen, typed = self._terminal.screen, ""
        while True:
            await screen.changes.until(lambda: screen.composer.to_complete != typed)  # noqa: B023
            typed = screen.composer.to_complete
            try:
                menu = await self._menu(self._terminal.conversation.agent, typed)
            except DshError:  # such as a missing sandbox, which the first command will report
                menu = None
            screen.offer(menu if menu and menu.options else None)

    async def _menu(self, agent: Agent, typed: str) -> Menu | None:
        if mention := _MENTION.search(typed[-_MAX_TYPED_CHARS:]):
            paths = await self._paths(agent, mention[1])
            options = [Option(f'@"{path}"' if " " in path else f"@{path}") for path in paths]
            return Menu(typed, len(mention[0]), options, None if mention[1] in paths else 0)
        service = agent.ctx.get(Commands)
        if not (service and typed.startswith("/")) or len(typed) > _MAX_TYPED_CHARS:
            return None
        commands = service.available(agent)
        if re.fullmatch(r"/[\w:-]*", typed):
            names = sorted(commands, key=lambda name: name != typed[1:])
            options = [Option(f"/{name}", commands[name].description) for name in names]
            options = _matching(options, typed)
            is_start = bool(options) and options[0].label.startswith(typed)
            return Menu(typed, len(typed), options, 0 if is_start else None)
        if (parts := _ARGUMENT.fullmatch(typed)) and parts[1] in commands:
            name, earlier, word = parts.groups()
            options = await self._arguments(agent, name, commands[name].hint, earlier.strip())
            return Menu(typed, len(word), _matching(options, word), None)
        return None

    async def _arguments(self, agent: Agent, name: str, hint: str, earlier: str) -> list[Option]:
        if completer := self._terminal.completers.current.get(name):
            try:
                found = await settle(completer.function(agent, earlier)) or ()
                return [Option(plain(option.label), plain(option.detail)) for option in found]
            except Exception as error:
                self._terminal.show([[(BAD, failure(completer, error))]])
        words = dict.fromkeys(_HINT_WORD.findall(hint))
        return [Option(word) for word in words if not earlier or word.startswith("--")]

    async def _paths(self, agent: Agent, typed: str) -> list[str]:
        if self._listed_in != agent.cwd or trio.current_time() > self._listed_at + _FRESH_SECONDS:
            self._files = await _list_files(agent)
            self._listed_in, self._listed_at = agent.cwd, trio.current_time()
        files = self._files
        found = await trio.to_thread.run_sync(
            lambda: best_matches(files, typed, _MAX_SHOWN, paths=True)
        )
        return [files[index] for index in found]


def _matching(options: Sequence[Option], typed: str) -> list[Option]:
    labels = [option.label for option in options]
    return [options[index] for index in best_matches(labels, typed, _MAX_SHOWN)]


async def _list_files(agent: Agent) -> list[str]:
    """List the files that are not ignored, and their folders."""
    subprocess, policies = agent.ctx.require(Subprocess), agent.ctx.require(SandboxPolicy)
    flags = ["--no-config", "--files", "--hidden", "--no-require-git", "--glob=!.git/"]
    command = Command([subprocess.program("rg"), *flags], agent.cwd)
    done = await subprocess.run(
        command, policies.for_agent(agent), timeout=_SECONDS_TO_LIST, max_bytes=_MAX_LIST_BYTES
    )
    files = plain(done.stdout).split("\n")[:-1]
    return files + [f"{folder}/" for folder in sorted({*map(os.path.dirname, files)} - {""})]
