"""Keeps a shell running between calls."""

import contextlib
import math
import signal

import trio

from dsh_core.tasks import Signal, settle
from dsh_hookspecs.execution import Command, Completed, Policy, Process
from dsh_plugins.kit import Context, processes


class PersistentShell:
    """A shell process that runs until it exits, is closed, or its context unloads."""

    def __init__(self, ctx: Context, command: Command, policy: Policy) -> None:
        self.policy = policy
        self.changes = Signal()
        self.ended = False
        self.exit = Completed(-signal.SIGHUP, timed_out=False)
        self._process: Process | None = None
        self._failure: Exception | None = None
        self._sending = trio.StrictFIFOLock()
        self._stop = ctx.spawn(self._run_process, ctx, command)

    async def receive(self, chunk: bytes) -> None:
        """Handle a piece of the shell's output."""
        raise NotImplementedError

    async def process(self) -> Process:
        """Wait until the shell has started, or raise the error that prevented it."""
        await self.changes.until(lambda: self._process or self.ended)
        if self._process is None:
            raise self._failure or BrokenPipeError
        return self._process

    async def send(self, data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # the caller learns of that from `ended`
            async with self._sending:
                await (await self.process()).send(data)

    async def close(self) -> None:
        with trio.CancelScope(shield=True):
            await settle(self._stop())

    async def _run_process(self, ctx: Context, command: Command) -> None:
        try:
            async with ctx.subprocess.spawn(command, self.policy) as process:
                self._process = process
                self.changes.notify()
                try:
                    sink = self.receive
                    self.exit = await processes.follow(process, sink, sink, math.inf)
                finally:  # an interactive shell ignores SIGTERM, and passes this on to its jobs
                    with trio.move_on_after(1, shield=True):
                        await process.signal(signal.SIGHUP)
        except Exception as error:
            self._failure = error
        finally:
            self.ended = True
            self.changes.notify()
