"""The `web_fetch` and `web_search` tools."""

import ipaddress
from collections.abc import Sequence
from typing import Annotated

from dsh_hookspecs import Json
from dsh_hookspecs.checks import Check, PositiveInt
from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.http import Http
from dsh_hookspecs.search import WebSearch
from dsh_hookspecs.tools import Action, Tools
from dsh_plugins.kit import Context, ToolCall, ToolError, ToolResult, inject, plugin, tool


def _is_network(text: str) -> bool:
    try:
        return bool(ipaddress.ip_network(text, strict=False))
    except ValueError:
        return False


def _describe_search(arguments: Json) -> Action:
    queries = arguments.get("queries")
    return Action("search", "; ".join(map(str, queries)) if isinstance(queries, list) else "")


@plugin
class Web:
    ctx: Context = inject()
    sandbox_policy: SandboxPolicy = inject()
    allow_networks: Sequence[Annotated[str, Check(_is_network, "like 10.1.0.0/16")]] = ()
    """Private addresses that web_fetch is allowed to reach, such as `10.1.0.0/16`."""
    max_results: PositiveInt = 8

    @tool(concurrent=True, read_only=True, kind="fetch", subject="url")
    async def web_fetch(
        self, call: ToolCall, url: str, offset: Annotated[int, {"minimum": 0}] = 0
    ) -> Annotated[ToolResult, "{url, status, content, more}"]:
        """Fetch a public web page, as Markdown."""
        from dsh_plugins.tools.web import pages

        async def admit(target: str) -> str:
            hop = call._replace(arguments={**call.arguments, "url": target})
            try:
                return str((await call.agent.ctx.require(Tools).admit(hop)).arguments["url"])
            except ToolError as error:
                raise ToolError(f"the redirect to {target[:200]} is {error}", error.code) from error

        self._require_network(call)
        allowed = [ipaddress.ip_network(text, strict=False) for text in self.allow_networks]
        page = await pages.fetch(url, allowed, self.ctx.require(Http), admit)
        return pages.window(page, offset)

    @tool(concurrent=True, read_only=True, describe=_describe_search, replayable=False)
    async def web_search(
        self, call: ToolCall, queries: list[str]
    ) -> Annotated[ToolResult, "list[{url, title, snippet, date}]"]:
        """Search the web, with up to 4 queries."""
        from dsh_plugins.tools.web.findings import search_all

        self._require_network(call)
        if (engine := self.ctx.get(WebSearch)) is None:
            raise ToolError("no search provider is enabled.", "WEB_UNAVAILABLE")
        return await search_all(call.agent, engine, queries, self.max_results)

    def _require_network(self, call: ToolCall) -> None:
        if not self.sandbox_policy.for_call(call).network:
            raise ToolError("the user has turned the network off.", "WEB_BLOCKED")
