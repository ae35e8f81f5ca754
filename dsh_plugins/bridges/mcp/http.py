"""MCP over HTTP, as the pair of streams that a JSON-RPC peer takes."""

import base64
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Mapping
from urllib.parse import urljoin, urlsplit

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.http import Http
from dsh_plugins.bridges.mcp.config import REFUSED, SESSION_EXPIRED, UNDELIVERED
from dsh_plugins.kit import json
from dsh_plugins.kit.http import Response, host_of, request
from dsh_plugins.kit.jsonrpc import MAX_MESSAGE_BYTES, Method, Peer, RpcClosed
from dsh_plugins.kit.sse import EventStream

_ACCEPT = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
_SILENCE_SECONDS = 24 * 3600
_MAX_REDIRECTS = 3
_MAX_PAUSE_SECONDS = 30
_CLOSING_SECONDS = 1


class HttpLink:
    """Streamable HTTP: each message is a POST, whose response may stream."""

    def __init__(
        self,
        http: Http,
        url: str,
        headers: Mapping[str, str],
        describe: Callable[[Json], dict[str, str]],
    ) -> None:
        """`describe` gives the headers that the protocol's version wants for a message."""
        self._url, self._headers, self._describe = url, {**_ACCEPT, **headers}, describe
        self._http = http
        self._inbound, self._unread = trio.open_memory_channel[bytes](math.inf)
        self._exchanges: dict[object, trio.CancelScope] = {}

    @contextlib.asynccontextmanager
    async def open(self, methods: Mapping[str, Method]) -> AsyncIterator[Peer]:
        peer = Peer(self._unread.receive, self._send, methods, strict=False)
        try:
            async with open_nursery() as self._nursery:
                await self._prepare()
                self._nursery.start_soon(peer.serve)
                yield peer
                self._nursery.cancel_scope.cancel()
        finally:
            with trio.move_on_after(_CLOSING_SECONDS, shield=True), contextlib.suppress(DshError):
                if "mcp-session-id" in self._headers:
                    async with self._request("DELETE", {}):
                        pass

    async def _prepare(self) -> None:
        """Do whatever the transport needs before the first message."""

    async def _send(self, data: bytes) -> None:
        message = json.loads(data)
        if "method" in message and "id" in message:
            self._nursery.start_soon(self._exchange, message)
            return
        # Awaited, so that no later request overtakes it.
        with trio.move_on_after(_MAX_PAUSE_SECONDS), contextlib.suppress(DshError):
            async with self._request("POST", message):
                pass
        if message.get("method") == "notifications/initialized":
            self._nursery.start_soon(self._listen)
        elif message.get("method") == "notifications/cancelled":
            self._exchanges.get(message["params"]["requestId"], trio.CancelScope()).cancel()

    async def _exchange(self, message: Json) -> None:
        id = message["id"]
        with trio.CancelScope() as self._exchanges[id]:
            try:
                async with self._request("POST", message) as response:
                    error = await self._take(response)
            except DshError as failure:
                error = {"code": UNDELIVERED, "message": str(failure)}
            if error:  # the peer ignores this if it has had the real answer
                self._deliver(json.dumps({"id": id, "error": error}))
        del self._exchanges[id]

    async def _take(self, response: Response) -> Json | None:
        if response.status >= 300:
            return await self._refusal(response)
        if session := response.headers.get("mcp-session-id"):
            self._headers["mcp-session-id"] = session
        if _streams(response):
            await _each_event(response, self._deliver)
        else:
            self._deliver(await response.read(MAX_MESSAGE_BYTES))
        return {"code": UNDELIVERED, "message": f"{host_of(self._url)} sent no MCP answer"}

    async def _refusal(self, response: Response) -> Json:
        text = f"{host_of(self._url)} answered with HTTP status {response.status}"
        if response.status == 404 and "mcp-session-id" in self._headers:
            return {"code": SESSION_EXPIRED, "message": "the server has dropped the session"}
        if response.status in (401, 403):
            advice = "Put a token in its headers: dsh has no OAuth sign-in"
            return {"code": UNDELIVERED, "message": f"{text}. {advice}"}
        with contextlib.suppress(ValueError, LookupError, TypeError):
            error = json.loads(await response.read(1 << 16))["error"]
            return {"code": error["code"], "message": error["message"]}
        return {"code": REFUSED, "message": text}

    async def _listen(self) -> None:
        """Receive the server's notifications, if it offers a stream for them."""
        pause = 0.5
        while True:
            with contextlib.suppress(DshError):
                async with self._request("GET", {}) as response:
                    if response.status != 200 or not _streams(response):
                        return
                    await _each_event(response, self._deliver)
            await trio.sleep(pause := min(pause * 2, _MAX_PAUSE_SECONDS))

    @contextlib.asynccontextmanager
    async def _request(self, verb: str, message: Json) -> AsyncIterator[Response]:
        headers = self._headers | {k: _field(v) for k, v in self._describe(message).items()}
        body = json.dumps(message) if message else b""
        for left in reversed(range(_MAX_REDIRECTS + 1)):
            async with request(
                self._http, verb, self._url, headers, body, silence=_SILENCE_SECONDS
            ) as response:
                if not (left and response.status in (307, 308)):
                    yield response
                    return
                self._move(response.headers.get("location", ""))

    def _move(self, link: str) -> None:
        """Switch to a new address. It must have the same origin, as headers may hold a token."""
        with contextlib.suppress(ValueError):
            if urlsplit(url := urljoin(self._url, link))[:2] == urlsplit(self._url)[:2]:
                self._url = url
                return
        raise RpcClosed(f"{host_of(self._url)} points to another origin. Correct the url")

    def _deliver(self, message: bytes) -> None:
        self._inbound.send_nowait(message.replace(b"\n", b" ") + b"\n")


class SseLink(HttpLink):
    """The older transport: all answers come on one stream, whose first event says where to POST."""

    async def _prepare(self) -> None:
        await self._nursery.start(self._follow)

    async def _follow(self, task_status: trio.TaskStatus[None]) -> None:
        def take(data: bytes) -> None:
            if told.is_set():
                self._deliver(data)
            else:
                self._move(data.decode(errors="replace").strip())
                told.set()
                task_status.started()

        told = trio.Event()
        async with self._request("GET", {}) as response:
            if response.status != 200:
                raise RpcClosed((await self._refusal(response))["message"])
            await _each_event(response, take)
        raise RpcClosed(f"{host_of(self._url)} has closed its stream")

    async def _take(self, response: Response) -> Json | None:
        return await self._refusal(response) if response.status >= 300 else None

    async def _listen(self) -> None:
        """Do nothing, since notifications arrive on the main stream."""


def _streams(response: Response) -> bool:
    return response.headers.get("content-type", "").lower().startswith("text/event-stream")


async def _each_event(response: Response, take: Callable[[bytes], None]) -> None:
    events = EventStream()

    def feed(chunk: bytes) -> None:
        for data in events.feed(chunk):
            take(data)

    await response.receive(feed)
    for data in events.end():
        take(data)


def _field(value: str) -> str:
    """Encode a header's value as the specification says, if HTTP cannot carry it as it is."""
    plain = value.isascii() and value.isprintable() and value == value.strip()
    if plain and not value.startswith("=?base64?"):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="
