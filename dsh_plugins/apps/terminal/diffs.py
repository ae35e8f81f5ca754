"""Draws a unified diff with line numbers, and marks the part of a line that has changed."""

import re
from itertools import groupby, pairwise, takewhile

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.text import BAD, DIM, GOOD, MARKED, Line

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_STYLES = {"+": GOOD, "-": BAD, "@": DIM}
_WORDS = re.compile(r"\w+|.")
_MAX_COMPARED_CHARS = 500


def diff_lines(diff: str, indent: str = "") -> list[Line]:
    lines = text.plain(diff).expandtabs(4).split("\n")
    numbers, partners = _numbers(lines), _partners(lines)
    width = max(map(len, numbers))
    rows: list[Line] = []
    for index, (number, line) in enumerate(zip(numbers, lines, strict=True)):
        if _HUNK.fullmatch(line):
            rows += [[(DIM, f"{indent}{'⋮':>{width}}")]] if index and numbers[index - 1] else []
        elif number:
            margin = DIM, f"{indent}{number:>{width}} "
            rows.append([margin, *_marked(line, partners.get(index, ""))])
        else:
            rows.append([(_STYLES.get(line[:1], ""), indent + line)])
    return rows


def _numbers(lines: list[str]) -> list[str]:
    """Number the lines inside hunks: a removed one as in the old file, others as in the new."""
    numbers, old, new = [], iter(range(0)), iter(range(0))
    for line in lines:
        if hunk := _HUNK.fullmatch(line):
            old_start, old_size, new_start, new_size = map(int, hunk.groups("1"))
            old = iter(range(old_start, old_start + old_size))
            new = iter(range(new_start, new_start + new_size))
        before = next(old, "") if line[:1] in " -" else ""
        after = next(new, "") if line[:1] in " +" else ""
        numbers.append(str(after or before))
    return numbers


def _partners(lines: list[str]) -> dict[int, str]:
    """Where lines are replaced by as many others, give each index the line of the other side."""
    by_sign = groupby(range(len(lines)), lambda index: lines[index][:1])
    partners = {}
    for (sign, removed), (next_sign, added) in pairwise((s, list(run)) for s, run in by_sign):
        if sign + next_sign == "-+" and len(removed) == len(added):
            for old, new in zip(removed, added, strict=True):
                partners[old], partners[new] = lines[new], lines[old]
    return partners


def _marked(line: str, partner: str) -> Line:
    """Mark the words between the start and the end that a line shares with its partner."""
    style = _STYLES.get(line[:1], "")
    if not partner or len(line + partner) > _MAX_COMPARED_CHARS:
        return [(style, line)]
    ours, theirs = _WORDS.findall(line[1:]), _WORDS.findall(partner[1:])
    start = _shared(ours, theirs)
    end = len(ours) - _shared(ours[start:][::-1], theirs[start:][::-1])
    head, changed, tail = map("".join, (ours[:start], ours[start:end], ours[end:]))
    is_similar = (head + tail).strip()
    return [
        (style, line[0] + head),
        (f"{style} {MARKED}" if is_similar else style, changed),
        (style, tail),
    ]


def _shared(ours: list[str], theirs: list[str]) -> int:
    """Count the words with which two lists both start."""
    return sum(takewhile(bool, map(str.__eq__, ours, theirs)))
