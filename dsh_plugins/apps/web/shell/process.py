"""The user's own shell on a pseudo-terminal. It is neither sandboxed nor logged."""

import contextlib
import os
import signal
import sys
import termios
import time
from collections.abc import Mapping

import trio

from dsh_core.tasks import Signal, open_nursery
from dsh_hookspecs.errors import DshError
from dsh_plugins.apps.web.shell.screen import StyledScreen

# Only the child can make the terminal its own, which Ctrl+C and job control need.
_LAUNCHER = """\
import os, signal, sys
os.login_tty(0)
for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    signal.signal(number, signal.SIG_DFL)
try:
    os.execvp(sys.argv[1], sys.argv[1:])
except OSError as error:
    sys.exit(f"{sys.argv[1]} cannot be started: {error.strerror}. Set SHELL to your shell.")
"""
_READ_BYTES = 4096
_SECONDS_TO_TAKE_INPUT = 5
_SECONDS_TO_END = 1


class Shell:
    def __init__(self, rows: int, columns: int) -> None:
        self.screen, self.changes, self.ended = StyledScreen(rows, columns), Signal(), False
        self.version = time.time_ns() // 1000
        """Counts changes. It starts above any version that a page has from an earlier shell."""
        own_end, self._shells_end = os.openpty()
        self._terminal = trio.lowlevel.FdStream(own_end)
        self._life, self._typing = trio.CancelScope(), trio.Lock()
        self.resize(rows, columns)

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self._terminal.fileno(), (rows, columns))
        self.screen.set_size(rows, columns)
        self._note_change()

    async def type(self, text: str) -> None:
        with trio.move_on_after(_SECONDS_TO_TAKE_INPUT):
            async with self._typing:
                with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                    await self._terminal.send_all(text.encode(errors="replace"))
            return
        raise DshError("the program in the terminal has not taken all of the input.")

    def close(self) -> None:
        self._life.cancel()

    async def run(self, folder: str, env: Mapping[str, str]) -> None:
        process = None
        try:
            process = await self._start(folder, env)
            with self._life:
                async with open_nursery() as nursery:
                    nursery.start_soon(self._read)
                    await process.wait()
                    nursery.cancel_scope.deadline = trio.current_time() + _SECONDS_TO_END
        except OSError as error:
            self.screen.feed(f"No shell can start in {folder}: {error.strerror}.".encode())
        finally:
            self.ended = True
            self._terminal.close()  # the hang-up ends the shell and its jobs
            self._note_change()
            if process:
                await _end(process)

    async def _start(self, folder: str, env: Mapping[str, str]) -> trio.Process:
        try:
            return await trio.lowlevel.open_process(
                [sys.executable, "-I", "-S", "-c", _LAUNCHER, env.get("SHELL") or "/bin/sh", "-i"],
                stdin=self._shells_end,
                cwd=folder,
                env={**env, "TERM": "xterm-256color", "PWD": folder},
            )
        finally:
            os.close(self._shells_end)

    async def _read(self) -> None:
        with contextlib.suppress(trio.BrokenResourceError):  # the last program has closed it
            while data := await self._terminal.receive_some(_READ_BYTES):
                self.screen.feed(data)
                self._note_change()
                if self.screen.replies:
                    replies, self.screen.replies = self.screen.replies, ""
                    with contextlib.suppress(DshError):
                        await self.type(replies)

    def _note_change(self) -> None:
        self.version += 1
        self.changes.notify()


async def _end(process: trio.Process) -> None:
    with trio.CancelScope(shield=True):
        process.send_signal(signal.SIGHUP)
        with trio.move_on_after(_SECONDS_TO_END):
            await process.wait()
        process.kill()
        await process.wait()
