"""A full-screen view of many lines, with search."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

from prompt_toolkit import Application
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import Layout, Window
from prompt_toolkit.layout.controls import FormattedTextControl

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.text import Line

if TYPE_CHECKING:
    from dsh_plugins.apps.terminal.screen import Screen

_HINT = "q closes · / searches"


class Pager:
    def __init__(self, screen: Screen, title: str, lines: Sequence[Line], from_end: bool) -> None:
        self._screen, self._title, self._lines = screen, text.one_line(title), lines
        self._width = self._top = 0
        self._from_end = from_end
        self._rows: list[Line] = []
        self._starts = [0]
        """For each line, the first of the rows into which it is wrapped."""
        self._typing: str | None = None
        self._query = ""
        self._hits: list[int] = []
        self._hit = 0
        self._app: Application[None] | None = None
        self._is_closed = False

    async def run(self) -> None:
        outer = self._screen.app
        self._app = Application(
            Layout(Window(FormattedTextControl(lambda: list(self._draw()), show_cursor=False))),
            key_bindings=self._bindings(),
            full_screen=True,
            color_depth=outer.color_depth,
            refresh_interval=0.5,
            input=outer.input,
            output=outer.output,
        )
        self._app.ttimeoutlen, self._app.timeoutlen = outer.ttimeoutlen, outer.timeoutlen
        if not self._is_closed:
            await self._app.run_async(handle_sigint=False, set_exception_handler=False)

    def close(self) -> None:
        self._is_closed = True
        if self._app and self._app.is_running and not self._app.is_done:
            self._app.exit()

    @property
    def _page(self) -> int:
        return self._screen.height - 1

    def _draw(self) -> Line:
        if self._width != self._screen.width:
            self._wrap()
        self._scroll(0)
        rows = [self._marked(row) for row in self._rows[self._top : self._top + self._page]]
        rows += [[]] * (self._page - len(rows))
        footer = text.fit([("reverse", f" {self._footer()} ")], self._width)
        return text.fragments([*rows, footer])

    def _footer(self) -> str:
        if self._typing is not None:
            return f"/{self._typing}"
        if self._screen.composer.dialog:
            return "A question is waiting for you · q closes"
        if self._query:
            found = f"{self._hit + 1}/{len(self._hits)}" if self._hits else "not found"
            return f"{self._query}: {found} · n next · N previous · {_HINT}"
        seen = min(1, (self._top + self._page) / max(1, len(self._rows)))
        return f"{self._title} {seen:.0%} · {_HINT}"

    def _wrap(self) -> None:
        line, self._width = bisect_right(self._starts, self._top) - 1, self._screen.width
        wrapped = [text.wrap(each, self._width) for each in self._lines]
        self._rows = [row for rows in wrapped for row in rows]
        self._starts = list(accumulate(map(len, wrapped), initial=0))
        self._top, self._from_end = len(self._rows) if self._from_end else self._starts[line], False
        self._find_hits()

    def _scroll(self, by: int) -> None:
        self._top = max(0, min(self._top + by, len(self._rows) - self._page))

    def _find_hits(self) -> None:
        """Search whole lines, so that a word is found although it is wrapped."""
        self._hits, self._hit, pattern = [], 0, re.compile(re.escape(self._query), re.IGNORECASE)
        for number, line in enumerate(self._lines if self._query else ()):
            rows = self._rows[self._starts[number] : self._starts[number + 1]]
            if offsets := [match.start() for match in pattern.finditer(_words(line))]:
                ends = list(accumulate(len(_words(row)) for row in rows))
                places = {self._starts[number] + bisect_right(ends, offset) for offset in offsets}
                self._hits += sorted(places)

    def _search(self) -> None:
        self._query, self._typing = self._typing or "", None
        self._find_hits()
        self._go_to(bisect_right(self._hits, self._top - 1))

    def _go_to(self, hit: int) -> None:
        if self._hits:
            self._hit = hit % len(self._hits)
            self._top = self._hits[self._hit] - self._page // 3

    def _marked(self, row: Line) -> Line:
        matches = re.finditer(re.escape(self._query), _words(row), re.IGNORECASE)
        if not (marked := {index for match in matches for index in range(*match.span())}):
            return row
        letters = [(style, letter) for style, piece in row for letter in piece]
        return [("reverse" if n in marked else s, letter) for n, (s, letter) in enumerate(letters)]

    def _bindings(self) -> KeyBindings:
        keys, typing = KeyBindings(), Condition(lambda: self._typing is not None)

        def retype(words: str | None) -> None:
            self._typing = words

        def bind(names: str, action: Callable[[], None], *, while_typing: bool = False) -> None:
            for name in names.split():
                keys.add(name, filter=typing if while_typing else ~typing)(lambda _: action())

        bind("q escape c-c c-d c-o c-t", self.close)
        bind("up k", lambda: self._scroll(-1))
        bind("down j enter", lambda: self._scroll(1))
        bind("pageup b c-b c-u", lambda: self._scroll(-self._page))
        bind("pagedown space f c-f", lambda: self._scroll(self._page))
        bind("home g", lambda: self._scroll(-len(self._rows)))
        bind("end G", lambda: self._scroll(len(self._rows)))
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


def _words(line: Line) -> str:
    return "".join(piece for _, piece in line)
