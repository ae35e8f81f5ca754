"""Limits the live sandboxes of a batch with many jobs, where they would take most of the memory."""

import trio

from dsh_core import Context

_WAITS, _WAIT_SECONDS = 100, 0.03


class SandboxLimit:
    """Stops a run's sandbox while its model thinks. Starting it again takes one of a few slots.

    A slot is given up after about three seconds, so that a long command holds up no other task.
    That time is counted in short waits, which stretch on a machine too busy for more sandboxes.
    """

    def __init__(self, ctx: Context, slots: trio.Semaphore) -> None:
        self._ctx, self._slots = ctx, slots
        self._stopped: trio.Event | None = None
        ctx.on("tools/execute", self._take_slot, tryfirst=True)
        ctx.on("agent/turn-stopping", self._take_slot, tryfirst=True)  # `verify` runs then
        ctx.on("agent/request", self.stop_sandbox, tryfirst=True)

    async def stop_sandbox(self) -> None:
        if rest := getattr(self._ctx.subprocess, "rest", None):  # another provider may have none
            await rest()
        if self._stopped is not None:
            self._stopped.set()
            self._stopped = None

    async def _take_slot(self) -> None:
        if self._stopped is None:
            stopped = self._stopped = trio.Event()
            await self._slots.acquire()
            self._ctx.spawn(self._hold_slot, stopped)

    async def _hold_slot(self, stopped: trio.Event) -> None:
        try:
            for _ in range(_WAITS):
                with trio.move_on_after(_WAIT_SECONDS):
                    await stopped.wait()
                    return
        finally:
            self._slots.release()
