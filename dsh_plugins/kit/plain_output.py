"""Turns what a program printed into what stays on a screen: no colours, no overwritten frames."""

import re

_HELD_LINES = 100
"""How far up a program can move the cursor to redraw. Older lines are passed on."""
_MAX_HELD_BYTES = 32_000
_UNFINISHED = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*|\][^\a\x1b\n]*\x1b?|[ -/]*)\Z")
_MAX_SEQUENCE_BYTES = 2000
_MOVE = re.compile(rb"(\r|\x08+|\x1b\[[0-9]{0,3}[ABEFGJ]|\x1b\[[12]K)")
_OVERWRITTEN = re.compile(rb"\r[^\r\n\x1b]*+(?=\r[^\r\n\x1b\x08])")
_OTHER_SEQUENCE = re.compile(
    rb"\x1b(?!\[[0-9]{0,3}[ABEFGJ]|\[[12]K)"
    rb"(?:\[[0-?]*+[ -/]*+[@-~]|\][^\a\x1b\n]*+(?:\a|\x1b\\)|[ -/]*+[0-~])?"
)
_MAX_LINE_BYTES = 2000
_LINE_WITH_RETURNS = re.compile(rb"(?m)^(?:[^\r\n\x1b\x08]++\r)+[^\r\n\x1b\x08]++(?=\r*+\n)")


class PlainOutput:
    """A filter for a stream. It holds back the last lines, since they may yet be redrawn."""

    def __init__(self) -> None:
        self._lines, self._row = [b""], 0
        self._overwrites = False
        self._unfinished = self._open_line = b""
        self._bulk = b""
        """A large piece of plain text, which is held in place of `_lines` without being split."""

    def feed(self, chunk: bytes) -> bytes:
        """Take a piece of output, and return the text that can no longer change."""
        chunk = self._open_line + chunk
        # Only a whole line shows what its carriage returns mean. A long one is held as too long.
        end = max(chunk.rfind(b"\n") + 1, len(chunk) - _MAX_LINE_BYTES - 1)
        chunk, self._open_line = chunk[:end], chunk[end:]
        if b"\r" in chunk and b"\0" not in chunk and chunk.count(b"\r") > chunk.count(b"\r\n"):
            chunk = _LINE_WITH_RETURNS.sub(_with_stray_returns_shown, chunk)
        return self._render(chunk)

    def finish(self) -> bytes:
        """Return all that was held back."""
        line, self._open_line = self._open_line, b""
        return self._render(line) + self._release()

    def _render(self, chunk: bytes) -> bytes:
        chunk, self._unfinished = self._unfinished + chunk, b""
        if b"\x1b" in chunk:
            if cut := _UNFINISHED.search(chunk, max(0, len(chunk) - _MAX_SEQUENCE_BYTES)):
                chunk, self._unfinished = chunk[: cut.start()], cut[0]
            chunk = _OTHER_SEQUENCE.sub(b"", chunk)
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n")
            if b"\0" not in chunk:
                chunk = _OVERWRITTEN.sub(b"", chunk)
        moves = b"\r" in chunk or b"\x1b" in chunk or b"\b" in chunk
        is_appended = self._row == len(self._lines) - 1 and not (
            self._overwrites and self._lines[-1]
        )
        if not moves and is_appended and len(chunk) > _MAX_HELD_BYTES:
            earlier, self._bulk = self._release(), chunk
            return earlier
        bulk, self._bulk = self._bulk, b""
        # Binary data holds these bytes by chance, and none of it may be dropped for that.
        text, *rest = _MOVE.split(chunk) if moves and b"\0" not in chunk else [chunk]
        settled = [self._write(bulk), self._write(text)]
        for move, text in zip(rest[::2], rest[1::2], strict=True):
            self._move(move)
            settled.append(self._write(text))
        return b"".join(settled)

    def _release(self) -> bytes:
        rest = self._bulk or b"\n".join(self._lines)
        self._lines, self._row, self._bulk = [b""], 0, b""
        return rest

    def _move(self, move: bytes) -> None:
        lines, command = self._lines, move[-1:]
        if command == b"\b":
            kept = lines[self._row][-4 * len(move) :].decode(errors="surrogateescape")
            erased = kept[-len(move) :].encode(errors="surrogateescape")
            lines[self._row] = lines[self._row].removesuffix(erased)
            return
        count = int(move[2:-1] or 1)
        if command in b"AF":
            self._row = max(0, self._row - count)
        elif command in b"BE":
            self._row = min(len(lines) - 1, self._row + count)
        elif command == b"J":
            del lines[self._row + 1 :]
        if command == b"K" or (command == b"J" and self._overwrites):
            lines[self._row] = b""
        if command != b"J" and not (command == b"G" and count > 1):
            self._overwrites = True

    def _write(self, text: bytes) -> bytes:
        if not text:
            return b""
        lines = self._lines
        for row, part in enumerate(text.split(b"\n", len(lines) - 1 - self._row), self._row):
            replaces = (self._overwrites or row > self._row) and part[:1] not in (b"", b"\n")
            lines[row], self._row = part if replaces else lines[row] + part, row
        self._overwrites = text.endswith(b"\n")
        if self._row < len(lines) - 1:
            return b""
        # The last entry may hold many lines by now. Only those that are held back get split.
        lines[-1:] = lines[-1].rsplit(b"\n", _HELD_LINES)
        settled = [line + b"\n" for line in lines[:-_HELD_LINES]]
        del lines[:-_HELD_LINES]
        self._row = len(lines) - 1
        if len(lines[-1]) > _MAX_HELD_BYTES or len(lines[0]) > _MAX_HELD_BYTES:
            settled.append(self._release())
        return b"".join(settled)


def _with_stray_returns_shown(line: re.Match[bytes]) -> bytes:
    """Keep a line in which `awk`, `sed` or `paste` has put text after the CR of a CRLF file.

    The frames of a progress bar differ from that: they start alike, or one is wiped with blanks.
    """
    frames = line[0].split(b"\r")
    starts = {b"0" if frame[:1].isdigit() else frame[:1] for frame in frames[:2]}
    is_redrawn = len(frames) > 2 and (len(starts) == 1 or not all(map(bytes.strip, frames)))
    return line[0] if is_redrawn or len(line[0]) > _MAX_LINE_BYTES else b"^M".join(frames)


def plain_text(text: str) -> str:
    """Remove colours and overwritten frames from a whole text."""
    output = PlainOutput()
    return (output.feed(text.encode(errors="replace")) + output.finish()).decode(errors="replace")
