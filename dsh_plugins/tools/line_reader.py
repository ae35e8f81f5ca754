"""Reads a window of lines from a file of any size, in constant memory."""

import codecs

from dsh_hookspecs.execution import FileReader
from dsh_plugins.kit import ToolError

MAX_LINE_CHARS = 2000
MAX_WHOLE_BYTES = 64 * 1024 * 1024
CUT_MARK = "[line cut; see the rest with bash]"
_MAX_LINE_BYTES = MAX_LINE_CHARS * 4 + 4
_CHUNK_BYTES = 256 * 1024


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


class LineReader:
    def __init__(self, file: FileReader) -> None:
        self._file = file
        self._chunk, self._position = b"", 0
        self._started = False

    async def has_more(self) -> bool:
        if self._position >= len(self._chunk):
            self._chunk, self._position = await self._file.read(_CHUNK_BYTES), 0
            if not self._started:
                require_text(self._chunk, self._file.info.path)
                self._chunk, self._started = self._chunk.removeprefix(codecs.BOM_UTF8), True
        return bool(self._chunk)

    async def skip(self, count: int) -> int:
        """Skip up to `count` lines, and return how many were skipped."""
        skipped, unfinished = 0, False
        while skipped < count and await self.has_more():
            ahead = self._chunk.count(b"\n", self._position)
            if skipped + ahead < count:
                skipped, unfinished = skipped + ahead, not self._chunk.endswith(b"\n")
                self._position = len(self._chunk)
                continue
            for _ in range(count - skipped):
                self._position = self._chunk.index(b"\n", self._position) + 1
            return count
        return skipped + unfinished

    async def line(self) -> str:
        start = b""
        while await self.has_more():
            end = self._chunk.find(b"\n", self._position)
            stop = len(self._chunk) if end < 0 else end
            room = _MAX_LINE_BYTES - len(start)
            start += self._chunk[self._position : min(stop, self._position + room)]
            self._position = stop + 1
            if end >= 0:
                break
        return cut(start.removesuffix(b"\r").decode(errors="replace"))
