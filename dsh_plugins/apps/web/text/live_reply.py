"""Renders a streaming reply in parts. Rendering all of it for each word takes quadratic time."""

from dsh_plugins.apps.web.text.markup import block_starts, markdown

_TAIL_CHARS = 2000
_LONG_BLOCK_CHARS = 8000


class LiveReply:
    def __init__(self) -> None:
        self._begin()

    def _begin(self) -> None:
        self.settled = ""
        """The HTML of the blocks that more text cannot change."""
        self.tail = ""
        self._drawn, self._settled_chars = "", 0

    def update(self, text: str) -> None:
        if not text.startswith(self._drawn):
            self._begin()
        rest = text[self._settled_chars :]
        # One long block, such as a listing, is drawn in ever larger steps.
        if len(text) - len(self._drawn) <= max(0, len(rest) - _LONG_BLOCK_CHARS) // 20:
            return
        if len(rest) > _TAIL_CHARS and len(starts := block_starts(rest)) > 2:
            end = starts[-2]  # the last block may yet turn out to be part of the one before
            self.settled += markdown(rest[:end])
            self._settled_chars += end
        self._drawn, self.tail = text, markdown(text[self._settled_chars :])
