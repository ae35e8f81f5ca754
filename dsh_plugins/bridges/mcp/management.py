"""The operations behind `dsh mcp` and the browser's settings."""

import contextlib
from collections.abc import Callable

from dsh_core.wording import describe, nearest
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.mcp import ConfiguredServer
from dsh_plugins.bridges.mcp import USER_FILE, own_file
from dsh_plugins.bridges.mcp.config import ServerConfig
from dsh_plugins.bridges.mcp.files import servers_of
from dsh_plugins.bridges.mcp.hub import Hub
from dsh_plugins.bridges.mcp.oauth import Tokens
from dsh_plugins.bridges.mcp.server import Server
from dsh_plugins.kit import ConfigError, Context
from dsh_plugins.kit.http import host_of


class Management:
    def __init__(self, ctx: Context, hub: Hub) -> None:
        self._ctx, self._hub, self._file = ctx, hub, ctx.launch.home / USER_FILE

    def configured(self, folder: str) -> list[ConfiguredServer]:
        return [
            ConfiguredServer(
                name,
                origin,
                _target(config),
                remote=config.is_remote,
                removable=origin == str(self._file),
                signed_in=config.is_remote and Tokens(self._ctx, config.url).exist,
            )
            for name, (origin, config) in servers_of(self._ctx, folder, folder).items()
        ]

    async def check(self, name: str, folder: str) -> int:
        server = Server(self._ctx, name, self._config(name, folder), remember=True)
        try:
            await server.connect(stay=False)
        except Exception as error:
            raise DshError(describe(error), "MCP_UNAVAILABLE") from error
        return len(server.tools)

    async def add(self, name: str, entry: Json, *, replace: bool) -> None:
        own_file.add(self._file, name, entry, replace=replace)
        await self._hub.read_again()

    async def remove(self, name: str) -> None:
        folder = str(self._ctx.launch.cwd)
        before = servers_of(self._ctx, folder, folder).get(name)
        try:
            own_file.remove(self._file, name)
        except ConfigError:
            if before:
                raise ConfigError(f"{name} comes from {before.origin}. Remove it there.") from None
            raise
        await self._hub.read_again()
        in_use = {server.config.url for server in servers_of(self._ctx, folder, folder).values()}
        if before and before.config.is_remote and before.config.url not in in_use:
            await Tokens(self._ctx, before.config.url).revoke()

    async def login(self, name: str, folder: str, show: Callable[[str], object]) -> None:
        config = self._remote(name, folder)
        if "authorization" in config.headers:
            raise ConfigError(f"{name} has an Authorization header. Remove it to sign in instead.")
        await self._hub.sign_in(name, config, show)

    async def logout(self, name: str, folder: str) -> None:
        await Tokens(self._ctx, self._remote(name, folder).url).revoke()

    def _remote(self, name: str, folder: str) -> ServerConfig:
        if not (config := self._config(name, folder)).is_remote:
            raise ConfigError(f"{name} is a program on this machine, and has no sign-in.")
        return config

    def _config(self, name: str, folder: str) -> ServerConfig:
        if name not in (servers := servers_of(self._ctx, folder, folder)):
            raise ConfigError(f"there is no MCP server {name!r}.{nearest(name, servers)}")
        return servers[name].config


def _target(config: ServerConfig) -> str:
    with contextlib.suppress(DshError):
        return host_of(config.url) if config.is_remote else config.argv[0]
    return "an invalid URL"
