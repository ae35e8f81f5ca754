"""The keys for the pager and the history."""

import trio

from dsh_hookspecs import Undo
from dsh_hookspecs.terminal import Option, Terminal
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.kit import Agent


def add(terminal: Terminal, screen: Screen) -> list[Undo]:
    async def page(agent: Agent) -> None:
        items = terminal.conversation.transcript.active_items()
        await terminal.page_transcript("Transcript", items)

    async def search_history(agent: Agent) -> None:
        earlier = await trio.to_thread.run_sync(screen.history.newest_first)
        options = [Option(line) for line in earlier]
        if (choice := await terminal.choose("Which earlier message?", options)) is not None:
            screen.restore(earlier[choice])

    about = "Show and search the whole transcript"
    return [
        terminal.key("c-o", page, about),
        terminal.key("c-t", page, about),
        terminal.key("c-r", search_history, "Search your earlier messages"),
    ]
