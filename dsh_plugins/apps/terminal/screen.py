"""The bottom of the terminal, which prompt_toolkit draws in a thread. All else is scrollback.

The trio side only sets attributes and calls methods of `Screen`; keys come back on a channel.
"""

import asyncio
import contextlib
import math
import os
import signal
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from pathlib import Path
from typing import cast

import trio
from prompt_toolkit import Application
from prompt_toolkit.application import in_terminal
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.key_binding import DynamicKeyBindings, KeyBindings, merge_key_bindings
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.renderer import print_formatted_text
from prompt_toolkit.styles import Style

from dsh_core.tasks import Signal, open_nursery
from dsh_core.wording import describe
from dsh_plugins.apps.terminal import keys, layout, text
from dsh_plugins.apps.terminal.captured_output import CapturedOutput
from dsh_plugins.apps.terminal.composer import Composer, Menu
from dsh_plugins.apps.terminal.dialog import Dialog, Question
from dsh_plugins.apps.terminal.history import History
from dsh_plugins.apps.terminal.job_control import JobControl
from dsh_plugins.apps.terminal.keys import Input
from dsh_plugins.apps.terminal.pastes import Pastes
from dsh_plugins.apps.terminal.repainting import Output, Repainter
from dsh_plugins.apps.terminal.text import BAD, Line

_TICK_SECONDS = 0.1
_THREAD_SWITCH_SECONDS = 0.001
"""A key passes Python's lock between the threads several times, and by default each takes 5 ms."""
_STYLE = Style([])


class Screen:
    def __init__(self, history: Path, *, colour: bool, reflows: bool) -> None:
        self.panels: Sequence[Line] = ()
        self.waiting: Sequence[Line] = ()
        self.status: Sequence[Line] = ()
        self.working = False
        self.is_covered = False
        """Whether an editor, the pager or the shell has the terminal."""
        self.redact: Callable[[str], str] = str
        """Applied to a line before it is stored in the history."""
        self.changes = Signal()
        """Notified when the draft or a dialog's selection changes."""
        self._send, self.inputs = trio.open_memory_channel[Input](math.inf)
        self._token = trio.lowlevel.current_trio_token()
        self._asking, self._paging = trio.StrictFIFOLock(), trio.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._unwritten = deque[list[Line]]()
        self._above: list[Line] = []
        self._is_empty = True
        self._added_keys = KeyBindings()
        pastes = Pastes()
        self.history = History(
            history, pastes, lambda line: self._token.run_sync_soon(self._keep, line)
        )
        self.composer = Composer(self.history, pastes, self.note_change, self._answered)
        output = Output.from_pty(sys.stdout, term=os.environ.get("TERM"), enable_bell=False)
        self._output = cast(Output, output)
        output.enable_cpr = False
        self.app: Application[None] = Application(
            key_bindings=merge_key_bindings(
                [keys.bindings(self), DynamicKeyBindings(lambda: self._added_keys)]
            ),
            layout=layout.layout(self, lambda: self._above),
            output=output,
            color_depth=ColorDepth.ANSI_COLORS_ONLY if colour else ColorDepth.MONOCHROME,
            erase_when_done=True,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
            before_render=lambda _: self._before_render(),
            after_render=lambda _: self._after_render(),
        )
        self.app.ttimeoutlen, self.app.timeoutlen = 0.05, 0.1
        self.app.key_processor.after_key_press += lambda _: self._pass_keys_on()
        self.repainter = Repainter(self.app, reflows=reflows)
        self._job_control = JobControl(self)

    @property
    def width(self) -> int:
        return max(10, self.app.output.get_size().columns)

    @property
    def height(self) -> int:
        return max(5, self.app.output.get_size().rows)

    # For the trio side

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Draw the screen during the block, and restore the terminal however that ends."""
        started = trio.Event()

        def ready() -> None:
            self._loop = asyncio.get_running_loop()
            self.app.create_background_task(self._tick())
            self._token.run_sync_soon(started.set)

        def run() -> None:
            if os.environ.get("TMUX"):
                self._output.go_to_last_row()
            with contextlib.suppress(EOFError):  # the terminal has gone
                self.app.run(pre_run=ready, handle_sigint=False, set_exception_handler=False)
            self.tell(Input("leave"))

        stray, interval = CapturedOutput(self.show), sys.getswitchinterval()
        sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
        try:
            async with open_nursery() as nursery:
                nursery.start_soon(trio.to_thread.run_sync, run)
                nursery.start_soon(self._job_control.follow_continues)
                nursery.start_soon(self._follow_resizes)
                try:
                    await started.wait()
                    with contextlib.redirect_stdout(stray), contextlib.redirect_stderr(stray):
                        yield
                finally:
                    with trio.move_on_after(2, shield=True):
                        await started.wait()
                    self.in_thread(lambda: self.app.is_done or self.app.exit())
                    nursery.cancel_scope.cancel()
        finally:
            sys.setswitchinterval(interval)
            self._print(self._take_unwritten())

    def refresh(self) -> None:
        self.app.invalidate()

    def show(self, rows: Iterable[Line], *, gap: bool = False) -> None:
        """Add lines to the scrollback, with `gap` after an empty line."""
        is_first, self._is_empty = self._is_empty, False
        self._unwritten.append([[], *rows] if gap and not is_first else [*rows])
        self.refresh()

    def say(self, message: str, style: str) -> None:
        self.show(text.paragraphs(message, style, self.width), gap=True)

    def send_sequence(self, sequence: str) -> None:
        """Write a control sequence that draws nothing, even while the pager is open."""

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
        self.in_thread(lambda: self.composer.draft.insert_text(self.composer.pastes.fold(words)))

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
            self.in_thread(lambda: self.composer.open(dialog))
            nursery.start_soon(self._follow_selection, dialog)
            try:
                await dialog.answered.wait()
            finally:
                self.in_thread(lambda: self.composer.close(dialog))
                nursery.cancel_scope.cancel()
        return dialog

    async def page(self, title: str, rows: Sequence[Line], *, from_end: bool = False) -> None:
        """Cover the screen with the pager, until the user closes it."""
        from dsh_plugins.apps.terminal.pager import Pager

        closed = trio.Event()
        pager = Pager(self, title, rows, from_end=from_end)

        async def run() -> None:
            try:
                async with in_terminal():
                    self.is_covered = True
                    await pager.run()
            finally:
                self.is_covered = False
                self._token.run_sync_soon(closed.set)

        async with self._paging:
            self.in_thread(lambda: self.app.create_background_task(run()))
            try:
                await closed.wait()
            finally:
                self.in_thread(pager.close)
                with trio.move_on_after(1, shield=True):
                    await closed.wait()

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
                self.refresh()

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

    # For the thread

    def tell(self, input: Input) -> None:
        self._token.run_sync_soon(self._send.send_nowait, input)

    def note_change(self) -> None:
        self._token.run_sync_soon(self.changes.notify)

    def suspend(self) -> None:
        self._job_control.suspend()

    def _answered(self, dialog: Dialog) -> None:
        self._token.run_sync_soon(dialog.answered.set)

    async def _tick(self) -> None:
        self._job_control.remember_mode()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if self.is_covered:
                if isinstance(self.composer.dialog, Question):
                    self.composer.dialog.unseen()
            elif self.composer.tick() or self.repainter.wants_redraw:
                self._pass_keys_on()
                self.refresh()

    def _pass_keys_on(self) -> None:
        composer = self.composer
        if not isinstance(composer.dialog, Question):
            composer.tick()
        wanted = composer.field if composer.picking else composer.draft
        if self.app.layout.current_buffer is not wanted:
            self.app.layout.focus(wanted)

    def _before_render(self) -> None:
        """Write the scrollback just before a redraw, and so never while an editor is open."""
        self._output.frame_size = self._output.get_size()
        self.repainter.follow_size()
        self._above = layout.rows_above(self)
        rows = self._take_unwritten()
        self.repainter.begin(self._above, erase=bool(rows))
        self._print(rows)

    def _after_render(self) -> None:
        self._output.frame_size = None
        self.repainter.finish()

    def _take_unwritten(self) -> list[Line]:
        return [row for _ in range(len(self._unwritten)) for row in self._unwritten.popleft()]

    def _print(self, rows: Sequence[Line]) -> None:
        if rows:
            pieces = FormattedText([*text.fragments(rows), ("", "\n")])
            print_formatted_text(self.app.output, pieces, _STYLE, color_depth=self.app.color_depth)
