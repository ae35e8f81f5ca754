"""The clock by which a workspace's files are stamped, which need not be this process's."""

import contextlib
import functools
import os
import sys
import tempfile
import time
from typing import Any

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_STATX_BYTES, _BTIME_OFFSET = 256, 80


def clock_slack(file_time: int) -> int:
    """Return how far a file's time may lag behind the clock. Some file systems count in seconds."""
    return 12_000_000 if file_time % 1_000_000_000 else 2_000_000_000


class FileClock:
    """Tells the time as a folder's file system does. That of a file server may be far off."""

    def __init__(self, folder: str) -> None:
        self._offset = 0
        before = time.time_ns()
        with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=folder) as probe:
            stamp, after = os.fstat(probe.fileno()).st_ctime_ns, time.time_ns()
            if not before - clock_slack(stamp) <= stamp <= after:
                self._offset = stamp - before + clock_slack(stamp) // 2

    def now(self) -> int:
        return time.time_ns() + self._offset


def birth_time(place: str, status: os.stat_result) -> int:
    """Return when a file was made. Where that is not recorded, its last write stands in."""
    if seconds := getattr(status, "st_birthtime", 0):
        return int(seconds * 1e9)
    if statx := _statx():  # `os.stat` does not report it on Linux
        import ctypes
        import struct

        answer = ctypes.create_string_buffer(_STATX_BYTES)
        failed = statx(_AT_FDCWD, os.fsencode(place), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer)
        if not failed and struct.unpack_from("I", answer)[0] & _STATX_BTIME:
            seconds, nanoseconds = struct.unpack_from("qI", answer, _BTIME_OFFSET)
            return int(seconds * 1_000_000_000 + nanoseconds) or status.st_mtime_ns
    return status.st_mtime_ns


@functools.cache
def _statx() -> Any:
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None
