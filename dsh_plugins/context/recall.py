"""The `recall` tool, which fetches from the log what a compaction has cut."""

from dsh_hookspecs.codec import decode_message
from dsh_hookspecs.events import SURFACE_EVENTS
from dsh_plugins.context.summary import transcript
from dsh_plugins.kit import ToolCall, ToolError, tool
from dsh_plugins.kit.rewinds import standing

_PAGE_CHARS = 8000
_MAX_HITS = 20
_AROUND = 100


@tool(concurrent=True, read_only=True, kind="search")
async def recall(call: ToolCall, query: str = "", id: str = "", offset: int = 0) -> str:
    """Search what was cut from this conversation for a text, or fetch a message by its id."""
    session = call.agent.session
    events = reversed(standing(session.events))
    logged = (event.data["message"] for event in events if event.type in SURFACE_EVENTS)
    if id:
        if (found := next((data for data in logged if data["id"] == id), None)) is None:
            raise ToolError(f"there is no message {id!r}. Search with `query`.", "INVALID_ARGS")
        text, end = transcript(decode_message(found)), max(0, offset) + _PAGE_CHARS
        page = text[end - _PAGE_CHARS : end]
        return f"{page}\n[More: offset={end}]" if end < len(text) else page
    if not query:
        raise ToolError("give `query` or `id`.", "INVALID_ARGS")
    visible, hits = {message.id for message in session.history}, []
    for message in (decode_message(data) for data in logged if data["id"] not in visible):
        text = transcript(message)
        if (at := text.lower().find(query.lower())) >= 0:
            start = max(0, at - _AROUND)
            excerpt = " ".join(text[start : at + len(query) + _AROUND].split())
            hits.append(f"id={message.id} offset={start} ({message.source}): {excerpt}")
            if len(hits) == _MAX_HITS:
                break
    return "\n".join(hits) or "Nothing that was cut holds that text."
