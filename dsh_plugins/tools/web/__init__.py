"""The `web_fetch` and `web_search` tools."""

from collections.abc import Sequence
from typing import Annotated

from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.http import Http
from dsh_hookspecs.search import WebSearch
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import Context, ToolCall, ToolError, ToolResult, inject, plugin, tool


@plugin
class Web:
    ctx: Context = inject()
    sandbox_policy: SandboxPolicy = inject()
    allow_networks: Sequence[str] = ()
    """Private addresses that web_fetch may reach after all, such as `10.1.0.0/16`."""
    max_results: int = 8

    def apply(self, ctx: Context) -> None:
        if self.allow_networks:
            from dsh_plugins.tools.web.addresses import networks

            networks(self.allow_networks)

    @tool(concurrent=True, read_only=True, kind="fetch")
    async def web_fetch(
        self, call: ToolCall, url: str, offset: Annotated[int, {"minimum": 0}] = 0
    ) -> Annotated[ToolResult, "{url, status, content, more}"]:
        """Fetch a public web page, as Markdown."""
        from dsh_plugins.tools.web import addresses, pages

        async def admit(target: str) -> str:
            hop = call._replace(arguments={**call.arguments, "url": target})
            try:
                return str((await call.agent.ctx.require(Tools).admit(hop)).arguments["url"])
            except ToolError as error:
                raise ToolError(f"the redirect to {target[:200]} is {error}", error.code) from error

        self._require_network(call)
        allowed = addresses.networks(self.allow_networks)
        page = await pages.fetch(url, allowed, self.ctx.require(Http), admit)
        return pages.window(page, offset)

    @tool(concurrent=True, read_only=True, kind="search")
    async def web_search(
        self, call: ToolCall, queries: list[str]
    ) -> Annotated[ToolResult, "list[{url, title, snippet, date}]"]:
        """Search the web, with up to 4 queries."""
        from dsh_plugins.tools.web.findings import search_all

        self._require_network(call)
        if (engine := self.ctx.get(WebSearch)) is None:
            raise ToolError("no search provider is enabled.", "WEB_UNAVAILABLE")
        return await search_all(engine, queries, self.max_results)

    def _require_network(self, call: ToolCall) -> None:
        if not self.sandbox_policy.for_call(call).network:
            raise ToolError("the user has turned the network off.", "WEB_BLOCKED")
