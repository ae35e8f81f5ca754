"""What the keys do. Plugins add more through the `terminal` service."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from prompt_toolkit.filters import Condition
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from dsh_plugins.kit import ConfigError

if TYPE_CHECKING:
    from dsh_plugins.apps.terminal.screen import Screen

HELP = {
    "Enter": "Send, or steer while the agent works",
    "Tab": "Complete, or queue for the next turn",
    "Ctrl-J": "New line; also Alt-Enter or \\ Enter",
    "Esc": "Interrupt",
    "Up, Down": "Recall an earlier or a waiting message",
    "PgUp, PgDn": "Scroll; so does the mouse wheel",
    "Ctrl-G": "Edit the message in $EDITOR",
    "@": "Attach a file",
    "!": "Run a command; !! keeps it from the model",
    "Ctrl-C": "Clear the message; Up brings it back",
    "Ctrl-Z": "Suspend",
    "Ctrl-D": "Leave",
}
_DOUBLE_ESCAPE = "escape escape"
_DOUBLE_ESCAPE_SECONDS = 0.8
_SECONDS_TO_CONFIRM_LEAVING = 3
_SHIFT_ENTER = ("\x1b[13;2u", "\x1b[27;2;13~")
"""The two ways in which terminals report it, if they tell it from Enter at all."""


class Input(NamedTuple):
    kind: Literal["send", "queue", "key", "copy", "take back", "interrupt", "leave"]
    text: str = ""


def name_of(keys: str) -> str:
    """Spell keys as users know them: `c-t` is Ctrl-T."""
    if keys == _DOUBLE_ESCAPE:
        return "Esc Esc"
    return keys.replace("escape ", "alt-").replace("c-", "ctrl-").replace("s-", "shift-").title()


def check_name(keys: str) -> None:
    """Refuse keys that prompt_toolkit does not know, while the plugin that binds them loads."""
    try:
        KeyBindings().add(*keys.split() or [""])
    except ValueError as error:
        examples = "Write them as in `c-t`, `f2`, `s-tab` or `escape t`."
        raise ConfigError(f"the terminal does not know the keys {keys!r}. {examples}") from error


def bindings(screen: Screen) -> KeyBindings:
    ANSI_SEQUENCES.update(dict.fromkeys(_SHIFT_ENTER, Keys.ControlJ))
    keys = KeyBindings()
    _bind_composer(keys, screen)
    _bind_stopping(keys, screen)
    _bind_scrolling(keys, screen)
    _bind_menu(keys, screen)
    _bind_dialog(keys, screen)  # of two bindings that apply, the later one wins
    return keys


def window_bindings(screen: Screen) -> KeyBindings:
    """Bind the keys that work in the pager too."""
    keys = KeyBindings()
    keys.add("c-z")(lambda event: screen.job_control.suspend())
    keys.add("c-l")(lambda event: screen.repaint())
    return keys


def added_bindings(screen: Screen, names: Iterable[str]) -> KeyBindings:
    """Pass the keys that plugins have bound on to the trio side."""
    keys, free = KeyBindings(), Condition(lambda: not screen.composer.picking)

    def bind(name: str) -> None:
        keys.add(*name.split(), filter=free)(lambda event: screen.tell(Input("key", name)))

    for name in names:
        if name != _DOUBLE_ESCAPE:  # the first Esc must interrupt without waiting for a second
            bind(name)
    return keys


def _submit(screen: Screen, kind: Literal["send", "queue"]) -> None:
    composer = screen.composer
    screen.transcript.top = None
    if composer.question:
        composer.question.release()
    if (text := composer.take()).strip():
        composer.was_typing = screen.working  # a message that begins a turn does not count
        screen.tell(Input(kind, text))


def _bind_composer(keys: KeyBindings, screen: Screen) -> None:
    composer, draft = screen.composer, screen.composer.draft
    composing = Condition(lambda: not composer.picking)

    @keys.add("enter", filter=composing)
    def send(event: KeyPressEvent) -> None:
        if draft.document.char_before_cursor == "\\" and draft.cursor_position:
            draft.delete_before_cursor()
            draft.insert_text("\n")
        else:
            _submit(screen, "send")

    @keys.add("tab")
    def queue(event: KeyPressEvent) -> None:
        if (question := composer.question) and question.can_focus and not draft.text:
            question.focus()
        elif screen.working and composing():
            _submit(screen, "queue")

    @keys.add(Keys.BracketedPaste, filter=composing)
    def paste(event: KeyPressEvent) -> None:
        composer.insert(event.data.replace("\r\n", "\n").replace("\r", "\n"))

    @keys.add("c-j", filter=composing)
    @keys.add("escape", "enter", filter=composing)
    def new_line(event: KeyPressEvent) -> None:
        draft.insert_text("\n")

    @keys.add("up", filter=composing)
    @keys.add("down", filter=composing)
    def recall(event: KeyPressEvent) -> None:
        (draft.auto_up if event.key_sequence[0].key == "up" else draft.auto_down)()
        composer.to_complete = ""  # or a menu would take the next arrow

    @keys.add("up", filter=Condition(lambda: screen.can_take_back))
    def take_back(event: KeyPressEvent) -> None:
        screen.tell(Input("take back"))

    keys.add("c-g", filter=composing)(lambda event: screen.job_control.edit_draft())

    @keys.add("c-s")
    def set_aside(event: KeyPressEvent) -> None:
        if composer.dialog and not composer.dialog.ready:
            composer.set_aside()


def _bind_stopping(keys: KeyBindings, screen: Screen) -> None:
    composer, draft = screen.composer, screen.composer.draft
    idle_escape_at = leave_until = 0.0

    @keys.add("escape")
    def interrupt(event: KeyPressEvent) -> None:
        nonlocal idle_escape_at
        is_idle, now = not (screen.working or draft.text), time.monotonic()
        is_second = is_idle and now < idle_escape_at + _DOUBLE_ESCAPE_SECONDS
        idle_escape_at = now if is_idle and not is_second else 0.0
        screen.tell(Input("key", _DOUBLE_ESCAPE) if is_second else Input("interrupt"))

    @keys.add("c-c")
    def clear_or_stop(event: KeyPressEvent) -> None:
        nonlocal leave_until
        if draft.text:
            composer.take()
        elif screen.working:
            screen.tell(Input("interrupt"))
        elif event.is_repeat and time.monotonic() < leave_until:
            screen.tell(Input("leave"))
        else:  # one press too many, or one that was meant to copy, must not end the jobs
            leave_until = time.monotonic() + _SECONDS_TO_CONFIRM_LEAVING
            screen.remark = "Press Ctrl-C again to leave."

    keys.add("c-d", filter=Condition(lambda: not draft.text))(lambda _: screen.tell(Input("leave")))


def _bind_scrolling(keys: KeyBindings, screen: Screen) -> None:
    transcript = screen.transcript
    keys.add("pageup")(lambda event: transcript.scroll(-max(1, transcript.height - 1)))
    keys.add("pagedown")(lambda event: transcript.scroll(max(1, transcript.height - 1)))

    @keys.add("end", filter=Condition(lambda: transcript.top is not None))
    def follow_the_end(event: KeyPressEvent) -> None:
        transcript.top = None


def _bind_menu(keys: KeyBindings, screen: Screen) -> None:
    composer = screen.composer
    offering = Condition(lambda: composer.menu is not None)
    selecting = Condition(lambda: bool(composer.menu and composer.menu.selected is not None))

    @keys.add("up", filter=offering)
    @keys.add("down", filter=offering)
    def move(event: KeyPressEvent) -> None:
        if menu := composer.menu:
            step = -1 if event.key_sequence[0].key == "up" else 1
            place = min(step, 0) if menu.selected is None else menu.selected + step
            composer.offered = menu._replace(selected=place % len(menu.options))

    @keys.add("tab", filter=offering)
    @keys.add("enter", filter=selecting)
    def complete(event: KeyPressEvent) -> None:
        if menu := composer.menu:
            composer.complete(menu)
            is_command = menu.typed.startswith("/") and menu.replaces == len(menu.typed)
            if is_command and event.key_sequence[0].key != Keys.Tab:
                _submit(screen, "send")

    @keys.add("escape", filter=offering)
    def dismiss(event: KeyPressEvent) -> None:
        composer.to_complete = ""


def _bind_dialog(keys: KeyBindings, screen: Screen) -> None:
    composer = screen.composer
    ready = Condition(lambda: bool(composer.dialog and composer.dialog.ready))
    choosing = Condition(lambda: bool(composer.dialog and composer.dialog.options))
    picking = Condition(lambda: composer.picking)
    no_draft = Condition(lambda: bool(composer.dialog) and not composer.draft.text)
    focused = picking | Condition(lambda: bool(composer.question and composer.question.focused))
    # Until a question has the focus, Up recalls a message. Page keys scroll through its subject.
    steps = {
        "up": (-1, focused),
        "c-p": (-1, focused),
        "down": (1, ready),
        "c-n": (1, ready),
        "pageup": (-10, picking),
        "pagedown": (10, picking),
    }

    def move(event: KeyPressEvent) -> None:
        if composer.dialog:
            composer.dialog.move(steps[event.key_sequence[0].key][0])
            screen.note_change()

    for key, (_, applies) in steps.items():
        keys.add(key, filter=choosing & applies)(move)

    @keys.add("enter", filter=ready)
    def accept(event: KeyPressEvent) -> None:
        typed = composer.pastes.unfold(event.current_buffer.text)
        if (dialog := composer.dialog) and dialog.accept(typed):
            composer.close(dialog)
        elif typed and not composer.picking:
            _submit(screen, "send")

    @keys.add("escape", filter=ready | no_draft)
    @keys.add("c-c", filter=ready | no_draft)
    @keys.add("c-d", filter=no_draft)
    def cancel(event: KeyPressEvent) -> None:
        if composer.dialog:
            composer.close(composer.dialog)
