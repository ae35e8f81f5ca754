"""Streamed Markdown. Each block is drawn once, when it is whole, so the cost is linear."""

import re
from functools import cache
from typing import Any

from dsh_plugins.apps.terminal.text import plain

_MAX_PENDING_CHARS = 4000
_MAX_TOKENS = 10_000
_FENCE = re.compile(r"\s*(`{3,}|~{3,})(.*)")


class MarkdownStream:
    def __init__(self) -> None:
        self._block: list[str] = []
        self._size = 0
        self._line = ""
        self._fence = self._opening = ""

    @property
    def pending(self) -> str:
        return "\n".join([*self._block, self._line]).strip("\n")

    def feed(self, text: str) -> list[tuple[str, bool]]:
        """Return the blocks that are now complete, each with whether the next continues it."""
        blocks = []
        for start in range(0, len(text), _MAX_PENDING_CHARS):  # a whole reply may come at once
            blocks += self._feed(text[start : start + _MAX_PENDING_CHARS])
        return blocks

    def finish(self) -> list[tuple[str, bool]]:
        blocks = self._add(self._line) + self._take(continues=False)
        self._line = self._fence = ""
        return blocks

    def _feed(self, text: str) -> list[tuple[str, bool]]:
        *whole, self._line = (self._line + text).split("\n")
        blocks = [block for line in whole for block in self._add(line)]
        if len(self._line) > _MAX_PENDING_CHARS:  # a paragraph that will not end
            cut = self._line.rfind(" ", -200) + 1 or len(self._line)
            start, self._line = self._line[:cut], self._line[cut:]
            blocks += self._add(start) or self._take(continues=True)
        return blocks

    def _add(self, line: str) -> list[tuple[str, bool]]:
        match = _FENCE.fullmatch(line)
        if match and not self._fence and "`" not in match[2]:
            self._fence, self._opening = match[1], line.strip()
        elif match and self._fence and match[1].startswith(self._fence) and not match[2].strip():
            self._fence = ""
        elif not (line.strip() or self._fence):
            return self._take(continues=False)
        self._block.append(line)
        self._size += len(line) + 1
        return self._take(continues=True) if self._size > _MAX_PENDING_CHARS else []

    def _take(self, *, continues: bool) -> list[tuple[str, bool]]:
        text = "\n".join(self._block)
        self._block, self._size = [self._opening] if self._fence and continues else [], 0
        return [(text, continues)] if text.strip() else []


def render(source: str, width: int, *, colour: bool) -> str:
    """Render Markdown with our own escape sequences, and none from the source.

    What would lose words, such as a table that is too wide, is shown as it was written.
    """
    source = plain(source)
    tokens = _parser().parse(source)
    if len(tokens) > _MAX_TOKENS:
        return source
    drawn = _draw(tokens, width, colour=colour)
    languages = "".join(token.info for token in tokens)
    return source if _letters(plain(drawn) + languages) < _letters(source) else drawn


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _draw(tokens: Any, width: int, *, colour: bool) -> str:
    from rich.console import Console
    from rich.markdown import Markdown

    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = tokens
    console = Console(
        width=width, height=25, color_system="standard", no_color=not colour, theme=_theme()
    )
    with console.capture() as capture:
        console.print(markdown)
    # Lines are padded to the width, which would wrap badly once the window shrinks.
    return "\n".join(line.rstrip(" ") for line in capture.get().split("\n")).strip("\n")


@cache
def _parser() -> Any:
    """With HTML on, rich would drop whatever looks like a tag."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


@cache
def _theme() -> Any:
    """No fixed backgrounds, so that it suits light and dark terminals."""
    from rich.theme import Theme

    return Theme({"markdown.code": "cyan", "markdown.code_block": "none"})
