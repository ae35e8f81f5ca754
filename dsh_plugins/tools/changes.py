"""Changes to a file's bytes that leave its encoding, its line ends and all else as they were."""

import re
from codecs import BOM_UTF8

from dsh_plugins.kit import ToolError
from dsh_plugins.tools.line_reader import CUT_MARK

_LF, _CRLF = b"\n", b"\r\n"
_LINE_END = re.compile(rb"\r?\n")


def replaced(data: bytes, old: str, new: str, *, everywhere: bool) -> tuple[bytes, int]:
    """Replace text, and count the places that changed. LF and CRLF match each other."""
    plain, old_text, new_text = map(_with_lf, (data, old.encode(), new.encode()))
    if not old_text:
        raise ToolError("the text to replace is empty. To make a file, use write.", "INVALID_ARGS")
    if old_text == new_text:
        raise ToolError("the old and the new text are the same, line ends aside.", "INVALID_ARGS")
    _require_same_encoding(data, new)
    kept = plain.split(old_text)
    count = len(kept) - 1
    if count == 0:
        advice = "Copy it exactly."
        if "\ufffd" in old:
            advice = "Leave out \ufffd, which stands for a byte that is not UTF-8."
        raise ToolError(f"the old text is not in the file. {advice}", "FS_EDIT_NOT_FOUND")
    if not everywhere and plain.find(old_text, len(kept[0]) + 1) >= 0:  # two may overlap
        problem = f"the old text is in {max(count, 2)} places. Include more of what is around it."
        raise ToolError(problem, "FS_AMBIGUOUS_EDIT")
    if _CRLF not in data:
        return new_text.join(kept), count
    ends = _ends_after_edit(_LINE_END.findall(data), kept, old_text, new_text)
    lines = new_text.join(kept).split(_LF)
    return b"".join(line + end for line, end in zip(lines, [*ends, b""], strict=True)), count


def _ends_after_edit(ends: list[bytes], kept: list[bytes], old: bytes, new: bytes) -> list[bytes]:
    """A line that stays keeps its end, and a new one gets that of the line where the edit is."""
    old_lines, new_lines = old.split(_LF)[:-1], new.split(_LF)[:-1]
    if len(old_lines) == len(new_lines):
        return ends
    result: list[bytes] = []
    passed = 0
    for piece in kept[:-1]:
        start = passed + piece.count(_LF)
        result += ends[passed:start]
        passed = start + len(old_lines)
        known = dict(zip(old_lines, ends[start:passed], strict=True))
        result += [known.get(line, ends[min(start, len(ends) - 1)]) for line in new_lines]
    return result + ends[passed:]


def inserted(data: bytes, after_line: int, text: str) -> bytes:
    """Insert whole lines after a line, or at the start if `after_line` is 0."""
    _require_same_encoding(data, text)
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


def _require_same_encoding(data: bytes, text: str) -> None:
    if not text.isascii() and not _is_utf8(data):
        raise ToolError("the file is not UTF-8, so only ASCII can be put in.", "FS_NOT_TEXT")


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
