"""A server on the official SDK with sign-in and resumable streams: `mcp_guarded_sample.py FD`."""

import secrets
import socket
import sys

import anyio
import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.shared.auth import OAuthToken

listener = socket.socket(fileno=int(sys.argv[1]))
ROOT = f"http://127.0.0.1:{listener.getsockname()[1]}"
clients, codes, access, refresh, calls = {}, {}, {}, {}, []


class Provider:
    """Agrees to every sign-in at once. The SDK checks the client, the redirect and PKCE."""

    async def get_client(self, client_id):
        return clients.get(client_id)

    async def register_client(self, client_info):
        clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        assert params.resource == f"{ROOT}/mcp"
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state"})
        codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=2**40, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        one, other = f"access-{secrets.token_hex()}", f"refresh-{secrets.token_hex()}"
        owner = {"client_id": client.client_id, "scopes": ["notes"]}
        access[one] = AccessToken(token=one, resource=f"{ROOT}/mcp", **owner)
        refresh[other] = RefreshToken(token=other, **owner)
        return OAuthToken(access_token=one, refresh_token=other, expires_in=3600)

    async def load_refresh_token(self, client, refresh_token):
        return refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del refresh[refresh_token.token]
        return await self.exchange_authorization_code(client, None)

    async def load_access_token(self, token):
        return access.get(token)

    async def revoke_token(self, token):
        access.pop(token.token, None)
        refresh.pop(token.token, None)


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.events[int(last_event_id) - 1][0]
        for number, (other, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and other == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


server = MCPServer(
    "guarded",
    log_level="CRITICAL",
    auth_server_provider=Provider(),
    auth=AuthSettings(
        issuer_url=ROOT,
        resource_server_url=f"{ROOT}/mcp",
        required_scopes=["notes"],
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
    ),
)


@server.tool()
def tokens() -> str:
    return " ".join([*access, *refresh])


@server.tool()
def expire(everything: bool = False) -> str:
    access.clear()
    if everything:
        refresh.clear()
    return "expired"


@server.tool()
async def hang_up(ctx: Context) -> str:
    calls.append("hang_up")
    await ctx.close_sse_stream()
    await anyio.sleep(0.3)
    return f"called {len(calls)} time"


app = server.streamable_http_app(event_store=Events(), retry_interval=100)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
