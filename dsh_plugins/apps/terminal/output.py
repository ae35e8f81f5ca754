"""Keeps the terminal in order, even if a plugin prints or dsh is killed."""

import contextlib
import io
import subprocess
from collections.abc import Callable

from prompt_toolkit.output.vt100 import Vt100_Output

_MOUSE_ON = "\x1b[?1000h\x1b[?1002h\x1b[?1006h"
"""Reports movements only while a button is held, since each report costs as much as a key."""
_MOUSE_OFF = "\x1b[?1006l\x1b[?1002l\x1b[?1000l"
_NORMAL_SCREEN = "\x1b[?1049l\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[0m"
"""Also turns bracketed paste off, and line wrapping and the cursor on."""
_AFTER_KILL = f"{_MOUSE_OFF}{_NORMAL_SCREEN}dsh was killed. To resume the session: dsh -c\r\n"
_WATCHDOG = 'while read -r line; do screen=$line; done; [ "$screen" = alternate ] && printf %s "$0"'


class Output(Vt100_Output):
    _watchdog: subprocess.Popen[bytes] | None = None

    def enable_mouse_support(self) -> None:
        self.write_raw(_MOUSE_ON)

    def disable_mouse_support(self) -> None:
        self.write_raw(_MOUSE_OFF)

    def enter_alternate_screen(self) -> None:
        self._tell_watchdog(b"alternate\n")
        super().enter_alternate_screen()

    def quit_alternate_screen(self) -> None:
        super().quit_alternate_screen()
        self._tell_watchdog(b"normal\n")

    def stop_watchdog(self) -> None:
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()

    def _tell_watchdog(self, line: bytes) -> None:
        """Name the present screen to a shell, which acts when its input ends with this process."""
        with contextlib.suppress(OSError):  # the app works without it
            self._watchdog = self._watchdog or subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, _AFTER_KILL],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=self.stdout,
                stderr=subprocess.DEVNULL,
                env={},
                start_new_session=True,
            )
            if self._watchdog.stdin:
                self._watchdog.stdin.write(line)


class CapturedOutput(io.TextIOBase):
    """Takes what plugins print, which would otherwise land in the middle of the composer."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show, self._line = show, ""

    def write(self, data: str) -> int:
        whole, newline, self._line = (self._line + data).rpartition("\n")
        if newline:
            self._show(whole)
        return len(data)
