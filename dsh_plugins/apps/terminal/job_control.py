"""Ctrl-Z and `fg`."""

from __future__ import annotations

import contextlib
import os
import signal
import termios
import threading
from typing import TYPE_CHECKING, Any

import trio
from prompt_toolkit.application import run_in_terminal

if TYPE_CHECKING:
    from dsh_plugins.apps.terminal.screen import Screen

_SECONDS_TO_STOP = 1


class JobControl:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._continued = threading.Event()
        self._is_suspending = False
        self._raw_mode: list[Any] = []

    def remember_mode(self) -> None:
        self._raw_mode = termios.tcgetattr(self._screen.app.input.fileno())

    def suspend(self) -> None:
        def stop() -> None:
            self._continued.clear()
            self._is_suspending = True
            os.kill(0, signal.SIGTSTP)
            # Another thread gets the signal. Without this wait, this one would return to raw mode
            # before the stop, and the shell would undo that. With no shell, nothing stops.
            self._continued.wait(_SECONDS_TO_STOP)

        run_in_terminal(stop)

    async def follow_continues(self) -> None:
        """Take the terminal back after a stop, also after one that came from outside."""
        with trio.open_signal_receiver(signal.SIGCONT) as continues:
            async for _ in continues:
                self._continued.set()
                self._screen.in_thread(self._take_back)

    def _take_back(self) -> None:
        app, was_suspending, self._is_suspending = self._screen.app, self._is_suspending, False
        if self._raw_mode and not self._screen.is_editing:
            with contextlib.suppress(termios.error):  # the terminal has gone
                termios.tcsetattr(app.input.fileno(), termios.TCSANOW, self._raw_mode)
            if not was_suspending:  # the shell has written below what was drawn
                app.renderer.reset()
