"""The one difference between plain, asyncio and trio callers: how they wait.

Everything else is written once, as coroutines. For a plain caller they block instead of
suspending, so `finish` can run them without an event loop.
"""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends, and return its result."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        value: T = stop.value
        return value
    raise AssertionError("a blocking call was suspended")


class Mailbox:
    """A queue that any thread may add to, and whose one reader blocks."""

    can_await = False

    def __init__(self) -> None:
        self._items: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def put(self, item: object) -> None:
        self._items.put(item)

    async def get(self) -> Any:
        return self._items.get()

    @classmethod
    async def call(cls, function: Callable[[], Any]) -> Any:
        """Run a function of the caller's."""
        return function()

    @classmethod
    async def block_on(cls, function: Callable[[], Any]) -> Any:
        return function()


class AsyncMailbox(Mailbox):
    """A queue whose reader is a task, which loses nothing by being cancelled."""

    can_await = True
    _wake: Callable[[], object] | None = None

    def put(self, item: object) -> None:
        super().put(item)
        wake = self._wake
        with contextlib.suppress(RuntimeError):  # the loop has ended
            if wake:
                wake()

    async def get(self) -> Any:
        while self._items.empty():
            self._wake, wait = _thread_safe_event()
            try:
                if self._items.empty():
                    await wait()
            finally:
                self._wake = None
        return self._items.get()

    @classmethod
    async def call(cls, function: Callable[[], Any]) -> Any:
        is_async = inspect.iscoroutinefunction(function)
        value = function() if is_async else await cls.block_on(function)
        return await value if inspect.isawaitable(value) else value

    @classmethod
    async def block_on(cls, function: Callable[[], Any]) -> Any:
        """Call a function in a thread, which is left to finish if the task is cancelled."""
        done = cls()

        def run() -> None:
            try:
                done.put((function(), None))
            except BaseException as error:
                done.put((None, error))

        threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
        value, error = await done.get()
        if error:
            raise error
        return value


def _thread_safe_event() -> tuple[Callable[[], object], Callable[[], Awaitable[object]]]:
    """Return a function that any thread may call, and one that waits for it in this loop."""
    import sniffio

    if sniffio.current_async_library() == "trio":
        import trio

        token, woken = trio.lowlevel.current_trio_token(), trio.Event()
        return lambda: token.run_sync_soon(woken.set), woken.wait
    import asyncio

    loop, event = asyncio.get_running_loop(), asyncio.Event()
    return lambda: loop.call_soon_threadsafe(event.set), event.wait
