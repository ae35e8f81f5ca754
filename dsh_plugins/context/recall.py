"""The `recall` tool, which fetches from the log what a compaction has cut."""

from dsh_hookspecs.events import MessageEvent
from dsh_plugins.context.summary import message_text
from dsh_plugins.kit import ToolCall, ToolError, ToolResult, tool
from dsh_plugins.kit.history import images_of
from dsh_plugins.kit.rewinds import standing

_PAGE_CHARS = 8000
_MAX_HITS = 20
_AROUND = 100


@tool(concurrent=True, read_only=True, kind="search")
async def recall(call: ToolCall, query: str = "", id: str = "", offset: int = 0) -> ToolResult:
    """Search what was cut from this conversation for a text, or fetch a message by its id."""
    session = call.agent.session
    payloads = (event.payload for event in reversed(standing(session.events)))
    logged = (payload.message for payload in payloads if isinstance(payload, MessageEvent))
    if id:
        if (found := next((message for message in logged if message.id == id), None)) is None:
            raise ToolError(f"there is no message {id!r}. Search with `query`.", "INVALID_ARGS")
        text, end = message_text(found), max(0, offset) + _PAGE_CHARS
        page = text[end - _PAGE_CHARS : end]
        page += f"\n[More: offset={end}]" if end < len(text) else ""
        return ToolResult(page, images=() if offset else images_of(found))
    if not query:
        raise ToolError("give `query` or `id`.", "INVALID_ARGS")
    visible, hits = {message.id for message in session.history}, []
    for message in (message for message in logged if message.id not in visible):
        text = message_text(message)
        if (at := text.lower().find(query.lower())) >= 0:
            start = max(0, at - _AROUND)
            excerpt = " ".join(text[start : at + len(query) + _AROUND].split())
            hits.append(f"id={message.id} offset={start} ({message.source}): {excerpt}")
            if len(hits) == _MAX_HITS:
                break
    return ToolResult("\n".join(hits) or "Nothing that was cut holds that text.")
