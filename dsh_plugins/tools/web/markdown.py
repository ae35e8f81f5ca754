"""Converts a page's HTML to Markdown."""

import textwrap
from collections.abc import Callable
from html.parser import HTMLParser
from typing import Any

from bs4 import BeautifulSoup, Tag, UnicodeDammit
from markdownify import MarkdownConverter

MAX_DEPTH = 100
MAX_TAGS = 100_000
_UNREAD = {"script", "style", "noscript", "template", "svg", "iframe"}
_EMPTY = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source"}
_EMPTY |= {"track", "wbr"}
_CELLS = {"td", "th"}
_ROW_GROUPS = {"thead", "tbody", "tr", *_CELLS}
_ENDS = {
    "p": {"p"},
    "li": {"li"},
    "option": {"option"},
    "tr": {"tr", *_CELLS},
    "td": _CELLS,
    "th": _CELLS,
    "tbody": _ROW_GROUPS,
    "tfoot": _ROW_GROUPS,
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
}
"""The open tags that a tag ends. Minified pages leave those end tags out."""
_CONTAINERS = {"ul", "ol", "dl", "table", "select", *_UNREAD}
Join = Callable[[str, str], str]


def as_markdown(html: bytes, charset: str | None, url: str, join: Join) -> str:
    """Convert the page at an address to Markdown. `join` makes a link into a full address."""
    text = UnicodeDammit(html, [charset] if charset else [], is_html=True).unicode_markup or ""
    parser = _Parser(url, join)
    # Python's parser raises at `<![`, and its `close` is quadratic in what is left unfinished.
    parser.feed(text.replace("<![", "<!-[") + "<wbr>")
    converter = _Converter(heading_style="ATX", escape_underscores=False)
    markdown = str(converter.convert_soup(parser.page)).strip()
    if parser.tags > MAX_TAGS:
        return f"{markdown}\n[the page goes on past the limit of {MAX_TAGS:,} tags]"
    return markdown


class _Parser(HTMLParser):
    """Builds the tree of what a reader sees. Tags that lie too deep give only their text."""

    def __init__(self, url: str, join: Join) -> None:
        super().__init__()
        self.page, self.tags = BeautifulSoup("", "html.parser"), 0
        self._open: list[Tag] = [self.page]
        self._base, self._join = url, join

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags += 1
        self._end_implied(tag)
        if self.tags > MAX_TAGS or (len(self._open) > MAX_DEPTH and not self._hides(tag)):
            return
        if tag == "soup":  # the converter would take its own `convert_soup` for that tag's
            return
        values = {name: value or "" for name, value in attrs}
        for name in values.keys() & {"href", "src"}:
            link = values[name]
            values[name] = "" if link.startswith("data:") else self._join(self._base, link)
        if tag == "base":
            self._base = values.get("href") or self._base
        for name in values.keys() & {"colspan", "start"}:
            values[name] = values[name][:9] if values[name].isdecimal() else "1"
        element, parent = self.page.new_tag(tag, attrs=values), self._open[-1]
        if tag == "li" and parent.name == "ol":
            element["number"] = number = str(parent.get("start", "1"))
            parent["start"] = str(int(number) + 1)
        if tag not in _UNREAD:
            parent.append(element)
        if tag not in _EMPTY:
            self._open.append(element)

    def handle_endtag(self, tag: str) -> None:
        for depth in range(len(self._open) - 1, 0, -1):
            if self._open[depth].name == tag:
                del self._open[depth:]
                return

    def handle_data(self, data: str) -> None:
        if self.tags <= MAX_TAGS:
            self._open[-1].append(data)

    def _hides(self, tag: str) -> bool:
        return tag in _UNREAD and self._open[-1].name not in _UNREAD

    def _end_implied(self, tag: str) -> None:
        for element in self._open[::-1] if tag in _ENDS else ():
            if element.name in _CONTAINERS:
                return
            if element.name in _ENDS[tag]:
                self.handle_endtag(element.name)


class _Converter(MarkdownConverter):
    def convert_li(self, el: Tag, text: str, parent_tags: Any) -> str:
        """Convert a list item. The library's version takes quadratic time to number them."""
        bullet = f"{el['number']}. " if el.has_attr("number") else "- "
        body = textwrap.indent(text.strip(), " " * len(bullet)).lstrip()
        return f"{bullet}{body}\n" if body else ""

    def convert_sup(self, el: Tag, text: str, parent_tags: Any) -> str:
        """Mark a superscript, or 2 to the power of 31 would read as 231."""
        return f"^{text}" if text.strip() else text
