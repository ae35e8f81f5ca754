"""Markdown as HTML. Nothing in the text can become a tag or cause a request."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any

from dsh_plugins.apps.web.text.code import highlight
from dsh_plugins.apps.web.text.time_limit import TimeLimit, TooMuchWorkError

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore
    from markdown_it.token import Token

_MAX_CHARS = 200_000
_MAX_SECONDS = 1
_SCHEMES = ("http://", "https://", "mailto:")
_ADDRESS = re.compile(r"(https?://\w[!#-;=?-~]*[\w/=#&%+~-])", re.ASCII)
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_UNUSUAL = re.compile(r"[^\t\n -~]")


def visible(text: str) -> str:
    """Escape the characters that could make a command look like another."""
    return _UNUSUAL.sub(lambda match: repr(match[0])[1:-1], text)


def markdown(text: str) -> str:
    """Render Markdown as HTML. A text that is too long or too slow to parse is shown as it is."""
    try:
        tokens = _parse(text)
    except TooMuchWorkError:
        return f'<pre class="unformatted">{escape(text)}</pre>'
    html: str = _parser().renderer.render(tokens, _parser().options, {})
    return html


def block_starts(text: str) -> list[int]:
    """Return the index at which each paragraph, list, table or the like begins."""
    try:
        tokens = _parse(text)
    except TooMuchWorkError:
        return []
    lines = [0, *(line_break.end() for line_break in re.finditer(r"\r\n?|\n", text))]
    return [lines[token.map[0]] for token in tokens if token.level == 0 and token.map]


def _parse(text: str) -> list["Token"]:
    if len(text) > _MAX_CHARS:
        raise TooMuchWorkError
    return _parser().parse(text, {"time_limit": TimeLimit(_MAX_SECONDS)})


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    from dsh_plugins.apps.web.text.formulas import add_formulas

    options = {"html": False, "highlight": lambda code, language, _: highlight(code, language)}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    add_formulas(parser)
    parser.block.ruler.before("table", "time_limit", _check_time_limit)
    parser.inline.ruler.before("text", "time_limit", _check_time_limit)
    parser.core.ruler.push("addresses", _find_addresses)
    parser.core.ruler.push("tasks", _draw_task_boxes)
    parser.add_render_rule("text_with_addresses", _text_with_addresses)
    parser.add_render_rule("link_open", _link)
    parser.add_render_rule("image", _image)
    for cell in ("th_open", "td_open"):
        parser.add_render_rule(cell, _cell)
    return parser


def _check_time_limit(state: Any, *_: object) -> bool:
    state.env["time_limit"].check()
    return False


def _find_addresses(state: "StateCore") -> None:
    """Mark the text whose addresses are to be links: that which is not inside one."""
    in_link, address_chars = False, 0
    for token in (child for block in state.tokens for child in block.children or ()):
        address_chars += len(str(token.attrs.get("href") or token.attrs.get("src", "")))
        if token.type in ("link_open", "link_close"):
            in_link = token.type == "link_open"
        elif token.type == "text" and not in_link:
            token.type = "text_with_addresses"
    if address_chars > _MAX_CHARS:  # references can repeat a long one thousands of times
        raise TooMuchWorkError


def _draw_task_boxes(state: "StateCore") -> None:
    for item, inline in zip(state.tokens, state.tokens[2:], strict=False):
        if item.type == "list_item_open" and inline.children and inline.content[:4] in _BOXES:
            first, mark = inline.children[0], inline.content[:4]
            first.content = first.content.replace(mark, _BOXES[mark], 1)


def _text_with_addresses(renderer: Any, tokens: Sequence["Token"], index: int, *_: object) -> str:
    pieces = _ADDRESS.split(tokens[index].content)
    return "".join(
        f"{_anchor(piece)}{escape(piece)}</a>" if place % 2 else escape(piece)
        for place, piece in enumerate(pieces)
    )


def _anchor(url: object) -> str:
    """Open a link. A relative address gets no target, since it would lead into this app."""
    address = escape(str(url))
    if not address.lower().startswith(_SCHEMES):
        return f'<a title="{address}">'
    return f'<a href="{address}" title="{address}" target="_blank" rel="noopener noreferrer">'


def _link(renderer: Any, tokens: Sequence["Token"], index: int, *_: object) -> str:
    return _anchor(tokens[index].attrGet("href"))


def _image(renderer: Any, tokens: Sequence["Token"], index: int, *_: object) -> str:
    """Render an image as a link, since fetching it would tell its host what is in the URL."""
    token = tokens[index]
    return f"{_anchor(token.attrGet('src'))}{escape(token.content or 'image')}</a>"


def _cell(renderer: Any, tokens: Sequence["Token"], index: int, *_: object) -> str:
    """Align a table cell by its class, since the content security policy forbids `style`."""
    side = str(tokens[index].attrGet("style") or ":left").partition(":")[2]
    return f'<{tokens[index].tag} class="{side}">'
