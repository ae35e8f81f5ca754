"""The real `dsh` on a pseudo-terminal, with a model of the screen."""

import contextlib
import os
import re
import select
import termios
import time

import pyte


class Terminal:
    def __init__(self, fd, their_fd, process, columns):
        self.fd, self.their_fd, self.process = fd, their_fd, process
        self.screen = pyte.Screen(columns, 150)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def until(self, condition):
        deadline = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < deadline, f"it did not happen. The screen:\n{self.text}"
            while select.select([self.fd], [], [], 0.03)[0]:
                data = os.read(self.fd, 65536)
                self.raw += data
                self._stream.feed(data)

    def shows(self, text):
        self.until(lambda: text in self.text)

    def rests(self):
        self.until(lambda: "Esc interrupts" not in self.text and "% context" in self.text)

    def answer(self, keys):
        """Type once the open question has taken the keys."""
        self.until(lambda: re.search("(and Enter|then Enter|your answer) · Esc backs", self.text))
        self.type(keys)
        self.until(lambda: not re.search("(and Enter|then Enter|your answer) · Esc", self.text))

    def resize(self, columns):
        termios.tcsetwinsize(self.fd, (150, columns))
        self.screen.resize(150, columns)

    def ends(self):
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode


@contextlib.contextmanager
def open_terminal(dsh, *arguments, columns=100):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (150, columns))
    dsh.env["TERM"] = "xterm-256color"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    try:
        with dsh.start(*arguments, **streams, start_new_session=True) as process:
            yield Terminal(ours, theirs, process, columns)
    finally:
        os.close(ours)
        os.close(theirs)
