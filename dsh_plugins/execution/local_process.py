"""One confined process, with the pipes or the terminal that connect it to the harness."""

import contextlib
import errno
import fcntl
import os
import signal
import sys
from collections.abc import Collection, Sequence

import trio

from dsh_core.secrets import MASK
from dsh_hookspecs.execution import Command, Output
from dsh_plugins.execution.helper_client import Child, Helper

_PIPE_BYTES = 256 * 1024
_GRACE_SECONDS = 1


class Stream:
    """Our end of a pipe or terminal; with no descriptor, one that is closed."""

    def __init__(self, fd: int | None = None) -> None:
        self._stream = None if fd is None else trio.lowlevel.FdStream(fd)
        self.secrets: Collection[bytes] = ()
        """The values to mask in what is received."""

    @property
    def open(self) -> bool:
        return self._stream is not None

    def fileno(self) -> int:
        return self._stream.fileno() if self._stream else -1

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        try:
            if self._stream and (data := await self._stream.receive_some(max_bytes)):
                for secret in self.secrets:
                    data = data.replace(secret, MASK.encode())
                return data
        except trio.ClosedResourceError:
            pass
        except trio.BrokenResourceError as error:  # how a terminal says that it has ended
            if getattr(error.__cause__, "errno", None) != errno.EIO:
                raise
        self.close()
        return b""

    async def send(self, data: bytes) -> None:
        try:
            if self._stream is None:
                raise trio.ClosedResourceError
            await self._stream.send_all(data)
        except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
            raise BrokenPipeError("the process takes no more input") from error

    async def discard(self) -> None:
        """Keep reading, since a child in the background would die of a closed pipe."""
        try:
            while await self.receive_some():
                pass
        finally:
            self.close()

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None


class LocalProcess:
    child: Child

    def __init__(self, helper: Helper) -> None:
        self._helper = helper
        self.stdin = Stream()
        self.streams = Stream(), Stream()
        self._has_terminal = self._speaks_a_protocol = False
        self.notices: Sequence[str] = ()

    @property
    def stdout(self) -> Output:
        return self.streams[0]

    @property
    def stderr(self) -> Output:
        return self.streams[1]

    async def start(self, command: Command, env: dict[str, str]) -> None:
        self._speaks_a_protocol = bool(command.stdin)
        theirs = self._terminal(*command.terminal) if command.terminal else self._pipes(command)
        try:
            self.child = await self._helper.spawn(command, env, theirs)
        finally:
            for fd in set(theirs):
                os.close(fd)

    def _pipes(self, command: Command) -> list[int]:
        out, their_out = os.pipe()
        err, their_err = (None, their_out) if command.merges_output else os.pipe()
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # fewer, larger reads of a flood
                fcntl.fcntl(out, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.streams = Stream(out), Stream(err)
        if not command.stdin:
            return [os.open(os.devnull, os.O_RDONLY), their_out, their_err]
        their_in, ours = os.pipe()
        self.stdin = Stream(ours)
        return [their_in, their_out, their_err]

    def _terminal(self, rows: int, columns: int) -> list[int]:
        import termios

        ours, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (rows, columns))
        # trio restores a stream's mode as it closes, and the copy shares the mode of the original.
        os.set_blocking(ours, False)
        self._has_terminal = True
        self.stdin, self.streams = Stream(os.dup(ours)), (Stream(ours), Stream())
        return [theirs] * 3

    def mask(self, secrets: Collection[bytes]) -> None:
        """Mask these values in its output, unless that is a protocol's, which must stay whole."""
        if not self._speaks_a_protocol:
            for stream in self.streams:
                stream.secrets = sorted(secrets, key=len, reverse=True)

    async def send(self, data: bytes) -> None:
        await self.stdin.send(data)

    async def close_stdin(self) -> None:
        self.stdin.close()

    async def signal(self, number: int) -> None:
        await self._helper.signal(self.child, number)

    async def signal_foreground(self, number: int) -> None:
        with contextlib.suppress(OSError):  # the kernel gives the id as this process sees it
            if (group := os.tcgetpgrp(self.streams[0].fileno())) > 0:
                os.killpg(group, number)

    async def stop(self) -> None:
        """End its group, if it still runs."""
        if self.child.code is None:
            for number in (signal.SIGTERM, signal.SIGKILL):
                with trio.move_on_after(_GRACE_SECONDS, shield=True):
                    await self.signal(number)
                    await self.wait()
        if self._has_terminal:  # a job that was just starting can miss the shell's hang-up
            await self._helper.end_session(self.child)

    async def wait(self) -> int:
        await self._helper.changes.until(lambda: self.child.code is not None)
        assert self.child.code is not None
        return self.child.code
