"""Gives new lines tabs in a file that is indented with tabs, where their nesting is plain."""

import re
from collections.abc import Sequence

from dsh_plugins.tools.editing.encoding import Splice

NOTE = "The new lines were indented with tabs, as the file is."
_SPACES_PER_LEVEL = (4, 2, 8)
_SPACE_INDENTED = re.compile(r"(?m)^ +[^\s*]")  # a star continues a block comment
_OPENS_BLOCK = re.compile(r"([{(\[:]|\b(then|do|else))$")
_MAKE_RULE = re.compile(r"[\w.%$()/-]+::? [^=\\]*")
_STRING_MARKS = ("`", '"""', "'''")
_HEREDOC_OR_FENCE = re.compile(r"<<[-~<]?['\"]?[A-Za-z]|```|\ndefine ")
_MAX_LEAD_CHARS = 2000


def with_tabs(text: str, splices: Sequence[Splice]) -> list[Splice]:
    """Convert the indentation of splices, which are in order. In any doubt, leave it."""
    has_spaces = any(_SPACE_INDENTED.search(new) for new in {splice.text for splice in splices})
    if not has_spaces or "\n\t" not in text or _SPACE_INDENTED.search(text):
        return list(splices)
    # Spaces are content in a string of several lines, which may hold YAML, for example.
    if _HEREDOC_OR_FENCE.search(text):
        return list(splices)
    result, marks, position = list[Splice](), dict.fromkeys(_STRING_MARKS, 0), 0
    for splice in splices:
        for mark in marks:
            marks[mark] += text.count(mark, position, splice.start)
        position = splice.start
        is_in_string = any(count % 2 or mark in splice.text for mark, count in marks.items())
        result.append(splice if is_in_string else _with_tabs(text, splice))
    return result


def _with_tabs(text: str, splice: Splice) -> Splice:
    start, end, new = splice
    kept = set(text[start:end].split("\n"))
    adds_tabs = any(line.startswith("\t") and line not in kept for line in new.split("\n"))
    if adds_tabs or _HEREDOC_OR_FENCE.search(new):  # then its spaces are meant as they are
        return splice
    # The new lines are measured against the line that they start on, or else the one above.
    above = text[max(0, start - _MAX_LEAD_CHARS) : start]
    line_start = (above.rstrip("\n") if new[:1] in " \n" else above).rfind("\n") + 1
    if not line_start and start > len(above):
        return splice
    before = above[line_start:]
    for width in _SPACES_PER_LEVEL:
        if (converted := _converted(before + new, width, may_leave_block=False)) is not None:
            return Splice(start, end, converted[len(before) :])
        # Four spaces below two tabs may be one level of four, or two levels of two.
        if _converted(before + new, width, may_leave_block=True) is not None:
            break
    return splice


def _converted(text: str, width: int, *, may_leave_block: bool) -> str | None:
    """Return None for aligned text, or wherever a line is not nested as expected."""
    previous, *rest = text.split("\n")
    if previous.startswith(" "):
        return None
    lines, is_first = [previous], True
    for line in rest:
        if line.startswith(" ") and (words := line.lstrip(" ")):
            depth = len(previous) - len(previous.lstrip("\t"))
            level, remainder = divmod(len(line) - len(words), width)
            opens = bool(_OPENS_BLOCK.search(previous.rstrip()) or _MAKE_RULE.fullmatch(previous))
            may_be_less = not is_first or (may_leave_block and not opens)
            if remainder or level > depth + opens or (level < depth + opens and not may_be_less):
                return None
            line, is_first = "\t" * level + words, False
        previous = line if line.strip() else previous
        lines.append(line)
    return "\n".join(lines)
