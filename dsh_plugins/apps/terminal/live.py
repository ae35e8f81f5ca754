"""Keeps the panels and the status line up to date, from the functions that plugins have added."""

from collections.abc import Callable, Iterable
from typing import Any

import trio

from dsh_core.wording import describe
from dsh_hookspecs.errors import DshError
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.service import Addition, TerminalService
from dsh_plugins.apps.terminal.text import BAD, DIM, Line

_SECONDS_BETWEEN_REDRAWS = 0.05
_WORKING_TICK_SECONDS, _IDLE_TICK_SECONDS = 0.1, 1
_MAX_STATUS_ROWS = 3
_OTHER_ROWS = 7
"""Two rules, the composer, an empty row, and three rows of the transcript."""


async def keep_drawn(terminal: TerminalService, before: Callable[[], None]) -> None:
    """Redraw after changes, but never more than twenty times a second, however many there are."""
    screen, was_working = terminal.screen, False
    while True:
        terminal.is_stale = False
        if (agent := terminal.conversation.agent).ctx.loaded:
            before()
            items = terminal.status_items.current.values()
            parts = [drawn(item, lambda f: [f(agent) or ()]) for item in items]
            panels = [drawn(each, lambda f: f(agent)) for each in terminal.panels.current.values()]
            most = max(1, min(_MAX_STATUS_ROWS, screen.height // 6))
            status = _status(parts, screen.width)[:most]
            room = screen.height - _OTHER_ROWS - len(status) - len(screen.waiting)
            rows = _stacked(panels, room)
            if (rows, status, screen.working) != (screen.panels, screen.status, was_working):
                screen.panels, screen.status, was_working = rows, status, screen.working
                screen.refresh()
        tick = _WORKING_TICK_SECONDS if screen.working else _IDLE_TICK_SECONDS
        with trio.move_on_after(tick):
            await trio.sleep(_SECONDS_BETWEEN_REDRAWS)
            await terminal.changes.until(lambda: terminal.is_stale)


def drawn(addition: Addition[Any], call: Callable[[Any], Iterable[Any] | None]) -> list[Line]:
    """Run a plugin's function. If that fails, its error is drawn in its place."""
    try:
        return text.cleaned(call(addition.function) or ())
    except DshError as error:
        return [[(BAD, text.one_line(str(error)))]]
    except Exception as error:
        return [[(BAD, failure(addition, error))]]


def failure(addition: Addition[Any], error: Exception) -> str:
    return text.one_line(f"{addition.id} of the plugin {addition.plugin} failed: {describe(error)}")


def _status(items: Iterable[list[Line]], width: int) -> list[Line]:
    """Put the items side by side. In a narrow window they go on in the next row."""
    rows: list[Line] = []
    for item, *_ in items:
        if not (needed := text.width_of(item)):
            continue
        if rows and text.width_of(rows[-1]) + 3 + needed < width:
            rows[-1] += [(DIM, " · "), *item]
        else:
            rows.append(item)
    return rows


def _stacked(panels: list[list[Line]], room: int) -> list[Line]:
    """Stack the panels. If they do not fit, the longest are cut."""
    panels, most = [panel for panel in panels if panel], max(2, room)
    while most > 2 and sum(min(len(panel), most) + 1 for panel in panels) - 1 > room:
        most -= 1
    blocks = []
    for panel in panels:
        more = [(DIM, f"  … {len(panel) - most + 1} more lines")]
        blocks.append(panel if len(panel) <= most else [*panel[: most - 1], more])
    return [row for block in blocks for row in ([], *block)][1:]
