"""Gives new lines tabs in a file that is indented with tabs, where their nesting is plain."""

import re

from dsh_plugins.tools.editing.encoding import Splice

_SPACES_PER_LEVEL = (4, 2, 8)
_SPACE_INDENTED = re.compile(r"(?m)^ +[^\s*]")  # a star continues a block comment
_OPENS_BLOCK = re.compile(r"([{(\[:]|\b(then|do|else))$")
_MAKE_RULE = re.compile(r"[\w.%$()/-]+::? [^=\\]*")
_STRING_MARKS = ("`", '"""', "'''")
_HEREDOC_OR_FENCE = re.compile(r"<<[-~<]?['\"]?[A-Za-z]|```|\ndefine ")


def with_tabs(text: str, splice: Splice) -> Splice:
    """Convert the indentation of a splice whose old text has none. In any doubt, leave it."""
    start, end, new = splice.start, splice.end, splice.text
    if "\n " not in new or "\n\t" in new or new[0] == " " or "\n\t" not in text:
        return splice
    if _SPACE_INDENTED.search(text) or re.search(r"(?m)^\t", text[start:end]):
        return splice
    # Spaces are content in a string of several lines, which may hold YAML, for example.
    if _HEREDOC_OR_FENCE.search(text + new) or any(
        mark in new or text.count(mark, 0, start) % 2 for mark in _STRING_MARKS
    ):
        return splice
    before = text[text.rfind("\n", 0, start) + 1 : start]
    for width in _SPACES_PER_LEVEL:
        if (converted := _converted(before + new, width)) is not None:
            return Splice(start, end, converted[len(before) :])
    return splice


def _converted(text: str, width: int) -> str | None:
    """Return None for aligned text, or wherever a line is nested deeper than expected."""
    previous, *rest = text.split("\n")
    lines, depth, is_first = [previous], len(previous) - len(previous.lstrip("\t")), True
    for line in rest:
        if words := line.lstrip(" "):
            level, remainder = divmod(len(line) - len(words), width)
            opens = bool(_OPENS_BLOCK.search(previous.rstrip()) or _MAKE_RULE.fullmatch(previous))
            if remainder or level > depth + opens or (is_first and 0 < level < depth + opens):
                return None
            line = previous = "\t" * level + words
            depth, is_first = level, False
        lines.append(line)
    return "\n".join(lines)
