"""The `mcp` service: servers from rows, from `.mcp.json`, and from apps."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from dsh_hookspecs.agents import Agents
from dsh_hookspecs.setups import Setups
from dsh_plugins.kit import Agent, Context, ToolResult, with_caller

if TYPE_CHECKING:
    from dsh_hookspecs import Json
    from dsh_hookspecs.commands import SlashCommand
    from dsh_hookspecs.mcp import ConfiguredServer, McpServer
    from dsh_plugins.bridges.mcp.hub import Hub
    from dsh_plugins.bridges.mcp.management import Management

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

    @cached_property
    def _management(self) -> Management:
        from dsh_plugins.bridges.mcp.management import Management

        return Management(self._ctx, self._hub)

    @with_caller
    def mount(self, caller: Context, name: str, server: Json) -> McpServer:
        return self._hub.mount(caller, name, server)

    def status(self, agent: Agent) -> Mapping[str, str]:
        return {name: server.status for name, server in self._hub.servers(agent).items()}

    async def call(self, agent: Agent, server: str, tool: str, arguments: Json) -> ToolResult:
        return await self._hub.find(agent, server).call(agent, tool, arguments)

    def configured(self, folder: str) -> Sequence[ConfiguredServer]:
        return self._management.configured(folder)

    async def check(self, name: str, folder: str) -> int:
        return await self._management.check(name, folder)

    async def add(self, name: str, server: Json, *, replace: bool = False) -> None:
        await self._management.add(name, server, replace=replace)

    async def remove(self, name: str) -> None:
        await self._management.remove(name)

    async def login(self, name: str, folder: str, show: Callable[[str], object]) -> None:
        await self._management.login(name, folder, show)

    async def logout(self, name: str, folder: str) -> None:
        await self._management.logout(name, folder)

    def add_commands(self, ctx: Context) -> None:
        async def report(agent: Agent, text: str) -> str:
            return await self._hub.features.report(agent)

        def prompts(agent: Agent) -> Iterable[SlashCommand]:
            return self._hub.features.prompts(agent) if "_hub" in vars(self) else ()

        about = "List the MCP servers, and retry failed ones"
        ctx.commands.register("mcp", report, about, fallback=True)
        ctx.commands.source("mcp", prompts)

    async def read_files(self, agent: Agent) -> None:
        folder, setups = agent.session.info.cwd, self._ctx.get(Setups)
        files = f"{self._ctx.launch.home}/{USER_FILE}", f"{folder}/{PROJECT_FILE}"
        has_others = setups and setups.at(folder).mcp_servers
        if has_others or any(map(os.path.lexists, files)) or "_hub" in vars(self):
            await self._hub.read_files(agent)


def apply(ctx: Context) -> None:
    async def follow_trust(folder: str) -> None:
        for agent in [*agents.live.values()] if (agents := ctx.get(Agents)) else ():
            if os.path.realpath(agent.session.info.cwd) == folder:
                await mcp.read_files(agent)

    mcp = Mcp(ctx)
    ctx.provide("mcp", mcp)
    ctx.inject(["commands"], mcp.add_commands)
    ctx.on("agent/session-start", mcp.read_files)
    ctx.on("trust/changed", follow_trust)
    for agent in agents.live.values() if (agents := ctx.get(Agents)) else ():  # after a reload
        ctx.spawn(mcp.read_files, agent)
