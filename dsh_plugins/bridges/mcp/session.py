"""One connection to an MCP server, in whichever version of the protocol it speaks."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsh_core.tasks import settle
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Policy
from dsh_plugins.bridges.documents import as_object, as_text, objects
from dsh_plugins.bridges.mcp.config import UNDELIVERED
from dsh_plugins.kit import Context
from dsh_plugins.kit.jsonrpc import METHOD_NOT_FOUND, Method, Peer, RpcError
from dsh_plugins.kit.rpc_process import open_program

if TYPE_CHECKING:
    from dsh_plugins.bridges.mcp.server import Server

HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
STATELESS_VERSION = "2026-07-28"
"""It has no handshake: each request says who is asking."""
MAX_PAGES = 100
MAX_INPUT_ROUNDS = 20
_CAPABILITIES: Json = {"roots": {}, "elicitation": {"form": {}, "url": {}}}
_CLIENT = {"name": "dsh", "version": "1"}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": _CAPABILITIES,
}
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


class McpSession:
    peer: Peer

    def __init__(self, owner: "Server") -> None:
        """`owner` deals with what the server says or asks by itself."""
        self._owner, root = owner, Path(owner.config.root)
        self.version = self.instructions = ""
        self.capabilities: Json = {}
        self._methods: dict[str, Method] = {
            "ping": lambda params: {},
            "notifications/tools/list_changed": lambda params: owner.note_change(),
            "notifications/prompts/list_changed": lambda params: owner.note_change(),
            "notifications/progress": owner.note_progress,
            "roots/list": lambda params: {"roots": [{"uri": root.as_uri(), "name": root.name}]},
            "elicitation/create": owner.elicit,
        }

    @contextlib.asynccontextmanager
    async def open(self, ctx: Context) -> AsyncIterator[None]:
        def refuse_sampling(params: Json) -> Json:
            problem = f"the MCP server {self._owner.name!r} asked to use your model (sampling)"
            ctx.notice(f"{problem}, which dsh does not offer.")
            raise RpcError(METHOD_NOT_FOUND, "dsh does not offer sampling")

        config = self._owner.config
        self._methods["sampling/createMessage"] = refuse_sampling
        if config.transport == "stdio":
            # It is the user's own program, as a hook is, and needs its own files and keys.
            policy = Policy("danger-full-access", config.cwd)
            command = Command(config.argv, config.cwd, config.env)
            connection = open_program(ctx.subprocess, command, policy, self._methods)
        else:
            from dsh_plugins.bridges.mcp.http import HttpTransport, SseTransport

            kind = SseTransport if config.transport == "sse" else HttpTransport
            connection = kind(ctx, self._owner.name, config, self._headers).open(self._methods)
        async with connection as self.peer:
            reply = await self._greet()
            self.capabilities = as_object(reply.get("capabilities"))
            self.instructions = as_text(reply.get("instructions"))
            yield

    async def request(self, method: str, params: Json) -> Json:
        """Send a request. If its answer is a list of questions, send it again with the replies."""
        again: Json = {}
        for _ in range(MAX_INPUT_ROUNDS):
            result = await self._request_once(method, params | again)
            if result.get("resultType") != "input_required":
                return result
            again = {"inputResponses": await self._answers(result.get("inputRequests"))}
            if "requestState" in result:
                again["requestState"] = result["requestState"]
        raise DshError(f"it has asked for more input {MAX_INPUT_ROUNDS} times")

    async def _answers(self, requests: Any) -> Json:
        answers = {}
        for key, request in as_object(requests).items():
            method = as_object(request).get("method")
            if method not in ("roots/list", "elicitation/create"):
                raise DshError(f"it needs {method}, which dsh does not offer")
            answers[key] = await settle(self._methods[method](request.get("params") or {}))
        return answers

    async def _request_once(self, method: str, params: Json) -> Json:
        def cancel(id: int) -> None:
            if method != "initialize":
                self.peer.notify("notifications/cancelled", {"requestId": id})

        if self.version == STATELESS_VERSION:
            params = params | {"_meta": _ENVELOPE | params.get("_meta", {})}
        result = await self.peer.request(method, params, on_cancel=cancel)
        if not isinstance(result, dict):
            raise DshError(f"its answer to {method} is not an object")
        return result

    async def listing(self, method: str, key: str) -> list[Json]:
        """Fetch every page of a list. It is empty if the server lacks that capability."""
        items: list[Json] = []
        if method.partition("/")[0] not in self.capabilities:
            return items
        params: Json = {}
        for _ in range(MAX_PAGES):
            page = await self.request(method, params)
            items += objects(page.get(key))
            if not page.get("nextCursor"):
                return items
            params = {"cursor": page["nextCursor"]}
        raise DshError(f"its {key} go on for over {MAX_PAGES} pages")

    async def subscribe(self) -> None:
        """Listen for changes. A stateless server reports them only while this request is open."""
        if self.version == STATELESS_VERSION:
            wanted = {"toolsListChanged": True, "promptsListChanged": True}
            with contextlib.suppress(DshError):
                await self.request("subscriptions/listen", {"notifications": wanted})

    async def _greet(self) -> Json:
        """Agree on a version. Try the handshake first, since few servers are stateless."""
        offer = {
            "protocolVersion": HANDSHAKE_VERSIONS[0],
            "capabilities": _CAPABILITIES,
            "clientInfo": _CLIENT,
        }
        try:
            reply = await self.request("initialize", offer)
        except RpcError as refusal:
            if refusal.number != UNDELIVERED:
                self.version = STATELESS_VERSION
                with contextlib.suppress(RpcError):
                    return await self.request("server/discover", {})
            raise
        if (version := reply.get("protocolVersion")) not in HANDSHAKE_VERSIONS:
            raise DshError(f"it uses protocol version {version}, which dsh does not support")
        self.version = version
        self.peer.notify("notifications/initialized")
        return reply

    def _headers(self, message: Json) -> dict[str, str]:
        headers = {"mcp-protocol-version": self.version} if self.version else {}
        if self.version == STATELESS_VERSION and (method := message.get("method")):
            params = message["params"]
            headers["mcp-method"] = method
            if method in _NAMED_BY:
                headers["mcp-name"] = params[_NAMED_BY[method]]
            if method == "tools/call":
                schema = self._owner.schemas.get(params["name"])
                headers |= _argument_headers(schema, params["arguments"])
        return headers


def _argument_headers(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    """Yield a header for each argument that its schema marks with `x-mcp-header`."""
    if not isinstance(schema, dict):
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _argument_headers(schema.get("properties", {}).get(key), item)
    elif "x-mcp-header" in schema and isinstance(value, str | int):
        text = str(value).lower() if isinstance(value, bool) else str(value)
        yield f"mcp-param-{schema['x-mcp-header']}", text
