"""Small additions to trio."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import trio

__all__ = ["Signal", "open_nursery", "settle", "unchanged"]


class Signal:
    """Lets tasks wait for a condition, which is checked again after each `notify`."""

    def __init__(self) -> None:
        self._waiting = trio.lowlevel.ParkingLot()

    def notify(self) -> None:
        """Make every waiting task check its condition again."""
        if self._waiting:
            self._waiting.unpark_all()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until `condition()` is true."""
        while not condition():
            await self._waiting.park()


@asynccontextmanager
async def open_nursery() -> AsyncIterator[trio.Nursery]:
    """Open a nursery that raises a single failure as itself, not in an exception group."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        _, failures = group.split(trio.Cancelled)
        if failures and len(failures.exceptions) > 1:
            raise
        failure = (failures or group).exceptions[0]
    else:
        return
    raise failure


async def settle(value: Any) -> Any:
    """Return the result of a function that may or may not be async."""
    return await value if inspect.isawaitable(value) else value


def unchanged(argument: str) -> Callable[..., Awaitable[Any]]:
    """Make the innermost `call_next` of a waterfall hook, which returns one of its arguments."""

    async def innermost(**arguments: object) -> object:
        return arguments[argument]

    return innermost
