"""The parts of prompt_toolkit that are adapted: a fast area for finished rows, and the mouse."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from prompt_toolkit.layout import Container, HSplit, Window
from prompt_toolkit.layout.mouse_handlers import MouseHandler, MouseHandlers
from prompt_toolkit.layout.screen import Char, Screen, WritePosition

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.text import Line

_BLANK = Char()


class Canvas(Window):
    """Takes the height that is left, and fills it with the rows that `draw(width, height)` gives.

    prompt_toolkit's own window would lay out each character again at every key press.
    """

    def __init__(self, draw: Callable[[int, int], Sequence[Line]]) -> None:
        super().__init__()
        self._draw = draw

    def write_to_screen(  # type: ignore[override]
        self, screen: Screen, handlers: MouseHandlers, area: WritePosition, *rest: Any, **named: Any
    ) -> None:
        for y, row in enumerate(self._draw(area.width, area.height)[: area.height], area.ypos):
            screen.data_buffer[y] = _cells(tuple(row)).copy()


@lru_cache(maxsize=400)
def _cells(row: tuple[tuple[str, str], ...]) -> defaultdict[int, Char]:
    cells, x, previous = defaultdict[int, Char](lambda: _BLANK), 0, 0
    for style, piece in text.fragments([list(row)]):
        for character in piece:
            if (cell := Char(character, style)).width:
                cells[x], previous, x = cell, x, x + cell.width
            elif x:  # an accent joins the letter before it
                cells[previous] = Char(cells[previous].char + character, style)
    return cells


class WholeWindow(HSplit):
    """Stacks the parts of the window, and passes all mouse events to one function."""

    def __init__(self, parts: Sequence[Container], on_mouse: MouseHandler) -> None:
        super().__init__(parts)
        self._on_mouse = on_mouse

    def write_to_screen(  # type: ignore[override]
        self, screen: Screen, handlers: MouseHandlers, area: WritePosition, *rest: Any, **named: Any
    ) -> None:
        super().write_to_screen(screen, handlers, area, *rest, **named)
        handlers.set_mouse_handler_for_range(0, area.width, 0, area.height, self._on_mouse)
