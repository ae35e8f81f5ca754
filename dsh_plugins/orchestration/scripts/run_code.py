"""Programmatic tool calling: the model is offered `run_code` alone, and calls the rest from it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from dsh_hookspecs import Next
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.models import ToolSchema
from dsh_hookspecs.tools import Tool, Tools
from dsh_plugins.kit import (
    Agent,
    Context,
    Deny,
    ToolCall,
    ToolResult,
    hookimpl,
    inject,
    on_demand,
    plugin,
    tool,
)
from dsh_plugins.kit.calls import with_code
from dsh_plugins.orchestration.scripts.declarations import declare

if TYPE_CHECKING:
    from dsh_hookspecs.orchestration import CodeRuntime

_GUIDE = """\
Call tools from run_code, as `await tools.NAME(argument=...)`. A failure raises ToolCallError. \
You see only what the code prints or returns, so do several things in one run and keep the output \
to what you need. `asyncio.gather` overlaps calls. No variable outlasts a run. The tools:"""
_FURTHER = "Further tools. `await tools.tool_search(query=...)` gives their full definitions."


@plugin
class RunCode:
    tools: Tools = inject()
    system_prompt: SystemPrompt = inject()
    code_runtime: "CodeRuntime" = inject()
    max_mcp_chars: PositiveInt = 5000
    """If declaring the tools of MCP servers would take more characters, they are only listed."""

    def apply(self, ctx: Context) -> None:
        self._declared = WeakKeyDictionary[Agent, tuple[list[Tool], str]]()
        self.system_prompt.section("run_code", self._declarations, order=150)

    @tool(sandboxed=True, describe=with_code("execute", "code", "python"))
    async def run_code(self, call: ToolCall, code: str, description: str = "") -> ToolResult:
        """Run the body of an async Python function in the sandbox."""
        return await self.code_runtime.run(call, code, may_write=True)

    @tool(read_only=True, concurrent=True)
    async def tool_search(self, call: ToolCall, query: str) -> str:
        """Get the definitions of further tools, by names or keywords."""
        return on_demand.search(self.tools.schemas(call.agent), query, _FURTHER)

    @hookimpl(tryfirst=True)
    async def tools_offer(self, call_next: Next[Sequence[ToolSchema]]) -> Sequence[ToolSchema]:
        return [schema for schema in await call_next() if schema.name == "run_code"]

    @hookimpl
    async def tools_guard(self, call: ToolCall) -> Deny | None:
        if call.name != "run_code" and call.agent.session.has_call(call.id):
            return Deny(f"call it from run_code, as `await tools.{call.name}(...)`.")
        return None

    def _declarations(self, agent: Agent) -> str:
        tools = [t for name, t in sorted(self.tools.available(agent).items()) if name != "run_code"]
        if self._declared.get(agent, (None,))[0] != tools:
            self._declared[agent] = tools, self._guide(agent, tools)
        return self._declared[agent][1]

    def _guide(self, agent: Agent, tools: Sequence[Tool]) -> str:
        """Declare the tools, or only list those of MCP servers if they are many."""
        declared = {each.name: declare(each) for each in tools}
        search = declared.pop(self.tool_search.name, None)
        of_mcp = tuple(s for s in self.tools.schemas(agent) if s.name.startswith("mcp__"))
        if not search or sum(len(declared[s.name]) for s in of_mcp) <= self.max_mcp_chars:
            return "\n".join([_GUIDE, *declared.values()])
        for schema in of_mcp:
            del declared[schema.name]
        return "\n".join([_GUIDE, *declared.values(), search, on_demand.listing(of_mcp, _FURTHER)])
