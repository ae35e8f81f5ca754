"""Time limits that do not count the time for which this process was suspended."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from dsh_core.tasks import open_nursery

_STEP_SECONDS = 0.5
_LATE_SECONDS = 0.5
_LAST_LOOK_SECONDS = 0.05


@asynccontextmanager
async def running_time_limit(seconds: float) -> AsyncIterator[trio.CancelScope]:
    """Cancel a block after some seconds, as `trio.move_on_after` does, but count no suspension.

    The time is counted in short waits. One that ends far too late means that the machine slept or
    the process was stopped, and what the block waits for may long be done.
    """
    scope = trio.CancelScope()

    async def count() -> None:
        left = seconds
        while left > 0:
            step, began = min(left, _STEP_SECONDS), trio.current_time()
            await trio.sleep(step)
            took = trio.current_time() - began
            left -= took if took < step + _LATE_SECONDS else step / 2
        await trio.sleep(_LAST_LOOK_SECONDS)
        scope.cancel()

    if seconds == math.inf:
        with scope:
            yield scope
        return
    async with open_nursery() as nursery:
        nursery.start_soon(count)
        with scope:
            yield scope
        nursery.cancel_scope.cancel()
