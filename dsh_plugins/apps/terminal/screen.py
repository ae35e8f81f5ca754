"""The window, which prompt_toolkit draws in a thread of its own.

The app uses the terminal's alternate screen. Rows that have scrolled off the normal screen cannot
be erased without the user's own scrollback, so only there can every resize be drawn correctly.

The trio side only sets attributes and calls methods of `Screen`; keys come back on a channel.
"""

import asyncio
import contextlib
import math
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import trio
from prompt_toolkit import Application
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.key_binding import DynamicKeyBindings, KeyBindings, merge_key_bindings
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.renderer import print_formatted_text
from prompt_toolkit.styles import Style

from dsh_core.tasks import Signal, open_nursery
from dsh_core.wording import describe
from dsh_plugins.apps.terminal import keys, layout, text
from dsh_plugins.apps.terminal.composer import Composer, Menu
from dsh_plugins.apps.terminal.dialog import Dialog
from dsh_plugins.apps.terminal.history import History
from dsh_plugins.apps.terminal.job_control import JobControl
from dsh_plugins.apps.terminal.keys import Input
from dsh_plugins.apps.terminal.output import CapturedOutput, Output
from dsh_plugins.apps.terminal.pager import Pager
from dsh_plugins.apps.terminal.pastes import Pastes
from dsh_plugins.apps.terminal.text import BAD, DIM, Line
from dsh_plugins.apps.terminal.viewport import EMPTY, GAP, Block, Drawing, Viewport

_TICK_SECONDS = 0.05
_THREAD_SWITCH_SECONDS = 0.001
"""A key passes Python's lock between the threads several times, and by default each takes 5 ms."""
_LINES_LEFT_BEHIND = 1000
"""How much of the transcript is printed to the normal screen when the app ends."""


class Screen:
    def __init__(self, history: Path, *, colour: bool, mouse: bool) -> None:
        self.transcript = Viewport()
        self.pager: Pager | None = None
        self.remark = ""
        """A short message below the composer, which stays until the next key press."""
        self.panels: Sequence[Line] = ()
        self.waiting: Sequence[Line] = ()
        self.status: Sequence[Line] = ()
        self.working = False
        self.is_editing = False
        """Whether the user's editor has the terminal."""
        self.redact: Callable[[str], str] = str
        """Applied to a line before it is stored in the history."""
        self.series = trio.StrictFIFOLock()
        """Held through dialogs that belong together, so that no other question comes between."""
        self.changes = Signal()
        """Notified when the draft or a dialog's selection changes."""
        self._send, self.inputs = trio.open_memory_channel[Input](math.inf)
        self.in_trio = trio.lowlevel.current_trio_token().run_sync_soon
        self._asking, self._paging = trio.StrictFIFOLock(), trio.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._added_keys = KeyBindings()
        self._has_new_lines = False
        pastes = Pastes()
        self.history = History(history, pastes, lambda line: self.in_trio(self._keep, line))
        self.composer = Composer(self.history, pastes, self.note_change, self.in_trio)
        term = os.environ.get("TERM")
        output = self._output = cast(Output, Output.from_pty(sys.stdout, term, enable_bell=False))
        output.enable_cpr = False
        added_keys = DynamicKeyBindings(lambda: self._added_keys)
        own_keys = merge_key_bindings([keys.bindings(self), added_keys])
        front_keys = DynamicKeyBindings(lambda: self.pager.keys if self.pager else own_keys)
        self._size = output.get_size()
        self._style = Style.from_dict(text.COLOURS if colour else {DIM: "dim"})
        self.app: Application[None] = Application(
            key_bindings=merge_key_bindings([front_keys, keys.window_bindings(self)]),
            layout=layout.arrange(self),
            full_screen=True,
            mouse_support=mouse,
            output=output,
            style=self._style,
            color_depth=None if colour else ColorDepth.MONOCHROME,
            erase_when_done=True,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
        )
        self.app.ttimeoutlen, self.app.timeoutlen = 0.05, 0.1
        self.app.key_processor.after_key_press += lambda _: self._pass_keys_on()
        self.app.key_processor.before_key_press += lambda _: setattr(self, "remark", "")
        self.job_control = JobControl(self)

    @property
    def width(self) -> int:
        return max(10, self.app.output.get_size().columns)

    @property
    def height(self) -> int:
        return max(5, self.app.output.get_size().rows)

    @property
    def can_take_back(self) -> bool:
        """Whether Up moves the waiting messages into the composer, instead of recalling one."""
        is_free = not (self.composer.draft.text or self.composer.dialog)
        return self.working and bool(self.waiting) and is_free

    # For the trio side

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Draw the screen during the block, and restore the terminal however that ends."""
        started = trio.Event()

        def ready() -> None:
            self._loop = asyncio.get_running_loop()
            self._loop.set_exception_handler(self._show_error)
            self.app.create_background_task(self._tick())
            self.in_trio(started.set)

        def run() -> None:
            with contextlib.suppress(EOFError):  # the terminal has gone
                self.app.run(pre_run=ready, handle_sigint=False, set_exception_handler=False)
            self.tell(Input("leave"))

        stray = CapturedOutput(lambda printed: self.show(text.lines(printed, DIM)))
        interval = sys.getswitchinterval()
        sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
        try:
            async with open_nursery() as nursery:
                nursery.start_soon(trio.to_thread.run_sync, run)
                nursery.start_soon(self.job_control.follow_continues)
                nursery.start_soon(self.job_control.follow_stops)
                nursery.start_soon(self._follow_resizes)
                try:
                    await started.wait()
                    with contextlib.redirect_stdout(stray), contextlib.redirect_stderr(stray):
                        yield
                finally:
                    with trio.move_on_after(2, shield=True):
                        await started.wait()
                    self.close()
                    nursery.cancel_scope.cancel()
        finally:
            sys.setswitchinterval(interval)
            self._output.stop_watchdog()
            self._leave_transcript_behind()
            for draft in filter(None, [*self.composer.unsent, self.job_control.edited]):
                self._keep(draft)  # so that Up brings it back at the next start

    def close(self) -> None:
        """Give the terminal back. What is shown from now on is still printed at the end."""
        self.job_control.closing.set()
        self.in_thread(lambda: self.app.is_running and not self.app.is_done and self.app.exit())

    def refresh(self) -> None:
        self.app.invalidate()

    def show(self, lines: list[Line] | Drawing, *, gap: bool = False) -> None:
        """Add lines to the transcript, with `gap` after an empty line."""
        if gap and self.transcript.finished_blocks:
            self.transcript.add(GAP)
        self.transcript.add(Block(lines))
        self._has_new_lines = True  # drawn at the next tick, since quick steps come in bursts

    def say(self, message: str, style: str) -> None:
        self.show(text.lines(message, style), gap=True)

    def send_sequence(self, sequence: str) -> None:
        """Write a control sequence that draws nothing, such as the bell."""

        def write() -> None:
            self.app.output.write_raw(sequence)
            self.app.output.flush()

        self.in_thread(write)

    def restore(self, draft: str) -> None:
        """Put text back into the composer."""
        self.in_thread(lambda: self.composer.restore(self.composer.pastes.fold(draft)))

    def remember(self, message: str) -> None:
        """Add a message that was not typed into the composer to the history."""
        self.in_thread(lambda: self.app.create_background_task(self.composer.remember(message)))

    def insert(self, words: str) -> None:
        self.in_thread(lambda: self.composer.insert(words))

    def offer(self, menu: Menu | None) -> None:
        if menu or self.composer.offered:
            self.composer.offered = menu
            self.refresh()

    def bind(self, names: Iterable[str]) -> None:
        """Set the keys that arrive as inputs of the kind `key`."""
        self._added_keys = keys.added_bindings(self, names)

    async def ask(self, dialog: Dialog, before: Callable[[], object] = tuple) -> Dialog:
        """Wait until the user has answered. `before` runs when it is this dialog's turn."""
        async with self._asking, open_nursery() as nursery:
            before()
            self.transcript.pin(dialog.subject)
            self.transcript.top = None
            self.in_thread(lambda: self.composer.open(dialog))
            nursery.start_soon(self._follow_selection, dialog)
            try:
                await dialog.answered.wait()
            finally:
                self.transcript.pin(EMPTY)
                self.transcript.add(dialog.subject)
                self.in_thread(lambda: self.composer.close(dialog))
                nursery.cancel_scope.cancel()
        return dialog

    async def page(self, title: str, blocks: Iterable[Block], *, from_end: bool = False) -> None:
        """Cover the screen with the pager, until the user closes it."""
        closed = trio.Event()

        def cover(pager: Pager | None) -> None:
            self.pager = pager
            if pager is None:
                self.in_trio(closed.set)

        pager = Pager(title, blocks, lambda: cover(None), from_end=from_end)
        async with self._paging:
            self.in_thread(lambda: cover(pager))
            try:
                await closed.wait()
            finally:
                self.in_thread(lambda: cover(None))

    def in_thread(self, action: Callable[[], object]) -> None:
        def act() -> None:
            action()
            self._pass_keys_on()
            self.refresh()

        if self._loop:
            with contextlib.suppress(RuntimeError):  # it has ended
                self._loop.call_soon_threadsafe(act, context=self.app.context)

    async def _follow_resizes(self) -> None:
        """Pass on the signal, which prompt_toolkit cannot receive in its thread."""
        with trio.open_signal_receiver(signal.SIGWINCH) as resizes:
            async for _ in resizes:
                self.in_thread(self.repaint)

    async def _follow_selection(self, dialog: Dialog) -> None:
        shown: int | None = None
        while True:
            await self.changes.until(lambda: dialog.selected != shown)  # noqa: B023
            shown = dialog.selected
            load = None if shown is None else dialog.options[shown].preview
            try:
                dialog.preview = text.cleaned(await load()) if load else ()
            except Exception as error:
                dialog.preview = text.lines(describe(error), BAD)
            self.refresh()

    def _keep(self, line: str) -> None:
        self.history.keep(self.redact(line))

    # For the drawing thread

    def tell(self, input: Input) -> None:
        self.in_trio(self._send.send_nowait, input)

    def note_change(self) -> None:
        self.in_trio(self.changes.notify)

    def repaint(self) -> None:
        """Draw the whole window anew, with no trust in what it shows or where its cursor is."""
        self._size = self.app.output.get_size()
        if not (self.is_editing or self.app.is_done):
            self.app.renderer.reset(leave_alternate_screen=False)
            self.app.output.cursor_goto(1, 1)
            self.refresh()

    def _show_error(self, loop: object, context: dict[str, Any]) -> None:
        error = context.get("exception")
        self.say(describe(error) if error else context["message"], BAD)

    async def _tick(self) -> None:
        self.job_control.remember_mode()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if self.app.output.get_size() != self._size:  # not every resize comes with a signal
                self.repaint()
            if self.is_editing or self.pager:
                if self.composer.question:
                    self.composer.question.unseen()
            elif self.composer.tick() or self._has_new_lines:
                self._has_new_lines = False
                self._pass_keys_on()
                self.refresh()

    def _pass_keys_on(self) -> None:
        if not self.composer.question:
            self.composer.tick()
        layout.move_focus(self)

    def _leave_transcript_behind(self) -> None:
        """Print the transcript to the normal screen, so that it is in the terminal's scrollback."""
        with contextlib.suppress(OSError):  # the terminal has gone
            lines = self.transcript.last_lines(self.width, _LINES_LEFT_BEHIND + 1)
            if len(lines) > _LINES_LEFT_BEHIND:
                lines[0] = [(DIM, "… Resume the session to see the earlier lines.")]
            pieces = FormattedText([*text.fragments(lines), ("", "\n")])
            depth = self.app.color_depth
            print_formatted_text(self._output, pieces, self._style, color_depth=depth)
