"""What a terminal shows, as runs of styled text for the page."""

from collections import deque
from itertools import groupby, islice

import pyte

from dsh_hookspecs import Json
from dsh_plugins.kit.terminal_screen import TerminalScreen

Run = tuple[str, str, str, str]
"""A text, its colour, its background, and a letter for each of its styles."""
_SCROLLBACK = 2000
_APPLICATION_KEYS, _BRACKETED_PASTE = 1 << 5, 2004 << 5  # pyte shifts private modes
_STYLES = {"bold": "b", "italics": "i", "underscore": "u", "strikethrough": "s", "reverse": "r"}


class StyledScreen(TerminalScreen):
    def __init__(self, rows: int, columns: int) -> None:
        super().__init__(rows, columns)
        self._scrollback = deque[list[Run]](maxlen=_SCROLLBACK)

    def keep_top_row(self) -> None:
        self._scrollback.append(self._runs(0))

    def set_size(self, rows: int, columns: int) -> None:
        """Scroll only as far as the cursor needs. pyte would drop the top rows of any screen."""
        if (rows, columns) == (self.lines, self.columns):
            return
        self.set_margins()
        y, excess = self.cursor.y, max(0, self.cursor.y - rows + 1)
        self.cursor.y = self.lines - 1
        for _ in range(excess):
            self.index()
        for gone in [number for number in self.buffer if number >= rows]:
            del self.buffer[gone]
        self.lines, self.cursor.y = rows, y - excess
        self.resize(rows, columns)
        self.ensure_hbounds()

    def drawn(self, scrolled: int) -> Json:
        """Return the screen, with the rows that have left it since `scrolled` of them had."""
        fresh = self.scrolled - scrolled if scrolled <= self.scrolled else self.scrolled
        return {
            "scrolled": self.scrolled,
            "above": list(islice(self._scrollback, max(0, len(self._scrollback) - fresh), None)),
            "rows": [self._runs(y, with_cursor=True) for y in range(self.lines)],
            "applicationKeys": _APPLICATION_KEYS in self.mode,
            "bracketedPaste": _BRACKETED_PASTE in self.mode,
        }

    def _runs(self, y: int, *, with_cursor: bool = False) -> list[Run]:
        cells, cursor = self.buffer[y], self.cursor
        cursor_x = cursor.x if with_cursor and cursor.y == y and not cursor.hidden else -1
        width = min(self.columns, max([*cells, cursor_x]) + 1)

        def look(x: int) -> tuple[object, bool]:
            return cells[x][1:], x == cursor_x

        groups = groupby(range(width), look)
        return [_run([cells[x] for x in places], has_cursor) for (_, has_cursor), places in groups]


def _run(chars: list[pyte.screens.Char], has_cursor: bool) -> Run:
    first = chars[0]
    styles = "".join(letter for name, letter in _STYLES.items() if getattr(first, name))
    return "".join(char.data for char in chars), first.fg, first.bg, styles + "c" * has_cursor
