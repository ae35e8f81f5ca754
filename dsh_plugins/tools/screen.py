"""Renders what a terminal shows as lines of text."""

from collections import deque
from typing import Any

from dsh_plugins.kit.terminal_screen import TerminalScreen

ROWS, COLUMNS = 40, 160
MAX_SCROLLBACK = 10_000


class Screen(TerminalScreen):
    def __init__(self) -> None:
        super().__init__(ROWS, COLUMNS)
        self.scrollback: deque[str] = deque(maxlen=MAX_SCROLLBACK)

    def row(self, number: int) -> str:
        cells = self.buffer[number]
        return "".join(cells[x].data for x in range(max(cells, default=-1) + 1)).rstrip()

    def visible(self) -> list[str]:
        rows = [self.row(number) for number in range(ROWS)]
        while rows and not rows[-1]:
            rows.pop()
        return rows

    def keep_top_row(self) -> None:
        self.scrollback.append(self.row(0))

    def select_graphic_rendition(self, *attributes: int, **options: Any) -> None:
        """Ignore colours, since the model reads plain text."""
