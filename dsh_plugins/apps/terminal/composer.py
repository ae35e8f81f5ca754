"""The state of the user's input: the draft, its completions, and the dialog that is open.

All of it belongs to the thread that draws the screen.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from dsh_hookspecs.terminal import Option
from dsh_plugins.apps.terminal.dialog import Dialog, Picker, Question
from dsh_plugins.apps.terminal.history import History
from dsh_plugins.apps.terminal.pastes import Pastes

_SECONDS_FOR_NEXT_DIALOG = 0.3
"""A draft that was set aside waits this long, so that a key meant for the next dialog misses it."""


class Menu(NamedTuple):
    """The completions for a draft. Each replaces the last `replaces` characters of `typed`."""

    typed: str
    replaces: int
    options: Sequence[Option]
    selected: int | None
    """The one that Enter takes. With None, Enter sends the draft as it is."""


class Draft(Buffer):
    @property
    def covered(self) -> str:
        """What was being typed, while Up shows an earlier message in its place."""
        lines = self._working_lines
        return lines[-1] if self.working_index < len(lines) - 1 else ""


class Composer:
    def __init__(
        self,
        history: History,
        pastes: Pastes,
        on_change: Callable[[], None],
        in_trio: Callable[[Callable[[], None]], None],
    ) -> None:
        self.pastes, self._on_change, self._in_trio = pastes, on_change, in_trio
        self.draft = Draft(history=history, on_text_changed=self._changed)
        self.field = Buffer(multiline=False, on_text_changed=self._search)
        """What is typed into a picker."""
        self.dialog: Dialog | None = None
        self.typed_at = self._closed_at = 0.0
        self.was_typing = False
        """Whether the draft has changed since the user last began a turn or answered a question."""
        self.to_complete = ""
        """The draft up to the cursor, if it was typed and not recalled from the history."""
        self.offered: Menu | None = None
        self._previous = self._set_aside = ""

    @property
    def picking(self) -> bool:
        return isinstance(self.dialog, Picker) and self.dialog.ready

    @property
    def question(self) -> Question | None:
        return self.dialog if isinstance(self.dialog, Question) else None

    @property
    def menu(self) -> Menu | None:
        menu, typed = self.offered, self.draft.document.text_before_cursor
        is_current = menu and menu.typed == typed == self.to_complete
        return menu if is_current and not (self.dialog and self.dialog.ready) else None

    @property
    def unsent(self) -> list[str]:
        """Each text that was typed and is still held here, whether or not it is in view."""
        texts = self._set_aside, self.draft.covered, self.draft.text
        return [self.pastes.unfold(text) for text in texts if text.strip()]

    def complete(self, menu: Menu) -> None:
        label = menu.options[menu.selected or 0].label
        self.draft.delete_before_cursor(menu.replaces)
        self.draft.insert_text(label if label.endswith("/") else f"{label} ")

    def restore(self, text: str) -> None:
        """Put text back before the draft, so that a sentence that is being typed stays whole."""
        if self.question:
            self.question.release()
        old = self.draft.document
        text += "\n" if old.text else ""
        self.draft.document = Document(text + old.text, len(text) + old.cursor_position)
        self.to_complete = ""

    def insert(self, text: str) -> None:
        """Insert text that was not typed, and so cannot choose one of a question's options."""
        if self.question and self.question.options:
            self.question.release()
        # Logs and Markdown may begin with `!`, and each line would run outside the sandbox.
        is_first = not self.draft.document.text_before_cursor.strip("\n")
        if is_first and text.lstrip("\n").startswith("!"):
            text = f" {text}"
        self.draft.insert_text(self.pastes.fold(text))
        self.to_complete = ""

    async def remember(self, message: str) -> None:
        async for _ in self.draft.history.load():  # a later first load would drop the message
            pass
        self.draft.history.append_string(self.pastes.fold(message))
        self.draft.reset(self.draft.document)  # the draft takes the history anew when it is drawn
        get_app().invalidate()

    def set_aside(self) -> None:
        """Empty the draft until no dialog is open any more, and give the dialog the keys."""
        self._set_aside = "\n".join(self.unsent)
        self._clear()
        if self.question:
            self.question.focus()

    def take(self) -> str:
        """Empty the draft, keep it in the history, and return it with its pastes."""
        text = self.pastes.unfold(self.draft.text).strip("\n")
        if self.draft.covered.strip():
            self.draft.history.append_string(self.draft.covered)
        if text.strip():
            self.draft.append_to_history()
        self._clear()
        return text

    def open(self, dialog: Dialog) -> None:
        self.field.reset()
        self.dialog = dialog
        self.tick()

    def close(self, dialog: Dialog) -> None:
        """Remove a dialog that was answered, cancelled or withdrawn."""
        if dialog is not self.dialog:
            return
        self.dialog = None
        self.field.reset()
        if isinstance(dialog, Question) and (dialog.chosen or dialog.typed):
            self._clear()
            self.was_typing = False
        self._closed_at = time.monotonic()
        self._in_trio(dialog.answered.set)

    def tick(self) -> bool:
        """Apply the passing of time to the dialog, and return whether anything has changed."""
        if (dialog := self.dialog) is None:
            is_due = time.monotonic() > self._closed_at + _SECONDS_FOR_NEXT_DIALOG
            if text := self._set_aside if is_due else "":
                self._set_aside = ""
                self.restore(self.pastes.fold(text))
            return bool(text)
        if not isinstance(dialog, Question):
            was_ready, dialog.ready = dialog.ready, dialog.ready or not self.draft.text
            return dialog.ready != was_ready
        before = dialog.ready, dialog.can_focus
        if dialog.tick(self.draft.text, self.typed_at, was_typing=self.was_typing):
            self.close(dialog)
        return dialog is not self.dialog or before != (dialog.ready, dialog.can_focus)

    def _clear(self) -> None:
        self.draft.reset()
        self._previous, self.typed_at = "", time.monotonic()

    def _changed(self, draft: Buffer) -> None:
        if self.question:
            self.question.note_draft(self._previous, draft.text)
        self._previous, self.typed_at, self.was_typing = draft.text, time.monotonic(), True
        self.to_complete = draft.document.text_before_cursor
        self._on_change()

    def _search(self, field: Buffer) -> None:
        if isinstance(self.dialog, Picker):
            self.dialog.search(field.text)
            self._on_change()
