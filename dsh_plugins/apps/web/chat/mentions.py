"""`@session:ID` in a message attaches what was said in that session."""

import re

from dsh_hookspecs.items import MessageItem, ReplyItem
from dsh_hookspecs.messages import Block
from dsh_plugins.apps.attachments import file_block
from dsh_plugins.apps.web.session_views import SessionView, SessionViews

_MENTION = re.compile(r"(?<!\S)@session:([\w-]+)")
_MAX_CHARS = 40_000


async def mentioned_sessions(views: SessionViews, text: str) -> list[Block]:
    return [
        await file_block(f"session:{id}", _conversation(views.view(id)).encode())
        for id in dict.fromkeys(_MENTION.findall(text))
    ]


def _conversation(view: SessionView) -> str:
    """Return the session's messages. Tool results are left out, since they are most of a log."""
    said = "\n\n".join(
        f"{item.message.role}: {item.message.text}"
        for item in map(view.contents.restored, view.transcript.active_items())
        if isinstance(item, ReplyItem) or (isinstance(item, MessageItem) and item.kind == "user")
        if item.message and item.message.text
    )
    if len(said) > _MAX_CHARS:
        said = f"[The beginning is left out.]\n{said[-_MAX_CHARS:]}"
    return f"Another session, in {view.info.cwd}, for reference only.\n\n{said}"
