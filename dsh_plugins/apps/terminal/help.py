"""`/help` and `/keys`: the lists of the commands and of the keys, with those of plugins."""

from functools import partial

from dsh_hookspecs.commands import Commands
from dsh_plugins.apps.terminal import keys, text
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.text import ACCENT, BOLD, DIM, Line
from dsh_plugins.apps.terminal.viewport import Block
from dsh_plugins.kit import Agent


async def show(terminal: TerminalService, agent: Agent) -> None:
    commands = {
        f"/{name}": [("", text.one_line(each.description)), (DIM, f"  {text.one_line(each.hint)}")]
        for name, each in agent.ctx.require(Commands).available(agent).items()
    }
    bound = {name: [("", text.one_line(about))] for name, about in _keys(terminal).items()}
    tables = partial(_table, "Commands", commands), partial(_table, "Keys", bound)
    await terminal.screen.page("Help", map(Block, tables))


def key_list(terminal: TerminalService) -> str:
    rows = _keys(terminal)
    width = max(map(len, rows))
    return "\n".join(f"{name:<{width}}  {description}" for name, description in rows.items())


def _keys(terminal: TerminalService) -> dict[str, str]:
    added: dict[str, list[str]] = {}
    for key in terminal.keys.current.values():
        added.setdefault(key.description, []).append(keys.name_of(key.id))
    return keys.HELP | {", ".join(names): description for description, names in added.items()}


def _table(title: str, entries: dict[str, Line], width: int) -> list[Line]:
    """Draw two columns. A description that is too long goes on below its own start."""
    column = min(width // 3, max(map(len, entries)))
    rows = [[(BOLD, title)]]
    for name, about in entries.items():
        first, *others = text.wrap(about, width - column - 5)
        rows.append([(ACCENT, f"  {text.one_line(name):<{column}}  "), *first])
        rows += [[(text.CONTINUED, " " * (column + 4)), *row] for row in others]
    return [*rows, []]
