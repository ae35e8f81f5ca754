"""Styled lines. All text passes through here on its way out, and loses its control characters."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from wcwidth import wcwidth

from dsh_core.wording import printable
from dsh_hookspecs.messages import Message, TextBlock
from dsh_hookspecs.terminal import Text

Line = list[tuple[str, str]]
"""Pieces of (style, text). A style is made of the names below, and of words such as `italic`."""

BOLD, DIM, ACCENT, GOOD, BAD, WARN = "bold", "dim", "accent", "good", "bad", "warn"
COLOURS = {DIM: "#808080", ACCENT: "#008787", GOOD: "#008700", BAD: "#d75f5f", WARN: "#af5faf"}
"""Middle tones of the 256 colours, readable on white and on black. The basic 16 are often not."""
MARKED = "reverse"
_STYLES = {BOLD, MARKED, *COLOURS}
CONTINUED = "class:continued"
"""The style of the indent, perhaps empty, with which each further row of a wrapped line starts."""
_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_LAYOUT_CONTROL = re.compile(r"[\u2028-\u202e\u2066-\u2069]")
"""Unicode's own line breaks, and the characters that reverse the text that follows them."""
_ATTACHED_FILE = re.compile(r'<file path="(.*)">\n')


def plain(text: str) -> str:
    """Remove control characters, and whole escape sequences, whose remains would be noise."""
    return _LAYOUT_CONTROL.sub("", printable(_SEQUENCE.sub("", text)))


def visible(text: str) -> str:
    """Spell out control characters, so that nothing can hide in what the user approves."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def file_name(path: str) -> str:
    """Spell out line breaks too, or one file could pass for two in a list."""
    return visible(path).replace("\n", "\\n")


def one_line(text: str) -> str:
    """Return the start of a text as a single line, for a heading."""
    return " ".join(plain(text[:500]).split())


def elapsed(seconds: float) -> str:
    minutes, rest = divmod(max(0, int(seconds)), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def typed_part(message: Message) -> tuple[str, list[str]]:
    """Split a user's message into what was typed and the names of what was attached."""
    words: list[str] = []
    attached: list[str] = []
    for block in message.content:
        if not isinstance(block, TextBlock):
            attached.append("an image")
        elif words and (file := _ATTACHED_FILE.match(block.text)):
            attached.append(file[1])
        else:
            words.append(block.text)
    return "".join(words), attached


def lines(text: str, style: str = "", indent: str = "") -> list[Line]:
    return [[(style, indent + line)] for line in plain(text).expandtabs(4).split("\n")]


def cleaned(texts: Iterable[Text]) -> list[Line]:
    """Turn what a plugin wants drawn into lines that are safe to draw."""
    rows: list[Line] = []
    for text in [texts] if isinstance(texts, str) else texts:
        rows.append([])
        for style, piece in [("", text)] if isinstance(text, str) else text:
            first, *others = lines(piece, style if _STYLES.issuperset(style.split()) else "")
            rows[-1] += first
            rows += others
    return rows


def columns(text: str) -> int:
    """Count the columns that a text takes, which are two for a Chinese character."""
    return len(text) if text.isascii() else sum(max(0, wcwidth(c)) for c in text)


def unstyled(line: Line) -> str:
    return "".join(piece for _, piece in line)


def columns_of(match: re.Match[str]) -> range:
    """Return the columns that a match takes in its line."""
    return range(*(columns(match.string[:index]) for index in match.span()))


def width_of(line: Line) -> int:
    return sum(columns(text) for _, text in line)


def _split(line: Line, width: int) -> tuple[Line, Line]:
    for number, (style, text) in enumerate(line):
        for index, character in enumerate(text):
            width -= 1 if character < "\x7f" else columns(character)
            if width < 0:
                head, tail = (style, text[:index]), (style, text[index:])
                return [*line[:number], head], [tail, *line[number + 1 :]]
    return line, []


def fit(line: Line, width: int) -> Line:
    """Cut a line so that it leaves the last of `width` columns free."""
    if not _split(line, width - 1)[1]:
        return line
    return [*_split(line, width - 2)[0], (DIM, "…")]


def wrap(line: Line, width: int) -> list[Line]:
    """Break a line into rows of at most `width` columns, at spaces if it can. Nothing is lost."""
    if width_of(line) <= width:
        return [line]
    rows: list[Line] = [[]]
    breaks, offset = list(_breaks(unstyled(line), width))[::-1], 0
    for style, piece in line:
        start = 0
        while breaks and (end := breaks[-1] - offset) < len(piece):
            rows[-1].append((style, piece[start:end]))
            rows.append([])
            start = breaks.pop() - offset
        rows[-1].append((style, piece[start:]))
        offset += len(piece)
    return rows


def _breaks(words: str, width: int) -> Iterator[int]:
    """Yield the index at which each further row begins. Only a word longer than a row is cut."""
    row_start = word_start = used = 0
    for index, character in enumerate(words):
        used += 1 if character < "\x7f" else columns(character)
        while used > width and index > row_start:
            row_start = word_start if word_start > row_start else index
            used = columns(words[row_start : index + 1])
            yield row_start
        if character == " " or character >= "\u3000":  # Chinese may break after any character
            word_start = index + 1


def wrap_indented(line: Line, width: int) -> list[Line]:
    """Wrap a line and keep its indent. The further rows of an indented line get a little more."""
    if width_of(line) <= width:
        return [line]
    start = unstyled(line)[: width // 3]
    indent, rest = _split(line, len(start) - len(start.lstrip(" ")))
    depth = width_of(indent) + (2 if start.startswith((" ", "> ")) else 0)
    first, *others = wrap(rest, width - depth)
    return [indent + first, *([(CONTINUED, " " * depth), *row] for row in others)]


def _three_parts(line: Line, part: range) -> tuple[Line, Line, Line]:
    before, rest = _split(line, part.start)
    return before, *_split(rest, part.stop - width_of(before))


def between(line: Line, part: range) -> Line:
    """Return the pieces in some of a line's columns."""
    return _three_parts(line, part)[1] if part else []


def highlighted(line: Line, part: range) -> Line:
    """Return a line with some of its columns in reverse video."""
    if not part:
        return line
    before, middle, after = _three_parts(line, part)
    return [*before, (MARKED, unstyled(middle)), *after]


def fragments(rows: Iterable[Line]) -> Line:
    """Join lines into one formatted text for prompt_toolkit."""
    pieces = [(_with_classes(s), text) for row in rows for s, text in (*row, ("", "\n"))]
    return pieces[:-1]


@cache
def _with_classes(style: str) -> str:
    return " ".join(f"class:{name}" if name in COLOURS else name for name in style.split())


def last_lines(output: str, count: int) -> list[str]:
    """Return the end of a command's output. Of a progress bar, only its latest state counts."""
    ends = output.rstrip().rsplit("\n", count)[-count:] if output.strip() else []
    return [line.rstrip("\r").rpartition("\r")[2] for line in ends]
