"""The Chat tab: what has been said, and the reply under way."""

import base64
import sys

from starlette.responses import Response

from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import SubagentItem
from dsh_hookspecs.web import Page, Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.records import rows
from dsh_plugins.apps.web.records.captions import images_of
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionViews
from dsh_plugins.apps.web.text.live_reply import LiveReply
from dsh_plugins.kit import Context, inject, plugin

_OWN_CARDS = {"ask_user_question": "Ask", "todo_write": "Update the todos"}
"""Every other call is drawn from what its tool says about it."""
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_CHANGES = 500
_REASONING_TAIL = 600


@plugin
class Chat:
    web: Web = inject()
    session_views: SessionViews = inject()

    def apply(self, ctx: Context) -> None:
        script, style = STATIC / "chat/chat.js", STATIC / "chat/chat.css"
        self.web.add("tab", "chat", title="Chat", order=0, script=script, style=style)
        for tool, title in _OWN_CARDS.items():
            self.web.add("tool-card", tool, title=title, script=STATIC / "chat/cards.js")
        self.web.publish("session/items", self._items)
        self.web.publish("session/reply", self._reply)
        self.web.publish("session/reply-start", self._reply_start)
        add_routes(self.web, self)

    def _items(self, page: Page) -> Json | None:
        if page.session is None:
            return None
        view = self.session_views.view(page.session)
        cursor, rewinds = page.memory.get("items", (0, None))
        page.memory["items"] = view.cursor, view.transcript.rewinds
        if rewinds != view.transcript.rewinds or not 0 <= view.cursor - cursor <= _MAX_CHANGES:
            return rows.page(view, sys.maxsize) | {"fresh": True}
        changed = [rows.row(view, item) for item in view.since(cursor) if rows.is_shown(item)]
        return {"items": changed} if changed else None

    def _reply(self, page: Page) -> Json | None:
        if page.session is None:
            return None
        reply = self.session_views.view(page.session).transcript.reply
        reply = reply if reply and reply.end is None else None
        live: LiveReply = page.memory.setdefault("reply", LiveReply())
        live.update(reply.text if reply else "")
        return {
            "html": live.tail,
            "reasoning": reply.reasoning[-_REASONING_TAIL:] if reply else "",
            "calling": bool(reply and any(piece.kind == "call" for piece in reply.pieces)),
        }

    def _reply_start(self, page: Page) -> str | None:
        """Return the finished blocks of the reply, which need not be resent with each word."""
        return page.memory["reply"].settled if "reply" in page.memory else None

    @route("GET /sessions/{id}/items")
    async def _earlier(self, id: str, before: int) -> Json:
        return rows.page(self.session_views.view(id), before)

    @route("GET /sessions/{id}/subagents")
    async def _subagents(self, id: str) -> list[Json]:
        view = self.session_views.view(id)
        own = (item for item in view.transcript.active_items() if item.seq >= view.info.seed_length)
        return [rows.row(view, item) for item in own if isinstance(item, SubagentItem)]

    @route("GET /sessions/{id}/images/{seq:int}/{index:int}")
    async def _image(self, id: str, seq: int, index: int) -> Response:
        view = self.session_views.view(id)
        images = images_of(view.contents.restored(item)) if (item := view.item_at(seq)) else []
        if index >= len(images) or (image := images[index]).media_type not in _IMAGE_TYPES:
            raise DshError("there is no such image.", "NOT_FOUND")
        return Response(base64.b64decode(image.data), media_type=image.media_type)
