"""Styled lines. All text passes through here on its way out, and loses its control characters."""

import re
import textwrap
from collections.abc import Iterable

from wcwidth import wcwidth

from dsh_core.wording import printable
from dsh_hookspecs.messages import Message, TextBlock
from dsh_hookspecs.terminal import Text

Line = list[tuple[str, str]]
"""Pieces of (style, text). A style is one of the names below, or one of prompt_toolkit's."""

BOLD, DIM, ACCENT, GOOD, BAD, WARN = "bold", "dim", "accent", "good", "bad", "warn"
# Yellow cannot be read on a light background, nor blue on a dark one.
_COLOURS = {ACCENT: "ansicyan", GOOD: "ansigreen", BAD: "ansired", WARN: "ansimagenta"}
_STYLES = (BOLD, DIM, *_COLOURS)
_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_ATTACHED_FILE = re.compile(r'<file path="(.*)">\n')


def plain(text: str) -> str:
    """Remove control characters, and whole escape sequences, whose remains would be noise."""
    return printable(_SEQUENCE.sub("", text))


def visible(text: str) -> str:
    """Spell out control characters, so that nothing can hide in what the user approves."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """Return the start of a text as a single line, for a heading."""
    return " ".join(plain(text[:500]).split())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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


def paragraphs(text: str, style: str, width: int, indent: str = "") -> list[Line]:
    """Break a message between its words, where the terminal would break it inside them."""
    wrapper = textwrap.TextWrapper(
        width - 1, indent, indent * 2, break_long_words=False, break_on_hyphens=False
    )
    parts = (wrapper.wrap(line) or [""] for line in plain(text).split("\n"))
    return [[(style, part)] for line in parts for part in line]


def diff_lines(diff: str, indent: str = "") -> list[Line]:
    styles = {"+": GOOD, "-": BAD, "@": DIM}
    return [lines(line, styles.get(line[:1], ""), indent)[0] for line in diff.split("\n")]


def cleaned(texts: Iterable[Text]) -> list[Line]:
    """Turn what a plugin wants drawn into lines that are safe to draw."""
    rows: list[Line] = []
    for text in [texts] if isinstance(texts, str) else texts:
        rows.append([])
        for style, piece in [("", text)] if isinstance(text, str) else text:
            first, *others = lines(piece, style if style in _STYLES else "")
            rows[-1] += first
            rows += others
    return rows


def columns(text: str) -> int:
    """Count the columns that a text takes, which are two for a Chinese character."""
    return len(text) if text.isascii() else sum(max(0, wcwidth(c)) for c in text)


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
    for style, text in line:
        for start in range(0, len(text), width):  # in parts, to stay linear for a huge line
            rest = [*rows.pop(), (style, text[start : start + width])]
            while rest:
                row, rest = _split(rest, max(2, width))
                start_of_word = row[-1][1].rfind(" ") + 1 if rest else 0
                if start_of_word and len(word := row[-1][1][start_of_word:]) < width // 3:
                    rest = [(row[-1][0], word), *rest]
                    row[-1] = row[-1][0], row[-1][1][:start_of_word]
                rows.append(row)
    return rows


def fragments(rows: Iterable[Line]) -> Line:
    """Join lines into one formatted text for prompt_toolkit."""
    pieces = [(_COLOURS.get(s, s), text) for row in rows for s, text in (*row, ("", "\n"))]
    return pieces[:-1]


def last_lines(output: str, count: int) -> list[str]:
    """Return the end of a command's output. Of a progress bar, only its latest state counts."""
    ends = output.rstrip().rsplit("\n", count)[-count:] if output.strip() else []
    return [line.rstrip("\r").rpartition("\r")[2] for line in ends]
