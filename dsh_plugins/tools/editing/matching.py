"""Finds text in a file, apart from indentation, trailing blanks, tabs and typographic quotes.

Nothing here judges by similarity: every other character must be the same.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from dsh_plugins.kit import ToolError

BLANKS = " \t\xa0"
MAX_CHARS = 16_000_000
"""In a longer file only the exact text is looked for."""
_MAX_COMPARED_CHARS = 20_000_000
_COST_OF_A_LINE = 20
_STRAIGHT = str.maketrans("\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f\xa0", "''''\"\"\"\" ")
_INNER_BLANKS = re.compile(r"[ \t]+")
_WORD = re.compile(r"\w\w")


class Match(NamedTuple):
    """A range of the file. It includes the indentation and trailing blanks of whole lines."""

    start: int
    end: int
    line: int
    """The index of its first line."""


def straightened(text: str) -> str:
    """Replace typographic quotes and no-break spaces by their ASCII forms."""
    return text if text.isascii() else text.translate(_STRAIGHT)


def key(line: str) -> str:
    """Reduce a line to what a match must have in common with it."""
    return _INNER_BLANKS.sub(" ", straightened(line)).strip(" ")


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(BLANKS))]


def indentation_steps(lines: Sequence[str]) -> Counter[int]:
    """Count by how many spaces the indentation grows from one line to the next."""
    widths = [indentation(line).count(" ") for line in lines if line.strip()]
    return Counter(after - before for before, after in pairwise(widths) if after > before)


class Source:
    """A file's text, prepared for searching."""

    def __init__(self, text: str) -> None:
        self.text, self.lines = text, text.split("\n")
        self.starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.keys = [key(line) for line in self.lines]
        self._joined = "\n".join(["", *self.keys, ""])
        self._key_starts = [*accumulate((len(key) + 1 for key in self.keys), initial=1)]

    @cached_property
    def steps(self) -> Counter[int]:
        return indentation_steps(self.lines)

    def lines_with(self, text: str) -> Iterator[int]:
        """Yield the index of each line whose key contains a text."""
        position = 0
        while position >= 0 and (found := self._joined.find(text, position)) >= 0:
            yield self._line_at(found)
            position = self._joined.find("\n", found + len(text))

    def _line_at(self, position: int) -> int:
        return bisect_right(self._key_starts, position) - 1

    def find(self, old: Sequence[str], *, from_start: bool, to_end: bool) -> list[Match]:
        """List every match of some lines, which may be bound to the start or end of a line."""
        wanted = "\n".join(map(key, old))
        needle = "\n" * from_start + wanted + "\n" * to_end
        matches: list[Match] = []
        cost, found = 0, -1
        while needle and (found := self._joined.find(needle, found + 1)) >= 0:
            at = found + from_start
            line = self._line_at(at)
            last = line + len(old) - 1
            if line < 0 or last >= len(self.lines):
                continue
            cost += self.starts[last + 1] - self.starts[line] + _COST_OF_A_LINE * len(old)
            if cost > _MAX_COMPARED_CHARS:
                problem = "the old text is in very many places. Include more of what is around it."
                raise ToolError(problem, "FS_AMBIGUOUS_EDIT")
            start = self._offset(line, at, is_end=False) if old[0] or from_start else None
            end = self._offset(last, at + len(wanted), is_end=True) if old[-1] or to_end else None
            match = Match(
                self.starts[line + 1] - 1 if start is None else start,
                self.starts[last] if end is None else end,
                line,
            )
            if self._fits(match, old):
                matches.append(match)
        return matches

    def _offset(self, line: int, position: int, *, is_end: bool) -> int:
        """Convert a position among the keys to one in the file."""
        column = position - self._key_starts[line]
        if column == len(self.keys[line]) and (is_end or column):
            return self.starts[line + 1] - 1
        if column == 0:
            return self.starts[line]
        text = straightened(self.lines[line])
        before = re.match(rf"[ \t]*+(?:[ \t]++|.){{{column}}}+", text)
        return self.starts[line] + (before.end() if before else len(text))

    def _fits(self, match: Match, old: Sequence[str]) -> bool:
        """Refuse a match that splits a word, or whose spaces between words differ in number."""
        if any(at and _WORD.match(self.text, at - 1) for at in (match.start, match.end)):
            return False
        found = self.text[match.start : match.end].split("\n")
        return all(
            ours == theirs or "\t" in ours + theirs
            for line, given in zip(found, old, strict=True)
            if line != given
            for ours, theirs in zip(_inner_blanks(line), _inner_blanks(given), strict=True)
        )


def _inner_blanks(line: str) -> list[str]:
    return _INNER_BLANKS.findall(straightened(line).strip(BLANKS))
