"""Offers the resources of MCP servers as tools, and their prompts as slash commands."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from dsh_core.wording import counted
from dsh_hookspecs import Json
from dsh_hookspecs.commands import SlashCommand
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.messages import TextBlock
from dsh_plugins.bridges.documents import objects
from dsh_plugins.bridges.mcp.content import public_name, rendered
from dsh_plugins.bridges.mcp.server import Server
from dsh_plugins.kit import Agent, Message, ToolCall, ToolError, ToolResult, tool
from dsh_plugins.kit.jsonrpc import RpcError


class Features:
    """The tools and commands that work on all of an agent's servers."""

    def __init__(
        self, servers: Callable[[Agent], Mapping[str, Server]], find: Callable[[Agent, str], Server]
    ) -> None:
        self._servers, self._find = servers, find

    @tool(concurrent=True, read_only=True, kind="search", subject="server", on_demand=True)
    async def list_mcp_resources(self, call: ToolCall, server: str = "") -> str:
        """List the resources and URI templates of one MCP server, or of all."""
        everyone = [
            each for each in self._servers(call.agent).values() if each.catalog.has_resources
        ]
        lines = []
        for each in [self._find(call.agent, server)] if server else everyone:
            try:
                lines += [_resource_line(each.name, item) for item in await _resources(each)]
            except ToolError as error:
                lines.append(f"[{error}]")
        return "\n".join(lines) or "There are no resources."

    @tool(concurrent=True, read_only=True, kind="fetch", subject="uri", on_demand=True)
    async def read_mcp_resource(self, call: ToolCall, server: str, uri: str) -> ToolResult:
        """Read a resource of an MCP server."""
        found = self._find(call.agent, server)
        reply = await found.request("resources/read", {"uri": uri}, call.agent)
        text, pictures = await rendered(call.agent, reply.get("contents"))
        return ToolResult(text, text, images=pictures)

    @tool(read_only=True, subject="server", on_demand=True)
    async def wait_for_mcp_server(self, call: ToolCall, server: str) -> str:
        """Wait for an MCP server that is still starting, if you need its tools."""
        async with self._find(call.agent, server).session():
            return "The server is ready, and its tools are available now."

    async def report(self, agent: Agent) -> str:
        """List the servers for `/mcp`, and start those again that have failed."""
        lines = []
        for name, server in self._servers(agent).items():
            lines.append(f"{name}: {server.status} ({counted(len(server.tools), 'tool')})")
            if server.status != "idle":
                server.retry()
        return "\n".join(lines) or "There are no MCP servers."

    async def wait_for_prompt(self, agent: Agent, name: str) -> None:
        """Have the list of a server's prompts read, since the user has named an unknown one."""
        for server in self._servers(agent).values():
            if name.startswith(f"mcp__{server.name}__"):
                server.retry()
                await server.settled()

    def prompts(self, agent: Agent) -> Iterator[SlashCommand]:
        for server in self._servers(agent).values():
            for prompt in server.catalog.prompts:
                words = [n if needed else f"[{n}]" for n, needed in _parameters(prompt).items()]
                yield SlashCommand(
                    public_name(server.name, prompt["name"]),
                    partial(_run_prompt, server, prompt),
                    str(prompt.get("description") or f"a prompt of {server.name}"),
                    " ".join(words),
                )


async def _resources(server: Server) -> list[Json]:
    async with server.session() as session:
        items = await session.listing("resources/list", "resources")
        with contextlib.suppress(RpcError):  # many servers do not know the method
            items += await session.listing("resources/templates/list", "resourceTemplates")
    return items


def _resource_line(server: str, item: Json) -> str:
    about = " ".join(str(item.get("description") or item.get("name") or "").split())
    return f"{server} {item.get('uri') or item.get('uriTemplate')} {about}".rstrip()


def _parameters(prompt: Json) -> dict[str, bool]:
    """Return the names of a prompt's parameters, and whether each is required."""
    listed = objects(prompt.get("arguments"))
    return {str(item.get("name")): bool(item.get("required")) for item in listed}


async def _run_prompt(server: Server, prompt: Json, agent: Agent, text: str) -> None:
    parameters = _parameters(prompt)
    arguments = dict(zip(parameters, _words(text, len(parameters)), strict=False))
    if missing := [name for name, needed in parameters.items() if needed and name not in arguments]:
        raise DshError(f"this prompt also needs: {', '.join(missing)}.")
    params = {"name": prompt["name"], "arguments": arguments}
    reply = await server.request("prompts/get", params, agent)
    blocks = [item.get("content") for item in objects(reply.get("messages"))]
    words, pictures = await rendered(agent, blocks)
    if not words.strip():
        raise DshError(f"the MCP server {server.name!r} gave an empty prompt.")
    agent.followup(Message("user", (TextBlock(words), *pictures), "user"))


def _words(text: str, count: int) -> Iterator[str]:
    """Split text into arguments. Quotes group words, and the last argument takes the rest."""
    rest = text.strip()
    for _ in range(count - 1):
        if not (word := re.match(r"\"([^\"]*)\"\s*|(\S+)\s*", rest)):
            return
        yield word[2] or word[1]
        rest = rest[word.end() :]
    if rest:
        yield quoted[1] if (quoted := re.fullmatch(r"\"([^\"]*)\"", rest)) else rest
