"""A diff as numbered lines, and its division into parts that each fit one reviewer."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dsh_plugins.kit.json import dumps

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,(\d+))? @@")
_NOTES = ("new file", "deleted file", "old mode", "new mode", "rename from")
_LONGEST_LINE = 2000
_OTHER_BREAKS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")


class Line(NamedTuple):
    number: int | None
    """Its place in the new file. In a file of which nothing is left, its place in the old one."""
    text: str
    """With the mark `+`, `-` or a space before it."""


class FileDiff(NamedTuple):
    path: str
    notes: Sequence[str]
    """What else changed, such as the mode or the name."""
    lines: Sequence[Line]
    is_binary: bool = False

    def numbers(self) -> set[int]:
        """Return the lines that a finding may name. A change without any lines has line 1."""
        return {line.number for line in self.lines if line.number} or {1}


class Part(NamedTuple):
    """What one reviewer is given."""

    paths: list[str]
    lines: list[str]


def parse(patch: bytes) -> Iterator[FileDiff]:
    """Read what `git diff-index --patch` prints."""
    for section in (b"\n" + patch.removesuffix(b"\n")).split(b"\ndiff --git ")[1:]:
        head, mark, body = section.partition(b"\n@@ ")
        names, *header = head.decode(errors="replace").split("\n")
        renamed = [line.removeprefix("rename to ") for line in header if line[:10] == "rename to "]
        # Unless the file was renamed, its two names are equally long.
        path = _unquoted(renamed[0]) if renamed else _unquoted(names[: len(names) // 2])[2:]
        notes = [line for line in header if line.startswith(_NOTES)]
        is_binary = any(line.startswith("Binary files ") for line in header)
        lines = (mark[1:] + body).decode(errors="replace").split("\n") if mark else []
        yield FileDiff(path, notes, list(_numbered(lines)), is_binary)


def added(path: str, content: bytes, note: str) -> FileDiff:
    """Make the diff of a new file."""
    texts = content.decode(errors="replace").removesuffix("\n").split("\n") if content else []
    return FileDiff(path, [note], [Line(n, f"+{text}") for n, text in enumerate(texts, 1)])


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _numbered(texts: Iterable[str]) -> Iterator[Line]:
    number, uncounted = 0, "-\\"
    for text in texts:
        if hunk := _HUNK.match(text):
            is_gone = hunk[3] == "0"
            number, uncounted = (int(hunk[1]), "\\") if is_gone else (int(hunk[2]), "-\\")
            yield Line(None, text)
        elif text and text[0] in uncounted:
            yield Line(None, text)
        else:
            yield Line(number, text)
            number += 1


def split(files: Sequence[FileDiff], size: int) -> list[Part]:
    """Divide a diff into parts of about `size` characters. Every line is in exactly one part."""
    parts, room = [Part([], [])], size
    for file in files:
        heading = " ".join(["FILE", dumps(file.path).decode(), *(f"({n})" for n in file.notes)])
        rows = [row for line in file.lines for row in _rows(line)]
        if room < size and len(heading) + sum(len(row) + 1 for row in rows) > room:
            parts.append(Part([], []))
            room = size
        parts[-1].paths.append(file.path)
        for row in (heading, *rows):
            if room <= 0:
                parts.append(Part([file.path], [f"{heading} (continued)"]))
                room = size
            parts[-1].lines.append(row)
            room -= len(row) + 1
    return parts if files else []


def _rows(line: Line) -> Iterator[str]:
    """Put a margin before all text, so that no line of a file can pass for a part of the prompt."""
    text = _OTHER_BREAKS.sub(lambda match: ascii(match[0])[1:-1], line.text.removesuffix("\r"))
    for start in range(0, len(text) or 1, _LONGEST_LINE):
        yield f"{line.number or '':>6} {'…' if start else '|'}{text[start : start + _LONGEST_LINE]}"
