"""What a terminal shows of the output that a program writes to it."""

import contextlib
import re
from typing import Any

import pyte

_ALTERNATE_SCREEN = {47, 1047, 1049}
_MAX_CELL_CHARS = 8


class TerminalScreen(pyte.Screen):
    """pyte's screen, with the second screen that editors and pagers use."""

    def __init__(self, rows: int, columns: int) -> None:
        self._hidden: tuple[dict[int, Any], int, int] | None = None
        super().__init__(columns, rows)
        self.scrolled = 0
        """How many lines have left at the top, kept or not."""
        self.replies = ""
        """What programs have asked the terminal for, such as the cursor's place."""
        self._stream = pyte.ByteStream(self)

    @property
    def alternate(self) -> bool:
        return self._hidden is not None

    def feed(self, data: bytes) -> None:
        first, *sequences = data.split(b"\x1b")
        for part in (first, *(b"\x1b" + sequence for sequence in sequences)):
            # pyte raises all sorts at a sequence that it does not know, and drops what follows.
            with contextlib.suppress(Exception):
                self._stream.feed(part)

    def keep_top_row(self) -> None:
        """Called just before the top row scrolls out, for a subclass that has a scrollback."""

    def draw(self, data: str) -> None:
        """pyte drops all that follows a character without width, as many emoji hold one."""
        for piece in re.findall(r"[ -~]+|.", data, re.DOTALL):
            super().draw(piece)
            cells, x = self.buffer[self.cursor.y], self.cursor.x - 1
            if len(cells[x].data) > _MAX_CELL_CHARS:  # accents pile up without end
                cells[x] = cells[x]._replace(data=cells[x].data[:_MAX_CELL_CHARS])

    def reset(self) -> None:
        self._hidden = None
        super().reset()

    def index(self) -> None:
        top, bottom = self.margins or (0, self.lines - 1)
        if self.cursor.y == bottom and top == 0 and not self.alternate:
            self.keep_top_row()
            self.scrolled += 1
        super().index()

    def set_mode(self, *modes: int, **options: Any) -> None:
        if options.get("private") and _ALTERNATE_SCREEN & set(modes) and not self.alternate:
            self._hidden = dict(self.buffer), self.cursor.x, self.cursor.y
            self.buffer.clear()
        super().set_mode(*modes, **options)

    def reset_mode(self, *modes: int, **options: Any) -> None:
        if options.get("private") and _ALTERNATE_SCREEN & set(modes) and self._hidden:
            (rows, self.cursor.x, self.cursor.y), self._hidden = self._hidden, None
            self.buffer.clear()
            self.buffer.update(rows)
        super().reset_mode(*modes, **options)

    def write_process_input(self, data: str) -> None:
        self.replies += data
