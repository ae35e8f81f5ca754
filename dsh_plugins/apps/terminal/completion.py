"""Completes `/` commands and `@` files in the composer."""

import heapq
import math
import re
from collections.abc import Iterator

import trio
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, SandboxPolicy, Subprocess
from dsh_plugins.apps.terminal.text import plain
from dsh_plugins.kit import Agent, processes

_MAX_SHOWN = 50
_MAX_LIST_BYTES = 20_000_000
_FRESH_SECONDS = 10


class Suggestions(Completer):
    """prompt_toolkit calls it in a thread, from which it asks the trio side."""

    def __init__(self) -> None:
        self.agent: Agent | None = None
        self._token = trio.lowlevel.current_trio_token()
        self._files: list[str] = []
        self._listed_at = -math.inf

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        typed, agent = document.text_before_cursor, self.agent
        if agent and re.fullmatch(r"/[\w:-]*", typed):
            commands = trio.from_thread.run_sync(_commands, agent, trio_token=self._token)
            for name, description in commands:
                if name.startswith(typed[1:]):
                    yield Completion(f"/{name}", -len(typed), display_meta=plain(description))
        elif agent and (match := re.search(r"(?<!\S)@(\S*)$", typed[-300:])):
            files = trio.from_thread.run(self._list, agent, trio_token=self._token)
            for path in best_matches(files, match[1]):
                yield Completion(f'@"{path}"' if " " in path else f"@{path}", -len(match[0]), path)

    async def _list(self, agent: Agent) -> list[str]:
        if trio.current_time() > self._listed_at + _FRESH_SECONDS:
            listing = bytearray()

            async def keep(chunk: bytes) -> None:
                listing.extend(chunk[: _MAX_LIST_BYTES - len(listing)])

            subprocess, policies = agent.ctx.require(Subprocess), agent.ctx.require(SandboxPolicy)
            argv = [subprocess.program("rg"), "--files", "--hidden", "--no-messages", "-g!.git/"]
            try:
                command = Command(argv, agent.cwd)
                await processes.run(subprocess, command, policies.for_agent(agent), keep, keep, 5)
            except DshError:  # no sandbox; the first command will say so
                return []
            self._files = plain(listing.decode(errors="replace")).split("\n")[:-1]
            self._listed_at = trio.current_time()
        return self._files


def _commands(agent: Agent) -> list[tuple[str, str]]:
    commands = agent.ctx.get(Commands)
    return [(c.name, c.description) for c in commands.available(agent).values()] if commands else []


def best_matches(paths: list[str], typed: str) -> list[str]:
    """Rank the matching paths: first files whose name starts with `typed`, then short paths."""
    typed = typed.lower()

    def rank(path: str) -> tuple[bool, int, str]:
        return not path.rpartition("/")[2].lower().startswith(typed), len(path), path

    return heapq.nsmallest(_MAX_SHOWN, (path for path in paths if typed in path.lower()), rank)
