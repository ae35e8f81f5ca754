"""Erases the bottom of the terminal exactly, also after the window has changed its width."""

from collections.abc import Sequence

from prompt_toolkit import Application

from dsh_plugins.apps.terminal.text import Line, width_of

_HOLD_PICTURE, _SHOW_PICTURE = "\x1b[?2026h", "\x1b[?2026l"
"""Synchronized output, against flicker. A terminal that does not know it ignores it."""


class Repainter:
    def __init__(self, app: Application[None], *, reflows: bool) -> None:
        """`reflows` says whether the terminal wraps its rows anew when it is made narrower."""
        self._app, self._reflows = app, reflows
        self._size = app.output.get_size()
        self._widths: list[int] = []
        self._is_held = False

    @property
    def is_resized(self) -> bool:
        return self._app.output.get_size() != self._size

    def begin(self, above: Sequence[Line], *, erase: bool) -> None:
        """Prepare for a redraw in which `above` are the rows above the composer."""
        output, widths = self._app.output, [width_of(row) for row in above]
        # tmux wraps a row by the greatest length that it has had since it was last erased.
        has_shrunk = len(widths) < len(self._widths) or any(map(int.__lt__, widths, self._widths))
        size = output.get_size()
        if erase or has_shrunk or size != self._size:
            self._is_held = True
            output.write_raw(_HOLD_PICTURE)
            if self._reflows and 0 < size.columns < self._size.columns:
                output.cursor_up(self._rows_gained(size.columns))
                output.write_raw("\r")
            self._app.renderer.erase()
        self._size, self._widths = size, widths

    def finish(self) -> None:
        if self._is_held:
            self._is_held = False
            self._app.output.write_raw(_SHOW_PICTURE)
            self._app.output.flush()

    def _rows_gained(self, columns: int) -> int:
        """Count the rows that wrapping has added above the cursor, unknown to prompt_toolkit."""
        if (drawn := self._app.renderer.last_rendered_screen) is None:
            return 0
        cursor = next(iter(drawn.cursor_positions.values()), None)
        cursor = drawn.cursor_positions.get(self._app.layout.current_window, cursor)
        if cursor is None:
            return 0
        gained = cursor.x // columns
        for y in range(cursor.y):
            cells = drawn.data_buffer[y].items()
            gained += max((x for x, cell in cells if cell.char != " "), default=0) // columns
        return gained
