"""Takes hunks of a unified diff back out of a file, which may have been edited since."""

import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from dsh_hookspecs.errors import DshError
from dsh_plugins.kit.diffs import common_start

_HEADER = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)(?:,(\d+))? @@")
_NOT_AS_IN_THE_FILE = ("[redacted]", "\ufffd")


class Hunk(NamedTuple):
    start: int
    """The index of its first line in the new file."""
    old: list[bytes]
    new: list[bytes]
    signs: list[str]
    """The first character of each of its lines in the diff."""

    def is_back(self, lines: list[bytes], place: int) -> bool:
        """Say whether lines that it removed from the start or end of a file are there again.

        There is no context beyond them, so the new lines match with or without them.
        """
        removed = len(self.old) - len(self.new)
        starts = [place] * (self.signs[-1] != " ") + [place - removed] * (self.signs[0] != " ")
        return removed > 0 and any(lines[i : i + len(self.old)] == self.old for i in starts)

    @property
    def first_changed_line(self) -> int:
        return self.start + common_start(self.old, self.new) + 1


def parse(diff: str) -> list[Hunk]:
    hunks: list[Hunk] = []
    sides: list[list[bytes]] = []
    for line in io.StringIO(diff, newline="\n"):
        if header := _HEADER.match(line):
            hunks.append(Hunk(int(header[1]) - (header[2] != "0"), [], [], []))
        elif hunks and line.startswith("\\"):  # the line before has no line break
            for side in sides:
                side[-1] = side[-1].removesuffix(b"\n")
        elif hunks:
            _, old, new, signs = hunks[-1]
            signs.append(line[0])
            sides = {"-": [old], "+": [new]}.get(line[0], [old, new])
            for side in sides:
                side.append(line[1:].encode())
    return hunks


def reverted(content: bytes, hunks: list[Hunk], name: str) -> bytes:
    """Return a file's content with the old lines of each hunk in place of its new ones."""
    lines = list(io.BytesIO(content))
    for hunk in reversed(hunks):
        start, old, new, _ = hunk
        places = [place for place in _places(new, lines) if not hunk.is_back(lines, place)]
        if not new and lines:
            places = []  # the file was emptied, and someone has written to it since
        if _is_masked({*old} - {*new}) or (not places and _is_masked(new)):
            problem = f"the diff of {name} hides a key or bytes that are not UTF-8."
            raise DshError(f"{problem} Revert the whole file, or rewind the turn.", "CANNOT_REVERT")
        if start not in places and (len(places) != 1 or _may_be_a_copy(old, new, lines)):
            problem = f"these lines of {name} have been edited since, so nothing was reverted."
            raise DshError(f"{problem} Open the file to change it by hand.", "CANNOT_REVERT")
        place = start if start in places else places[0]
        lines[place : place + len(new)] = old
    return b"".join(lines)


def _is_masked(lines: Iterable[bytes]) -> bool:
    return any(mark.encode() in line for line in lines for mark in _NOT_AS_IN_THE_FILE)


def _places(block: list[bytes], lines: list[bytes]) -> list[int]:
    return [i for i in range(len(lines) + 1) if lines[i : i + len(block)] == block]


def _may_be_a_copy(old: list[bytes], new: list[bytes], lines: list[bytes]) -> bool:
    """Say whether a hunk's context occurs twice, as when it was edited and a copy still matches."""
    before = new[: common_start(old, new)]
    after = new[len(new) - common_start(old[::-1], new[::-1]) :]
    return any(context and len(_places(context, lines)) > 1 for context in (before, after))
