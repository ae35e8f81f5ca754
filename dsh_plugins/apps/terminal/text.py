"""Styled lines. All text passes through here on its way out, and loses its control characters."""

import re
from collections.abc import Iterable

from prompt_toolkit.utils import get_cwidth

from dsh_core.wording import printable

Line = list[tuple[str, str]]
"""Pieces of (style, text), in prompt_toolkit's styles."""

DIM, ACCENT, GOOD, BAD, WARN = "dim", "ansicyan", "ansigreen", "ansired", "ansiyellow"
_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")


def plain(text: str) -> str:
    """Remove control characters, and whole escape sequences, whose remains would be noise."""
    return printable(_SEQUENCE.sub("", text))


def visible(text: str) -> str:
    """Spell out control characters, so that nothing can hide in what the user approves."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def lines(text: str, style: str = "", indent: str = "") -> list[Line]:
    return [[(style, indent + line)] for line in plain(text).expandtabs(4).split("\n")]


def diff_lines(diff: str, indent: str = "") -> list[Line]:
    styles = {"+": GOOD, "-": BAD, "@": DIM}
    return [lines(line, styles.get(line[:1], ""), indent)[0] for line in diff.split("\n")]


def fit(line: Line, width: int) -> Line:
    """Cut to a number of columns, of which a Chinese character takes two."""
    fitted: Line = []
    for style, text in line:
        for index, character in enumerate(text):
            width -= get_cwidth(character)
            if width < 1:
                return [*fitted, (style, text[:index] + "…")]
        fitted.append((style, text))
    return fitted


def joined(rows: Iterable[Line]) -> Line:
    pieces = [piece for row in rows for piece in (*row, ("", "\n"))]
    return pieces[:-1]
