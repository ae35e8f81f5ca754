"""Turns the words, plans and notices of a conversation into `session/update`s."""

from collections.abc import Iterator

from dsh_hookspecs import Json, events
from dsh_hookspecs.items import MessageItem, Notice, ReplyItem, TurnItem, Update
from dsh_hookspecs.messages import ImageBlock, ReasoningBlock, TextBlock

_CHUNKS = {"text": "agent_message_chunk", "reasoning": "agent_thought_chunk"}


def said(text: str, kind: str = "agent_message_chunk") -> Json:
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}}


def of_item(update: Update, *, replay: bool) -> Iterator[Json]:
    """Yield what the editor does not know. Only a replay repeats the user and streamed replies."""
    for delta in update.deltas:
        if delta.kind in _CHUNKS:
            yield said(delta.text, _CHUNKS[delta.kind])
    match update.item if update.phase == "ended" else None:
        case MessageItem(kind="context", message=message) if message.source == "schedule":
            yield said(message.text, "user_message_chunk")
        case MessageItem(kind="user", message=message) if replay:
            for block in message.content:
                if isinstance(block, TextBlock):
                    yield said(block.text, "user_message_chunk")
                elif isinstance(block, ImageBlock):
                    image = {"type": "image", "data": block.data, "mimeType": block.media_type}
                    yield {"sessionUpdate": "user_message_chunk", "content": image}
        case ReplyItem(message=reply) as item if reply and (replay or not item.first_token_at):
            for block in reply.content:
                if isinstance(block, TextBlock | ReasoningBlock) and block.text:
                    kind = "text" if isinstance(block, TextBlock) else "reasoning"
                    yield said(block.text, _CHUNKS[kind])
        case ReplyItem(message=None) as item if item.text and not replay:
            yield said("\n\n*The reply above was cut off, and has been discarded.*\n\n")
        case TurnItem(outcome=outcome) if outcome.kind == "interrupted":
            yield said("\n\n*This turn was cut off, because dsh stopped unexpectedly.*\n\n")
        case Notice(payload=events.TodosWritten(todos=todos)):
            entries = [{**todo, "priority": "medium"} for todo in todos]
            yield {"sessionUpdate": "plan", "entries": entries}
        case Notice(payload=events.TitleSet(title=title)):
            yield {"sessionUpdate": "session_info_update", "title": title}
