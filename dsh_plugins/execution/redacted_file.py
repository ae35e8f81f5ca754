"""A file that keys are kept out of, also when one comes in two pieces."""

from collections.abc import Callable

import trio

from dsh_hookspecs.execution import FileWriter

_MAX_KEY_BYTES = 4096


class RedactedFile:
    def __init__(self, file: FileWriter, redact: Callable[[str], str]) -> None:
        self._file, self._redact, self.path = file, redact, file.path
        self._unfinished = b""

    async def write(self, data: bytes) -> None:
        # Keys are ASCII, and Latin-1 gives every other byte back as it was.
        data = self._unfinished + data
        text = data.decode("latin-1")
        clean = data if (redacted := self._redact(text)) is text else redacted.encode("latin-1")
        end = max(clean.rfind(b"\n") + 1, len(clean) - _MAX_KEY_BYTES)
        self._unfinished = clean[end:]
        if end:
            await self._file.write(clean[:end])

    async def aclose(self) -> None:
        if self._unfinished:
            with trio.move_on_after(1, shield=True):
                await self._file.write(self._unfinished)
