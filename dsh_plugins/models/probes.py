"""Finds the part of a request that a provider refuses, by sending smaller requests."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import Block, CallBlock, Message, ResultBlock, TextBlock
from dsh_hookspecs.models import Header, Llm, Request, ToolSchema
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit.history import Messages
from dsh_plugins.kit.reactions import calls_for

T = TypeVar("T")
BARE_PROMPT = "This is a test of the connection. Reply with OK."
_REPLY_TOKENS = 16


class Probes:
    """Sends test requests. Raises ModelError if one fails for a reason other than its content."""

    def __init__(self, llm: Llm, session: Session, header: Header) -> None:
        self._llm, self._session, self._header = llm, session, header
        self._history = list(session.history)

    async def refuses_header(self, tools: Sequence[ToolSchema]) -> bool:
        """Say whether the settings, system prompt and these tools are refused with no history."""
        header = self._header._replace(tools=tuple(tools))
        return await self._refuses(header, [Message.user(BARE_PROMPT, "probe")])

    async def refused_tool(self) -> ToolSchema | None:
        """Return a tool that is refused on its own, where the others are not all refused too."""
        tools = self._header.tools
        if len(tools) < 2 or await self.refuses_header(tools[:1]):
            return None
        return await _narrowed(tools[1:], 0, self.refuses_header)

    async def refused_message(self) -> Message | None:
        """Return a message that is refused on its own. The newest step is tried first."""
        history = self._history
        if await self._refuses_only(()):
            return None
        replies = (index for index, message in enumerate(history) if message.role == "assistant")
        return await _narrowed(history, max(replies, default=0), self._refuses_only)

    async def _refuses_only(self, kept: Sequence[Message]) -> bool:
        ids = {message.id for message in kept}
        messages = [each if each.id in ids else emptied(each, "...") for each in self._history]
        config = self._header.config._replace(max_tokens=_REPLY_TOKENS)
        return await self._refuses(self._header._replace(config=config), messages)

    async def _refuses(self, header: Header, messages: list[Message]) -> bool:
        try:
            await self._llm.stream(Request(self._session, header, Messages(messages), "probe"))
        except ModelError as error:
            if calls_for(error.code, "leave out") or calls_for(error.code, "compact"):
                return True
            if not calls_for(error.code, "nudge"):
                raise
        return False


async def _narrowed(
    suspects: Sequence[T], split: int, is_refused: Callable[[Sequence[T]], Awaitable[bool]]
) -> T | None:
    """Halve the suspects until one is left. Return None if only their sum is refused."""
    while True:
        split = split or len(suspects) // 2
        for part in (suspects[split:], suspects[:split]):
            if part and await is_refused(part):
                suspects, split = part, 0
                break
        else:
            return None
        if len(suspects) == 1:
            return suspects[0]


def emptied(message: Message, note: str) -> Message:
    """Return a message with a note for its content, in which each call keeps its result."""
    blocks: list[Block] = [] if message.role == "tool" else [TextBlock(note)]
    for block in message.content:
        if isinstance(block, CallBlock):
            blocks.append(CallBlock(block.id, block.name, "{}"))
        elif isinstance(block, ResultBlock):
            blocks.append(ResultBlock(block.call_id, note, block.is_error))
    return Message(message.role, tuple(blocks), message.source)
