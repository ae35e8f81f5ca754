"""The `mcp` service: servers from rows, from `.mcp.json`, and from apps."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from dsh_hookspecs.agents import Agents
from dsh_plugins.kit import Agent, Context, ToolResult, with_caller

if TYPE_CHECKING:
    from dsh_hookspecs import Json
    from dsh_hookspecs.mcp import McpServer
    from dsh_plugins.bridges.mcp.hub import Hub

inject = ("tools", "subprocess", "system_prompt", "sandbox_policy")
provides = ("mcp",)
PROJECT_FILE, USER_FILE = ".mcp.json", "mcp.json"


class Mcp:
    """The service. Most runs have no server, so the rest is only loaded for the first one."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    @cached_property
    def _hub(self) -> Hub:
        from dsh_plugins.bridges.mcp.hub import Hub

        return Hub(self._ctx)

    @with_caller
    def mount(self, caller: Context, name: str, server: Json) -> McpServer:
        return self._hub.mount(caller, name, server)

    def status(self, agent: Agent) -> Mapping[str, str]:
        return {name: server.status for name, server in self._hub.servers(agent).items()}

    async def call(self, agent: Agent, server: str, tool: str, arguments: Json) -> ToolResult:
        return await self._hub.find(agent, server).call(agent, tool, arguments)

    async def read_files(self, agent: Agent) -> None:
        files = f"{self._ctx.launch.home}/{USER_FILE}", f"{agent.session.info.cwd}/{PROJECT_FILE}"
        if any(map(os.path.lexists, files)) or "_hub" in vars(self):
            await self._hub.read_files(agent)


def apply(ctx: Context) -> None:
    mcp = Mcp(ctx)
    ctx.provide("mcp", mcp)
    ctx.on("agent/session-start", mcp.read_files)
    for agent in agents.live.values() if (agents := ctx.get(Agents)) else ():  # after a reload
        ctx.spawn(mcp.read_files, agent)
