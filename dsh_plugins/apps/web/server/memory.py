"""Keeps a server from growing with the sessions that it has closed, or staying at its peak.

A closed session is garbage with cycles. The longer that waits for a collection, the more new
objects are scattered around it, and Python gives back no memory that still holds one of them.

Reading a long log makes many short-lived objects. glibc keeps their memory in a pool for each
thread, and gives it back only when asked to. Other C libraries are left to themselves.
"""

import gc
import sys

import trio

_M_ARENA_MAX = -8  # from glibc's <malloc.h>
_CHECK_SECONDS = 1
_GROWTH_IN_BLOCKS = 10_000
"""About a megabyte. The process's size would not show the garbage that fills earlier gaps."""
_COLLECT_AT_CHECKS = (0, 15, 60)
"""A collection takes long, so it runs after growth, and twice more when that memory may be free."""


async def release_freed_memory() -> None:
    import ctypes

    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return
    libc.mallopt(_M_ARENA_MAX, 1)
    fewest, checks_since_growth = sys.getallocatedblocks(), 0
    while True:
        await trio.sleep(_CHECK_SECONDS)
        has_grown = sys.getallocatedblocks() > fewest + _GROWTH_IN_BLOCKS
        checks_since_growth = 0 if has_grown else checks_since_growth + 1
        if checks_since_growth in _COLLECT_AT_CHECKS:
            gc.collect()
        libc.malloc_trim(0)
        blocks = sys.getallocatedblocks()
        fewest = blocks if has_grown else min(fewest, blocks)
