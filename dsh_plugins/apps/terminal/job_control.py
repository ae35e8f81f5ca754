"""Lends the terminal to the shell (Ctrl-Z) or to the editor (Ctrl-G), and takes it back."""

from __future__ import annotations

import contextlib
import os
import signal
import termios
import threading
from functools import partial
from typing import TYPE_CHECKING, Any

import trio
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.document import Document

if TYPE_CHECKING:
    from dsh_plugins.apps.terminal.screen import Screen

_SECONDS_TO_STOP = 1
_SECONDS_BETWEEN_LOOKS = 0.05


class JobControl:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self.closing = threading.Event()
        self.edited = ""
        """What the editor has saved, until the composer has it. dsh may end before that."""
        self._continued, self._resumed = threading.Event(), trio.Event()
        self._to_stop = os.getpid()
        self._is_suspending = False
        self._raw_mode: list[Any] = []
        self._other_sigint_handler: Any = lambda *_: None

    def remember_mode(self) -> None:
        self._raw_mode = termios.tcgetattr(self._screen.app.input.fileno())

    def suspend(self) -> None:
        """Stop the whole process group, as Ctrl-Z does outside raw mode."""
        self._to_stop = 0
        os.kill(os.getpid(), signal.SIGTSTP)

    async def follow_stops(self) -> None:
        """Give the terminal back before each stop, also before one that comes from outside."""
        while True:
            with trio.open_signal_receiver(signal.SIGTSTP) as stops:
                await anext(stops)
            self._continued.clear()
            self._resumed = trio.Event()
            self._screen.in_thread(
                self._stop if self._screen.is_editing else partial(run_in_terminal, self._stop)
            )
            await self._resumed.wait()  # until then, the signal has its usual effect

    def _stop(self) -> None:
        self._is_suspending = True
        os.kill(self._to_stop, signal.SIGTSTP)
        # Another thread gets the signal. Without this wait, this one would return to raw mode
        # before the stop, and the shell would undo that. With no shell, nothing stops.
        self._continued.wait(_SECONDS_TO_STOP)
        self._wait_for_foreground()
        self._to_stop = os.getpid()
        self._screen.in_trio(self._resumed.set)

    def _wait_for_foreground(self) -> None:
        """After `bg` or `kill %1`, to read the terminal or set its mode would stop dsh anew."""
        fd = self._screen.app.input.fileno()
        with contextlib.suppress(OSError):  # the terminal has gone, or has no job control
            while os.tcgetpgrp(fd) != os.getpgrp():
                if self.closing.wait(_SECONDS_BETWEEN_LOOKS):
                    with open(os.devnull) as nothing:  # prompt_toolkit would do both as it ends
                        os.dup2(nothing.fileno(), fd)

    def edit_draft(self) -> None:
        from dsh_plugins.apps.terminal.editor import edit

        screen, composer = self._screen, self._screen.composer
        draft, pastes, before = composer.draft, composer.pastes, composer.draft.text

        def prepare() -> None:
            self._swap_sigint_handler()
            screen.in_thread(lambda: screen.app.create_background_task(lend_terminal()))

        def wait_for_editor() -> None:
            self.edited, screen.remark = edit(pastes.unfold(before))

        async def lend_terminal() -> None:
            try:
                await run_in_terminal(wait_for_editor, in_executor=True)
                # A message that has come back meanwhile stands before the draft, and must stay.
                parts = draft.text.removesuffix(before).removesuffix("\n"), pastes.fold(self.edited)
                draft.document, self.edited = Document("\n".join(filter(None, parts))), ""
            finally:
                screen.is_editing = False
                screen.in_trio(self._swap_sigint_handler)

        if not screen.is_editing:
            screen.is_editing = True
            screen.in_trio(prepare)
        if composer.question:
            composer.question.unseen()

    def _swap_sigint_handler(self) -> None:
        """Ignore SIGINT, or stop ignoring it. A Ctrl-C for `code --wait` reaches dsh as well."""
        self._other_sigint_handler = signal.signal(signal.SIGINT, self._other_sigint_handler)

    async def follow_continues(self) -> None:
        """Take the terminal back after a stop, also after one that came from outside."""
        with trio.open_signal_receiver(signal.SIGCONT) as continues:
            async for _ in continues:
                self._continued.set()
                self._screen.in_thread(self._take_back)

    def _take_back(self) -> None:
        app, was_suspending, self._is_suspending = self._screen.app, self._is_suspending, False
        self._wait_for_foreground()
        if self._raw_mode and not self._screen.is_editing:
            with contextlib.suppress(termios.error):  # the terminal has gone
                termios.tcsetattr(app.input.fileno(), termios.TCSANOW, self._raw_mode)
            if not was_suspending:  # the shell has written below what was drawn
                app.renderer.reset()
