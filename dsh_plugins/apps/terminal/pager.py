"""A view of many lines that covers the whole window, with search."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.text import Line
from dsh_plugins.apps.terminal.viewport import Block, Place, Viewport

_HINT = "q closes · / searches"
_START = Place(0, 0)


class Pager:
    def __init__(
        self, title: str, lines: Sequence[Line], close: Callable[[], None], *, from_end: bool
    ) -> None:
        self._title, self._lines = text.one_line(title), lines
        self.viewport = Viewport(Block.of([line]) for line in lines)
        self.viewport.top = None if from_end else _START
        self.keys = self._bindings(close)
        self._typing: str | None = None
        self._query = ""
        self._hits: list[tuple[int, int]] = []
        """For each match, the number of its line and its offset in that line."""
        self._hit = 0

    def draw(self, width: int, height: int) -> list[Line]:
        return [self._marked(row) for row in self.viewport.draw(width, height)]

    def footer(self) -> str:
        if self._typing is not None:
            return f"/{self._typing}"
        if self._query:
            found = f"{self._hit + 1}/{len(self._hits)}" if self._hits else "not found"
            return f"{self._query}: {found} · n next · N previous · {_HINT}"
        top = self.viewport.top
        return f"{self._title} {top.block / len(self._lines) if top else 1:.0%} · {_HINT}"

    def _matches(self, line: Line) -> list[re.Match[str]]:
        pattern = re.compile(re.escape(self._query), re.IGNORECASE)
        return list(pattern.finditer(text.unstyled(line))) if self._query else []

    def _search(self) -> None:
        """Search whole lines, so that a word is found although it is wrapped."""
        self._query, self._typing = self._typing or "", None
        lines = enumerate(self._lines)
        self._hits = [(n, match.start()) for n, line in lines for match in self._matches(line)]
        self._go_to(bisect_left(self._hits, (self.viewport.first_in_view.block, 0)))

    def _go_to(self, hit: int) -> None:
        if not self._hits:
            return
        self._hit, viewport = hit % len(self._hits), self.viewport
        line, offset = self._hits[self._hit]
        for number, row in enumerate(viewport.blocks[line].rows(viewport.width)):
            viewport.top = Place(line, number)
            if (offset := offset - len(text.unstyled(row[1:] if number else row))) < 0:
                break
        viewport.scroll(-(viewport.height // 3))

    def _marked(self, row: Line) -> Line:
        for match in self._matches(row):
            row = text.highlighted(row, text.columns_of(match))
        return row

    def _bindings(self, close: Callable[[], None]) -> KeyBindings:
        keys, typing = KeyBindings(), Condition(lambda: self._typing is not None)
        viewport = self.viewport

        def retype(words: str | None) -> None:
            self._typing = words

        def jump(top: Place | None) -> None:
            viewport.top = top

        def bind(names: str, action: Callable[[], None], *, while_typing: bool = False) -> None:
            for name in names.split():
                keys.add(name, filter=typing if while_typing else ~typing)(lambda _: action())

        bind("q escape c-c c-d c-o c-t", close)
        bind("up k", lambda: viewport.scroll(-1))
        bind("down j enter", lambda: viewport.scroll(1))
        bind("pageup b c-b c-u", lambda: viewport.scroll(-viewport.height))
        bind("pagedown space f c-f", lambda: viewport.scroll(viewport.height))
        bind("home g", lambda: jump(_START))
        bind("end G", lambda: jump(None))
        bind("/ ?", lambda: retype(""))
        bind("n", lambda: self._go_to(self._hit + 1))
        bind("N", lambda: self._go_to(self._hit - 1))
        bind("enter", self._search, while_typing=True)
        bind("escape c-c", lambda: retype(None), while_typing=True)
        bind("backspace", lambda: retype((self._typing or "")[:-1]), while_typing=True)

        @keys.add(Keys.Any, filter=typing)
        @keys.add(Keys.BracketedPaste, filter=typing)
        def add(event: KeyPressEvent) -> None:
            if event.data.isprintable():
                retype(f"{self._typing}{event.data}")

        return keys
