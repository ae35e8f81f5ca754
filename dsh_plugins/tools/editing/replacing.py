"""Replaces a piece of text in a file: the exact text, or else its one loose match."""

import re
from typing import NamedTuple

from dsh_plugins.kit import ToolError
from dsh_plugins.tools.editing import encoding, tabs
from dsh_plugins.tools.editing.encoding import Splice

_MAX_SHOWN_LINES = 12
_MORE_CONTEXT = "Include more of what is around the one that you mean"


class Edited(NamedTuple):
    data: bytes
    places: int = 1
    """In how many places the file changed."""
    notes: tuple[str, ...] = ()
    """What the model should know of how its text was matched."""


def replaced(data: bytes, old: str, new: str, *, everywhere: bool = False) -> Edited:
    """Replace text that is in one place, or with `everywhere` in any number of places."""
    text, old, new = (encoding.plain(part) for part in (data, old.encode(), new.encode()))
    if not old:
        raise ToolError("the text to replace is empty. To replace all, use write.", "INVALID_ARGS")
    if old == new:
        raise ToolError("the old and the new text are the same, line ends aside.", "INVALID_ARGS")
    encoding.require_same_encoding(data, new)
    if (first := text.find(old)) < 0:
        return _replaced_loosely(data, text, old, new)
    if not everywhere and text.find(old, first + 1) >= 0:  # two may overlap
        raise _ambiguous(text, old)
    if not everywhere and _misjudges_indentation(text, first, old, new):
        return _replaced_loosely(data, text, old, new)
    splices: list[Splice] = []
    # Removed lines take their indentation with them, or the next line would get it.
    removes_lines = not new and old.endswith("\n") and bool(old.partition("\n")[0].strip())
    while first >= 0:
        start = first - len(_left_out(text, first) or "") if removes_lines else first
        splices.append(Splice(start, first + len(old), new))
        first = text.find(old, first + len(old))
    _require_clear_level(text, splices, old, new)
    return edited(data, text, splices)


def edited(data: bytes, text: str, splices: list[Splice], *notes: str) -> Edited:
    """Make changes to a file whose `plain` text is `text`, with its tabs in any new lines."""
    if (styled := tabs.with_tabs(text, splices)) != splices:
        notes = (*notes, tabs.NOTE)
    return Edited(encoding.spliced(data, styled), len(splices), notes)


def _left_out(text: str, start: int) -> str | None:
    """Return the indentation before a match, or None if it starts after a word of its line."""
    at = start
    while at and text[at - 1] in " \t":
        at -= 1
    return None if at and text[at - 1] != "\n" else text[at:start]


def _require_clear_level(text: str, splices: list[Splice], old: str, new: str) -> None:
    """Refuse to add lines to one whose indentation the old text does not show, if in doubt."""
    line, lines = old.removesuffix("\n"), new.removesuffix("\n").split("\n")
    if "\n" in line or not line.strip() or not any(map(str.strip, lines[1:])):
        return
    depths = {depth for each in splices if (depth := _left_out(text, each.start)) is not None}
    if len(depths) > 1:
        problem = "the old text is at several depths, and the added lines cannot fit them all."
        raise ToolError(f"{problem} Make one edit for each place.", "FS_AMBIGUOUS_EDIT")
    if not depths or not (depth := depths.pop()) or _indent_width(line):
        return
    # A blank line, a closing bracket or a directive may well lead back to the margin.
    lacks_level = bool(re.match(r"[^\s)\]}#]", lines[1])) or line in lines[1:]
    if lines[0].endswith(tuple(":{([")) and not lines[1].endswith(":"):  # as two `case` lines do
        lacks_level |= 0 < _indent_width(lines[1].expandtabs(4)) <= len(depth.expandtabs(4))
    if lacks_level:
        raise ToolError(
            f"the line is indented by {depth!r} in the file, and the added lines seem to lack"
            " that. Give the old and the new text with the full indentation of every line.",
            "FS_AMBIGUOUS_EDIT",
        )


def _misjudges_indentation(text: str, start: int, old: str, new: str) -> bool:
    """Say whether a line was given with too little indentation, in a way that matters.

    Such a line is still an exact match. But lines that are added below it would land at the wrong
    level.
    """
    line, left_out = old.removesuffix("\n"), _left_out(text, start)
    given = _indent_width(line)
    if "\n" in line or not (line.strip() and given and left_out):
        return False
    first, *rest = new.split("\n")
    if not (added := [_indent_width(each) for each in rest if each.strip()]):
        return False
    real, opens_block = given + len(left_out), first.rstrip().endswith(tuple(":{(["))
    fits_the_file = added[0] > real if opens_block else added[0] == real
    # One missing space is a slip in copying that line, and says nothing about the others.
    return given in added or not (fits_the_file or left_out == " ")


def _indent_width(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _ambiguous(text: str, old: str) -> ToolError:
    from dsh_plugins.tools.editing import misses

    lines, at = list[int](), -1
    while len(lines) < _MAX_SHOWN_LINES and (at := text.find(old, at + 1)) >= 0:
        lines.append(text.count("\n", 0, at + old.startswith("\n")))
    count = max(text.count(old), len(lines))
    return misses.ambiguous(text.split("\n"), lines, count, f"{_MORE_CONTEXT}, or replace all.")


def _replaced_loosely(data: bytes, text: str, old_text: str, new_text: str) -> Edited:
    from dsh_plugins.tools.editing import matching, misses
    from dsh_plugins.tools.editing.matching import BLANKS
    from dsh_plugins.tools.editing.restyling import restyled

    if len(text) > matching.MAX_CHARS or not old_text.strip():
        raise ToolError("the old text is not in the file. Copy it exactly.", "FS_EDIT_NOT_FOUND")
    source, old, new = matching.Source(text), old_text.split("\n"), new_text.split("\n")
    from_start, to_end = old[0] != old[0].lstrip(BLANKS), old[-1] != old[-1].rstrip(BLANKS)
    # A line break at an edge of both texts only says that a line starts or ends there.
    if len(new) > 1 and old[-1] == new[-1] and not old[-1].strip(BLANKS):
        old, new, to_end = old[:-1], new[:-1], True
    if len(new) > 1 and old[0] == new[0] == "":
        old, new, from_start = old[1:], new[1:], True
    matches = source.find(old, from_start=from_start, to_end=to_end)
    if not matches:
        raise misses.not_found(source, old, new)
    if len(matches) > 1:
        advice = f"Each differs in blanks or quotes. {_MORE_CONTEXT}, or copy the text exactly."
        raise misses.ambiguous(source.lines, [m.line for m in matches], len(matches), advice)
    line = matches[0].line
    if (splice := restyled(source, matches[0], old, new, whole_lines=from_start)) is None:
        raise misses.indented_differently(source, line, len(old))
    if splice.text == text[splice.start : splice.end]:
        shown = misses.numbered(source.lines, line, line + min(len(old), _MAX_SHOWN_LINES))
        problem = "the old text differs from the file in blanks or quotes, and so does the new."
        raise ToolError(f"{problem} Nothing would change:\n{shown}", "FS_EDIT_NOT_FOUND")
    after = edited(data, text, [splice]).data
    end = line + min(splice.text.count("\n") + 1, _MAX_SHOWN_LINES)
    shown = misses.numbered(encoding.plain(after).split("\n"), line, end)
    return Edited(after, notes=(f"{loose_match_note(line)} From there it now reads:\n{shown}",))


def loose_match_note(line: int) -> str:
    """Say that a match was loose. `line` is the index of its first line."""
    return (
        f"The old text matched at line {line + 1} apart from blanks or quotes."
        " The file's own style was kept."
    )
