"""Signs in to a remote MCP server: discovery, registration, and the code flow with PKCE."""

import contextlib
import re
import secrets
from collections.abc import Callable, Sequence
from urllib.parse import parse_qsl, urlsplit

import h11
import trio
from oauthlib.oauth2 import WebApplicationClient

from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.http import Http
from dsh_plugins.bridges.documents import parse_object, texts
from dsh_plugins.bridges.mcp.config import ServerConfig
from dsh_plugins.bridges.mcp.oauth import Client, Tokens, exchange, require_https
from dsh_plugins.kit import Context, json
from dsh_plugins.kit.http import host_of, request

WAIT_SECONDS = 600
_JSON = {"content-type": "application/json"}


async def sign_in(ctx: Context, config: ServerConfig, show: Callable[[str], object]) -> None:
    require_https(config.url)
    resource, scopes, metadata = await _discover(ctx, config)
    scopes = list(config.oauth.scopes) or scopes
    if scopes and "offline_access" in texts(metadata.get("scopes_supported")):
        scopes = list(dict.fromkeys([*scopes, "offline_access"]))
    try:
        port = config.oauth.callback_port
        (listener,) = await trio.open_tcp_listeners(port, host="127.0.0.1")
    except OSError as error:
        raise DshError(f"the port {port} cannot be used: {error.strerror}. Free it") from error
    async with listener:
        # A client that was registered by hand has the address that Claude Code's manual gives.
        host = "localhost" if port else "127.0.0.1"
        redirect = f"http://{host}:{listener.socket.getsockname()[1]}/callback"
        client = await _register(ctx, config, metadata, redirect, resource, scopes)
        flow, state = WebApplicationClient(client.id), secrets.token_urlsafe(24)
        verifier = flow.create_code_verifier(64)
        # oauthlib refuses http even on this machine, so it only builds the query.
        query = flow.prepare_request_uri(
            "https://unused",
            redirect_uri=redirect,
            scope=scopes or None,
            state=state,
            code_challenge=flow.create_code_challenge(verifier, "S256"),
            code_challenge_method="S256",
            resource=resource,
        ).partition("?")[2]
        endpoint = metadata["authorization_endpoint"]
        show(f"{endpoint}{'&' if '?' in endpoint else '?'}{query}")
        answer = await _await_browser(listener, state)
    if not answer.get("code"):
        cause = answer.get("error_description") or answer.get("error") or "no reason was given"
        raise DshError(f"the sign-in was refused: {cause[:200]}")
    names_itself = metadata.get("authorization_response_iss_parameter_supported") is True
    if answer.get("iss", None if names_itself else metadata["issuer"]) != metadata["issuer"]:
        raise DshError("the answer to the sign-in came from another server, and was not used")
    body = flow.prepare_request_body(
        answer["code"], redirect, code_verifier=verifier, resource=resource
    )
    tokens = Tokens(ctx, config.url)
    tokens.forget()
    await tokens.obtain(client, body)


async def _discover(ctx: Context, config: ServerConfig) -> tuple[str, list[str], Json]:
    """Return the resource's name, the scopes that it wants, and its authorization server's data."""
    challenge, origin, path = await _challenge(ctx, config), *_split(config.url)
    known = f"{origin}/.well-known/oauth-protected-resource"
    about = await _first_document(
        ctx, [challenge.get("resource_metadata", ""), known + path, known]
    )
    resource = str(about.get("resource") or origin + path)
    if not f"{origin}{path}/".startswith("".join(_split(resource)) + "/"):
        raise DshError(f"{host_of(config.url)} asks for a token that is meant for another server")
    scopes = challenge.get("scope", "").split() or texts(about.get("scopes_supported"))
    issuer = next(iter(texts(about.get("authorization_servers"))), origin)
    base, tenant = _split(issuer)
    places = [
        f"{base}/.well-known/oauth-authorization-server{tenant}",
        f"{base}/.well-known/openid-configuration{tenant}",
        f"{base}{tenant}/.well-known/openid-configuration",
    ]
    metadata = await _first_document(ctx, places)
    needed = ("issuer", "authorization_endpoint", "token_endpoint")
    if not all(isinstance(metadata.get(key), str) for key in needed):
        advice = "If it needs a token, put that in its headers"
        raise DshError(f"{host_of(config.url)} offers no OAuth sign-in. {advice}")
    if about and _split(metadata["issuer"]) != (base, tenant):
        raise DshError(f"{host_of(issuer)} describes another authorization server than itself")
    if "S256" not in texts(metadata.get("code_challenge_methods_supported")):
        raise DshError(f"{host_of(issuer)} lacks PKCE, without which a sign-in is not safe")
    require_https(metadata["authorization_endpoint"])
    return resource, scopes, metadata


async def _challenge(ctx: Context, config: ServerConfig) -> dict[str, str]:
    """Ask without a token, and return the parameters of the server's refusal."""
    verb, ping = "GET" if config.transport == "sse" else "POST", {"id": 1, "method": "ping"}
    headers = {**_JSON, "accept": "application/json, text/event-stream", **config.headers}
    body = json.dumps({"jsonrpc": "2.0", **ping}) if verb == "POST" else b""
    async with request(ctx.require(Http), verb, config.url, headers, body, silence=30) as response:
        text = response.headers.get("www-authenticate", "")
    pairs = re.findall(r'(?<!\w)(\w+)=(?:"([^"]*)"|([^\s,]+))', text)
    return {name: quoted or bare for name, quoted, bare in pairs}


async def _first_document(ctx: Context, urls: Sequence[str]) -> Json:
    for url in dict.fromkeys(filter(None, urls)):
        status, body = await exchange(ctx, "GET", url)
        if status == 200 and (document := parse_object(body)):
            return document
    return {}


async def _register(
    ctx: Context,
    config: ServerConfig,
    metadata: Json,
    redirect: str,
    resource: str,
    scopes: Sequence[str],
) -> Client:
    """Use the client that the entry names, or else register a new one."""
    methods = texts(metadata.get("token_endpoint_auth_methods_supported"))
    method = "client_secret_post" if "client_secret_post" in methods else "client_secret_basic"
    id, secret = config.oauth.client_id, config.oauth.client_secret
    if not id:
        advice = 'Register a client there, and add "oauth": {"clientId": "..."} to the entry'
        if not isinstance(endpoint := metadata.get("registration_endpoint"), str):
            raise DshError(f"{host_of(metadata['issuer'])} registers no new clients. {advice}")
        registration = {
            "client_name": "dsh",
            "application_type": "native",
            "redirect_uris": [redirect],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none" if "none" in methods or not methods else method,
        } | ({"scope": " ".join(scopes)} if scopes else {})
        status, body = await exchange(ctx, "POST", endpoint, _JSON, json.dumps(registration))
        if not (given := parse_object(body)).get("client_id"):
            raise DshError(f"{host_of(endpoint)} refused a new client (status {status}). {advice}")
        id, secret = str(given["client_id"]), str(given.get("client_secret") or "")
        method = str(given.get("token_endpoint_auth_method") or method)
    revocation = str(metadata.get("revocation_endpoint") or "")
    return Client(id, secret, method, metadata["token_endpoint"], revocation, resource)


async def _await_browser(listener: trio.SocketListener, state: str) -> dict[str, str]:
    """Return the parameters of the request that has this sign-in's `state`. Others get a 404."""
    answer: dict[str, str] = {}

    async def serve(stream: trio.SocketStream) -> None:
        with contextlib.suppress(h11.ProtocolError, trio.BrokenResourceError):
            async with stream:
                connection = h11.Connection(h11.SERVER)
                while (event := connection.next_event()) is h11.NEED_DATA:
                    connection.receive_data(await stream.receive_some())
                if not isinstance(event, h11.Request):
                    return
                given = dict(parse_qsl(event.target.decode().partition("?")[2]))
                is_ours = secrets.compare_digest(given.get("state", "").encode(), state.encode())
                answer.update(given if is_ours else {})
                text = b"You can close this page and go back to dsh." if is_ours else b"Not found."
                headers = [("content-type", "text/plain"), ("content-length", str(len(text)))]
                head = h11.Response(status_code=200 if is_ours else 404, headers=headers)
                await stream.send_all((connection.send(head) or b"") + text)
        if answer:
            nursery.cancel_scope.cancel()

    with trio.move_on_after(WAIT_SECONDS):
        async with open_nursery() as nursery:
            while True:  # browsers open spare connections that never send anything
                nursery.start_soon(serve, await listener.accept())
    if not answer:
        raise DshError(f"nobody finished the sign-in in {WAIT_SECONDS // 60} minutes. Try again")
    return answer


def _split(url: str) -> tuple[str, str]:
    """Return a URL's origin and its path, in a form in which two spellings compare equal."""
    host = host_of(url)
    parts = urlsplit(url)
    return f"{parts.scheme}://{host}", parts.path.rstrip("/")
