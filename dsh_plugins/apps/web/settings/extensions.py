"""The Extensions section of the settings: adds, updates and removes plugins and MCP servers."""

import shlex
from typing import Literal

import trio

from dsh_core import Loader
from dsh_core.wording import describe
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.marketplaces import Marketplaces
from dsh_hookspecs.mcp import Mcp
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.settings.packages import Packages
from dsh_plugins.kit import Context, inject, plugin


@plugin
class Extensions:
    ctx: Context = inject()
    web: Web = inject()
    loader: Loader = inject()

    def apply(self, ctx: Context) -> None:
        self._packages, self._folder = Packages(self.loader), str(ctx.launch.cwd)
        self._sign_ins: dict[str, trio.CancelScope] = {}
        self._problems: dict[str, str] = {}
        script, style = STATIC / "settings/extensions.js", STATIC / "settings/settings.css"
        title = "Extensions"
        self.web.add("settings", "extensions", title=title, order=15, script=script, style=style)
        add_routes(self.web, self)

    @route("GET /extensions")
    async def _list(self) -> Json:
        mcp, markets = self.ctx.get(Mcp), self.ctx.get(Marketplaces)
        servers = mcp and [
            server._asdict()
            | {
                "signingIn": server.name in self._sign_ins,
                "problem": self._problems.get(server.name),
            }
            for server in mcp.configured(self._folder)
        ]
        return {
            "packages": self._packages.listed(),
            "servers": servers,
            "marketplaces": markets and [source._asdict() for source in markets.sources()],
            "installed": [each._asdict() for each in markets.installed()] if markets else [],
        }

    @route("POST /extensions/packages")
    async def _change_package(self, action: Literal["add", "update", "remove"], name: str) -> str:
        return await self._packages.change(action, name.strip())

    @route("POST /extensions/marketplaces")
    async def _change_marketplace(self, action: Literal["add", "remove"], name: str) -> None:
        markets = self.ctx.require(Marketplaces)
        if action == "add":
            await markets.add_source(name.strip())
        else:
            markets.remove_source(name)

    @route("POST /extensions/plugins")
    async def _change_plugin(
        self,
        action: Literal["fetch", "install", "remove"],
        id: str,
        commit: str = "",
        options: str = "",
    ) -> Json | None:
        markets = self.ctx.require(Marketplaces)
        if action == "fetch":
            return (await markets.fetch(id))._asdict()
        if action == "install":
            markets.install(id, commit, _pairs(options, "="))
        else:
            markets.remove(id)
        return None

    @route("POST /extensions/servers")
    async def _save_server(
        self, name: str, target: str, values: str = "", replace: bool = False
    ) -> None:
        """Save a server. `target` is its URL or its command, and `values` headers or variables."""
        server: Json
        if target.strip().lower().startswith(("http://", "https://")):
            server = {"url": target.strip(), "headers": _pairs(values, ":")}
        else:
            try:
                command, *arguments = shlex.split(target)
            except ValueError:
                raise ConfigError("the command is empty, or has an unclosed quote.") from None
            server = {"command": command, "args": arguments, "env": _pairs(values, "=")}
        entry = {key: value for key, value in server.items() if value}
        await self.ctx.require(Mcp).add(name.strip(), entry, replace=replace)
        self._problems.pop(name, None)

    @route("POST /extensions/server")
    async def _act_on_server(
        self, action: Literal["check", "login", "logout", "remove"], name: str
    ) -> int | str | None:
        mcp = self.ctx.require(Mcp)
        self._problems.pop(name, None)
        if waiting := self._sign_ins.pop(name, None):
            waiting.cancel()
        if action == "login":
            return await self._begin_sign_in(mcp, name)
        if action == "check":
            try:
                return await mcp.check(name, self._folder)
            except DshError as error:
                self._problems[name] = str(error)
                return None
        await (mcp.remove(name) if action == "remove" else mcp.logout(name, self._folder))
        return None

    async def _begin_sign_in(self, mcp: Mcp, name: str) -> str | None:
        """Return the address that the user must open. The sign-in goes on in the background."""
        send, addresses = trio.open_memory_channel[str | None](2)
        scope = self._sign_ins[name] = trio.CancelScope()

        async def sign_in() -> None:
            try:
                with scope:
                    await mcp.login(name, self._folder, send.send_nowait)
            except Exception as error:
                self._problems[name] = describe(error)
            finally:
                if self._sign_ins.get(name) is scope:
                    del self._sign_ins[name]
                send.send_nowait(None)

        self.ctx.spawn(sign_in)
        address = await addresses.receive()
        if address and not address.lower().startswith(("http://", "https://")):
            scope.cancel()
            raise DshError(f"the server {name} gave a sign-in address that is not a web page.")
        return address


def _pairs(text: str, separator: str) -> dict[str, str]:
    pairs = {}
    for number, line in enumerate(text.splitlines(), 1):
        name, found, value = line.partition(separator)
        if line.strip() and not (found and name.strip()):  # it may be a key, so it is not quoted
            raise ConfigError(f"line {number} must have the form NAME{separator}VALUE.")
        if found:
            pairs[name.strip()] = value.strip()
    return pairs
