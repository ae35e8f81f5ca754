"""Collects a command's output as the model should read it: in order, plain, and within bounds."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio

from dsh_hookspecs.execution import Fs
from dsh_plugins.kit import ToolCall
from dsh_plugins.kit.plain_output import PlainOutput
from dsh_plugins.kit.processes import Capture
from dsh_plugins.kit.progress import keep_output_so_far, live_output


class ShellOutput:
    def __init__(self, capture: Capture, show: Callable[[bytes], None]) -> None:
        self._capture, self._show, self._plain = capture, show, PlainOutput()

    async def add(self, chunk: bytes) -> None:
        self._show(chunk)
        if settled := self._plain.feed(chunk):
            await self._capture.add(settled)

    async def text(self) -> str:
        """Return the output, once the command has ended."""
        await self._capture.add(self._plain.finish())
        return self._capture.text()


@asynccontextmanager
async def shell_output(call: ToolCall, fs: Fs, limit: int) -> AsyncIterator[ShellOutput]:
    """Yield the collector of a call's output, which the apps also show while it grows."""
    async with live_output(call) as show, Capture(fs, limit) as capture:
        output = ShellOutput(capture, show)
        try:
            yield output
        except trio.Cancelled:
            with trio.CancelScope(shield=True):
                await keep_output_so_far(call, await output.text())
            raise
