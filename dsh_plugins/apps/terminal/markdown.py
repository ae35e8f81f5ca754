"""Splits streamed Markdown into blocks and draws them, so that no reply is drawn again whole."""

import re
import threading
from functools import cache
from itertools import groupby
from typing import Any

from dsh_plugins.apps.terminal.text import ACCENT, BAD, GOOD, WARN, Line, columns, lines, plain

_MAX_PENDING_CHARS = 4000
_MAX_TOKENS = 10_000
_ATTRIBUTES = ("bold", "dim", "italic", "underline", "strike")
_COLOURS = {"red": BAD, "green": GOOD, "cyan": ACCENT, "magenta": WARN}
_FENCE = re.compile(r"\s*(`{3,}|~{3,})(.*)")
_BOLD_LINE = re.compile(r"^\*\*([^*\n]+?)[.:]?\*\*$", re.MULTILINE)
_rendering = threading.Lock()
"""Several threads render, and the libraries set themselves up at their first use."""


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
            blocks += self._add(start) + self._take(continues=True)
        return blocks

    def _add(self, line: str) -> list[tuple[str, bool]]:
        # An indented line after an empty one goes on with a list item, so the next line decides.
        follows_gap = not self._fence and self._block and not self._block[-1].strip()
        blocks = self._take(continues=False) if follows_gap and line[:1].strip() else []
        match = _FENCE.fullmatch(line)
        if match and not self._fence and "`" not in match[2]:
            self._fence, self._opening = match[1], line.strip()
        elif match and self._fence and match[1].startswith(self._fence) and not match[2].strip():
            self._fence = ""
        self._block.append(line)
        self._size += len(line) + 1
        if self._size > _MAX_PENDING_CHARS:
            blocks += self._take(continues=bool(self._fence or line.strip()))
        return blocks

    def _take(self, *, continues: bool) -> list[tuple[str, bool]]:
        text, is_empty = "\n".join(self._block).strip("\n"), self._size == 0
        self._block, self._size = [self._opening] if self._fence and continues else [], 0
        return [] if is_empty or not text.strip() else [(text, continues)]


def render(source: str, width: int) -> list[Line]:
    """Render Markdown as styled lines, with no escape sequence from the source.

    What would lose words, such as a table that is too wide, is shown as it was written.
    """
    if not (source := plain(source)).strip():
        return []
    with _rendering:
        if len(tokens := _parser().parse(source)) > _MAX_TOKENS:
            return lines(source)
        drawn = _draw(tokens, width - 1)
    shown = [piece for row in drawn for _, piece in row] + [token.info for token in tokens]
    return lines(source) if _letters("".join(shown)) < _letters(source) else drawn


def with_plain_titles(reasoning: str) -> str:
    """Reasoning is shown as written, except for the bold lines that many models use as titles."""
    return _BOLD_LINE.sub(r"\1:", reasoning)


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _draw(tokens: list[Any], width: int) -> list[Line]:
    """Draw code apart from the prose, unwrapped and without padding, so that it can be copied."""
    from rich.syntax import Syntax

    code_theme, rows = _themes()[1], list[Line]()
    for is_code, run in groupby(tokens, lambda token: token.type == "fence" and not token.level):
        if is_code:
            for token in run:
                code = token.content.rstrip().expandtabs(4)
                syntax = Syntax(code, token.info.partition(" ")[0] or "text", theme=code_theme)
                drawn = _rows(syntax, max(map(columns, code.split("\n"))) + 2)
                is_coloured = any(style for row in drawn for style, _ in row)
                rows += [[], *(drawn if is_coloured else lines(code, ACCENT))]  # unlike prose
        else:
            markdown = _markdown_class()("", code_theme=code_theme, hyperlinks=False)
            markdown.parsed = list(run)
            for token in markdown.parsed:
                token.tag = "h2" if token.tag == "h1" else token.tag  # rich would centre it
            rows += [[], *_rows(markdown, width)]
    return rows[1:]


def _rows(renderable: Any, width: int) -> list[Line]:
    from rich.console import Console

    console = Console(width=width, height=25, theme=_themes()[0])
    rows = [
        _trimmed([(_style(segment.style), plain(segment.text)) for segment in segments])
        for segments in console.render_lines(renderable, pad=False)
    ]
    filled = [number for number, row in enumerate(rows) if row]
    return rows[filled[0] : filled[-1] + 1] if filled else []


def _trimmed(row: Line) -> Line:
    """Remove the padding, which would be copied along with the text."""
    while row and not row[-1][1].strip(" "):
        row.pop()
    return [*row[:-1], (row[-1][0], row[-1][1].rstrip(" "))] if row else row


@cache
def _style(style: Any) -> str:
    """Translate a style of rich's into ours, leaving out the colours that may be unreadable."""
    if style is None:
        return ""
    names = [name for name in _ATTRIBUTES if getattr(style, name)]
    colour = style.color.name if style.color else ""
    return " ".join([*names, _COLOURS[colour]] if colour in _COLOURS else names)


@cache
def _markdown_class() -> Any:
    """Adapt rich's renderer, which leaves out the full stop after the number of a list item."""
    from rich.markdown import ListItem, Markdown

    class NumberedItem(ListItem):
        def render_number(self, *arguments: Any) -> Any:
            number, *rest = super().render_number(*arguments)
            return [number._replace(text=f"{number.text[1:-1]}. "), *rest]  # type: ignore[union-attr]

    class WithFullStops(Markdown):
        elements = Markdown.elements | {"list_item_open": NumberedItem}

    return WithFullStops


@cache
def _parser() -> Any:
    """Make the parser. HTML is off, or rich would drop whatever looks like a tag."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


@cache
def _themes() -> tuple[Any, Any]:
    """Return the styles of text and of code. They suit light and dark terminals alike."""
    from pygments.token import Token
    from rich.style import Style
    from rich.syntax import ANSISyntaxTheme
    from rich.theme import Theme

    text = {"code": "cyan", "code_block": "none", "block_quote": "none", "link_url": "underline"}
    text |= dict.fromkeys(("h2", "h3", "h4", "table.header"), "bold")
    code = {
        Token.Comment: "dim",
        Token.Keyword: "magenta",
        Token.Operator.Word: "magenta",
        Token.Name.Tag: "magenta",
        Token.Name.Function: "cyan",
        Token.Name.Class: "cyan",
        Token.Number: "cyan",
        Token.String: "green",
        Token.Generic.Inserted: "green",
        Token.Generic.Deleted: "red",
    }
    return (
        Theme({f"markdown.{name}": style for name, style in text.items()}),
        ANSISyntaxTheme({token: Style.parse(style) for token, style in code.items()}),
    )
