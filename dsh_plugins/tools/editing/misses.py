"""Explains why an edit found no single place, with the lines that the next attempt needs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from dsh_plugins.kit import ToolError
from dsh_plugins.tools.editing.matching import Source, key

_MAX_PLACES = 8
_MAX_LINES = 30
_MAX_LINE_CHARS = 300
_MAX_COMPARED_LINES = 20_000
_MAX_REPEATS = 50


def numbered(lines: Sequence[str], start: int, end: int) -> str:
    """Show a range of lines as `read` does."""
    end = min(end, len(lines) - (lines[-1] == ""))
    shown = [f"{index + 1}: {_shortened(lines[index])}" for index in range(max(0, start), end)]
    return "\n".join(shown).encode(errors="surrogateescape").decode(errors="replace")


def _shortened(line: str) -> str:
    return line if len(line) <= _MAX_LINE_CHARS else f"{line[:_MAX_LINE_CHARS]} [line cut]"


def ambiguous(lines: Sequence[str], starts: Sequence[int], count: int, advice: str) -> ToolError:
    """Make the error for text that is in `count` places, of which some start on these lines."""
    places = [numbered(lines, at - 1, at + 2) for at in dict.fromkeys(starts[:_MAX_PLACES])]
    numbers = ", ".join(str(at + 1) for at in starts[:_MAX_PLACES])
    more = " and further on" if count > _MAX_PLACES else ""
    problem = f"the old text is in {count} places, at lines {numbers}{more}. {advice}"
    return ToolError("\n--\n".join([problem, *places]), "FS_AMBIGUOUS_EDIT")


def indented_differently(source: Source, line: int, count: int) -> ToolError:
    """Make the error for a loose match whose indentation cannot be carried over."""
    problem = "the old text is indented differently from the file, and not by one even step."
    shown = numbered(source.lines, line, line + min(count, _MAX_LINES))
    return ToolError(f"{problem} Copy it exactly:\n{shown}", "FS_EDIT_NOT_FOUND")


def not_found(source: Source, old: Sequence[str], new: Sequence[str]) -> ToolError:
    """Make the error for text that is absent, with the part of the file that is most like it."""
    problem = "the old text is not in the file."
    if any("\ufffd" in line for line in old):
        problem += " Leave out \ufffd, which stands for a byte that is not UTF-8."
    elif len(new_text := "\n".join(new).strip()) > 20 and new_text in source.text:
        line = source.text.count("\n", 0, source.text.index(new_text)) + 1
        problem += f" The new text is there already, at line {line}."
    keys = [key(line) for line in old]
    if (start := _likeliest_start(source, keys)) is None:
        return ToolError(f"{problem} Nothing in it is close. Read it.", "FS_EDIT_NOT_FOUND")
    pairs = enumerate(zip(keys, source.keys[start:], strict=False))
    differing = next((index for index, (ours, theirs) in pairs if ours not in theirs), 0)
    first = start + max(0, min(differing - _MAX_LINES // 3, len(keys) - _MAX_LINES))
    shown = numbered(source.lines, first - 2, min(start + len(keys), first + _MAX_LINES) + 2)
    return ToolError(f"{problem} The nearest lines are:\n{shown}", "FS_EDIT_NOT_FOUND")


def _likeliest_start(source: Source, keys: Sequence[str]) -> int | None:
    """Let each line that is in the file vote for a start. Long and rare lines count most."""
    wanted, places = set(keys), defaultdict[str, list[int]](list)
    for index, line in enumerate(source.keys):
        if line in wanted and any(map(str.isalnum, line)):
            places[line].append(index)
    votes = Counter[int]()
    for offset, line in enumerate(keys):
        for index in places[line][:_MAX_REPEATS]:
            votes[max(0, index - offset)] += 1 + 100 * len(line) // len(places[line])
    if votes:
        return votes.most_common(1)[0][0]
    longest = max(keys, key=len)
    candidates = [line[:_MAX_LINE_CHARS] for line in source.keys[:_MAX_COMPARED_LINES]]
    close = get_close_matches(longest[:_MAX_LINE_CHARS], set(candidates), n=1, cutoff=0.5)
    return max(0, candidates.index(close[0]) - keys.index(longest)) if close else None
