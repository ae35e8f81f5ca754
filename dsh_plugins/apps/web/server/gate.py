"""Authenticates requests. Only a browser that has opened the printed link is let in.

The link's token is traded for two secrets. Browsers send a cookie to every port of a host, so a
server that the agent starts could catch it. The API therefore also needs a key, which the page
keeps in storage that belongs to this port alone.
"""

import contextlib
import hmac
import secrets
import time
from pathlib import Path
from urllib.parse import quote

import trio
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dsh_core.files import replace_file
from dsh_hookspecs.errors import DshError
from dsh_plugins.apps.web.server.address import Address
from dsh_plugins.apps.web.server.exchange import refusal

MAX_BODY_BYTES = 48 * 1024 * 1024
_TICKET_SECONDS = 300
_COOKIE_SECONDS = 90 * 24 * 3600
_LOOPBACK = ("127.0.0.1", "localhost")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
        b" connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-dns-prefetch-control", b"off"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_LOCKED = """<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width"><title>dsh</title>
<p>Open the link that <code>dsh web</code> printed in your terminal.
<p lang="zh">请打开 <code>dsh web</code> 在终端中显示的链接。"""


def load_token(home: Path, *, renew: bool) -> str:
    """Read or make the token. It is stored, out of any sandbox's reach, to outlast a restart."""
    path = home / "web-token"
    try:
        if not renew and path.exists() and len(token := path.read_text().strip()) >= 32:
            return token
        path.unlink(missing_ok=True)  # a new file is private, whatever the old one was
    except (OSError, UnicodeError) as error:
        raise DshError(f"{path} cannot be used: {error}. Remove it, or set DSH_HOME.") from error
    token = secrets.token_urlsafe(32)
    replace_file(path, token.encode())
    return token


class Gate:
    def __init__(self, app: ASGIApp, token: str, port: int, address: Address) -> None:
        self._address = address
        self._app, self._token, self._cookie_name = app, token, f"dsh-{port}"
        self._cookie, self._key = (
            hmac.new(token.encode(), use, "sha256").hexdigest() for use in (b"cookie", b"key")
        )
        self._tickets: dict[str, float] = {}

    def ticket(self) -> str:
        """Make a token that works once, for where others may see it: a command line, a QR code."""
        now, ticket = time.monotonic(), secrets.token_urlsafe(24)
        self._tickets = {other: ends for other, ends in self._tickets.items() if ends > now}
        self._tickets[ticket] = now + _TICKET_SECONDS
        return ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            # Hypercorn lets this out if the browser hangs up just as something is sent.
            with contextlib.suppress(trio.BusyResourceError):
                await send(message)

        answer = self._answer(HTTPConnection(scope))
        if answer and scope["type"] == "websocket":
            return await send_guarded({"type": "websocket.close"})
        return await (answer or self._app)(scope, receive, send_guarded)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """Return the response that refuses or redirects a request, or None to let it in."""
        headers, host = request.headers, request.headers.get("host", "")
        if (origin := self._origin_for(host.lower())) is None:
            problem = "dsh does not answer under this name. Name it with --public-url."
            return refusal(403, problem, "FOREIGN_HOST")
        public = self._address.public
        if public and headers.get("x-forwarded-proto", "https").partition(",")[0] != "https":
            return refusal(403, f"plain HTTP is not served. Open {public}.", "PLAIN_HTTP")
        is_own_site = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        # A tunnel may replace the host by its target's, but leaves the origin as it is.
        if not is_own_site or headers.get("origin", origin) not in (origin, public):
            problem = "other sites may not use dsh. Paste its link into the address bar."
            return refusal(403, problem, "FOREIGN_ORIGIN")
        path = request.scope["path"]
        is_api = path.startswith("/api/")
        if not is_api and self._admits(request.query_params.get("token", "")):
            is_secure = origin.startswith("https:") or "x-forwarded-proto" in headers
            return self._sign_in(path, is_secure=is_secure and public is not None)
        key = headers.get("x-dsh-key") or request.query_params.get("key", "")
        has_cookie = _same(request.cookies.get(self._cookie_name, ""), self._cookie)
        if is_api and not (has_cookie and _same(key, self._key)):
            return refusal(401, "open the link that `dsh web` printed.", "NO_TOKEN")
        if not has_cookie:
            return HTMLResponse(_LOCKED, 401)
        if "transfer-encoding" in headers:
            return refusal(411, "a request must state its length.", "INVALID_REQUEST")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return refusal(413, "the request is over 48 MiB.", "TOO_LARGE")
        return None

    def _origin_for(self, host: str) -> str | None:
        """Return the origin of the pages that are served under a `Host`, if it is one of ours."""
        for origin in filter(None, self._address):
            if origin.partition("://")[2] == host.removesuffix(":443"):
                return origin
        name, _, port = host.partition(":")
        if name in _LOOPBACK and (port or "80").isdigit():
            return f"{self._address.own.partition(':')[0]}://{host}"
        return None

    def _admits(self, token: str) -> bool:
        for ticket in self._tickets:
            if _same(token, ticket):
                return time.monotonic() < self._tickets.pop(ticket)
        return _same(token, self._token)

    def _sign_in(self, path: str, *, is_secure: bool) -> Response:
        response = RedirectResponse(f"/{quote(path.lstrip('/'))}#key={self._key}", 303)
        response.set_cookie(
            self._cookie_name,
            self._cookie,
            _COOKIE_SECONDS,
            secure=is_secure,
            httponly=True,
            samesite="strict",
        )
        return response


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
