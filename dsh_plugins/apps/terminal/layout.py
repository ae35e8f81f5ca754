"""Arranges the window: the transcript, panels or a dialog, the composer, and the status line."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition
from prompt_toolkit.layout import ConditionalContainer, Dimension, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.canvas import Canvas, WholeWindow
from dsh_plugins.apps.terminal.composer import Menu
from dsh_plugins.apps.terminal.dialog import Picker
from dsh_plugins.apps.terminal.keys import Input
from dsh_plugins.apps.terminal.mouse import Mouse
from dsh_plugins.apps.terminal.text import ACCENT, DIM, Line

if TYPE_CHECKING:
    from dsh_plugins.apps.terminal.screen import Screen

_MENU_ROWS = 8
_DRAFT_ROWS = 12
_MORE_BELOW = "↓ There is more below · PgDn or End"


def move_focus(screen: Screen) -> None:
    """Give the keys to the pager, a picker or the draft, whichever is in front."""
    layout, composer = screen.app.layout, screen.composer
    wanted = composer.field if composer.picking else composer.draft
    if screen.pager:
        layout.focus(list(layout.find_all_windows())[-1])
    elif layout.current_buffer is not wanted:
        layout.focus(wanted)


def arrange(screen: Screen) -> Layout:
    composer = screen.composer
    picking = Condition(lambda: composer.picking)
    secret = Condition(lambda: isinstance(composer.dialog, Picker) and composer.dialog.secret)
    paging = Condition(lambda: screen.pager is not None)
    empty = Condition(lambda: not (composer.draft.text or composer.dialog))
    hidden = ConditionalProcessor(PasswordProcessor(), secret)
    placeholder = AfterInput(lambda: _placeholder(screen)[: screen.width - 3], f"class:{DIM}")

    def field(control: BufferControl) -> Window:
        return Window(
            control,
            wrap_lines=True,
            dont_extend_height=True,
            height=lambda: Dimension(min=1, max=max(1, min(_DRAFT_ROWS, screen.height // 3))),
            get_line_prefix=lambda line, wrap: [
                (f"class:{ACCENT}", "  " if line or wrap else "> ")
            ],
        )

    below = FormattedTextControl(lambda: list(text.fragments(_below(screen))), show_cursor=False)
    draft = BufferControl(composer.draft, [ConditionalProcessor(placeholder, empty)])
    parts = [
        Canvas(partial(_above, screen)),
        ConditionalContainer(field(BufferControl(composer.field, [hidden])), picking & ~paging),
        ConditionalContainer(field(draft), ~picking & ~paging),
        Window(below, dont_extend_height=True),
    ]
    mouse = Mouse(
        lambda: screen.pager.viewport if screen.pager else screen.transcript,
        lambda selected: screen.tell(Input("copy", selected)),
    )
    return Layout(WholeWindow(parts, mouse.handle), composer.draft)


def _placeholder(screen: Screen) -> str:
    if screen.can_take_back:
        return "Enter steers · Tab queues · Up edits what is waiting"
    if screen.working:
        return "Enter steers · Tab queues for the next turn"
    return "Type a task · / for commands · @ for files"


def _above(screen: Screen, width: int, height: int) -> list[Line]:
    """Fill the window above the composer. The transcript gets the rows that the rest leaves."""
    if screen.pager:
        return screen.pager.draw(width, height)
    dialog, transcript = screen.composer.dialog, screen.transcript
    bottom = [*(text.fit(row, width) for row in screen.waiting[: height // 3]), _rule(width)]
    room = max(1, height - len(bottom) - 1)
    if dialog:
        live = dialog.draw(width, room, has_draft=bool(screen.composer.draft.text))
    else:
        live = [text.fit(row, width) for row in screen.panels]
    live = live[-room:]
    if isinstance(dialog, Picker):  # next to its field, while a question stays by its subject
        live, bottom = [], live + bottom
    rows = transcript.draw(width, max(0, height - len(live) - len(bottom) - 1))
    rows += [text.fit([(ACCENT, _MORE_BELOW)], width) if transcript.top else [], *live]
    rows += [[]] * (height - len(rows) - len(bottom))
    return (rows + bottom)[-height:]


def _below(screen: Screen) -> list[Line]:
    menu, width = screen.composer.menu, screen.width
    if screen.pager:
        waiting = "A question is waiting · " if screen.composer.dialog else ""
        footer = screen.remark or waiting + screen.pager.footer()
        return [text.fit([("reverse", f" {footer} ")], width)]
    rows = _menu_rows(menu, width, screen.height // 3) if menu else screen.status
    remark = screen.remark
    if menu and len(rows) < len(menu.options):
        remark = f"{(menu.selected or 0) + 1}/{len(menu.options)}"
    rule = [(DIM, "── "), (ACCENT, f"{remark} ")] if remark else []
    rule += _rule(width - text.width_of(rule))
    return [text.fit(row, width) for row in (rule, *rows)]


def _rule(width: int) -> Line:
    return [(DIM, "─" * (width - 1))]


def _menu_rows(menu: Menu, width: int, height: int) -> list[Line]:
    count = min(_MENU_ROWS, height)
    first = max(0, (menu.selected or 0) - count + 1)
    shown = list(enumerate(menu.options))[first : first + count]
    column = min(width // 2, max(len(option.label) for _, option in shown))
    rows = []
    for number, option in shown:
        style, mark = (ACCENT, "❯") if number == menu.selected else ("", " ")
        label, detail = text.one_line(option.label), text.one_line(option.detail)
        rows.append([(style, f"{mark} {label:<{column}}"), (DIM, f"  {detail}")])
    return rows
