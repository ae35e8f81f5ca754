"""Arranges the bottom of the terminal: panels or a dialog, the composer, and the status line."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition
from prompt_toolkit.layout import ConditionalContainer, Dimension, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.composer import Menu
from dsh_plugins.apps.terminal.dialog import Picker
from dsh_plugins.apps.terminal.text import ACCENT, DIM, Line

if TYPE_CHECKING:
    from dsh_plugins.apps.terminal.screen import Screen

_MENU_ROWS = 8
_DRAFT_ROWS = 12
_PLACEHOLDERS = {
    False: "Type a task · / for commands · @ for files",
    True: "Enter steers · Tab queues for the next turn",
}


def layout(screen: Screen, above: Callable[[], Iterable[Line]]) -> Layout:
    composer = screen.composer
    picking = Condition(lambda: composer.picking)
    secret = Condition(lambda: isinstance(composer.dialog, Picker) and composer.dialog.secret)
    empty = Condition(
        lambda: not (composer.draft.text or composer.dialog or screen.repainter.is_settling)
    )
    hidden = ConditionalProcessor(PasswordProcessor(), secret)
    placeholder = AfterInput(lambda: _PLACEHOLDERS[screen.working][: screen.width - 4], DIM)

    def field(control: BufferControl) -> Window:
        return Window(
            control,
            wrap_lines=True,
            dont_extend_height=True,
            height=lambda: Dimension(min=1, max=max(1, min(_DRAFT_ROWS, screen.height // 3))),
            get_line_prefix=lambda line, wrap: [("ansicyan", "  " if line or wrap else "> ")],
        )

    def rows(draw: Callable[[], Iterable[Line]]) -> Window:
        control = FormattedTextControl(lambda: list(text.fragments(draw())))
        return Window(control, dont_extend_height=True)

    draft = BufferControl(composer.draft, [ConditionalProcessor(placeholder, empty)])
    parts = [
        rows(above),
        ConditionalContainer(field(BufferControl(composer.field, [hidden])), picking),
        ConditionalContainer(field(draft), ~picking),
        rows(lambda: _below(screen)),
    ]
    return Layout(HSplit(parts), composer.draft)


def rows_above(screen: Screen) -> list[Line]:
    """Return the rows above the composer. They leave a row of the window to the scrollback."""
    if screen.repainter.is_settling:
        return []
    composer, width = screen.composer, screen.width
    draft_rows = sum(
        text.columns(line) // (width - 2) + 1 for line in composer.draft.document.lines
    )
    draft_rows = min(draft_rows, _DRAFT_ROWS, screen.height // 3)
    room = max(1, screen.height - draft_rows - len(_below(screen)) - 3)
    if dialog := composer.dialog:
        rows = dialog.draw(width, room - len(screen.waiting), has_draft=bool(composer.draft.text))
    else:
        rows = [text.fit(row, width) for row in screen.panels]
    rows += [text.fit(row, width) for row in screen.waiting]
    return [[], *rows[-room:], _rule(width)]


def _below(screen: Screen) -> list[Line]:
    if screen.repainter.is_settling:
        return []
    menu, width = screen.composer.menu, screen.width
    rows = _menu_rows(menu, width) if menu else screen.status
    return [_rule(width), *(text.fit(row, width) for row in rows)]


def _rule(width: int) -> Line:
    return [(DIM, "─" * (width - 1))]


def _menu_rows(menu: Menu, width: int) -> list[Line]:
    first = max(0, (menu.selected or 0) - _MENU_ROWS + 1)
    shown = list(enumerate(menu.options))[first : first + _MENU_ROWS]
    column = min(width // 2, max(len(option.label) for _, option in shown))
    rows = []
    for number, option in shown:
        style, mark = (ACCENT, "❯") if number == menu.selected else ("", " ")
        label, detail = text.one_line(option.label), text.one_line(option.detail)
        rows.append([(style, f"{mark} {label:<{column}}"), (DIM, f"  {detail}")])
    return rows
