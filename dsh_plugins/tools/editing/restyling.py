"""Rewrites an edit's new text in the style of the place that matched it loosely."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from fractions import Fraction

from dsh_plugins.kit.diffs import opcodes
from dsh_plugins.tools.editing.encoding import Splice
from dsh_plugins.tools.editing.matching import (
    BLANKS,
    Match,
    Source,
    indentation,
    indentation_steps,
    straightened,
)

_TAB_WIDTHS = (4, 2, 8, 3)
_TOKEN = re.compile(r"\w+|[ \t\xa0]+|.", re.DOTALL)
_MAX_TOKEN_PAIRS = 1_000_000
Indenter = Callable[[str], str | None]
"""Converts the model's indentation to the file's. None means that it would fall below zero."""


def restyled(
    source: Source, match: Match, old: Sequence[str], new: Sequence[str], *, whole_lines: bool
) -> Splice | None:
    """Return the change to make, or None if the lines' nesting is not the file's or is unclear."""
    likeliest = _first_fit(source, match, old, new, whole_lines, _units(source, old, new))
    width = _tab_width(old, source.text[match.start : match.end].split("\n"))
    if width is None:
        return likeliest
    # Four spaces for two tabs may be two levels of two, or one of four with another left out.
    literal = _first_fit(source, match, old, new, whole_lines, [(width, width)])
    steps = _steps(old, new)
    if literal == likeliest or width in steps or (width == _TAB_WIDTHS[0] and not steps):
        return literal
    return likeliest if steps else None


def _tab_width(old: Sequence[str], found: Sequence[str]) -> int | None:
    """Return the number of spaces that the old text has for each of the file's tabs, if any."""
    pairs = [(indentation(a), indentation(b)) for a, b in zip(old, found, strict=True) if a.strip()]
    if not any("\t" in theirs and " " in ours for ours, theirs in pairs):
        return None
    fitting = (
        w for w in _TAB_WIDTHS if all(ours == theirs.expandtabs(w) for ours, theirs in pairs)
    )
    return next(fitting, None)


def _first_fit(
    source: Source,
    match: Match,
    old: Sequence[str],
    new: Sequence[str],
    whole_lines: bool,
    choices: Iterable[tuple[int, int]],
) -> Splice | None:
    """Restyle with the first pair of indentation units under which the lines fit the file."""
    start, found = match.start, source.text[match.start : match.end].split("\n")
    starts_line = start == source.starts[match.line]
    # Text that was copied from its first word on lacks the indentation of its first line only.
    may_start_at_word = starts_line and not whole_lines and not indentation(old[0])
    for units in choices:
        for skips_first in (False, True) if may_start_at_word else (not starts_line,):
            at_word = skips_first and starts_line
            if may_start_at_word and len(old) == 1 and not at_word:
                continue
            indenter = _indenter(old[skips_first:], found[skips_first:], units, fixed=at_word)
            if indenter is None:
                continue
            skipped = len(indentation(found[0])) if at_word else 0
            place = [found[0][skipped:], *found[1:]]
            if (lines := _merged(place, old, new, indenter, skips_first)) is not None:
                return Splice(start + skipped, match.end, "\n".join(lines))
    return None


def _units(source: Source, old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield how many spaces may make one level, for the model and the file, likeliest first."""
    likely = [step for step, _ in _steps(old, new).most_common(1) if step in _TAB_WIDTHS[:2]]
    usual = [step for step, _ in source.steps.most_common() if step in _TAB_WIDTHS]
    yield from ((ours, theirs) for ours in likely for theirs in usual[:1] if ours not in usual)
    yield from ((width, width) for width in (*likely, *usual, *_TAB_WIDTHS))
    yield from ((ours, theirs) for ours in _TAB_WIDTHS for theirs in usual)


def _steps(old: Sequence[str], new: Sequence[str]) -> Counter[int]:
    """Count the model's steps of indentation. A first line without any may start at a word."""
    first = not indentation(old[0])
    return indentation_steps(old[first:]) + indentation_steps(new[first:])


def _indenter(
    old: Sequence[str], found: Sequence[str], units: tuple[int, int], *, fixed: bool
) -> Indenter | None:
    """Make an Indenter if all lines differ by the same number of levels, or if `fixed`, by 0."""
    lines = zip(old, found, strict=True)
    pairs = {
        (indentation(ours), indentation(theirs)) for ours, theirs in lines if ours.strip(BLANKS)
    }
    if all(ours == theirs for ours, theirs in pairs):
        return lambda indent: indent
    if by_one_space := _one_space_indenter(pairs):
        return by_one_space
    shifts = {_level(theirs, units[1]) - _level(ours, units[0]) for ours, theirs in pairs}
    if len(shifts) > 1 or (fixed and shifts != {0}):
        return None
    shift, known = shifts.pop(), dict(sorted(pairs))
    uses_tabs = any("\t" in theirs for _, theirs in pairs)
    if uses_tabs and shift.denominator > 1:
        return None

    def convert(indent: str) -> str | None:
        if indent in known:
            return known[indent]
        if (level := _level(indent, units[0]) + shift) < 0:
            return None
        tabs = int(level) if uses_tabs else 0
        return "\t" * tabs + " " * round((level - tabs) * units[1])

    return convert


def _one_space_indenter(pairs: set[tuple[str, str]]) -> Indenter | None:
    """Make an Indenter if lines are off by one space, as when a hunk's context lacks its sign.

    That is a slip in copying those lines. A new line of an even width does not share it.
    """
    slips = {len(theirs) - len(ours) for ours, theirs in pairs} - {0}
    if slips not in ({1}, {-1}) or any("\t" in a + b or len(b) % 2 for a, b in pairs):
        return None
    slip = slips.pop()
    return lambda indent: " " * (len(indent) + slip) if len(indent.expandtabs()) % 2 else indent


def _level(indent: str, unit: int) -> Fraction:
    return indent.count("\t") + Fraction(len(indent) - indent.count("\t"), unit)


def _merged(
    found: Sequence[str],
    old: Sequence[str],
    new: Sequence[str],
    indenter: Indenter,
    starts_mid_line: bool,
) -> list[str] | None:
    """Take the file's own line wherever the edit leaves one alone, and restyle the others."""
    lines: list[str] = []
    for kind, old_start, old_end, new_start, new_end in opcodes(old, new):
        before, place = old[old_start:old_end], found[old_start:old_end]
        after = new[new_start:new_end]
        if kind == "equal":
            lines += place
        elif after:
            for index, body in enumerate(_bodies(place, before, after)):
                line, indent = after[index], indentation(after[index])
                if not body:
                    lines.append(line)
                    continue
                converted = indent if starts_mid_line and not lines else indenter(indent)
                if converted is None:
                    return None
                keeps_end = len(before) == len(after) and _end(before[index]) == _end(line)
                lines.append(converted + body + _end(place[index] if keeps_end else line))
    return lines


def _end(line: str) -> str:
    return line[len(line.rstrip(BLANKS)) :] if line.strip(BLANKS) else ""


def _bodies(found: Sequence[str], old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Return new lines without outer blanks, with the file's quotes and tabs where they stay."""
    place, before, after = (
        "\n".join(line.strip(BLANKS) for line in lines) for lines in (found, old, new)
    )
    if place == before:
        return after.split("\n")
    theirs, ours, wanted = map(_TOKEN.findall, (place, before, after))
    if straightened(place) == place and straightened(before) != before:
        given = _TOKEN.findall(straightened(after))  # the typographic quotes are the model's slip
    else:
        given = list(wanted)
    if len(theirs) == len(ours) and len(ours) * len(wanted) <= _MAX_TOKEN_PAIRS:
        for at, to, size in SequenceMatcher(None, ours, wanted, False).get_matching_blocks():
            given[to : to + size] = theirs[at : at + size]
    return "".join(given).split("\n")
