"""Rejects what a user types, before the model sees it, if it holds a listed word or pattern."""

import re
import unicodedata
from collections.abc import Sequence

from dsh_plugins.kit import ConfigError, Message, Reject, hookimpl, plugin


@plugin
class SensitiveFilter:
    words: Sequence[str] = ()
    """Found anywhere in the text, whatever their case or width."""
    patterns: Sequence[str] = ()
    """Regular expressions."""

    def apply(self, ctx: object) -> None:
        self._words = [_folded(word) for word in self.words if word.strip()]
        try:
            self._patterns = [re.compile(pattern) for pattern in self.patterns if pattern]
        except re.error as error:
            raise ConfigError(
                f"no regular expression can be made of {error.pattern!r}: {error}."
            ) from None

    @hookimpl(tryfirst=True)
    async def agent_pre_step(self, messages: Sequence[Message]) -> Reject | None:
        if any(self._matches(message.text) for message in messages if message.source == "user"):
            # Without the word: a reason is logged and shown.
            return Reject("the message holds sensitive text, and was not sent.", code="SENSITIVE")
        return None

    def _matches(self, text: str) -> bool:
        folded = _folded(text) if self._words else ""
        has_word = any(word in folded for word in self._words)
        return has_word or any(pattern.search(text) for pattern in self._patterns)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
