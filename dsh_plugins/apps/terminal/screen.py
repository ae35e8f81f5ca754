"""The bottom of the terminal, which prompt_toolkit draws in a thread. All else is scrollback.

The trio side only sets attributes and calls methods of `Screen`; keys come back on a channel.
"""

import asyncio
import contextlib
import io
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from pathlib import Path

import trio
from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, ThreadedCompleter
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.layout import ConditionalContainer, Dimension, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import ConditionalProcessor, PasswordProcessor
from prompt_toolkit.output import ColorDepth, create_output
from prompt_toolkit.renderer import print_formatted_text
from prompt_toolkit.styles import Style

from dsh_core.tasks import open_nursery
from dsh_plugins.apps.terminal import keys, markdown, text
from dsh_plugins.apps.terminal.dialog import Dialog
from dsh_plugins.apps.terminal.history import History
from dsh_plugins.apps.terminal.keys import Input
from dsh_plugins.apps.terminal.pastes import Pastes
from dsh_plugins.apps.terminal.text import ACCENT, DIM, Line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_PREVIEW_ROWS = 8
_STYLE = Style.from_dict(
    {
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "fg:default bg:default reverse",
        "completion-menu.meta.completion": "bg:default fg:default dim",
        "completion-menu.meta.completion.current": "bg:default fg:default dim",
    }
)


class Screen:
    def __init__(self, history: Path, completer: Completer, *, colour: bool) -> None:
        self.preview = ""
        """The unfinished part of a reply, or the last lines of a running command."""
        self.activity = ""
        self.working_since: float | None = None
        self.waiting: Sequence[Line] = ()
        self.status = ""
        self.dialog: Dialog | None = None
        self.redact: Callable[[str], str] = str
        """Applied to a line before it is stored in the history."""
        self._colour = colour
        self._send, self.inputs = trio.open_memory_channel[Input](math.inf)
        self._token = trio.lowlevel.current_trio_token()
        self._asking = trio.StrictFIFOLock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._unwritten: list[Callable[[], None]] = []
        self._is_empty = True
        self.pastes = Pastes()
        self._history = History(
            history, self.pastes, lambda line: self._token.run_sync_soon(self._keep, line)
        )
        self.composer = Buffer(
            history=self._history,
            completer=ThreadedCompleter(completer),
            complete_while_typing=True,
            tempfile_suffix=".md",
        )
        self.answer = Buffer(multiline=False)
        output = create_output()
        output.enable_cpr = False  # type: ignore[attr-defined]
        self.app: Application[None] = Application(
            Layout(self._layout(), self.composer),
            style=_STYLE,
            key_bindings=keys.bindings(self),
            output=output,
            color_depth=ColorDepth.ANSI_COLORS_ONLY if colour else ColorDepth.MONOCHROME,
            erase_when_done=True,
            min_redraw_interval=0.02,
            before_render=lambda _: self._write(),
        )
        self.app.ttimeoutlen, self.app.timeoutlen = 0.05, 0.1

    @property
    def width(self) -> int:
        return max(10, self.app.output.get_size().columns)

    # For the trio side

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Draw the screen during the block, and restore the terminal however that ends."""
        started = trio.Event()

        def ready() -> None:
            self._loop = asyncio.get_running_loop()
            self._token.run_sync_soon(started.set)

        def run() -> None:
            with contextlib.suppress(EOFError):  # the terminal has gone
                self.app.run(pre_run=ready, handle_sigint=False, set_exception_handler=False)
            self.tell(Input("leave"))

        async def animate() -> None:
            while True:
                width = self.width  # prompt_toolkit misses a resize in its first half second
                await trio.sleep(0.1)
                if self.working_since is not None or width != self.width:
                    self.refresh()

        stray = _CapturedOutput(self)
        try:
            async with open_nursery() as nursery:
                nursery.start_soon(trio.to_thread.run_sync, run)
                nursery.start_soon(animate)
                try:
                    await started.wait()
                    with contextlib.redirect_stdout(stray), contextlib.redirect_stderr(stray):
                        yield
                finally:
                    with trio.move_on_after(2, shield=True):
                        await started.wait()
                    self._in_thread(lambda: self.app.is_done or self.app.exit())
                    nursery.cancel_scope.cancel()
        finally:
            self._write()

    def refresh(self) -> None:
        self.app.invalidate()

    def show(self, rows: Iterable[Line], *, gap: bool = False) -> None:
        """Add lines to the scrollback, with `gap` after an empty line."""
        pieces = [("", self._gap(gap)), *text.joined(rows), ("", "\n")]
        output, depth = self.app.output, self.app.color_depth
        self._queue(
            lambda: print_formatted_text(output, FormattedText(pieces), _STYLE, color_depth=depth)
        )

    def show_markdown(self, source: str, *, gap: bool = True) -> None:
        drawn = markdown.render(source, self.width - 1, colour=self._colour)
        drawn = f"{self._gap(gap)}{drawn}\n"
        self._queue(lambda: self.app.output.write_raw(drawn))

    def restore(self, draft: str) -> None:
        """Put text back into the composer."""

        def insert() -> None:
            self.composer.insert_text(
                ("\n" if self.composer.text else "") + self.pastes.fold(draft)
            )

        self._in_thread(insert)

    async def ask(self, dialog: Dialog, before: Callable[[], object] = tuple) -> Dialog:
        """Wait until the user has answered. `before` runs when it is this dialog's turn."""

        def focus(buffer: Buffer) -> None:
            self.answer.reset()
            self.dialog = dialog if buffer is self.answer else None
            self.app.layout.focus(buffer)
            self.refresh()

        async with self._asking:
            before()
            dialog.open()
            self._in_thread(lambda: focus(self.answer))
            try:
                await dialog.answered.wait()
            finally:
                self._in_thread(lambda: focus(self.composer))
        return dialog

    def _gap(self, wanted: bool) -> str:
        is_first, self._is_empty = self._is_empty, False
        return "\n" if wanted and not is_first else ""

    # For the thread

    def tell(self, input: Input) -> None:
        self._token.run_sync_soon(self._send.send_nowait, input)

    def settle(self, dialog: Dialog) -> None:
        self.dialog = None
        self.app.layout.focus(self.composer)
        self._token.run_sync_soon(dialog.answered.set)

    def _keep(self, line: str) -> None:
        self._history.keep(self.redact(line))

    def _queue(self, write: Callable[[], None]) -> None:
        self._unwritten.append(write)
        self.refresh()

    def _write(self) -> None:
        """Write the scrollback just before a redraw, and so never while an editor is open."""
        if count := len(self._unwritten):
            if self.app.is_running:
                self.app.renderer.erase()
            for write in self._unwritten[:count]:
                write()
            del self._unwritten[:count]
            self.app.output.flush()

    def _in_thread(self, action: Callable[[], object]) -> None:
        if self._loop:
            with contextlib.suppress(RuntimeError):  # it has ended
                self._loop.call_soon_threadsafe(action, context=self.app.context)

    def _layout(self) -> HSplit:
        asking = Condition(lambda: self.dialog is not None)
        secret = Condition(lambda: bool(self.dialog and self.dialog.secret))
        hidden = ConditionalProcessor(PasswordProcessor(), secret)

        def field(control: BufferControl) -> Window:
            return Window(
                control,
                wrap_lines=True,
                dont_extend_height=True,
                height=Dimension(min=1, max=12),
                get_line_prefix=lambda line, wrap: [(ACCENT, "  " if line or wrap else "> ")],
            )

        def rows(draw: Callable[[], Iterable[Line]]) -> Window:
            control = FormattedTextControl(lambda: list(text.joined(draw())))
            return Window(control, wrap_lines=True, dont_extend_height=True)

        return HSplit(
            [
                rows(self._above),
                ConditionalContainer(field(BufferControl(self.answer, [hidden])), asking),
                ConditionalContainer(field(BufferControl(self.composer)), ~asking),
                CompletionsMenu(max_height=8),
                rows(lambda: [text.fit([(DIM, text.plain(self.status))], self.width)]),
            ]
        )

    def _above(self) -> list[Line]:
        width = self.width
        if dialog := self.dialog:
            return [[], *dialog.draw(width, self.app.output.get_size().rows - 6)]
        rows: list[Line] = [[]]
        if preview := self.preview:
            rows += [*text.lines(preview[-width * _PREVIEW_ROWS // 2 :])[-_PREVIEW_ROWS:], []]
        if (since := self.working_since) is not None:
            seconds = time.monotonic() - since
            spinner = (ACCENT, f"{_SPINNER[int(seconds * 10) % len(_SPINNER)]} ")
            hint = f" ({seconds:.0f} s · Esc interrupts, Enter steers, Tab queues)"
            rows.append(text.fit([spinner, ("", text.plain(self.activity)), (DIM, hint)], width))
        return rows + [text.fit(line, width) for line in self.waiting]


class _CapturedOutput(io.TextIOBase):
    """Takes what plugins print, which would otherwise land in the middle of the composer."""

    def __init__(self, screen: Screen) -> None:
        self._screen, self._line = screen, ""

    def write(self, data: str) -> int:
        whole, newline, self._line = (self._line + data).rpartition("\n")
        if newline:
            self._screen.show(text.lines(whole, DIM))
        return len(data)
