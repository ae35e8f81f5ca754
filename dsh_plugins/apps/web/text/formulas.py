"""TeX in Markdown, as MathML, which browsers draw without a script or a font of ours."""

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape, unescape
from typing import TYPE_CHECKING, Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# Single dollars must hug their formula, so that "$5 or $6" and "$HOME/$USER" stay words.
_FORMULA = re.compile(
    r"\$\$(?P<block>.{1,2000}?)\$\$|\\\[(?P<brackets>\s.{1,2000}?)\\\]|\\\((.{1,500}?)\\\)"
    r"|\$([^\s$`](?:[^$`\n]{0,200}[^\s$`])?)\$(?![\w{(])",
    re.DOTALL,
)
_ATTRIBUTES = {"accent", "columnalign", "display", "displaystyle", "fence", "form", "mathvariant"}
_ATTRIBUTES |= {"linethickness", "movablelimits", "stretchy"}


def add_formulas(parser: MarkdownIt) -> None:
    parser.inline.ruler.before("escape", "formula", _parse)
    parser.add_render_rule("formula", _render)


def _parse(state: StateInline, silent: bool) -> bool:
    if (match := _FORMULA.match(state.src, state.pos, state.posMax)) is None:
        return False
    if not silent:
        token = state.push("formula", "math", 0)
        token.content, token.block = match[match.lastindex or 0], bool(match.lastgroup)
    state.pos = match.end()
    return True


def _render(renderer: Any, tokens: Sequence[Token], index: int, *_: object) -> str:
    return _mathml(tokens[index].content, "block" if tokens[index].block else "inline")


@lru_cache(maxsize=256)
def _mathml(tex: str, display: str) -> str:
    from latex2mathml.converter import convert_to_element

    try:
        return _written(convert_to_element(tex, display=display))
    except Exception:  # it has no common class for bad TeX, and raises built-in ones too
        return f"<code>{escape(tex)}</code>"


def _written(element: "Element") -> str:
    """Write MathML. The library's writer would let through tags in `\\text`, and `\\href`."""
    kept = [f' {name}="{escape(value)}"' for name, value in element.items() if name in _ATTRIBUTES]
    inside = escape(unescape(element.text or "")) + "".join(map(_written, element))
    return f"<{element.tag}{''.join(kept)}>{inside}</{element.tag}>"
