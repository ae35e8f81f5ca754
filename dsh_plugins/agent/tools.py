"""The `tools` service: which tools an agent has, and which of them a request offers in full."""

import fnmatch
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

from dsh_core import Entry
from dsh_core.tasks import unchanged
from dsh_core.wording import nearest
from dsh_hookspecs import Json, Next, Undo
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.messages import CallBlock
from dsh_hookspecs.models import ToolSchema
from dsh_hookspecs.tools import Action, Tool
from dsh_plugins.agent import pipeline
from dsh_plugins.agent.batches import run_batch
from dsh_plugins.kit import (
    Agent,
    ConfigError,
    Context,
    Registry,
    Service,
    ToolCall,
    ToolError,
    ToolResult,
    hookimpl,
    json,
    on_demand,
    plugin,
    with_caller,
)
from dsh_plugins.kit.calls import guess_action, parse_arguments, subject_of

_VALID_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
Source = Callable[[Agent], Iterable[Tool]]
Mask = tuple[Collection[str] | None, Collection[str]]


@plugin
class ToolRegistry(Service):
    name = "tools"
    max_parallel_tool_calls: PositiveInt = 10
    """How many calls of `concurrent` tools may run at the same time."""
    at_once: Sequence[str] = ()
    """Patterns of tools that every request defines in full, such as `mcp__db__*`, or `*`."""
    on_demand: Sequence[str] = ()
    """Patterns of further tools that are only listed until the model needs them."""

    def apply(self, ctx: Context) -> None:
        self._ctx = ctx
        self._tools = Registry[Tool]("tool")
        self._sources = Registry[Source]("source of tools")
        self._masks = Registry[Mask]("mask")
        self._mask_numbers = itertools.count()
        self._left_out = WeakKeyDictionary[Agent, tuple[ToolSchema, ...]]()
        self._offered_from = WeakKeyDictionary[Agent, set[str]]()
        ctx.inject(["system_prompt"], self._add_listing)

    def _add_listing(self, ctx: Context) -> None:
        ctx.require(SystemPrompt).fact("tools", self._listing)

    async def _listing(self, agent: Agent) -> str:
        """List the tools on demand. They are chosen anew in each turn, and when tools change."""
        if not agent.session.step or self._offered_from.get(agent) != self._entries(agent).keys():
            await self._offer(agent)
        return on_demand.listing(self._left_out.get(agent, ()))

    async def _offer(self, agent: Agent) -> Sequence[ToolSchema]:
        """Ask `tools_offer`, since a tool that a plugin withholds must not be listed either."""
        return await agent.ctx.hooks.tools_offer(
            agent=agent, schemas=self.schemas(agent), call_next=unchanged("schemas")
        )

    @hookimpl(tryfirst=True)
    async def tools_offer(
        self, agent: Agent, call_next: Next[Sequence[ToolSchema]]
    ) -> Sequence[ToolSchema]:
        """Leave out the tools on demand. This is outermost, so other listeners see all tools."""
        schemas = await call_next()
        tools = self.available(agent)
        self._offered_from[agent] = set(tools)
        later = {name for name, tool in tools.items() if getattr(tool, "on_demand", False)}
        later.update(*(fnmatch.filter(tools, pattern) for pattern in self.on_demand))
        later.difference_update(*(fnmatch.filter(tools, pattern) for pattern in self.at_once))
        if on_demand.CALL in tools or on_demand.SEARCH in tools:  # a plugin has taken the name
            later.clear()
        left_out = tuple(schema for schema in schemas if schema.name in later)
        self._left_out[agent] = left_out if on_demand.saves_room(left_out) else ()
        if not self._left_out[agent]:
            return schemas
        return sorted([*(s for s in schemas if s.name not in later), *on_demand.ACCESS_TOOLS])

    @with_caller
    def register(self, caller: Context, tool: Tool) -> Undo:
        if not hasattr(tool, "parameters"):
            raise ConfigError(f"{tool!r} is not a tool. Put @tool above it.")
        if not _VALID_NAME.fullmatch(tool.name):
            raise ConfigError(
                f"{tool.name!r} is not a valid tool name. Use up to 64 letters, digits, _ or -."
            )
        return self._tools.add(caller, tool.name, tool)

    @with_caller
    def source(self, caller: Context, name: str, find: Source) -> Undo:
        return self._sources.add(caller, name, find)

    @with_caller
    def restrict(
        self, caller: Context, allow: Collection[str] | None = None, deny: Collection[str] = ()
    ) -> Undo:
        return self._masks.add(caller, str(next(self._mask_numbers)), (allow, deny))

    def available(self, agent: Agent) -> Mapping[str, Tool]:
        return {name: entry.value for name, entry in self._entries(agent).items()}

    def describe(self, name: str, arguments: Json, agent: Agent | None = None) -> Action:
        entry = self._tools.entries(agent.ctx if agent else self._ctx).get(name)
        if entry is None and agent:
            entry = self._entries(agent).get(name)
        describe = getattr(entry.value, "describe", guess_action) if entry else guess_action
        return describe(arguments)

    def schemas(self, agent: Agent) -> tuple[ToolSchema, ...]:
        entries = self._entries(agent).items()
        rows = [(name, t.description, t.parameters, owner.name) for name, (t, owner, _) in entries]
        return _schemas(json.dumps(rows))

    async def execute(self, call: ToolCall) -> ToolResult:
        return await self._execute(self._normalized(call))

    async def _execute(self, call: ToolCall) -> ToolResult:
        agent = call.agent
        is_access_tool = call.name in (on_demand.SEARCH, on_demand.CALL)
        if not is_access_tool or call.name in self._entries(agent):
            return await pipeline.execute(call, self._lookup)
        # No guard is asked, since this only shows what a request could have held.
        if call.name == on_demand.SEARCH:
            offered = await self._offer(agent)
            schemas = [*self._left_out.get(agent, ()), *offered]
            result = ToolResult(on_demand.search(schemas, subject_of(call.arguments)))
        else:
            problem = f"{call.name} takes a tool's `name`, and its `arguments` as an object."
            result = ToolResult.failure(problem, "INVALID_ARGS")
        agent.ctx.hooks.tools_result(call=call, result=result)
        return result

    def _normalized(self, call: ToolCall) -> ToolCall:
        from dsh_plugins.agent.normalize import normalize

        name, arguments = normalize(call.name, call.arguments, self.available(call.agent))
        return call._replace(name=name, arguments=arguments)

    def _normalized_block(self, agent: Agent, block: CallBlock) -> CallBlock:
        is_bare_patch = block.arguments.lstrip().startswith("*** Begin Patch")
        try:
            given = (
                {"patch": block.arguments} if is_bare_patch else parse_arguments(block.arguments)
            )
        except (ValueError, RecursionError):
            return block  # running it tells the model what is wrong
        call = self._normalized(ToolCall(block.id, block.name, given, agent))
        if call.name == block.name and call.arguments == given and not is_bare_patch:
            return block
        return CallBlock(block.id, call.name, json.dumps(call.arguments).decode())

    async def admit(self, call: ToolCall) -> ToolCall:
        return await pipeline.admit(self._normalized(call), self._lookup)

    async def run_calls(self, agent: Agent, calls: Sequence[CallBlock]) -> list[ToolResult]:
        results: list[ToolResult] = []
        calls = [self._normalized_block(agent, block) for block in calls]
        for batch in [calls] if len(calls) == 1 else self._batches(agent, calls):
            results += await run_batch(agent, batch, self._execute)
        return results

    def _batches(self, agent: Agent, calls: Sequence[CallBlock]) -> Iterator[list[CallBlock]]:
        safe = {name for name, tool in self.available(agent).items() if tool.concurrent}
        for overlap, neighbours in itertools.groupby(calls, lambda call: call.name in safe):
            size = self.max_parallel_tool_calls if overlap else 1
            while batch := list(itertools.islice(neighbours, size)):
                yield batch

    def _entries(self, agent: Agent) -> dict[str, Entry[Tool]]:
        entries = {
            tool.name: Entry(tool, owner, depth)
            for find, owner, depth in self._sources.entries(agent.ctx).values()
            for tool in find(agent)
        }
        entries.update(self._tools.entries(agent.ctx))
        if masks := self._masks.entries(agent.ctx).values():
            return {name: entry for name, entry in entries.items() if not _masked(entry, masks)}
        return entries

    def _lookup(self, call: ToolCall) -> Entry[Tool]:
        entry = self._tools.entries(call.agent.ctx).get(call.name)
        if entry and not _masked(entry, self._masks.entries(call.agent.ctx).values()):
            return entry
        entries = self._entries(call.agent)
        if call.name not in entries:
            problem = f"there is no tool {call.name!r}.{nearest(call.name, entries)}"
            raise ToolError(problem, "UNKNOWN_TOOL")
        return entries[call.name]


@lru_cache(maxsize=16)
def _schemas(rows: bytes) -> tuple[ToolSchema, ...]:
    """Build the schemas. They are cached by content, so that no change to a tool is missed."""
    return tuple(
        ToolSchema(name, description, json.dumps(parameters).decode(), owner)
        for name, description, parameters, owner in sorted(json.loads(rows))
    )


def _masked(tool: Entry[Tool], masks: Iterable[Entry[Mask]]) -> bool:
    """Say whether a mask hides a tool: one that the mask's scope inherits, or any at the root."""
    name = tool.value.name
    return any(
        name in deny or (allow is not None and name not in allow)
        for (allow, deny), _, depth in masks
        if tool.depth < depth or not tool.depth
    )
