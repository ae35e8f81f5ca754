"""An MCP server on the official SDK that needs a sign-in: `sign_in_server.py FD`."""

import socket
import sys
import time

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken


class AgreesAtOnce:
    async def register_client(self, client_info):
        self.client = client_info

    async def get_client(self, client_id):
        return self.client

    async def authorize(self, client, params):
        asked = params.model_dump() | {"scopes": [], "expires_at": time.time() + 600}
        self.code = AuthorizationCode(code="code", client_id=client.client_id, **asked)
        return construct_redirect_uri(str(params.redirect_uri), code="code", state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.code

    async def exchange_authorization_code(self, client, authorization_code):
        return OAuthToken(access_token="granted", expires_in=3600)

    async def load_access_token(self, token):
        return AccessToken(token=token, client_id="any", scopes=[]) if token == "granted" else None


listener = socket.socket(fileno=int(sys.argv[1]))
url = f"http://127.0.0.1:{listener.getsockname()[1]}"
settings = AuthSettings(
    issuer_url=url,
    resource_server_url=f"{url}/mcp",
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = MCPServer(
    "tickets", auth_server_provider=AgreesAtOnce(), auth=settings, log_level="CRITICAL"
)


@server.tool()
def close_ticket(number: int) -> str:
    """Close a ticket."""
    return "Closed."


uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])
