"""A view of many lines that covers the whole window, with search."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable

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
        self, title: str, blocks: Iterable[Block], close: Callable[[], None], *, from_end: bool
    ) -> None:
        self._title = text.one_line(title)
        self.viewport = Viewport(blocks)
        self.viewport.top = None if from_end else _START
        self.keys = self._bindings(close)
        self._typing: str | None = None
        self._query = ""
        self._hits: list[Place] = []
        self._hit = 0

    def draw(self, width: int, height: int) -> list[Line]:
        old_width, rows = self.viewport.width, self.viewport.draw(width, height)
        if self._query and self.viewport.width != old_width:
            self._hits = self.viewport.find(self._pattern)
        return [self._marked(row) for row in rows] if self._query else rows

    def footer(self) -> str:
        if self._typing is not None:
            return f"/{self._typing}"
        if self._query:
            found = f"{self._hit + 1}/{len(self._hits)}" if self._hits else "not found"
            return f"{self._query}: {found} · n next · N previous · {_HINT}"
        top, size = self.viewport.top, max(1, self.viewport.finished_blocks)
        return f"{self._title} {top.block / size if top else 1:.0%} · {_HINT}"

    @property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(re.escape(self._query), re.IGNORECASE)

    def _search(self) -> None:
        self._query, self._typing = self._typing or "", None
        self._hits = self.viewport.find(self._pattern) if self._query else []
        self._go_to(bisect_left(self._hits, self.viewport.first_in_view))

    def _go_to(self, hit: int) -> None:
        if self._hits:
            self._hit = hit % len(self._hits)
            self.viewport.top = self._hits[self._hit]
            self.viewport.scroll(-(self.viewport.height // 3))

    def _marked(self, row: Line) -> Line:
        for match in self._pattern.finditer(text.unstyled(row)):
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
