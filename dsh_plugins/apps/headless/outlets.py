"""Writes standard output and error without blocking, so limits and signals work with any reader."""

import math
import os
import select
import stat
from collections import deque
from typing import TextIO

import trio

from dsh_core.tasks import Signal
from dsh_hookspecs import Json
from dsh_plugins.kit import json

_MAX_WAITING_BYTES = 4 * 1024 * 1024
_STALL_SECONDS = 2
"""Once the run has to end, a reader that takes nothing for so long is given up on."""


class Outlet:
    """Buffers the text for a pipe, and writes it as fast as the reader takes it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._fd = stream, _pipe_of(stream)
        self._waiting: deque[memoryview] = deque()
        self._waiting_bytes = 0
        self._changes = Signal()
        self.is_broken = False
        """Whether the reader has gone."""

    def shares_its_pipe_with(self, other: TextIO) -> bool:
        fd = _pipe_of(other)
        return self._fd is not None and fd is not None and os.path.sameopenfile(self._fd, fd)

    def write(self, text: str) -> None:
        if self._fd is None:
            print(text, end="", file=self._stream, flush=True)
        elif not self.is_broken:
            data = text.encode(self._stream.encoding, self._stream.errors or "strict")
            self._waiting.append(memoryview(data))
            self._waiting_bytes += len(data)
            self._write_ready(self._fd)

    def write_json(self, value: Json) -> None:
        self.write(json.line(value).decode())

    async def wait_for_room(self) -> None:
        """Wait while too much is unread, so that memory does not grow without bound."""
        await self._changes.until(lambda: self._waiting_bytes < _MAX_WAITING_BYTES)

    async def keep_writing(self) -> None:
        """Write what is buffered whenever the reader is ready, until this is cancelled."""
        while self._fd is not None:
            await self._changes.until(lambda: self._waiting)
            await trio.lowlevel.wait_writable(self._fd)
            self._write_ready(self._fd)

    async def flush(self, deadline: float) -> bool:
        """Write the rest. Give up and return False if the reader stalls past the deadline."""
        try:
            await self._flush(deadline)
        except trio.Cancelled:  # by a signal
            with trio.CancelScope(shield=True):
                await self._flush(-math.inf)
            raise
        return not self._waiting

    async def _flush(self, deadline: float) -> None:
        while self._waiting and self._fd is not None:
            with trio.move_on_at(max(deadline, trio.current_time() + _STALL_SECONDS)) as wait:
                await trio.lowlevel.wait_writable(self._fd)
            if wait.cancelled_caught:
                return
            self._write_ready(self._fd)

    def _write_ready(self, fd: int) -> None:
        # Other processes share the pipe, so it stays blocking. One that is ready takes PIPE_BUF.
        while self._waiting and select.select([], [fd], [], 0)[1]:
            try:
                count = os.write(fd, self._waiting[0][: select.PIPE_BUF])
            except BlockingIOError:
                break
            except ConnectionError:
                self.is_broken, self._waiting_bytes = True, 0
                self._waiting.clear()
                break
            self._waiting_bytes -= count
            if rest := self._waiting.popleft()[count:]:
                self._waiting.appendleft(rest)
        self._changes.notify()


def _pipe_of(stream: TextIO) -> int | None:
    """Return a stream's file descriptor if it leads to another process, and not to a file."""
    try:
        mode = os.fstat(fd := stream.fileno()).st_mode
    except (OSError, ValueError, AttributeError):
        return None
    return fd if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) else None
