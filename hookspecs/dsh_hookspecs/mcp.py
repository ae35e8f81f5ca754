"""Servers of the Model Context Protocol."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs import Json
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.tools import ToolResult


class McpServer(Protocol):
    """A server that `Mcp.mount` has added."""

    async def ready(self) -> None:
        """Wait until it is connected, trying again if it had failed. Raises `ToolError`."""


class Mcp(Protocol):
    """The service that connects to MCP servers and offers their tools."""

    def mount(self, name: str, server: Json) -> McpServer:
        """Connect to a server in the background, and offer its tools in the caller's scope.

        `server` is an entry of `.mcp.json`: `command`, `args`, `env` and `cwd`, or `url` and
        `headers`. For one agent: `ctx.within(agent.ctx).mcp.mount(...)`. Raises `ConfigError`.
        """

    def status(self, agent: Agent) -> Mapping[str, str]:
        """Return the state of each server in reach: `starting`, `ready` or `failed: CAUSE`."""

    async def call(self, agent: Agent, server: str, tool: str, arguments: Json) -> ToolResult:
        """Call a tool by its name on the server, skipping guards and hooks. Raises `ToolError`."""
