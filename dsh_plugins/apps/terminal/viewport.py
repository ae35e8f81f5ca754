"""A long text that is scrolled and selected in. Only the part in view is laid out.

A resize therefore costs the same in a session of any length, and wraps old text anew.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, islice, takewhile
from typing import NamedTuple

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.text import Line

Drawing = Callable[[int], list[Line]]
"""Returns the lines for a window's width. It may run in either thread, so it calls no plugin."""
_MIN_COLUMNS = 10
_WORD = re.compile(r"""[^\s"'`()<>\[\],]*[\w/]""")
"""What a double click selects: a word, a path or an address, without the punctuation after it."""


class Block:
    """A part of the text, such as a paragraph or a call, with its rows for the latest width."""

    def __init__(self, lines: list[Line] | Drawing) -> None:
        self.draw: Drawing = lines if callable(lines) else lambda width: lines
        self._wrapped: tuple[int, list[Line]] = 0, []

    def rows(self, width: int) -> list[Line]:
        if (wrapped := self._wrapped)[0] != width:
            rows = [row for line in self.draw(width) for row in text.wrap_indented(line, width)]
            wrapped = self._wrapped = width, rows
        return wrapped[1]


EMPTY, GAP = Block([]), Block([[]])


class Place(NamedTuple):
    block: int
    row: int
    column: int = 0


class Viewport:
    """The trio side adds blocks and replaces the last two. The drawing thread does the rest."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.blocks = [*blocks, EMPTY, EMPTY]
        """The last two stay at the end: the unfinished part of a reply, and the pinned block."""
        self.top: Place | None = None
        """The first row in view. With None, the view follows the end of the text."""
        self.width, self.height = 80, 0
        self._in_view: list[Place] = []
        self._selection: tuple[Place, Place] | None = None

    @property
    def first_in_view(self) -> Place:
        return self.top or next(iter(self._in_view), Place(0, 0))

    @property
    def finished_blocks(self) -> int:
        return len(self.blocks) - 2

    def drop_first(self, count: int) -> None:
        del self.blocks[:count]
        self.top, self._in_view, self._selection = None, [], None

    def add(self, block: Block) -> None:
        self.blocks.insert(-2, block)

    def set_unfinished(self, block: Block) -> None:
        self.blocks[-2] = block

    def pin(self, block: Block) -> None:
        """Keep a block below all that is added, until another is pinned."""
        self.blocks[-1] = block

    def draw(self, width: int, height: int) -> list[Line]:
        """Return the rows in view, which are fewer than `height` if the text is short."""
        width = max(_MIN_COLUMNS, width)
        if width != self.width:
            self._selection = None
        self.width, self.height = width, height
        rows = list(islice(self._rows_from(self.top), height + 1)) if self.top else []
        if len(rows) <= height:
            self.top = None
            rows = list(islice(self._rows_before(Place(len(self.blocks), 0)), height))[::-1]
        self._in_view = [place for place, _ in rows[:height]]
        return [text.highlighted(row, self._selected(place)) for place, row in rows[:height]]

    def scroll(self, by: int) -> None:
        """Move the view down by a number of rows, or up if that is negative."""
        first = self.first_in_view
        rows = self._rows_before(first) if by < 0 else self._rows_from(first)
        passed = list(islice(rows, -by if by < 0 else by + 1))
        self.top = passed[-1][0] if passed else first

    def select(self, x: int, y: int, *, start: bool = False) -> None:
        """Start a selection at a cell of the view, or extend it to that cell."""
        if not self._in_view:
            return
        is_below = y >= len(self._in_view)
        place = self._in_view[-1 if is_below else y]._replace(column=self.width if is_below else x)
        if start:
            self._selection = place, place
        elif self._selection:
            self._selection = self._selection[0], place
            if y == 0 or is_below:
                self.scroll(1 if is_below else -1)

    def select_word(self) -> None:
        """Widen the selection to the word in which it starts."""
        if self._selection is None:
            return
        place = self._selection[0]
        for _, row in islice(self._rows_from(place), 1):
            for word in _WORD.finditer(text.unstyled(row)):
                if place.column in (part := text.columns_of(word)):
                    first, last = (place._replace(column=part[end]) for end in (0, -1))
                    self._selection = first, last

    def take_selection(self) -> str:
        """End the selection and return its text, without the breaks that wrapping has added."""
        if self._selection is None:
            return ""
        first, last = sorted(self._selection)
        rows = takewhile(lambda each: each[0] <= last, self._rows_from(first))
        copied = [_as_unwrapped(row, self._selected(place)) for place, row in rows]
        self._selection = None
        return "".join(copied).strip("\n")

    def find(self, pattern: re.Pattern[str]) -> list[Place]:
        """Return the row of each match, also of one that wrapping has broken."""
        found = []
        for number, block in enumerate(self.blocks):
            rows = [_as_unwrapped(row) for row in block.rows(self.width)]
            ends = list(accumulate(map(len, rows)))
            matches = pattern.finditer("".join(rows))
            found += [Place(number, bisect_right(ends, match.start())) for match in matches]
        return found

    def last_lines(self, width: int, count: int) -> list[Line]:
        """Return the end of the text, with its long lines whole."""
        lines = (line for block in self.blocks[::-1] for line in block.draw(width)[::-1])
        return list(islice(lines, count))[::-1]

    def _selected(self, row: Place) -> range:
        """Return the columns of a row that are selected."""
        first, last = sorted(self._selection or (row, row))
        if first == last or not first[:2] <= row[:2] <= last[:2]:
            return range(0)
        start = first.column if row[:2] == first[:2] else 0
        return range(start, last.column + 1 if row[:2] == last[:2] else self.width)

    def _rows_from(self, start: Place) -> Iterator[tuple[Place, Line]]:
        for block in range(start.block, len(self.blocks)):
            rows = self.blocks[block].rows(self.width)
            for row in range(start.row if block == start.block else 0, len(rows)):
                yield Place(block, row), rows[row]

    def _rows_before(self, end: Place) -> Iterator[tuple[Place, Line]]:
        """Yield the rows above a place, the nearest first."""
        for block in range(min(end.block, len(self.blocks) - 1), -1, -1):
            rows = self.blocks[block].rows(self.width)
            for row in reversed(range(len(rows))[: end.row if block == end.block else None]):
                yield Place(block, row), rows[row]


def _as_unwrapped(row: Line, part: range | None = None) -> str:
    """Return a row's text, or a part. It follows a line break, unless it continues a line."""
    if not (row and row[0][0] == text.CONTINUED):
        return "\n" + text.unstyled(row if part is None else text.between(row, part))
    if part is None:
        return text.unstyled(row[1:])
    return text.unstyled(text.between(row, range(max(part.start, len(row[0][1])), part.stop)))
