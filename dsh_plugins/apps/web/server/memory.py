"""Returns freed memory to the system, so that a server does not stay as large as its peak.

Reading a long log makes many short-lived objects. glibc keeps their memory in a pool for each
thread, and gives it back only when asked to. Other C libraries are left to themselves.
"""

import gc
import os
from pathlib import Path

import trio

_M_ARENA_MAX = -8  # from glibc's <malloc.h>
_CHECK_SECONDS = 1
_GROWTH_BYTES = 2 * 1024 * 1024
_COLLECT_AT_CHECKS = (0, 15, 60)
"""A collection takes long, so it runs after growth, and twice more when that memory may be free."""


async def release_freed_memory() -> None:
    import ctypes

    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return
    libc.mallopt(_M_ARENA_MAX, 1)
    smallest, checks_since_growth = _resident_bytes(), 0
    while True:
        await trio.sleep(_CHECK_SECONDS)
        has_grown = _resident_bytes() > smallest + _GROWTH_BYTES
        checks_since_growth = 0 if has_grown else checks_since_growth + 1
        if checks_since_growth in _COLLECT_AT_CHECKS:
            gc.collect()
        libc.malloc_trim(0)
        smallest = _resident_bytes() if has_grown else min(smallest, _resident_bytes())


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
