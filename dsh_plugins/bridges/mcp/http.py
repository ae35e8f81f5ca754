"""MCP over HTTP, as the pair of streams that a JSON-RPC peer takes."""

import base64
import contextlib
import math
import shlex
from collections.abc import AsyncIterator, Callable, Mapping
from urllib.parse import urljoin, urlsplit

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.http import Http
from dsh_plugins.bridges.documents import parse_object
from dsh_plugins.bridges.mcp.config import REFUSED, SESSION_EXPIRED, UNDELIVERED, ServerConfig
from dsh_plugins.bridges.mcp.oauth import Tokens
from dsh_plugins.kit import Context, json
from dsh_plugins.kit.http import Response, host_of, request
from dsh_plugins.kit.jsonrpc import MAX_MESSAGE_BYTES, Method, Peer, RpcClosed
from dsh_plugins.kit.sse import EventStream

_ACCEPT = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
_SILENCE_SECONDS = 24 * 3600
_MAX_REDIRECTS = 3
_MAX_PAUSE_SECONDS = 30
_CLOSING_SECONDS = 1
_MAX_FAILED_RESUMPTIONS = 3


class HttpTransport:
    """Streamable HTTP: each message is a POST, whose response may stream."""

    def __init__(
        self,
        ctx: Context,
        name: str,
        config: ServerConfig,
        describe: Callable[[Json], dict[str, str]],
    ) -> None:
        """`describe` gives the headers that the protocol's version wants for a message."""
        self._url, self._headers = config.url, {**_ACCEPT, **config.headers}
        self._http, self._name, self._describe = ctx.require(Http), name, describe
        self._tokens = None if "authorization" in config.headers else Tokens(ctx, config.url)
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
            stream = _Resumable(self._deliver, id)
            try:
                async with self._request("POST", message) as response:
                    error = await self._take(response, stream)
            except DshError as failure:
                error = {"code": UNDELIVERED, "message": str(failure)}
            await self._resume(stream)
            if error:  # the peer ignores this if it has had the real answer
                self._deliver(json.dumps({"id": id, "error": error}))
        del self._exchanges[id]

    async def _resume(self, stream: "_Resumable") -> None:
        """Fetch the rest of an answer whose stream has ended early. The request is not repeated."""
        failures = 0
        while stream.last_id and not stream.answered and failures < _MAX_FAILED_RESUMPTIONS:
            await trio.sleep(stream.pause)
            failures += 1
            with contextlib.suppress(DshError):
                async with self._request("GET", {}, stream.headers) as response:
                    if response.status == 200 and _streams(response):
                        failures = 0  # the server may have the client poll; the call has a timeout
                        await stream.follow(response)

    async def _take(self, response: Response, stream: "_Resumable") -> Json | None:
        if response.status >= 300:
            return await self._refusal(response)
        if session := response.headers.get("mcp-session-id"):
            self._headers["mcp-session-id"] = session
        if _streams(response):
            await stream.follow(response)
        else:
            self._deliver(await response.read(MAX_MESSAGE_BYTES))
        return {"code": UNDELIVERED, "message": f"{host_of(self._url)} sent no MCP answer"}

    async def _refusal(self, response: Response) -> Json:
        text = f"{host_of(self._url)} answered with HTTP status {response.status}"
        if response.status == 404 and "mcp-session-id" in self._headers:
            return {"code": SESSION_EXPIRED, "message": "the server has dropped the session"}
        if response.status in (401, 403):
            sign_in = f"Sign in with `dsh mcp login {shlex.quote(self._name)}`"
            advice = sign_in if self._tokens else "Check the token in its Authorization header"
            return {"code": UNDELIVERED, "message": f"{text}. {advice}"}
        with contextlib.suppress(ValueError, LookupError, TypeError):
            error = json.loads(await response.read(1 << 16))["error"]
            return {"code": error["code"], "message": error["message"]}
        return {"code": REFUSED, "message": text}

    async def _listen(self) -> None:
        """Receive the server's notifications, if it offers a stream for them."""
        pause, stream = 0.5, _Resumable(self._deliver)
        while True:
            with contextlib.suppress(DshError):
                async with self._request("GET", {}, stream.headers) as response:
                    if response.status != 200 or not _streams(response):
                        return
                    await stream.follow(response)
            await trio.sleep(pause := min(pause * 2, _MAX_PAUSE_SECONDS))

    @contextlib.asynccontextmanager
    async def _request(
        self, verb: str, message: Json, more: Mapping[str, str] = {}
    ) -> AsyncIterator[Response]:
        described = {name: _header_value(value) for name, value in self._describe(message).items()}
        headers = {**self._headers, **described, **more}
        token = await self._tokens.current() if self._tokens else ""
        refreshable = self._tokens if token else None
        body = json.dumps(message) if message else b""
        for left in reversed(range(_MAX_REDIRECTS + 1)):
            if token:
                headers["authorization"] = f"Bearer {token}"
            async with request(
                self._http, verb, self._url, headers, body, silence=_SILENCE_SECONDS
            ) as response:
                if left and response.status in (307, 308):
                    self._move(response.headers.get("location", ""))
                elif left and response.status == 401 and refreshable:
                    token, refreshable = await refreshable.current(refused=token), None
                else:
                    yield response
                    return

    def _move(self, link: str) -> None:
        """Switch to a new address. It must have the same origin, as headers may hold a token."""
        with contextlib.suppress(ValueError):
            if urlsplit(url := urljoin(self._url, link))[:2] == urlsplit(self._url)[:2]:
                self._url = url
                return
        raise RpcClosed(f"{host_of(self._url)} points to another origin. Correct the url")

    def _deliver(self, message: bytes) -> None:
        self._inbound.send_nowait(message.replace(b"\n", b" ") + b"\n")


class SseTransport(HttpTransport):
    """The older transport: all answers come on one stream, whose first event says where to POST."""

    async def _prepare(self) -> None:
        await self._nursery.start(self._follow)

    async def _follow(self, task_status: trio.TaskStatus[None]) -> None:
        def take(data: bytes) -> None:
            if has_address.is_set():
                self._deliver(data)
            else:
                self._move(data.decode(errors="replace").strip())
                has_address.set()
                task_status.started()

        has_address = trio.Event()
        async with self._request("GET", {}) as response:
            if response.status != 200:
                raise RpcClosed((await self._refusal(response))["message"])
            await _Resumable(take).follow(response)
        raise RpcClosed(f"{host_of(self._url)} has closed its stream")

    async def _take(self, response: Response, stream: "_Resumable") -> Json | None:
        return await self._refusal(response) if response.status >= 300 else None

    async def _listen(self) -> None:
        """Do nothing, since notifications arrive on the main stream."""


def _streams(response: Response) -> bool:
    return response.headers.get("content-type", "").lower().startswith("text/event-stream")


class _Resumable:
    """The events of one stream, which may come over several responses."""

    def __init__(self, take: Callable[[bytes], None], request_id: object = None) -> None:
        self._take, self._request_id = take, request_id
        self.last_id, self.pause, self.answered = "", 1.0, False

    @property
    def headers(self) -> dict[str, str]:
        return {"last-event-id": self.last_id} if self.last_id else {}

    async def follow(self, response: Response) -> None:
        events = EventStream()

        def pass_on(found: list[bytes]) -> None:
            self.last_id = events.last_id.decode(errors="replace") or self.last_id
            if events.retry_ms is not None:
                self.pause = min(max(events.retry_ms / 1000, 0.1), _MAX_PAUSE_SECONDS)
            for data in found:
                self._take(data)
                if self.last_id and self._request_id is not None:
                    message = parse_object(data)
                    if message.get("id") == self._request_id and "method" not in message:
                        self.answered = True
                        reading.cancel()  # some servers leave a resumed stream open

        with trio.CancelScope() as reading:
            await response.receive(lambda chunk: pass_on(events.feed(chunk)))
            pass_on(events.end())


def _header_value(value: str) -> str:
    """Encode a header's value as the specification says, if HTTP cannot carry it as it is."""
    plain = value.isascii() and value.isprintable() and value == value.strip()
    if plain and not value.startswith("=?base64?"):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="
