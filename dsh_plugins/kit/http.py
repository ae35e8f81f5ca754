"""Requests through the `http` service, with limits on the body and errors in plain words."""

# ruff: noqa: E402
import os
import ssl
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any

# Importing httpx would also load its command-line program, and with it click, rich and pygments.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx
import trio

from dsh_core.tasks import Signal, open_nursery
from dsh_hookspecs.http import Http
from dsh_plugins.kit.http_transport import HttpError as HttpError
from dsh_plugins.kit.http_transport import SharedTransport

_HEADERS = {"user-agent": "dsh", "accept-encoding": "identity"}
_COMPRESSED_SLICE_BYTES = 256


class Response:
    """A response whose body is still to be read."""

    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        self.headers: Mapping[str, str] = dict(response.headers)
        """The headers, by their names in lower case."""
        # Some servers compress unasked. Other or stacked encodings could expand without bound.
        if self.headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
            response.stream = _SlicedStream(response.stream)
            self._body = response.aiter_bytes
        else:
            self._body = response.aiter_raw

    async def receive(self, on_data: Callable[[bytes], object]) -> None:
        """Pass the body to a callback as it arrives, in one call for each read from the network."""
        parts: list[bytes] = []
        arrived = Signal()

        def deliver() -> None:
            data = b"".join(parts)
            parts.clear()
            on_data(data)

        async def deliver_when_reader_waits() -> None:
            while True:
                await arrived.until(lambda: parts)
                deliver()

        try:
            async with open_nursery() as nursery:
                nursery.start_soon(deliver_when_reader_waits)
                async for part in self._body():
                    if not parts:
                        arrived.notify()
                    parts.append(part)
                nursery.cancel_scope.cancel()
        except httpx.HTTPError:
            deliver()
            raise
        deliver()

    async def read(self, limit: int) -> bytes:
        """Return the body, cut off after `limit` bytes."""
        body = bytearray()
        with trio.CancelScope() as reading:

            def keep(data: bytes) -> None:
                body.extend(data)
                if len(body) >= limit:
                    reading.cancel()

            await self.receive(keep)
        return bytes(body[:limit])


class _SlicedStream(httpx.AsyncByteStream):
    """httpx expands all that it is given, up to a thousandfold. Small slices keep limits exact."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for part in self._stream:
            for start in range(0, len(part), _COMPRESSED_SLICE_BYTES):
                yield part[start : start + _COMPRESSED_SLICE_BYTES]
                await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def request(
    http: Http,
    method: str,
    url: str,
    headers: Mapping[str, str] = {},
    body: bytes = b"",
    *,
    silence: float = 300,
    address: str | None = None,
) -> AsyncIterator[Response]:
    """Send a request without following redirects. Raises HttpError, also while the body is read.

    `silence` is how many seconds may pass without a byte. `address` is the IP address to connect
    to in place of looking up the host. It has no effect through a proxy.
    """
    host, client = host_of(url), http.client()
    fields = [(k.lower().encode(), v.encode()) for k, v in headers.items()]
    outgoing = client.build_request(
        method,
        _parsed(url),
        headers=dict(fields),
        content=body,
        timeout=httpx.Timeout(silence, connect=min(30, silence)),
        extensions={"pinned_address": address},
    )
    try:
        try:  # Without `auth`, a user name in the URL would replace the authorization header.
            response = await client.send(outgoing, stream=True, auth=httpx.Auth())
        except (httpx.InvalidURL, UnicodeError) as error:
            raise HttpError(f"{host} redirects to an invalid address", "TRANSPORT") from error
        try:
            yield Response(response)
        finally:
            await response.aclose()
            response.stream = httpx.ByteStream(b"")  # breaks a cycle that would keep `body` alive
    except httpx.HTTPError as error:
        raise _explain(error, host) from error


class HttpClient:
    """An `Http` with connections of its own, and with the proxies and certificates of `env`."""

    request = request

    def __init__(self, env: Mapping[str, str] = os.environ) -> None:
        self._transport = SharedTransport(env)

    def client(self, **options: Any) -> httpx.AsyncClient:
        headers = httpx.Headers(_HEADERS)
        headers.update(options.pop("headers", None))
        return httpx.AsyncClient(
            transport=self._transport, trust_env=False, headers=headers, **options
        )

    async def aclose(self) -> None:
        await self._transport.shut_down()


def host_of(url: str) -> str:
    """Return the host and port of an address. The rest may hold a password, so never show it."""
    return _parsed(url).netloc.decode()


@lru_cache(maxsize=16)
def _parsed(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        parts = httpx.URL(url)
        host_is_valid = parts.host and "%" not in parts.host  # httpx escapes illegal characters
        port_is_valid = parts.port is None or 0 < parts.port < 2**16
        if parts.scheme in ("http", "https") and host_is_valid and port_is_valid:
            return parts
    raise HttpError("the address must start with http:// or https:// and a host", "INVALID_URL")


def _explain(error: httpx.HTTPError, host: str) -> HttpError:
    if isinstance(error, httpx.TimeoutException):
        return HttpError(f"{host} did not answer in time", "TIMEOUT")
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        problem = f"the certificate of {host} is not trusted ({cause.verify_message})."
        return HttpError(f"{problem} Name your company's CA file in SSL_CERT_FILE", "TLS")
    if isinstance(error, httpx.LocalProtocolError):  # its message would show the header's value
        return HttpError(f"a header for {host} contains an illegal character", "INVALID_URL")
    through = "the proxy for " if isinstance(error, httpx.ProxyError) else ""
    reason = str(error) or type(error).__name__
    return HttpError(f"the connection to {through}{host} failed: {reason}", "TRANSPORT")
