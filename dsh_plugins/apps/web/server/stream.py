"""The socket that keeps one page up to date.

Nothing is queued: each round sends only the topics that have changed since the last one. A slow
page therefore costs no memory, and a page that reconnects is sent everything again.
"""

import contextlib
import time

import trio
from starlette.websockets import WebSocket, WebSocketDisconnect

from dsh_core.tasks import open_nursery, settle
from dsh_core.wording import describe
from dsh_hookspecs import Json
from dsh_plugins.apps.web.server.slots import Slots
from dsh_plugins.kit import json

_POLL_SECONDS = 0.5
_FRAME_SECONDS = 0.04
_PAUSE_PER_CPU_SECOND = 3


class OpenPage:
    def __init__(self, session: str | None) -> None:
        self.session = session
        self.memory: Json = {}
        self._sent: dict[str, bytes] = {}

    async def news(self, slots: Slots) -> bytes | None:
        topics, failures = {}, {}
        for name, topic in {topic.name: topic for topic in reversed(slots.topics)}.items():
            try:
                value = await settle(topic.value(self))
                if value is not None and self._differs(name, value):
                    topics[name] = value
            except Exception as error:
                failures[name] = describe(error)
        if self._differs("failures", failures):
            topics["failures"] = failures
        return json.dumps({"session": self.session, "topics": topics}) if topics else None

    def _differs(self, name: str, value: object) -> bool:
        before, self._sent[name] = self._sent.get(name), json.dumps(value)
        return before != self._sent[name]


async def serve_page(slots: Slots, socket: WebSocket) -> None:
    """Serve one page. Each message from it is the id of the session that it shows, or empty."""

    async def send_news() -> None:
        while True:
            changed, began, asked = slots.changed, time.process_time(), page
            if (news := await asked.news(slots)) and asked is page:
                await socket.send_text(news.decode())
            work = time.process_time() - began
            await trio.sleep(min(max(_FRAME_SECONDS, work * _PAUSE_PER_CPU_SECOND), _POLL_SECONDS))
            with trio.move_on_after(_POLL_SECONDS):
                await changed.wait()

    await socket.accept()
    with contextlib.suppress(WebSocketDisconnect):
        page = OpenPage(await socket.receive_text() or None)
        async with open_nursery() as nursery:
            nursery.start_soon(send_news)
            while True:
                page = OpenPage(await socket.receive_text() or None)
                slots.refresh()
