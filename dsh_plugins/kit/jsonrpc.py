"""JSON-RPC 2.0 in both directions over a pair of byte streams.

peer = Peer(process.stdout.receive_some, process.send, {"ping": lambda params: {}})
nursery.start_soon(peer.serve)
await peer.request("initialize", {...})
"""

from __future__ import annotations

import inspect
import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, Protocol

import trio

from dsh_core.tasks import Signal, open_nursery
from dsh_core.wording import describe
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_plugins.kit import json

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
_MAX_HEADER_BYTES = 8192
_FLUSH_SECONDS = 5
_BROKEN = (OSError, trio.BrokenResourceError, trio.ClosedResourceError)

Method = Callable[[Any], Any]
"""Takes the params and returns the result. It may be async, and may raise `RpcError`."""


class RpcError(DshError):
    """The error member of a response."""

    def __init__(self, number: int, message: str, data: Any = None) -> None:
        super().__init__(message, "RPC_ERROR")
        self.number, self.data = number, data


class RpcClosed(DshError):
    """The connection ended, or can no longer be read."""

    def __init__(self, message: str = "the connection is closed") -> None:
        super().__init__(message, "RPC_CLOSED")


class Framing(Protocol):
    """How the messages on a stream of bytes are told apart."""

    def frame(self, message: bytes) -> bytes: ...

    def feed(self, chunk: bytes) -> Iterator[bytes | None]:
        """Yield each completed message, or None for one over the limit. `b""` ends the input."""


class Lines:
    """One message a line. Only the newline byte ends a line, so U+2028 does not."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self._limit, self._line, self._skipping = limit, bytearray(), False

    def frame(self, message: bytes) -> bytes:
        return message + b"\n"

    def feed(self, chunk: bytes) -> Iterator[bytes | None]:
        for index, part in enumerate((chunk or b"\n").split(b"\n")):
            if index:
                line = bytes(self._line).removeprefix(b"\xef\xbb\xbf").strip()
                self._line, self._skipping = bytearray(), False
                if line:
                    yield line
            if not self._skipping:
                self._line += part
            if len(self._line) > self._limit:
                self._line, self._skipping = bytearray(), True
                yield None


class ContentLength:
    """Headers before each message, as language servers have them."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self._limit, self._buffer = limit, bytearray()

    def frame(self, message: bytes) -> bytes:
        return b"Content-Length: %d\r\n\r\n%b" % (len(message), message)

    def feed(self, chunk: bytes) -> Iterator[bytes | None]:
        self._buffer += chunk
        while (end := self._buffer.find(b"\r\n\r\n", 0, _MAX_HEADER_BYTES)) >= 0:
            after_name = self._buffer[: end + 2].lower().partition(b"content-length:")[2]
            length = after_name.partition(b"\r\n")[0].strip()
            if not length.isdigit() or len(length) > 12 or int(length) > self._limit:
                raise RpcClosed(f"a message has no Content-Length of up to {self._limit:,}")
            start, stop = end + 4, end + 4 + int(length)
            if len(self._buffer) < stop:
                return
            message = bytes(self._buffer[start:stop])
            del self._buffer[:stop]
            yield message
        if len(self._buffer) >= _MAX_HEADER_BYTES:
            raise RpcClosed("the headers of a message do not end")


class Peer:
    """One end of a connection. `receive` returns `b""` at the end, and `send` gets whole messages.

    Methods start in the order of their messages. With `strict` off, input that is not a message
    is ignored, as a client must do with a server that prints a banner.
    """

    def __init__(
        self,
        receive: Callable[[], Awaitable[bytes | bytearray]],
        send: Callable[[bytes], Awaitable[object]],
        methods: Mapping[str, Method] = {},
        *,
        framing: Framing | None = None,
        strict: bool = True,
    ) -> None:
        self._receive, self._send, self._methods = receive, send, methods
        self._framing, self._strict = framing or Lines(), strict
        self._ids = itertools.count(1)
        self._responses: dict[int, Json | None] = {}
        self._outbox: deque[bytes] = deque()
        self._running = 0
        self._changes = Signal()
        self.closed: RpcClosed | None = None
        self.heard = False
        """Whether the other side has sent at least one message."""

    async def request(
        self, method: str, params: Any = None, *, on_cancel: Callable[[int], None] | None = None
    ) -> Any:
        """Send a request and return its result, or raise `RpcError` or `RpcClosed`.

        If the caller is cancelled, `on_cancel` gets the id of the request.
        """
        id = next(self._ids)
        self._responses[id] = None
        try:
            if not self.closed:
                self._post({"id": id, **_call(method, params)})
            await self._changes.until(lambda: self._responses[id] or self.closed)
        except trio.Cancelled:
            if on_cancel:
                on_cancel(id)
            raise
        finally:
            response = self._responses.pop(id)
        if response is None:
            raise self.closed or RpcClosed()
        if (error := response.get("error")) is None:
            return response.get("result")
        error = error if isinstance(error, dict) else {"message": error}
        raise RpcError(
            error.get("code", INTERNAL_ERROR), str(error.get("message")), error.get("data")
        )

    def notify(self, method: str, params: Any = None) -> None:
        """Queue a notification. All that is sent keeps its order."""
        self._post(_call(method, params))

    async def flush(self) -> None:
        """Wait until all that is queued has been sent, or cannot be."""
        await self._changes.until(lambda: not self._outbox)

    async def wait_closed(self) -> None:
        await self._changes.until(lambda: self.closed)

    async def serve(self, *, linger: float = 0) -> None:
        """Run until the input ends. Methods that still run then get `linger` seconds."""
        try:
            async with open_nursery() as writing:
                writing.start_soon(self._write)
                async with open_nursery() as calls:
                    await self._read(calls)
                    with trio.move_on_after(linger):
                        await self._changes.until(lambda: not self._running)
                    calls.cancel_scope.cancel()
                with trio.move_on_after(_FLUSH_SECONDS):
                    await self.flush()
                writing.cancel_scope.cancel()
        finally:
            self._outbox.clear()
            self._close(RpcClosed())

    def _close(self, reason: RpcClosed) -> None:
        self.closed = self.closed or reason
        self._changes.notify()

    def _post(self, message: Json) -> None:
        self._outbox.append(self._framing.frame(json.dumps({"jsonrpc": "2.0", **message})))
        self._changes.notify()

    async def _write(self) -> None:
        """Write in a task of its own, so that a cancelled caller never leaves half a message."""
        while True:
            await self._changes.until(lambda: self._outbox)
            try:
                await self._send(self._outbox[0])
            except _BROKEN:
                self._close(RpcClosed())
            self._outbox.popleft()
            if not self._outbox:
                self._changes.notify()

    async def _read(self, calls: trio.Nursery) -> None:
        try:
            while True:
                chunk = bytes(await self._receive())
                for data in self._framing.feed(chunk):
                    if (message := self._parse(data)) is not None:
                        await self._take(message, calls)
                if not chunk:
                    raise RpcClosed
        except RpcClosed as reason:
            self._close(reason)
        except _BROKEN:
            self._close(RpcClosed())

    def _parse(self, data: bytes | None) -> Json | None:
        if data is None:
            if not self._strict:  # it may be the response that somebody waits for
                raise RpcClosed("a message is too large")
            self._refuse(None, INVALID_REQUEST, "the message is too large")
            return None
        try:
            message = json.loads(data)
        except (ValueError, RecursionError) as error:
            self._refuse(None, PARSE_ERROR, f"that is not JSON: {error}")
            return None
        if isinstance(message, dict):
            return message
        self._refuse(None, INVALID_REQUEST, "a message must be one JSON object")
        return None

    async def _take(self, message: Json, calls: trio.Nursery) -> None:
        id, self.heard = message.get("id"), True
        if isinstance(id, bool | list | dict) or (isinstance(id, int) and id.bit_length() > 63):
            self._refuse(None, INVALID_REQUEST, "an id must be a string or a number")
        elif isinstance(message.get("method"), str):
            await calls.start(self._answer, message)
        elif "result" not in message and "error" not in message:
            self._refuse(id, INVALID_REQUEST, "a request must name its method")
        elif id in self._responses and self._responses[id] is None:
            self._responses[id] = message
            self._changes.notify()

    def _refuse(self, id: object, number: int, text: str) -> None:
        if self._strict:
            self._post({"id": id, "error": {"code": number, "message": text}})

    async def _answer(self, message: Json, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        self._running += 1
        try:
            if message["method"] not in self._methods:
                raise RpcError(METHOD_NOT_FOUND, f"there is no method {message['method']!r}")
            params = message.get("params")
            result = self._methods[message["method"]]({} if params is None else params)
            result = await result if inspect.isawaitable(result) else result
            if "id" in message:
                self._post({"id": message["id"], "result": result})
        except Exception as error:
            if "id" in message:
                self._post({"id": message["id"], "error": _error_member(error)})
        finally:
            self._running -= 1
            self._changes.notify()


def _call(method: str, params: Any) -> Json:
    return {"method": method} if params is None else {"method": method, "params": params}


def _error_member(error: Exception) -> Json:
    if isinstance(error, RpcError):
        data = {} if error.data is None else {"data": error.data}
        return {"code": error.number, "message": str(error), **data}
    data = {"data": {"code": error.code}} if isinstance(error, DshError) else {}
    return {"code": INTERNAL_ERROR, "message": describe(error), **data}
