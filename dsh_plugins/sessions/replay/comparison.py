"""Compares today's requests with recorded ones, but for the ids and the folder that must differ."""

import re
from collections.abc import Sequence
from itertools import islice

import attrs

from dsh_hookspecs.messages import Message
from dsh_hookspecs.models import Header, Request
from dsh_hookspecs.sessions import History
from dsh_plugins.kit.diffs import hunks
from dsh_plugins.sessions.requests import header_text, message_text

_MAX_LINES = 200


class Comparison:
    def __init__(self, recorded_folder: str, folder: str) -> None:
        self._folders = folder, recorded_folder
        self.ids: dict[str, str] = {}
        """The recorded id of each of today's messages. Pruned results quote them."""
        self._lineages: tuple[object, object] = None, None
        self._compared = 0

    def difference(self, header: Header, history: History, today: Request) -> str:
        """Return a unified diff of the recorded request and today's, or nothing if they match."""
        lineages = history.lineage, today.history.lineage
        start = self._compared if self._lineages == lineages else 0
        old, new = history.since(start), today.history.since(start)
        self.ids |= {now.id: then.id for then, now in zip(old, new, strict=False)}
        self._lineages, self._compared = lineages, len(history)
        if _text(header, old, False) == self._as_recorded(_text(today.header, new, False)):
            return ""
        before, after = _text(header, old, True), self._as_recorded(_text(today.header, new, True))
        lines = islice(hunks(before.split("\n"), after.split("\n")), _MAX_LINES)
        return "\n".join(["--- recorded", "+++ today", *lines])

    def _as_recorded(self, text: str) -> str:
        text = re.sub(r"\b[0-9a-f]{16}\b", lambda id: self.ids.get(id[0], id[0]), text)
        return text.replace(*self._folders)


def _text(header: Header, messages: Sequence[Message], with_sources: bool) -> str:
    """Show a request. The plugin behind each part is optional, as the model never sees it."""
    if not with_sources:
        header = header._replace(
            sections=tuple(s._replace(name="", source="") for s in header.sections),
            tools=tuple(tool._replace(source="") for tool in header.tools),
        )
        messages = [attrs.evolve(message, source="") for message in messages]
    return "\n".join([header_text(header), *map(message_text, messages)])
