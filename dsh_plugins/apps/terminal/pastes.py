"""Shows a long paste as a short placeholder, or each key press would lay it all out again."""

import re

_MAX_CHARS = 2000
_PLACEHOLDER = re.compile(r"\[paste \d+: [\d,]+ characters\]")


class Pastes:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def fold(self, text: str) -> str:
        if len(text) <= _MAX_CHARS:
            return text
        placeholder = f"[paste {len(self._texts) + 1}: {len(text):,} characters]"
        self._texts[placeholder] = text
        return placeholder

    def unfold(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self._texts.get(found[0], found[0]), text)
