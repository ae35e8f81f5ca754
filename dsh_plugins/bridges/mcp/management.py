"""The operations behind `dsh mcp` and the browser's settings."""

import contextlib
import re
from collections.abc import Callable, Iterator

from dsh_core.wording import describe, nearest
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.mcp import ConfiguredServer
from dsh_plugins.bridges.documents import changing_document, host_and_port
from dsh_plugins.bridges.masking import prepare_for
from dsh_plugins.bridges.mcp import USER_FILE
from dsh_plugins.bridges.mcp.config import ServerConfig, check, entries
from dsh_plugins.bridges.mcp.files import servers_of
from dsh_plugins.bridges.mcp.hub import Hub
from dsh_plugins.bridges.mcp.oauth import Tokens
from dsh_plugins.bridges.mcp.server import Server
from dsh_plugins.kit import ConfigError, Context


class Management:
    def __init__(self, ctx: Context, hub: Hub) -> None:
        self._ctx, self._hub, self._file = ctx, hub, ctx.launch.home / USER_FILE

    def configured(self, folder: str) -> list[ConfiguredServer]:
        return [
            ConfiguredServer(
                name,
                origin,
                host_and_port(config.url) if config.is_remote else config.argv[0],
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
            raise DshError(server.config.masked(describe(error)), "MCP_UNAVAILABLE") from error
        return len(server.tools)

    async def add(self, name: str, entry: Json, *, replace: bool) -> None:
        if not re.fullmatch(r"\w[\w.@:/ -]{0,99}", name):
            raise ConfigError(f"{name!r} cannot be a server's name. Use letters, digits, - and _.")
        try:
            check(entry)
        except ConfigError as error:
            raise ConfigError(f"the MCP server {name!r} was not added: {error}") from error
        with self._own_servers() as servers:
            if name in servers and not replace:
                advice = f"First run: dsh mcp remove {name}"
                raise ConfigError(f"{self._file} has a server {name!r}. {advice}")
            servers[name] = entry
            prepare_for(entry, self._file, self._ctx.notice)
        await self._hub.read_again()

    async def remove(self, name: str) -> None:
        folder = str(self._ctx.launch.cwd)
        before = servers_of(self._ctx, folder, folder).get(name)
        with self._own_servers() as servers:
            if before and name not in servers:
                raise ConfigError(f"{name} comes from {before.origin}. Remove it there.")
            if name not in servers:
                raise ConfigError(f"{self._file} has no server {name!r}.{nearest(name, servers)}")
            del servers[name]
        await self._hub.read_again()
        in_use = {server.config.url for server in servers_of(self._ctx, folder, folder).values()}
        if before and before.config.is_remote and before.config.url not in in_use:
            await Tokens(self._ctx, before.config.url).revoke()

    async def login(self, name: str, folder: str, show: Callable[[str], object]) -> None:
        from dsh_plugins.bridges.mcp.sign_in import sign_in

        config = self._remote(name, folder)
        if "authorization" in config.headers:
            raise ConfigError(f"{name} has an Authorization header. Remove it to sign in instead.")
        try:
            await sign_in(self._ctx, config, show)
        except DshError as error:
            raise DshError(f"{name}: {str(error).rstrip('.')}.", "SIGN_IN") from error
        self._hub.retry(config.url)

    async def logout(self, name: str, folder: str) -> None:
        await Tokens(self._ctx, self._remote(name, folder).url).revoke()

    @contextlib.contextmanager
    def _own_servers(self) -> Iterator[Json]:
        """Yield the servers in the user's file, and save them with whatever else it holds."""
        with changing_document(self._file) as document:
            if entries(document, str(self._file)) is document:  # a name could pass for that key
                servers = dict(document)
                document.clear()
                document["mcpServers"] = servers
            yield entries(document, str(self._file))
            entries(document, str(self._file))  # raises if there are too many now

    def _remote(self, name: str, folder: str) -> ServerConfig:
        if not (config := self._config(name, folder)).is_remote:
            raise ConfigError(f"{name} is a program on this machine, and has no sign-in.")
        return config

    def _config(self, name: str, folder: str) -> ServerConfig:
        problems: list[str] = []  # they matter only if they hide this server
        if name not in (servers := servers_of(self._ctx, folder, folder, problems.append)):
            missing = f"there is no MCP server {name!r}.{nearest(name, servers)}"
            raise ConfigError("\n".join([missing, *problems]))
        return servers[name].config
