"""What the file tools accept as text, and how much of it they take."""

import codecs

from dsh_hookspecs.execution import FileReader
from dsh_plugins.kit import ToolError

MAX_LINE_CHARS = 2000
MAX_WHOLE_BYTES = 64 * 1024 * 1024
CUT_MARK = "[line cut; see the rest with bash]"


def require_text(start: bytes, path: str) -> None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ToolError(f"{path} is UTF-16. Convert it with iconv.", "FS_NOT_TEXT")
    if b"\0" in start[:8192]:
        raise ToolError(f"{path} is a binary file.", "FS_NOT_TEXT")


async def read_whole(file: FileReader, advice: str) -> bytes:
    """Read all of a file, unless it is very large. The error then ends with `advice`."""
    if file.info.size > MAX_WHOLE_BYTES:
        raise ToolError(f"{file.info.path} is over 64 MiB. {advice}", "FS_TOO_LARGE")
    parts = []
    while part := await file.read(min(file.info.size + 4096, 1 << 20)):
        parts.append(part)
    return b"".join(parts)


def cut(line: str) -> str:
    return f"{line[:MAX_LINE_CHARS]} {CUT_MARK}" if len(line) > MAX_LINE_CHARS else line
