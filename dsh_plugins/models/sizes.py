"""Counts a prompt's tokens: what the provider last reported, plus an estimate of the rest."""

from functools import lru_cache

from dsh_hookspecs import events
from dsh_hookspecs.messages import CallBlock, ImageBlock, Message, ResultBlock
from dsh_hookspecs.models import Header
from dsh_hookspecs.sessions import History, Session
from dsh_plugins.kit.folds import EventFold, HistoryFold

_IMAGE_TOKENS = 1600
_FRAME_TOKENS = 4
_RECOUNTS = (events.HeaderChanged.type, events.HistoryRestored.type, events.Rewound.type)
"""After these events, the provider's last count is that of another prompt."""


def text_tokens(text: str) -> int:
    """Estimate from the number of bytes, which suits Chinese as well as code."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // 4


def message_tokens(message: Message) -> int:
    tokens = _FRAME_TOKENS * (1 + len(message.content))
    for block in message.content:
        if isinstance(block, ImageBlock):
            tokens += _IMAGE_TOKENS
        elif isinstance(block, CallBlock):
            tokens += text_tokens(block.name + block.arguments)
        else:
            tokens += text_tokens(block.text)
        if isinstance(block, ResultBlock):
            tokens += _IMAGE_TOKENS * len(block.images)
    return tokens


@lru_cache(maxsize=16)
def header_tokens(header: Header) -> int:
    tools = (text_tokens(tool.name + tool.description + tool.parameters) for tool in header.tools)
    return text_tokens(header.system) + sum(tools)


class _Tally:
    def __init__(self) -> None:
        self.total = 0
        self.before: dict[str, int] = {}
        """By a reply's id, the estimate of the messages before it."""

    def add(self, message: Message) -> None:
        if message.role == "assistant":
            self.before[message.id] = self.total
        self.total += message_tokens(message)


class _Count:
    """The last prompt that a provider counted, for as long as the history only grows."""

    def __init__(self) -> None:
        self.reply_id, self.tokens = "", 0

    def update(self, event: events.Event) -> None:
        added = event.payload if event.type in events.SURFACE_EVENTS else None
        replaces = isinstance(added, events.MessageEvent) and added.replaces
        if replaces or event.type in _RECOUNTS:
            self.reply_id = ""
        elif (
            isinstance(added, events.AssistantMessage) and added.usage and added.usage.input_tokens
        ):
            self.reply_id, self.tokens = added.message.id, added.usage.input_tokens


class PromptSizes:
    def __init__(self) -> None:
        self._tallies = HistoryFold(_Tally, _Tally.add)
        self._counts = EventFold(_Count, _Count.update)

    def measure(self, session: Session, header: Header | None, history: History) -> tuple[int, int]:
        """Return the tokens that the provider has counted, and an estimate of the others."""
        tally, count = self._tallies(history), self._counts(session)
        counted = tally.before.get(count.reply_id) if history is session.history else None
        if counted is None or header != session.header:
            return 0, tally.total + (header_tokens(header) if header else 0)
        return count.tokens, tally.total - counted
