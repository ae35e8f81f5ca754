"""The httpx transport behind the `http` service: proxies, certificates and idle connections."""

import ssl
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import lru_cache

import httpx
import trio

from dsh_hookspecs.errors import DshError

_MAX_IDLE_CONNECTIONS = 256
_ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=60)
_CA_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class HttpError(DshError):
    """A request failed. The code is TIMEOUT, TRANSPORT, INVALID_URL, TLS or PROXY."""


class SharedTransport(httpx.AsyncBaseTransport):
    """Lend each request an httpx transport with one connection. Closing a client leaves it open.

    A single pool would slow down with the square of its connections, of which a batch has hundreds.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._idle: dict[httpx.AsyncHTTPTransport, object] = {}
        self._max_idle = _MAX_IDLE_CONNECTIONS

    async def shut_down(self) -> None:
        self._max_idle = 0
        await self._close_surplus()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, proxy = request.url, self._proxy_for(request.url)
        address = None if proxy else request.extensions.get("pinned_address")
        if address:
            request.url = url.copy_with(host=address)
            request.extensions["sni_hostname"] = url.raw_host.decode()
        route = url.scheme, url.netloc, address
        reused = next((each for each, to in reversed(self._idle.items()) if to == route), None)
        transport = reused or self._new_transport(url.scheme, proxy)
        self._idle.pop(transport, None)
        try:
            response = await transport.handle_async_request(request)
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
            if not reused:
                raise
            # Servers close idle connections without notice, so try a new one at once.
            response = await transport.handle_async_request(request)
        finally:
            request.url = url

        async def give_back() -> None:
            self._idle[transport] = route
            await self._close_surplus()

        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _NotifyingStream(response.stream, give_back)
        return response

    async def _close_surplus(self) -> None:
        while len(self._idle) > self._max_idle:
            del self._idle[oldest := next(iter(self._idle))]
            with trio.CancelScope(shield=True):
                await oldest.aclose()

    def _proxy_for(self, url: httpx.URL) -> str:
        """Look up the proxy in the launch's environment. httpx could only read `os.environ`."""
        http, https, every, exceptions = (
            self._env.get(name, self._env.get(name.upper(), "")).strip()
            for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
        )
        proxy = (http if url.scheme == "http" else https) or every
        # A proxy cannot reach a model server on this machine.
        is_local = url.scheme == "http" and url.host in ("localhost", "127.0.0.1", "::1")
        is_exempt = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        if not proxy or is_local or is_exempt(url.netloc.decode(), {"no": exceptions}):
            return ""
        return proxy if "://" in proxy else f"http://{proxy}"

    def _new_transport(self, scheme: str, address: str) -> httpx.AsyncHTTPTransport:
        names = (*_CA_FILES, "SSL_CERT_DIR")
        extra = tuple((name, self._env[name]) for name in names if self._env.get(name))
        verify = _tls_context(extra if scheme == "https" else None)
        proxy_tls = _tls_context(extra) if address.lower().startswith("https:") else None
        try:
            proxy = httpx.Proxy(address, ssl_context=proxy_tls) if address else None
            return httpx.AsyncHTTPTransport(verify, proxy=proxy, limits=_ONE_CONNECTION)
        except (ValueError, httpx.InvalidURL):  # its message could show a password
            problem = f"{scheme.upper()}_PROXY or ALL_PROXY must look like http://HOST:PORT"
        raise HttpError(problem, "PROXY")


class _NotifyingStream(httpx.AsyncByteStream):
    def __init__(
        self, stream: httpx.AsyncByteStream, on_close: Callable[[], Awaitable[None]]
    ) -> None:
        self._stream, self._on_close = stream, on_close

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            await self._stream.aclose()
            await self._on_close()


@lru_cache(maxsize=4)
def _tls_context(extra: tuple[tuple[str, str], ...] | None) -> ssl.SSLContext:
    """Trust the system's authorities, httpx's, and the `extra` ones that variables name."""
    if extra is None:  # httpx wants a context for plain HTTP too, but loading certificates is slow
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    for name, path in extra:
        try:
            context.load_verify_locations(**{"cafile" if name in _CA_FILES else "capath": path})
        except OSError as error:
            problem = f"{name} names {path}, which is not a readable file of PEM certificates"
            raise HttpError(problem, "TLS") from error
    return context
