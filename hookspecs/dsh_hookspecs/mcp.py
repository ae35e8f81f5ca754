"""Servers of the Model Context Protocol."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs import Json
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.tools import ToolResult


class McpServer(Protocol):
    """A server that `Mcp.mount` has added."""

    async def ready(self) -> None:
        """Wait until it is connected, trying again if it had failed. Raises `ToolError`."""


class ConfiguredServer(NamedTuple):
    """A server that a file or a plugin defines."""

    name: str
    origin: str
    """The path of that file, or the id of that plugin."""
    target: str
    """Its program or its host. Arguments and the rest of a URL may hold a key, and are left out."""
    remote: bool
    removable: bool
    """Whether it is in the user's own `mcp.json`, where `Mcp.remove` finds it."""
    signed_in: bool


class Mcp(Protocol):
    """The service that connects to MCP servers and offers their tools."""

    def mount(self, name: str, server: Json) -> McpServer:
        """Connect to a server in the background, and offer its tools in the caller's scope.

        `server` is an entry of `.mcp.json`: `command`, `args`, `env` and `cwd`, or `url` and
        `headers`. For one agent: `ctx.within(agent.ctx).mcp.mount(...)`. Raises `ConfigError`.
        """

    def status(self, agent: Agent) -> Mapping[str, str]:
        """Return the state of each server in reach: `idle`, `starting`, `ready` or `failed: CAUSE`.

        The tools of an `idle` server are remembered from an earlier run, and a call starts it.
        """

    async def call(self, agent: Agent, server: str, tool: str, arguments: Json) -> ToolResult:
        """Call a tool by its name on the server, skipping guards and hooks. Raises `ToolError`."""

    def configured(self, folder: str) -> Sequence[ConfiguredServer]:
        """List the servers that a session in `folder` would have."""

    async def check(self, name: str, folder: str) -> int:
        """Connect to such a server once, and count its tools. Raises `DshError` if that fails."""

    async def add(self, name: str, server: Json, *, replace: bool = False) -> None:
        """Check an entry and save it in the user's own `mcp.json`. Raises `ConfigError`."""

    async def remove(self, name: str) -> None:
        """Delete a server from the user's own `mcp.json`, with its tokens. Raises `ConfigError`."""

    async def login(self, name: str, folder: str, show: Callable[[str], object]) -> None:
        """Sign in to a remote server with OAuth, and keep the tokens as privately as API keys.

        `show` gets the address that the user must open in a browser on this machine. The call
        returns once they have agreed there. Raises `DshError`, also after ten minutes.
        """

    async def logout(self, name: str, folder: str) -> None:
        """Revoke and delete the tokens of a server. Raises `DshError`."""
