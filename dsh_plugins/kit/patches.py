"""Parses the patch format of Codex.

*** Begin Patch
*** Add File: hello.txt
+Hello
*** Update File: app.py
*** Move to: main.py
@@ def greet():
-    print("Hi")
+    print("Hello")
*** Delete File: old.txt
*** End Patch
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from dsh_hookspecs.errors import ToolError

BEGIN, END = "*** Begin Patch", "*** End Patch"
MAX_PARTS = 1000
_HEADER = re.compile(r"\*\*\* (Add File|Delete File|Update File|Move to): *(.*)", re.IGNORECASE)
_LINE_NUMBERS = re.compile(r"\A-\d+(,\d+)? \+\d+(,\d+)? @@")


class Hunk(NamedTuple):
    """A change to one stretch of lines. `old` and `new` both include the lines of context."""

    anchors: Sequence[str]
    """The text after each `@@`: lines above the change, the outermost first."""
    old: Sequence[str]
    new: Sequence[str]
    at_end: bool = False
    is_numbered: bool = False
    """Whether its `@@` gave line numbers, as in a unified diff. They are not trusted."""


class FilePatch(NamedTuple):
    """What a patch does to one file."""

    action: Literal["add", "delete", "update"]
    path: str
    content: str = ""
    """The text of a file that is added."""
    hunks: Sequence[Hunk] = ()
    move_to: str = ""


def parse(text: str, folder: str = "") -> list[FilePatch]:
    """Parse a patch whose paths start in `folder`. Raises ToolError, naming the faulty line."""
    lines = text.replace("\r\n", "\n").lstrip("\ufeff ").split("\n")
    marks = [line.rstrip() for line in lines]
    if BEGIN not in marks:
        raise _malformed(f"it must start with the line `{BEGIN}`")
    first = marks.index(BEGIN) + 1
    if any(map(_HEADER.fullmatch, marks[:first])):
        raise _malformed(f"a file is named before `{BEGIN}`")
    if END not in marks[first:]:  # it may have been cut off, so no part of it is applied
        raise _malformed(f"it must end with the line `{END}`")
    last = len(marks) - 1 - marks[::-1].index(END)
    if any(line.startswith(("*** ", "@@", "+", "-")) for line in marks[last + 1 :]):
        raise _malformed(f"it goes on after `{END}`")
    sections: list[tuple[int, str, str, list[tuple[int, str]]]] = []
    for number, line in enumerate(lines[first:last], first + 1):
        header = _HEADER.fullmatch(line.rstrip())
        if header and not header[2]:
            raise _malformed(f"line {number} names no file")
        if header and header[1].lower() != "move to":
            sections.append((number, header[1].split()[0].lower(), header[2], []))
        elif line.rstrip() in (BEGIN, END):  # several patches in a row
            continue
        elif sections:
            sections[-1][3].append((number, line))
        elif line.strip():
            raise _malformed(f"line {number} must be `*** Add File: PATH`, or Update or Delete")
    files = [_file(*section, folder) for section in sections]
    if not files:
        raise _malformed("it changes no file")
    if sum(len(file.hunks) or 1 for file in files) > MAX_PARTS:
        raise _malformed(f"it has over {MAX_PARTS} hunks and files")
    return files


def _file(
    number: int, action: str, path: str, body: list[tuple[int, str]], folder: str
) -> FilePatch:
    path = posixpath.join(folder, path)
    while body and not body[-1][1]:
        body.pop()
    if action == "delete":
        if stray := [number for number, line in body if not line.startswith("-")]:
            raise _malformed(f"line {stray[0]} follows a file that is deleted")
        return FilePatch("delete", path)
    if action == "add":
        if stray := [number for number, line in body if line and line[0] != "+"]:
            raise _malformed(f"line {stray[0]} belongs to a new file, so it must start with +")
        return FilePatch("add", path, "".join(f"{line[1:]}\n" for _, line in body))
    move_to = ""
    if body and (move := _HEADER.fullmatch(body[0][1].rstrip())):
        move_to, body = posixpath.join(folder, move[2]), body[1:]
    hunks = _with_context_joined(_hunks(body))
    if not move_to and all(hunk.old == hunk.new for hunk in hunks):
        raise _malformed(f"the update at line {number} has no line that starts with + or -")
    return FilePatch("update", path, hunks=hunks, move_to=move_to)


def _with_context_joined(hunks: Iterator[Hunk]) -> list[Hunk]:
    """Put added lines that have no context of their own after a hunk of nothing but context."""
    joined: list[Hunk] = []
    for hunk in hunks:
        has_no_place = not (hunk.old or hunk.anchors or hunk.at_end)
        if has_no_place and joined and joined[-1].old == joined[-1].new:
            joined[-1] = joined[-1]._replace(new=[*joined[-1].new, *hunk.new])
        else:
            joined.append(hunk)
    return joined


def _hunks(body: Sequence[tuple[int, str]]) -> Iterator[Hunk]:
    anchors: list[str] = []
    lines: list[str] = []
    is_numbered = False
    for number, line in [*body, (0, "@@")]:
        at_end = line.rstrip().lower() == "*** end of file"
        if line.startswith("@@") or at_end:
            while lines and not lines[-1]:  # a gap between hunks, and not a line of context
                lines.pop()
            if lines:
                old, new = ([text[1:] for text in lines if text[:1] != sign] for sign in "+-")
                yield Hunk(anchors, old, new, at_end, is_numbered)
                anchors, lines = [], []
            is_numbered = bool(_LINE_NUMBERS.match(line[2:].strip()))
            heading = _LINE_NUMBERS.sub("", line[2:].strip()).removesuffix("@@").strip()
            if heading and not at_end:
                anchors.append(heading)
        elif line[:1] in ("+", "-", " ") or (not line and lines):
            lines.append(line)
        elif line and not line.startswith("\\ No newline"):
            raise _malformed(f"line {number} must start with a space, +, - or @@: {line[:80]!r}")


def _malformed(problem: str) -> ToolError:
    return ToolError(f"the patch is malformed, so nothing changed: {problem}.", "INVALID_ARGS")
