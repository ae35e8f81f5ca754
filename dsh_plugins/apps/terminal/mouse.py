"""The mouse: the wheel scrolls, and dragging or a double click copies."""

import time
from collections.abc import Callable

from prompt_toolkit.mouse_events import MouseButton, MouseEvent, MouseEventType

from dsh_plugins.apps.terminal.viewport import Viewport

_ROWS_PER_WHEEL_STEP = 3
_DOUBLE_CLICK_SECONDS = 0.4


class Mouse:
    def __init__(self, viewport: Callable[[], Viewport], copy: Callable[[str], None]) -> None:
        self._viewport, self._copy = viewport, copy
        self._last_press = 0.0, (0, 0)

    def handle(self, event: MouseEvent) -> None:
        viewport, now = self._viewport(), time.monotonic()
        match event.event_type:
            case MouseEventType.SCROLL_UP:
                viewport.scroll(-_ROWS_PER_WHEEL_STEP)
            case MouseEventType.SCROLL_DOWN:
                viewport.scroll(_ROWS_PER_WHEEL_STEP)
            case MouseEventType.MOUSE_DOWN if event.button == MouseButton.LEFT:
                (then, there), self._last_press = self._last_press, (now, event.position)
                viewport.select(*event.position, start=True)
                if there == event.position and now < then + _DOUBLE_CLICK_SECONDS:
                    viewport.select_word()
            case MouseEventType.MOUSE_MOVE:
                viewport.select(*event.position)
            case MouseEventType.MOUSE_UP if (selected := viewport.take_selection()).strip():
                self._copy(selected)
