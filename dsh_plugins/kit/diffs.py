"""Unified diffs in about linear time. That of `difflib` grows with the square of the changes."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import Match, SequenceMatcher

from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.execution import Fs, Policy

_MAX_PAIRS = 100_000
"""A stretch with more pairs of lines to compare, and no unique line, shows as replaced whole."""


async def comparable_content(
    fs: Fs, path: str, policy: Policy, limit: int = 200_000
) -> bytes | None:
    """Read a file for a diff. A missing file is empty; a large or unreadable one gives None."""
    with suppress(ToolError):
        if (info := await fs.stat(path, policy)) is None:
            return b""
        if info.size <= limit:
            async with fs.open(path, policy) as file:
                return await file.read(limit)
    return None


def opcodes(old: Sequence[str], new: Sequence[str]) -> Sequence[tuple[str, int, int, int, int]]:
    """Return the steps from one list of lines to another, as `difflib` describes them."""
    return _Matcher(old, new).get_opcodes()


def hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """Yield the lines of a diff, without the two file names. Line endings stay as they are."""
    for group in _Matcher(old, new).get_grouped_opcodes():
        _, old_start, _, new_start, _ = group[0]
        _, _, old_end, _, new_end = group[-1]
        yield f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@"
        for kind, old_start, old_end, new_start, new_end in group:
            if kind == "equal":
                yield from (f" {line}" for line in old[old_start:old_end])
            else:
                yield from (f"-{line}" for line in old[old_start:old_end])
                yield from (f"+{line}" for line in new[new_start:new_end])


def _range(start: int, end: int) -> str:
    count = end - start
    return str(end) if count == 1 else f"{start + 1 if count else start},{count}"


class _Matcher(SequenceMatcher[str]):
    """Lines that occur once on each side pin the texts together, as in a patience diff."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        blocks = [Match(0, 0, 0)]

        def add(i: int, j: int, size: int) -> None:
            last = blocks[-1]
            if (last.a + last.size, last.b + last.size) == (i, j):
                blocks[-1] = Match(last.a, last.b, last.size + size)
            elif size:
                blocks.append(Match(i, j, size))

        i = j = 0
        for pin_i, pin_j in [*_pins(old, new), (len(old), len(new))]:
            for a, b, size in _between_pins(old[i:pin_i], new[j:pin_j]):
                add(i + a, j + b, size)
            add(pin_i, pin_j, int(pin_i < len(old)))
            i, j = pin_i + 1, pin_j + 1
        return [*blocks, Match(len(old), len(new), 0)]


def _pins(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Find the longest series of unique lines that both texts have in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: i for i, line in enumerate(old) if in_old[line] == in_new[line] == 1}
    ends: list[tuple[int, int]] = []  # of the best series of each length
    earlier: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pin in ((places[line], j) for j, line in enumerate(new) if line in places):
        length = bisect_left(ends, pin)
        earlier[pin] = ends[length - 1] if length else None
        ends[length : length + 1] = [pin]
    series, last = [], ends[-1] if ends else None
    while last:
        series.append(last)
        last = earlier[last]
    return series[::-1]


def _between_pins(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    head = common_start(old, new)
    tail = common_start(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    yield 0, 0, head
    if 0 < len(old) * len(new) <= _MAX_PAIRS:
        for a, b, size in SequenceMatcher(None, old, new).get_matching_blocks():
            yield head + a, head + b, size
    yield head + len(old), head + len(new), tail


def common_start(old: Sequence[object], new: Sequence[object]) -> int:
    """Count the lines that two texts share at their start."""
    differing = (n for n, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
