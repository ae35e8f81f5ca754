"""What the user is asked: a question that may come at any time, or a picker that they opened."""

import re
import time
from collections.abc import Sequence

import trio

from dsh_hookspecs.terminal import Option
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.fuzzy import best_matches
from dsh_plugins.apps.terminal.text import ACCENT, BOLD, DIM, Line
from dsh_plugins.apps.terminal.viewport import EMPTY

_SECONDS_TO_NOTICE = 0.5
_SECONDS_FOR_NEXT_LETTER = {True: 0.4, False: 1.0}
"""How long a letter must stay alone to be an answer, by whether the user focused the question."""
_MAX_ROWS = 10
_WORDS = {"yes": "y", "no": "n"}
_DRAFT_FIRST = "Send your draft first, or press Ctrl-S to set it aside."


class Dialog:
    def __init__(self, question: str, options: Sequence[Option] = (), selected: int = 0) -> None:
        self.question, self.options = question, options
        self.chosen: list[int] = []
        self.typed = ""
        """The answer in the user's own words. With no choice either, the user cancelled."""
        self.answered = trio.Event()
        self.ready = False
        """Whether keys can answer it. That never begins while the composer holds a draft."""
        self.subject = EMPTY
        """What it is about. That stays right above it, whatever else is printed meanwhile."""
        self.preview: Sequence[Line] = ()
        self._shown = list(range(len(options)))
        self._cursor = selected if selected in self._shown else 0

    @property
    def choice(self) -> int | None:
        return self.chosen[0] if self.chosen else None

    @property
    def selected(self) -> int | None:
        shown, cursor = self._shown, self._cursor  # the other thread may be changing them
        return shown[cursor] if cursor < len(shown) else None

    def move(self, by: int) -> None:
        self._cursor = (self._cursor + by) % max(1, len(self._shown))

    def accept(self, typed: str) -> bool:
        """Take the typed text or the selected option, and return whether that is an answer."""
        if not self.options:
            self.typed = typed.strip()
        elif self.selected is not None:
            self.chosen = [self.selected]
        return bool(self.chosen or self.typed)

    def draw(self, width: int, height: int, *, has_draft: bool) -> list[Line]:
        head = _paragraph(self.question, BOLD, width)
        advice = _DRAFT_FIRST if has_draft and not self.ready else self._hint()
        hint = _paragraph(advice, DIM, width)
        height -= len(head) + len(hint)
        has_preview = any(option.preview for option in self.options[:1])
        room = max(1, min(_MAX_ROWS, height // 2 if has_preview else height))
        first = max(0, self._cursor - room + 1)
        shown = self._shown[first : first + room]
        column = min(width // 2, max((len(self._label(number)) for number in shown), default=0))
        rows = self._rows(shown, column, width, height)
        if self.options and not rows:
            rows = [[(DIM, "  Nothing matches.")]]
        preview = self.preview[: max(0, height - len(rows) - 1)] if self._shown else ()
        rows += [[], *([(DIM, "  │ "), *row] for row in preview)] if preview else []
        return [*head, *(text.fit(row, width) for row in rows), *hint]

    def _rows(self, shown: list[int], column: int, width: int, height: int) -> list[Line]:
        """Give each option one row, in which its label and its detail are cut to fit."""
        rows = []
        for number in shown:
            detail = text.one_line(self.options[number].detail)
            room = max(width // 2 + 3, width - len(detail) - 2) if detail else width
            row = text.fit(self._marked(number, column if detail else 0), room)
            rows.append([*row, (DIM, f"  {detail}")] if detail else row)
        return rows

    def _marked(self, number: int, column: int = 0) -> Line:
        style, mark = (ACCENT, "❯ ") if self._is_marked(number) else ("", "  ")
        return [(style if self.ready else DIM, mark + self._label(number).ljust(column))]

    def _is_marked(self, number: int) -> bool:
        return number == self.selected

    def _label(self, number: int) -> str:
        return text.one_line(self.options[number].label)

    def _hint(self) -> str:
        raise NotImplementedError


class Picker(Dialog):
    """Has a field of its own, in which typing searches the options or, without any, answers."""

    secret = False

    def search(self, typed: str) -> None:
        texts = [f"{option.label} {option.detail}"[:1000] for option in self.options]
        self._cursor, self._shown = 0, best_matches(texts, typed, len(texts))

    def _hint(self) -> str:
        if not self.options:
            return "Enter accepts · Esc cancels"
        place = f"{min(self._cursor + 1, len(self._shown))}/{len(self._shown)}"
        return f"{place} · Type to search · Enter chooses · Esc cancels"


class Question(Dialog):
    """May appear while the user types without looking, so every letter goes into the composer.

    It takes the keys by itself only from a user who has not been typing. Otherwise the user must
    give it the focus. An option's letter then answers, unless more text follows: that was the
    start of a message. No option is selected at first, so a stray Enter answers nothing.
    """

    several = False

    def __init__(
        self,
        question: str,
        options: Sequence[Option] = (),
        selected: int = 0,
        *,
        lasting: Option | None = None,
    ) -> None:
        """The letter of `lasting` also needs Enter, since that option grants something for good."""
        super().__init__(question, options, selected)
        self._lasting = lasting
        self.focused = self.can_focus = self._has_selection = False
        self._shown_at: float | None = None
        self._typed_picks: list[int] = []

    @property
    def selected(self) -> int | None:
        return super().selected if self._has_selection else None

    def move(self, by: int) -> None:
        if self._has_selection:
            super().move(by)
        self.focused = self._has_selection = True

    def focus(self) -> None:
        self.ready = self.focused = True

    def release(self) -> None:
        """Give the keys back to the composer."""
        self.ready = self.focused = self.can_focus = self._has_selection = False
        self._typed_picks = []

    def unseen(self) -> None:
        """Start the wait again, since something else has covered the question."""
        self._shown_at = None
        self.release()

    def note_draft(self, before: str, draft: str) -> None:
        """Give up the keys when the draft can no longer be an answer."""
        if self.options:
            start, self._typed_picks = draft.lower(), self._picks(draft) if self.ready else []
            could_answer = self._typed_picks or any(word.startswith(start) for word in _WORDS)
            if not (could_answer and (len(draft) > len(before) or draft[:1].isdigit())):
                self.release()

    def tick(self, draft: str, typed_at: float, *, was_typing: bool) -> bool:
        """Let time pass, and return whether a lone letter has now answered."""
        now = time.monotonic()
        self._shown_at = self._shown_at or now
        self.can_focus = not draft and now > max(self._shown_at, typed_at) + _SECONDS_TO_NOTICE
        self.ready = self.ready or (self.can_focus and not was_typing)
        is_lone = now > typed_at + _SECONDS_FOR_NEXT_LETTER[self.focused]
        letters = [each.key for each in self.options if each.key and each is not self._lasting]
        return self.ready and is_lone and draft.lower() in letters and self.accept(draft)

    def accept(self, typed: str) -> bool:
        if not (typed and self.options):
            return super().accept(typed)
        self.chosen = self._picks(typed)
        return bool(self.chosen)

    def _picks(self, typed: str) -> list[int]:
        key = _WORDS.get(typed.lower(), typed.lower())
        if not re.fullmatch(r"(\d{1,3}[ ,]+)*\d{1,3}[ ,]*" if self.several else r"\d{1,3}", typed):
            return [n for n, option in enumerate(self.options) if key and option.key == key]
        picks = list(dict.fromkeys(int(number) - 1 for number in re.findall(r"\d+", typed)))
        return picks if all(0 <= pick < len(self.options) for pick in picks) else []

    def _rows(self, shown: list[int], column: int, width: int, height: int) -> list[Line]:
        """Wrap the options if there is room, since the user must read them to answer."""
        rows: list[Line] = []
        for number in shown:
            detail = text.one_line(self.options[number].detail)
            lines = [self._marked(number), *(text.lines(detail, DIM, "     ") if detail else ())]
            rows += [row for line in lines for row in text.wrap_indented(line, width - 1)]
        return rows if len(rows) <= height else super()._rows(shown, column, width, height)

    def _is_marked(self, number: int) -> bool:
        """Show at once what the typed letter or numbers are about to choose."""
        return number in self._typed_picks if self._typed_picks else number == self.selected

    def _label(self, number: int) -> str:
        option = self.options[number]
        key = f"{option.key}, Enter" if option is self._lasting else option.key
        return f"{number + 1}. {super()._label(number)}{f' ({key})' if key else ''}"

    def _hint(self) -> str:
        if not self.ready:
            return "You were typing. Press Tab to answer." if self.can_focus else "One moment…"
        if not self.options:
            how = "Type your answer"
        elif self.several:
            how = "Numbers such as 1,3, then Enter"
        elif any(option.key for option in self.options):
            how = "A letter, or ↓ and Enter"
        else:
            how = "A number or ↓, then Enter"
        return f"{how} · Esc cancels"


def _paragraph(words: str, style: str, width: int) -> list[Line]:
    return [part for row in text.lines(words, style) for part in text.wrap(row, width - 1)]
