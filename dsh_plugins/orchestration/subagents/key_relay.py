"""Hides an API key from another program, and so from the commands that it runs.

The program gets an address on loopback and a temporary key. Both stop working when it ends.
"""

import contextlib
import secrets
from collections.abc import AsyncIterator, Collection, Mapping
from typing import NamedTuple

import h11
import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs.http import Http
from dsh_plugins.kit import json
from dsh_plugins.kit.http import HttpError, request

_MAX_REQUEST_BYTES = 64 * 1024 * 1024
_SILENCE_SECONDS = 600
_KEY_HEADERS = ("authorization", "x-api-key")
_HOP_HEADERS = ("host", "connection", "content-length", "transfer-encoding", "accept-encoding")


class Endpoint(NamedTuple):
    url: str
    key: str


@contextlib.asynccontextmanager
async def relayed(real: Endpoint, paths: Collection[str], http: Http) -> AsyncIterator[Endpoint]:
    """Serve an endpoint that forwards a POST to one of `paths`, with the real key added."""
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with listener, open_nursery() as nursery:
        relay = _Relay(real, paths, http)
        nursery.start_soon(trio.serve_listeners, relay.serve, [listener])
        yield Endpoint(f"http://127.0.0.1:{listener.socket.getsockname()[1]}", relay.temporary_key)
        nursery.cancel_scope.cancel()


class _Exchange:
    """One request and its response, after which the connection closes."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream, self._protocol = stream, h11.Connection(h11.SERVER)

    async def next_event(self) -> object:
        while (event := self._protocol.next_event()) is h11.NEED_DATA:
            self._protocol.receive_data(bytes(await self._stream.receive_some()))
        return event

    async def body(self) -> bytes:
        body = bytearray()
        while isinstance(event := await self.next_event(), h11.Data):
            body += event.data
            if len(body) > _MAX_REQUEST_BYTES:
                raise HttpError("the request is too large", "TRANSPORT")
        return bytes(body)

    async def begin(self, status: int, headers: Mapping[str, str]) -> None:
        fields = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.send(
            h11.Response(status_code=status, headers=[*fields, (b"connection", b"close")])
        )

    async def refuse(self, status: int, problem: str) -> None:
        await self.begin(status, {"content-type": "application/json"})
        await self.send(h11.Data(json.dumps({"error": {"message": problem}})))
        await self.send(h11.EndOfMessage())

    async def send(self, event: h11.Event) -> None:
        await self._stream.send_all(self._protocol.send(event) or b"")


class _Relay:
    def __init__(self, real: Endpoint, paths: Collection[str], http: Http) -> None:
        self._real, self._paths, self._http = real, paths, http
        self.temporary_key = f"dsh-{secrets.token_hex(24)}"

    async def serve(self, stream: trio.SocketStream) -> None:
        exchange = _Exchange(stream)
        # Once a response has begun, a failure can only cut it off. The program then tries again.
        with contextlib.suppress(h11.ProtocolError, trio.BrokenResourceError):
            if isinstance(head := await exchange.next_event(), h11.Request):
                try:
                    await self._answer(head, exchange)
                except HttpError as error:
                    await exchange.refuse(502, str(error))

    async def _answer(self, head: h11.Request, exchange: _Exchange) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        signed = [name for name in _KEY_HEADERS if self._is_temporary_key(headers.get(name, ""))]
        target = head.target.decode()
        if not signed:
            await exchange.refuse(401, "dsh did not give out that key.")
        elif head.method != b"POST" or target.partition("?")[0] not in self._paths:
            await exchange.refuse(403, "dsh only forwards requests to the model.")
        else:
            for name in signed:
                headers[name] = headers[name].replace(self.temporary_key, self._real.key)
            await self._forward(target, _without(headers, _HOP_HEADERS), exchange)

    def _is_temporary_key(self, value: str) -> bool:
        given = value.removeprefix("Bearer ").encode()
        return secrets.compare_digest(given, self.temporary_key.encode())

    async def _forward(self, target: str, headers: Mapping[str, str], exchange: _Exchange) -> None:
        url, body = self._real.url.rstrip("/") + target, await exchange.body()
        sending = request(self._http, "POST", url, headers, body, silence=_SILENCE_SECONDS)
        arrived, waiting = trio.open_memory_channel[bytes](float("inf"))

        async def send_body() -> None:
            async for data in waiting:
                await exchange.send(h11.Data(data))
            await exchange.send(h11.EndOfMessage())

        async with sending as response:
            if response.status >= 400:  # a refusal may quote the key
                text = await response.read(_MAX_REQUEST_BYTES)
                arrived.send_nowait(text.replace(self._real.key.encode(), b"[key]"))
            fields = _without(response.headers, (*_HOP_HEADERS, "content-encoding"))
            await exchange.begin(response.status, fields)
            async with open_nursery() as nursery:
                nursery.start_soon(send_body)
                if response.status < 400:
                    await response.receive(arrived.send_nowait)
                arrived.close()


def _without(headers: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in names}
