"""Erases the bottom of the terminal exactly, also after the window has changed its width."""

import math
import time
from collections.abc import Sequence

from prompt_toolkit import Application
from prompt_toolkit.data_structures import Size
from prompt_toolkit.output.vt100 import Vt100_Output

from dsh_plugins.apps.terminal.text import Line, width_of

_HOLD_PICTURE, _SHOW_PICTURE = "\x1b[?2026h", "\x1b[?2026l"
"""Synchronized output, against flicker. A terminal that does not know it ignores it."""
_SECONDS_TO_SETTLE = 0.35
"""While a window is being dragged, tmux tells of its size only four times a second."""
_NARROW_COLUMNS, _NARROWING_FACTOR = 40, 3
"""The narrowing that is planned for: to a third of the width, but not below 40 columns."""


def rows_when_narrowed(row_width: int, window_width: int) -> int:
    """Count the rows that one row takes after the greatest narrowing that is planned for."""
    narrowed = max(_NARROW_COLUMNS, window_width // _NARROWING_FACTOR)
    return max(1, math.ceil(row_width / narrowed))


class Output(Vt100_Output):
    frame_size: Size | None = None
    """The size for the redraw in progress. A resize in the middle of it is left to the next."""

    def get_size(self) -> Size:
        return self.frame_size or super().get_size()

    def go_to_last_row(self) -> None:
        """Move to the bottom of the window, so that wrapping pushes out only what is above.

        tmux makes room for wrapped rows at the top, even if the rows at the bottom are empty.
        """
        self.cursor_down(self.get_size().rows)
        self.flush()

    def erase_down(self) -> None:
        """Erase this row apart from the rest: tmux keeps a screen that is erased as a whole."""
        self.write_raw("\x1b[K\x1b7\x1b[B\x1b[J\x1b8")


class Repainter:
    def __init__(self, app: Application[None], *, reflows: bool) -> None:
        """`reflows` says whether the terminal wraps its rows anew when it is made narrower."""
        self._app, self._reflows = app, reflows
        self._size = app.output.get_size()
        self._widths: list[int] = []
        self._is_held = False
        self._settled_at: float | None = None

    @property
    def is_settling(self) -> bool:
        """Whether the width is changing, so that no long row should be drawn."""
        return self._settled_at is not None

    @property
    def wants_redraw(self) -> bool:
        return self.is_settling or self._app.output.get_size() != self._size

    def follow_size(self) -> None:
        """Erase what was drawn for another size.

        Rows in the scrollback could only be erased together with the user's own work. They are
        kept from getting there: see `rows_when_narrowed` and `Output.go_to_last_row`.
        """
        output, now = self._app.output, time.monotonic()
        if (size := output.get_size()) != self._size:
            if self._reflows and size.columns != self._size.columns:
                self._settled_at = now + _SECONDS_TO_SETTLE
                self._step_over_wrapped_rows(size.columns)
            self._size = size
            self._erase()
        if self._settled_at is not None and now >= self._settled_at:
            self._settled_at = None

    def begin(self, above: Sequence[Line], *, erase: bool) -> None:
        """Prepare for a redraw in which `above` are the rows above the composer."""
        widths = [width_of(row) for row in above]
        # tmux wraps a row by the greatest length that it has had since it was last erased.
        if erase or len(widths) < len(self._widths) or any(map(int.__lt__, widths, self._widths)):
            self._erase()
        self._widths = widths

    def finish(self) -> None:
        if self._is_held:
            self._is_held = False
            self._app.output.write_raw(_SHOW_PICTURE)
            self._app.output.flush()

    def _erase(self) -> None:
        if not self._is_held:
            self._is_held = True
            self._app.output.write_raw(_HOLD_PICTURE)
        self._app.renderer.erase()

    def _step_over_wrapped_rows(self, columns: int) -> None:
        """Move up by the rows that wrapping has added, of which prompt_toolkit does not know."""
        drawn, output = self._app.renderer.last_rendered_screen, self._app.output
        if not (drawn and drawn.cursor_positions and columns):
            return
        cursor = drawn.get_cursor_position(self._app.layout.current_window)
        gained = cursor.x // columns
        for y in range(cursor.y):
            cells = drawn.data_buffer[y].items()
            gained += max((x for x, cell in cells if cell.char != " "), default=0) // columns
        if gained:
            output.write_raw("\r")
            output.cursor_up(gained)
