"""Changes a file's bytes, and leaves its encoding, its line ends and all else as they were."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import NamedTuple

from dsh_plugins.kit import ToolError
from dsh_plugins.tools.text_files import CUT_MARK

_LF, _CRLF = b"\n", b"\r\n"
_LINE_END = re.compile(rb"\r?\n")


class Splice(NamedTuple):
    """New text for a range of a file's `plain` text."""

    start: int
    end: int
    text: str


def plain(data: bytes) -> str:
    """Decode a file as edits see it: without a BOM, and with LF at the end of every line."""
    return _with_lf(data.removeprefix(BOM_UTF8)).decode(errors="surrogateescape")


def spliced(data: bytes, splices: Sequence[Splice]) -> bytes:
    """Make changes that are in order and do not overlap."""
    text, pieces, position = plain(data), list[str](), 0
    for start, end, new in splices:
        pieces += [text[position:start], new]
        position = end
    result = "".join([*pieces, text[position:]]).encode(errors="surrogateescape")
    if _CRLF in data:
        ends = _ends_after_edit(_LINE_END.findall(data), text, splices)
        lines = zip(result.split(_LF), [*ends, b""], strict=True)
        result = b"".join(line + end for line, end in lines)
    return BOM_UTF8 + result if data.startswith(BOM_UTF8) else result


def _ends_after_edit(ends: list[bytes], text: str, splices: Sequence[Splice]) -> list[bytes]:
    """List the line ends. A kept line has its own, and a new one that of the edited line."""
    result: list[bytes] = []
    passed = position = 0
    for start, end, new in splices:
        first = passed + text.count("\n", position, start)
        old_lines, new_lines = text[start:end].split("\n")[:-1], new.split("\n")[:-1]
        result += ends[passed:first]
        passed, position = first + len(old_lines), end
        if len(old_lines) == len(new_lines):
            result += ends[first:passed]
        else:
            known = dict(zip(old_lines, ends[first:passed], strict=True))
            result += [known.get(line, ends[min(first, len(ends) - 1)]) for line in new_lines]
    return result + ends[passed:]


def inserted(data: bytes, after_line: int, text: str) -> bytes:
    """Insert whole lines after a line, or at the start if `after_line` is 0."""
    require_same_encoding(data, text)
    position = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
    for passed in range(after_line):
        if position == len(data):
            raise ToolError(f"the file has only {passed} lines.", "INVALID_ARGS")
        position = data.find(_LF, position) + 1 or len(data)
    nearest_lf = data.find(_LF, position) if _LF in data[position:] else data.rfind(_LF)
    end = _CRLF if data.endswith(_CRLF, 0, nearest_lf + 1) else _LF
    block = _with_lf(text.encode()).removesuffix(_LF).replace(_LF, end)
    if after_line and not data.endswith(_LF, 0, position):
        return data + end + block
    return data[:position] + block + end + data[position:]


def rewritten(data: bytes, text: str) -> bytes:
    """Encode a file's new text, keeping what `read` hides: a BOM, and CRLF line ends."""
    if not text.isascii() and not _is_utf8(data):
        problem = "the file is not UTF-8, and this would lose or recode characters of it."
        raise ToolError(f"{problem} Use edit, or convert it with iconv.", "FS_NOT_TEXT")
    if CUT_MARK in text and CUT_MARK.encode() not in data and data:
        raise ToolError("this would save a line that read has cut. Use edit.", "INVALID_ARGS")
    content = text.encode()
    if 0 < data.count(_CRLF) == data.count(_LF):
        content = _with_lf(content).replace(_LF, _CRLF)
    return BOM_UTF8 + content.removeprefix(BOM_UTF8) if data.startswith(BOM_UTF8) else content


def _with_lf(data: bytes) -> bytes:
    return data.replace(_CRLF, _LF)


def require_same_encoding(data: bytes, text: str) -> None:
    """Refuse text whose UTF-8 would mix with another encoding in the file."""
    if not text.isascii() and not _is_utf8(data):
        raise ToolError("the file is not UTF-8, so only ASCII can be put in.", "FS_NOT_TEXT")


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
