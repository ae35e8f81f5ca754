"""When each run's calls could write. All runs share this, so that none claims another's change.

Every turn has a file. Its first value is the workspace and the time, each call adds one value as it
starts and one as it ends, and None closes it. It is locked for as long as its process lives.
"""

import contextlib
import fcntl
import math
import os
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from dsh_plugins.sessions.checkpoints import frames
from dsh_plugins.sessions.checkpoints.file_times import FileClock
from dsh_plugins.sessions.checkpoints.workspace import Workspace
from dsh_plugins.sessions.log_file import is_locked

HEARTBEAT_SECONDS = 0.25
_AFTER_LAST_HEARTBEAT = 2_000_000_000
"""For so long after its last sign of life, a run that was killed may still have written."""


class Call(NamedTuple):
    """A stretch of time in which an agent could write, by the clock of the files."""

    start: int
    end: float
    root: str
    paths: Sequence[str] = ()
    """The absolute paths that a file tool said it would change. A command names none."""
    agents: Sequence[str] = ()
    """The subagent that made the call, and those above it."""
    is_sure: bool = True
    """False where others may just as well have written, as while a background job runs."""
    command: str = ""
    """The shell command that it runs. Other runs are not told, since it may hold a secret."""


class CallLog:
    """The calls of one turn of this process."""

    def __init__(self, workspace: Workspace, clock: FileClock) -> None:
        self._root, self._clock = workspace.root, clock
        workspace.calls_folder.mkdir(0o700, parents=True, exist_ok=True)
        self.path = workspace.calls_folder / os.urandom(8).hex()
        self._fd = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        self._calls: dict[int, Call] = {}
        self._count = 0
        self._write((self._root, clock.now()))

    def begin(self, **about: Any) -> int:
        """Note that a call starts, and return its number. `about` has further fields of `Call`."""
        self._count += 1
        self._note(self._count, Call(self._clock.now(), math.inf, self._root, **about))
        return self._count

    def end(self, number: int) -> None:
        self._note(number, self._calls[number]._replace(end=self._clock.now()))

    def since(self, time: int) -> list[Call]:
        """Return the calls that had not ended by some time, and forget the others."""
        calls = self._calls.copy()  # a scan's thread asks while calls start and end
        for number in [number for number, call in calls.items() if call.end < time]:
            del self._calls[number], calls[number]
        return list(calls.values())

    def heartbeat(self) -> None:
        """Note that the process lives, which after a crash shows how long a call ran."""
        with contextlib.suppress(OSError):
            os.utime(self._fd, ns=(self._clock.now(),) * 2)

    def close(self, *, finished: bool = True) -> None:
        if finished:
            self._write(None)
        os.close(self._fd)
        remove_unneeded(self.path.parent)

    def _note(self, number: int, call: Call) -> None:
        self._calls[number] = call
        self._write((number, call[:-1]))

    def _write(self, value: object) -> None:
        with contextlib.suppress(OSError):  # a full disk must not stop the call
            os.write(self._fd, frames.frame(value))
        self.heartbeat()


class _Turn(NamedTuple):
    path: Path
    start: int
    end: float
    is_closed: bool
    calls: list[Call]


def _read(path: Path) -> _Turn | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        is_live, last_sign = is_locked(path), path.stat().st_mtime_ns
        (_, start), *values = frames.read(path)
        calls = []
        for call in starmap(Call, dict(filter(None, values)).values()):
            if call.end == math.inf and not is_live:
                late = last_sign + _AFTER_LAST_HEARTBEAT
                calls += [call._replace(end=last_sign), call._replace(end=late, is_sure=False)]
            else:
                calls.append(call)
        is_closed = None in values
        end = math.inf if is_live else last_sign + (0 if is_closed else _AFTER_LAST_HEARTBEAT)
        return _Turn(path, start, end, is_closed, calls)
    return None


def _turns(folder: Path) -> Iterator[_Turn]:
    return filter(None, map(_read, folder.glob("*")))


def calls_in(path: Path, since: int) -> list[Call]:
    """Return the calls of a turn that runs in another process, or that crashed."""
    turn = _read(path)
    return [call for call in turn.calls if call.end >= since] if turn else []


def calls_of_other_runs(own: Path, since: int) -> list[Call]:
    turns = (turn for turn in _turns(own.parent) if turn.path != own)
    return [call for turn in turns for call in turn.calls if call.end >= since and call.is_sure]


def remove_unneeded(folder: Path) -> None:
    """Delete the files of the closed turns that overlap with none that is still open."""
    turns = list(_turns(folder))
    still_open = [turn for turn in turns if not turn.is_closed]
    for turn in turns:
        if not any(turn.start <= other.end and other.start <= turn.end for other in still_open):
            turn.path.unlink(missing_ok=True)
