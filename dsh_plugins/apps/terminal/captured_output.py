"""Takes what plugins print, which would otherwise land in the middle of the composer."""

import io
from collections.abc import Callable

from dsh_plugins.apps.terminal.text import DIM, Line, lines


class CapturedOutput(io.TextIOBase):
    def __init__(self, show: Callable[[list[Line]], None]) -> None:
        self._show, self._line = show, ""

    def write(self, data: str) -> int:
        whole, newline, self._line = (self._line + data).rpartition("\n")
        if newline:
            self._show(lines(whole, DIM))
        return len(data)
