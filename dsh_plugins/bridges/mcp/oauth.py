"""Keeps and refreshes the OAuth tokens of a remote MCP server. `sign_in` gets the first ones."""

import base64
import contextlib
import fcntl
import hashlib
import re
import time
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import quote, urlencode

import trio

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.http import Http
from dsh_hookspecs.models import Credentials
from dsh_plugins.bridges.documents import hostname
from dsh_plugins.kit import Context, json

_MAX_DOCUMENT_BYTES = 1 << 20
_REQUEST_SECONDS = 30
_EXPIRY_MARGIN_SECONDS = 30


class Client(NamedTuple):
    """What an authorization server knows dsh as, and where it takes requests about tokens."""

    id: str
    secret: str
    auth_method: str
    token_endpoint: str
    revocation_endpoint: str
    resource: str
    expires: float = 0
    """When the access token ends, if the server has said."""


class Tokens:
    """The tokens for one URL. They are stored with the API keys, and so hidden like those."""

    def __init__(self, ctx: Context, url: str) -> None:
        self._ctx = ctx
        # By URL and not by name, so that a project cannot claim them for an address of its own.
        host = re.sub(r"[^A-Z0-9]", "_", hostname(url).upper())[:24]
        self._prefix = f"MCP_{host}_{hashlib.sha256(url.encode()).hexdigest()[:24].upper()}"

    @property
    def exist(self) -> bool:
        return bool(self._read("ACCESS_TOKEN"))

    async def current(self, refused: str = "") -> str:
        """Return the access token, if any. Refresh one that has expired or was `refused`."""
        token, client = self._read("ACCESS_TOKEN"), self._client()
        if not (token and client):
            return ""
        is_old = 0 < client.expires < time.time() + _EXPIRY_MARGIN_SECONDS
        if (is_old or token == refused) and self._read("REFRESH_TOKEN"):
            async with self._lock():
                if self._read("ACCESS_TOKEN") == token:  # or another run has refreshed it
                    await self._refresh(client)
        return self._read("ACCESS_TOKEN")

    async def obtain(self, client: Client, body: str) -> None:
        """Send a request to the token endpoint, and store the tokens of its answer."""
        from oauthlib.oauth2 import OAuth2Error, WebApplicationClient

        status, answer = await self._post(client, client.token_endpoint, body)
        try:
            token = WebApplicationClient(client.id).parse_request_body_response(answer.decode())
        except (OAuth2Error, ValueError, TypeError, AttributeError) as error:
            cause = error.error if isinstance(error, OAuth2Error) else "an unreadable answer"
            code = "SIGN_IN_ENDED" if cause in ("invalid_grant", "invalid_client") else "SIGN_IN"
            raise DshError(f"the sign-in gave no token ({cause}, status {status})", code) from error
        if token.get("refresh_token"):  # first, since it cannot be asked for again
            self._write("REFRESH_TOKEN", str(token["refresh_token"]))
        self._write("CLIENT_SECRET", client.secret)
        client = client._replace(secret="", expires=float(token.get("expires_at") or 0))
        self._write("CLIENT", base64.b64encode(json.dumps([*client])).decode())
        self._write("ACCESS_TOKEN", str(token["access_token"]))

    async def revoke(self) -> None:
        """Delete the tokens, and then ask the server to end them too, if it offers that."""
        client, tokens = self._client(), [*map(self._read, ("REFRESH_TOKEN", "ACCESS_TOKEN"))]
        self.forget()
        if client and client.revocation_endpoint:
            for token in filter(None, tokens):
                body = urlencode({"token": token, "client_id": client.id})
                with contextlib.suppress(DshError):
                    await self._post(client, client.revocation_endpoint, body)

    def forget(self) -> None:
        for part in ("ACCESS_TOKEN", "REFRESH_TOKEN", "CLIENT_SECRET", "CLIENT"):
            self._write(part, "")

    async def _refresh(self, client: Client) -> None:
        from oauthlib.oauth2 import WebApplicationClient

        body = WebApplicationClient(client.id).prepare_refresh_body(
            refresh_token=self._read("REFRESH_TOKEN"), client_id=client.id, resource=client.resource
        )
        # The server may replace the refresh token, so its answer must not be lost to an interrupt.
        with trio.CancelScope(shield=True):
            try:
                await self.obtain(client, body)
            except DshError as error:
                if error.code != "SIGN_IN_ENDED":
                    raise
                self.forget()

    async def _post(self, client: Client, url: str, body: str) -> tuple[int, bytes]:
        headers = {"content-type": "application/x-www-form-urlencoded"}
        if client.secret and client.auth_method == "client_secret_basic":
            pair = f"{quote(client.id, safe='')}:{quote(client.secret, safe='')}"
            headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        elif client.secret:
            body += "&" + urlencode({"client_secret": client.secret})
        return await exchange(self._ctx, "POST", url, headers, body.encode())

    @contextlib.asynccontextmanager
    async def _lock(self) -> AsyncIterator[None]:
        """Keep other runs from refreshing: a server may end a sign-in whose token comes twice."""
        with (self._ctx.launch.home / ".mcp-refresh.lock").open("w") as file:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await trio.sleep(0.05)
            yield

    def _client(self) -> Client | None:
        with contextlib.suppress(ValueError, TypeError):
            client = Client(*json.loads(base64.b64decode(self._read("CLIENT"))))
            return client._replace(secret=self._read("CLIENT_SECRET"))
        return None

    def _read(self, part: str) -> str:
        """Read only what dsh has stored. A project's `.env` must not name a token endpoint."""
        store, name = self._ctx.get(Credentials), f"{self._prefix}_{part}"
        return store.resolve(name) if store and name in store.stored() else ""

    def _write(self, part: str, value: str) -> None:
        if value != self._read(part):
            self._ctx.require(Credentials).store(f"{self._prefix}_{part}", value or None)


async def exchange(
    ctx: Context, method: str, url: str, headers: Mapping[str, str] = {}, body: bytes = b""
) -> tuple[int, bytes]:
    """Send one request of the sign-in, and return the status and the body of its answer."""
    from dsh_plugins.kit.http import host_of, request

    require_https(url)
    with trio.move_on_after(_REQUEST_SECONDS):
        headers = {"accept": "application/json", **headers}
        async with request(ctx.require(Http), method, url, headers, body) as response:
            return response.status, await response.read(_MAX_DOCUMENT_BYTES)
    raise DshError(f"{host_of(url)} did not answer in {_REQUEST_SECONDS} s")


def require_https(url: str) -> None:
    """Refuse plain HTTP, over which others could read a token, except on this machine."""
    is_local = hostname(url) in ("localhost", "127.0.0.1", "::1")
    if not url.lower().startswith(("https://", "http://") if is_local else "https://"):
        raise DshError("the sign-in would use an address without https://, so it was stopped")
