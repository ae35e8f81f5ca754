"""Runs the real `dsh` on a pseudo-terminal, and keeps a model of its screen."""

import contextlib
import os
import re
import select
import subprocess
import termios
import time
from collections.abc import Callable, Iterator

from dsh_plugins.kit.terminal_screen import TerminalScreen
from dsh_plugins.testing.harness import Harness

_ROWS = 150
_SECONDS_TO_WAIT = 40
_READY_QUESTION = re.compile("(and Enter|then Enter|your answer) · Esc cancels")
_NEEDS_FOCUS = "Press Tab to answer"


class TerminalWindow:
    """The terminal that a test types into. A wait that takes too long fails with the screen."""

    def __init__(
        self, fd: int, their_fd: int, process: subprocess.Popen[str], columns: int
    ) -> None:
        self.fd, self.their_fd, self.process = fd, their_fd, process
        self.screen = TerminalScreen(_ROWS, columns)
        self.raw = b""
        """All that the program has written, escape sequences included."""

    @property
    def text(self) -> str:
        """What the screen shows."""
        return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def type(self, keys: str) -> None:
        """Press keys. Enter is `\\r`."""
        os.write(self.fd, keys.encode())

    def until(self, condition: Callable[[], object]) -> None:
        """Read the program's output until a condition holds."""
        deadline = time.monotonic() + _SECONDS_TO_WAIT
        while not condition():
            assert time.monotonic() < deadline, f"it did not happen. The screen:\n{self.text}"
            while time.monotonic() < deadline and select.select([self.fd], [], [], 0.03)[0]:
                data = os.read(self.fd, 65536)
                self.raw += data
                self.screen.feed(data)

    def shows(self, text: str) -> None:
        """Wait until a text is on the screen."""
        self.until(lambda: text in self.text)

    def rests(self) -> None:
        """Wait until the composer is shown and nothing is running."""
        busy = re.compile("Esc interrupts|Enter steers|Esc cancels|q closes")
        self.until(lambda: "% context" in self.text and not busy.search(self.text))

    def answer(self, keys: str) -> None:
        """Wait until an approval or a question takes keys, and answer it."""
        self.until(lambda: _READY_QUESTION.search(self.text) or _NEEDS_FOCUS in self.text)
        if _NEEDS_FOCUS in self.text:
            self.type("\t")
            self.until(lambda: _READY_QUESTION.search(self.text))
        self.type(keys)
        self.until(lambda: not _READY_QUESTION.search(self.text))

    def resize(self, columns: int) -> None:
        """Change the window's width."""
        termios.tcsetwinsize(self.fd, (_ROWS, columns))
        self.screen.resize(_ROWS, columns)

    def ends(self) -> int:
        """Wait until the program has ended, and return its exit code."""
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode


@contextlib.contextmanager
def open_terminal(dsh: Harness, *arguments: str, columns: int = 100) -> Iterator[TerminalWindow]:
    """Start `dsh` with these arguments in a terminal, and kill it when the block ends."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (_ROWS, columns))
    dsh.env["TERM"] = "xterm-256color"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    try:
        with dsh.start(*arguments, **streams, start_new_session=True) as process:
            yield TerminalWindow(ours, theirs, process, columns)
    finally:
        os.close(ours)
        os.close(theirs)
