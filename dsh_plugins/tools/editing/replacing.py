"""Replaces a piece of text in a file: the exact text, or else its one loose match."""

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
    while first >= 0:
        splices.append(Splice(first, first + len(old), new))
        first = text.find(old, first + len(old))
    return edited(data, text, splices)


def edited(data: bytes, text: str, splices: list[Splice], *notes: str) -> Edited:
    """Make changes to a file whose `plain` text is `text`, with its tabs in any new lines."""
    if (styled := tabs.with_tabs(text, splices)) != splices:
        notes = (*notes, tabs.NOTE)
    return Edited(encoding.spliced(data, styled), len(splices), notes)


def _misjudges_indentation(text: str, start: int, old: str, new: str) -> bool:
    """Say whether a line was given with too little indentation, in a way that matters.

    Such a line is still an exact match. But lines that are added below it would land at the wrong
    level, and removing it would leave the rest of its indentation to the next line.
    """
    line, left_out = old.removesuffix("\n"), text[text.rfind("\n", 0, start) + 1 : start]
    given = _indent_width(line)
    if "\n" in line or not (line.strip() and given and left_out) or left_out.strip(" \t"):
        return False
    first, *rest = new.split("\n")
    if not (added := [_indent_width(each) for each in rest if each.strip()]):
        return not new and line != old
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
