"""Applies the hunks of a patch to one file. Each must have just one place where it can go."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from dsh_plugins.kit import ToolError
from dsh_plugins.kit.patches import Hunk
from dsh_plugins.tools.editing import encoding, matching, misses
from dsh_plugins.tools.editing.encoding import Splice
from dsh_plugins.tools.editing.matching import Match, Source
from dsh_plugins.tools.editing.replacing import Edited, edited, loose_match_note
from dsh_plugins.tools.editing.restyling import restyled

_MORE_CONTEXT = "Add lines of context, or name the function after @@."
_DEFINITION = re.compile(
    r"(?!(if|elif|else|for|foreach|while|with|switch|match|case|try|catch|except|return)\b)"
    r"((\w+ )*(def|class|fn|func|function|impl|struct|interface|module) |\w[^=]*\()"
)


def patched(data: bytes, hunks: Sequence[Hunk]) -> Edited:
    """Apply all hunks, or raise ToolError."""
    if len(text := encoding.plain(data)) > matching.MAX_CHARS:
        raise ToolError("the file is too long for a patch. Use edit.", "FS_TOO_LARGE")
    lacks_last_break = not text.endswith("\n") and bool(text)
    source = Source(text + "\n" * lacks_last_break)
    candidates = []
    for number, hunk in enumerate(hunks, 1):
        try:
            encoding.require_same_encoding(data, "".join(hunk.new))
            if _has_no_place(hunk) and any(later.old for later in hunks[number:]):
                raise ToolError(f"nothing says where it goes. {_MORE_CONTEXT}", "FS_AMBIGUOUS_EDIT")
            candidates.append(_candidates(source, hunk))
        except ToolError as error:
            raise ToolError(f"hunk {number}: {error}", error.code) from None
    splices, notes = list[Splice](), list[str]()
    for line, hunk in sorted(
        zip(_places(source, hunks, candidates), hunks, strict=True),
        key=lambda place: (place[0], bool(place[1].old)),
    ):
        start, end, new = source.starts[line], source.starts[line + len(hunk.old)], hunk.new
        if not _is_exact(source, hunk, line):
            match = Match(start, end - 1, line)
            if not (splice := restyled(source, match, hunk.old, new, whole_lines=True)):
                raise misses.indented_differently(source, line, len(hunk.old))
            new = splice.text.split("\n") if new else []
            notes.append(loose_match_note(line))
        if missing := [anchor for anchor in hunk.anchors if not _lines_named(source, anchor)]:
            notes.append(f"{missing[0]!r} is not in the file. Its hunk went to line {line + 1}.")
        if _has_no_place(hunk) and text:
            notes.append("The lines that had no context went to the end of the file.")
        splices.append(Splice(start, end, "".join(f"{line}\n" for line in new)))
    if not lacks_last_break:
        return edited(data, text, splices, *notes)
    # The last line has no line break. It gets one while the hunks are applied.
    closed = encoding.spliced(data, [Splice(len(text), len(text), "\n")])
    result = edited(closed, source.text, splices, *notes)
    return result._replace(data=result.data.removesuffix(b"\n").removesuffix(b"\r"))


def _has_no_place(hunk: Hunk) -> bool:
    """Say whether a hunk only adds lines. As in Codex, the last of a file is then appended."""
    return not (hunk.old or hunk.anchors or hunk.at_end)


def _is_exact(source: Source, hunk: Hunk, line: int) -> bool:
    return source.lines[line : line + len(hunk.old)] == list(hunk.old)


def _candidates(source: Source, hunk: Hunk) -> list[int]:
    """List the lines at which a hunk could start, if it were the only one."""
    count, anchors = len(source.lines) - 1, _anchor_lines(source, hunk.anchors)
    if not hunk.old:
        if hunk.is_numbered and count and not hunk.at_end:
            problem = "line numbers alone do not place new lines. Add lines of context."
            raise ToolError(problem, "FS_AMBIGUOUS_EDIT")
        if hunk.anchors and not anchors and not hunk.at_end:
            raise misses.not_found(source, hunk.anchors[-1:], hunk.new)
        return [line + 1 for line in anchors] if anchors and not hunk.at_end else [count]
    matches = source.find(hunk.old, from_start=True, to_end=True)
    lines = [match.line for match in matches if match.line + len(hunk.old) <= count]
    if not lines:
        raise misses.not_found(source, hunk.old, hunk.new)
    if hunk.at_end and lines[-1] + len(hunk.old) == count:
        return lines[-1:]
    exact = [line for line in lines if _is_exact(source, hunk, line)]
    if not anchors:
        return exact or lines
    # The first match below an anchor is meant. If that is loose, a later exact one may be too.
    below = _first_below(anchors, lines) | _first_below(anchors, exact)
    if not below:
        shown = misses.numbered(source.lines, lines[0], lines[0] + 3)
        problem = f"the old text is not below {hunk.anchors[-1]!r}, but only above it:\n{shown}"
        raise ToolError(problem, "FS_EDIT_NOT_FOUND")
    # Codex takes that match even in a later function, which is not where the heading points.
    if not (inside := _inside(source, below)):
        first = min(line for _, line in below)
        shown = misses.numbered(source.lines, first, first + 3)
        problem = f"the old text is not in {hunk.anchors[-1]!r}, but in a later definition."
        raise ToolError(f"{problem} Correct the text or the @@ line:\n{shown}", "FS_EDIT_NOT_FOUND")
    return inside


def _inside(source: Source, pairs: set[tuple[int, int]]) -> list[int]:
    """From pairs of an anchor and a line below it, keep the lines in the anchor's definition."""
    first, last = min(anchor for anchor, _ in pairs), max(line for _, line in pairs)
    starts = [line for line in range(first, last) if _defines(source, line)]
    return sorted({line for anchor, line in pairs if not _is_past(source, starts, anchor, line)})


def _first_below(anchors: Sequence[int], lines: Sequence[int]) -> set[tuple[int, int]]:
    """Pair each anchor with the first of the lines from there on."""
    return {(at, lines[index]) for at in anchors if (index := bisect_left(lines, at)) < len(lines)}


def _defines(source: Source, line: int) -> bool:
    """Say whether a line starts a function or a class, with an indented body below it."""
    if not _DEFINITION.match(source.keys[line]):
        return False
    following = range(line + 1, len(source.lines))
    body = next((n for n in following if source.keys[n] not in ("", "{")), line)
    return _depth(source, body) > _depth(source, line)


def _is_past(source: Source, definitions: Sequence[int], anchor: int, line: int) -> bool:
    """Say whether the anchor is a definition that another has ended before the line."""
    between = definitions[bisect_left(definitions, anchor) : bisect_left(definitions, line)]
    if not between or between[0] != anchor:
        return False
    return any(_depth(source, other) <= _depth(source, anchor) for other in between[1:])


def _depth(source: Source, line: int) -> int:
    return len(matching.indentation(source.lines[line]).expandtabs())


def _anchor_lines(source: Source, anchors: Sequence[str]) -> list[int]:
    """Find the lines that the `@@` headings name. A further heading narrows the one before."""
    found: list[int] = []
    for anchor in anchors:
        lines = _lines_named(source, anchor)
        if found and lines:
            below = _first_below(found, sorted(set(lines) - set(found)))
            if not (below and (lines := _inside(source, below))):
                problem = f"{anchor!r} is not within the heading before it. Check the @@ lines."
                raise ToolError(problem, "FS_EDIT_NOT_FOUND")
        found = lines or found
    return found


def _lines_named(source: Source, heading: str) -> list[int]:
    wanted = matching.key(heading)
    named = [line for line in source.lines_with(wanted) if _names(source.keys[line], wanted)]
    return [line for line in named if source.keys[line] == wanted] or named


def _names(line: str, heading: str) -> bool:
    """Say whether a heading is part of a line, as `def run` is of `def run(self):`."""
    before, found, after = line.partition(heading)
    edges = (before[-1:] + heading[0], heading[-1] + after[:1])
    return bool(found) and not any(len(edge) == 2 and f"a{edge}".isidentifier() for edge in edges)


def _places(source: Source, hunks: Sequence[Hunk], candidates: Sequence[list[int]]) -> list[int]:
    """Choose each hunk's line. Hunks come in the file's order, which can rule out other matches."""
    earliest, latest, free = list[int](), list[int](), 0
    for hunk, lines in zip(hunks, candidates, strict=True):
        if (index := bisect_left(lines, free)) == len(lines):
            return _places_out_of_order(source, hunks, candidates)
        earliest.append(lines[index])
        free = lines[index] + len(hunk.old)
    free = len(source.lines)
    for hunk, lines in zip(reversed(hunks), reversed(candidates), strict=True):
        free = lines[bisect_left(lines, free - len(hunk.old) + 1) - 1]
        latest.append(free)
    for number, (hunk, first, last) in enumerate(zip(hunks, earliest, latest[::-1], strict=True)):
        # A hunk of nothing but context only says where the next one is.
        if first != last and hunk.old != hunk.new:
            raise _ambiguous(source, number, [n for n in candidates[number] if first <= n <= last])
    return earliest


def _places_out_of_order(
    source: Source, hunks: Sequence[Hunk], candidates: Sequence[list[int]]
) -> list[int]:
    for number, lines in enumerate(candidates):
        if len(lines) > 1:
            raise _ambiguous(source, number, lines)
    places = [lines[0] for lines in candidates]
    ranges = sorted((at, at + len(hunk.old)) for at, hunk in zip(places, hunks, strict=True))
    for (_, end), (start, _) in pairwise(ranges):
        if start < end:
            raise ToolError(f"two hunks overlap at line {start + 1}. Join them.", "INVALID_ARGS")
    return places


def _ambiguous(source: Source, index: int, lines: Sequence[int]) -> ToolError:
    error = misses.ambiguous(source.lines, lines, len(lines), _MORE_CONTEXT)
    return ToolError(f"hunk {index + 1}: {error}", error.code)
