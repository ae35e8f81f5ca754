"""A row for one MCP server."""

from collections.abc import Mapping, Sequence
from typing import Literal

import attrs

from dsh_hookspecs.checks import HttpUrl, NonEmptyText, PositiveInt
from dsh_hookspecs.mcp import Mcp
from dsh_plugins.kit import Context, inject, plugin


@plugin
class McpClient:
    mcp: Mcp = inject()
    server_name: NonEmptyText
    """Its tools are called `mcp__NAME__TOOL`."""
    transport: Literal["stdio", "streamable-http", "sse"] | None = None
    """Default: `stdio` for a command, `streamable-http` for a URL."""
    command: str = ""
    args: Sequence[str] = ()
    env: Mapping[str, str] = attrs.field(factory=dict)
    cwd: str = ""
    url: HttpUrl | Literal[""] = ""
    headers: Mapping[str, str] = attrs.field(factory=dict)
    tool_call_timeout_ms: PositiveInt = 60_000
    fail_on_startup_error: bool = False
    """Wait for the server, and fail as a row if it does not come up."""

    async def apply(self, ctx: Context) -> None:
        ms = self.tool_call_timeout_ms
        entry = {
            "type": self.transport,
            "command": self.command,
            "args": [*self.args],
            "env": dict(self.env),
            "cwd": self.cwd,
            "url": self.url,
            "headers": dict(self.headers),
            "timeout": ms if ms >= 1000 else ms / 1000,  # an entry takes small numbers as seconds
        }
        server = self.mcp.mount(self.server_name, entry)
        if self.fail_on_startup_error:
            await server.ready()
