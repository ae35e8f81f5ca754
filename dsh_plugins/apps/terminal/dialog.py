"""A question with numbered options, to which the user may also type an answer."""

import re
import time
from collections.abc import Sequence

import trio

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.text import ACCENT, DIM, Line

_TYPED_AHEAD_SECONDS = 0.5


class Dialog:
    def __init__(
        self,
        question: str,
        options: Sequence[str] = (),
        *,
        own_words: str = "",
        several: bool = False,
        secret: bool = False,
    ) -> None:
        """`own_words` says what typed text is taken for. Without it, typing searches."""
        self.question, self.options = question, options
        self.own_words, self.several, self.secret = own_words, several, secret
        self.chosen: list[int] = []
        self.typed = ""
        """Neither chosen nor typed means that the user backed out."""
        self.answered = trio.Event()
        self._shown = list(range(len(options)))
        self._cursor = 0
        self._opened_at = 0.0

    @property
    def choice(self) -> int | None:
        return self.chosen[0] if self.chosen else None

    def open(self) -> None:
        self._opened_at = time.monotonic()

    def move(self, by: int) -> None:
        self._cursor, self._opened_at = (self._cursor + by) % max(1, len(self._shown)), 0

    def search(self, typed: str) -> None:
        if not (self.own_words or typed.isdecimal()):
            self._shown = [n for n, o in enumerate(self.options) if typed.lower() in o.lower()]
            self._cursor = 0

    def accept(self, typed: str) -> bool:
        """Take the typed text or the selected option, and return whether that is an answer."""
        typed = self._as_number(typed.strip())
        picks = self._picks(typed)
        # An Enter that was meant for the composer must not approve what has just popped up.
        is_deliberate = time.monotonic() - self._opened_at > _TYPED_AHEAD_SECONDS
        if picks and all(0 <= pick < len(self.options) for pick in picks):
            self.chosen = picks
        elif typed and self.own_words:
            self.typed = typed
        elif self._shown and is_deliberate and not picks:
            self.chosen = [self._shown[self._cursor]]
        return bool(self.chosen or self.typed)

    def _picks(self, typed: str) -> list[int]:
        pattern = r"\d{1,5}([ ,]+\d{1,5})*" if self.several else r"\d{1,5}"
        numbers = re.findall(r"\d+", typed) if re.fullmatch(pattern, typed) else []
        return [int(number) - 1 for number in numbers]

    def _as_number(self, typed: str) -> str:
        """Turn an option's label into its number, so that a typed `yes` is not a refusal."""
        words, labels = typed.lower().rstrip(".!"), [option.lower() for option in self.options]
        words = {"y": "yes", "n": "no"}.get(words, words)
        is_word = words in labels and not words.isdecimal()
        return str(labels.index(words) + 1) if is_word else typed

    def draw(self, width: int, height: int) -> list[Line]:
        rows = text.lines(self.question, "bold")
        room = max(3, min(10, height))
        first = max(0, self._cursor - room + 1)
        for place, number in list(enumerate(self._shown))[first : first + room]:
            style, mark = (ACCENT, "❯") if place == self._cursor else ("", " ")
            label = " ".join(text.plain(self.options[number]).split())
            rows.append(text.fit([(style, f"{mark} {number + 1}. {label}")], width))
        ways = f"type {self.own_words or 'to search'}"
        if self.options:
            ways = f"{'numbers such as 1,3' if self.several else '↑↓ or a number'}, or {ways}"
        return [*rows, [(DIM, f"{ways}; then Enter. Esc backs out.")]]
