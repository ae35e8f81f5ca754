"""The `subagents` service, and the tools through which a model delegates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal
from weakref import WeakKeyDictionary

import trio

from dsh_core.wording import nearest
from dsh_hookspecs import Json, Undo, events
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.checks import NonNegativeInt, PositiveInt
from dsh_hookspecs.execution import SandboxPolicy
from dsh_plugins.kit import (
    Agent,
    Context,
    Registry,
    Service,
    ToolCall,
    ToolError,
    ToolResult,
    hookimpl,
    inject,
    plugin,
    tool,
    with_caller,
)
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.markdown_files import add_catalog_facts, catalogs, places_of

if TYPE_CHECKING:
    from dsh_hookspecs.subagents import Outcome, Role, SubagentProvider
    from dsh_plugins.orchestration.subagents.child import Child
    from dsh_plugins.orchestration.subagents.family import Family

Roles = dict[str, "Role | None"]
"""None is a definition that cannot be read."""


@plugin
class Delegation(Service):
    name = "subagents"
    ctx: Context = inject()
    system_prompt: SystemPrompt = inject()
    sandbox_policy: SandboxPolicy = inject()
    max_depth: NonNegativeInt = 3
    max_running: PositiveInt = 256
    """How many may work at once below one session, at any depth."""

    def apply(self, ctx: Context) -> None:
        self.families: dict[Agent, Family] = {}
        self.worktree_lock = trio.Lock()
        self._providers: Registry[SubagentProvider] = Registry("subagent provider")
        self._defined: WeakKeyDictionary[Agent, tuple[int, Roles]] = WeakKeyDictionary()
        add_catalog_facts(self.system_prompt, "subagents", self._catalog)

    @with_caller
    def register(self, caller: Context, provider: "SubagentProvider") -> Undo:
        return self._providers.add(caller, provider.name, provider)

    def provider(self, parent: Agent, name: str) -> "SubagentProvider":
        from dsh_plugins.orchestration.subagents.in_process import InProcess

        providers: dict[str, SubagentProvider] = {own: InProcess(own) for own in ("spawn", "fork")}
        providers |= self._providers.values(parent.ctx)
        if name not in providers:
            problem = f"no enabled row provides subagents of the kind {name!r}."
            raise ToolError(problem + nearest(name, providers), "UNKNOWN_AGENT")
        return providers[name]

    def children(self, parent: Agent) -> Sequence["Child"]:
        return list(self.families[parent].children.values()) if parent in self.families else ()

    async def run(self, parent: Agent, role: "Role", label: str, prompt: str) -> "Outcome":
        return await self._family(parent).add(role, label).run(prompt)

    def start(self, parent: Agent, role: "Role", label: str, prompt: str) -> "Child":
        child = self._family(parent).add(role, label)
        child.send(prompt)
        return child

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        if agent.session.last(events.SubagentStarted):
            self._family(agent)

    @tool(concurrent=True, kind="delegate", sandboxed=True)
    async def subagent(
        self,
        call: ToolCall,
        prompt: str,
        description: str = "",
        run_in_background: bool = False,
        subagent_type: Annotated[str, "Only one that you were told of"] = "",
        model: Annotated[str, "PROVIDER/ID; default: yours"] = "",
        worktree: Annotated[bool, "Work in a git worktree of its own"] = False,
        schema: Annotated[Json | None, "JSON Schema of the answer"] = None,
    ) -> Annotated[ToolResult, "str | what fits `schema`"]:
        """Give a task to a new agent that sees only `prompt`. Returns its answer; from the
        background that comes later as a message, so do not poll."""
        from dsh_hookspecs.subagents import Role

        roles: Roles = {role.name: role for role in (Role(), Role("fork", "fork"))}
        roles |= self._roles(call.agent)
        if (name := subagent_type or Role().name) not in roles:
            problem = f"there is no subagent_type {name!r}.{nearest(name, roles)}"
            raise ToolError(problem, "UNKNOWN_AGENT")
        if (role := roles[name]) is None:
            raise ToolError(
                f"the file that defines {name} has an error. Tell the user.", "UNKNOWN_AGENT"
            )
        role = role._replace(
            model=model or role.model,
            worktree=worktree or role.worktree,
            output_schema=schema or None,
        )
        return await self._family(call.agent).delegate(role, description, prompt, run_in_background)

    @tool(concurrent=True, kind="delegate", sandboxed=True, on_demand=True)
    async def subagent_fork(
        self, call: ToolCall, prompt: str, description: str = "", run_in_background: bool = False
    ) -> Annotated[ToolResult, "str"]:
        """Like subagent, but it starts with a copy of this conversation."""
        from dsh_hookspecs.subagents import Role

        role = Role("fork", "fork")
        return await self._family(call.agent).delegate(role, description, prompt, run_in_background)

    @tool(kind="delegate", sandboxed=True, on_demand=True)
    async def send_message(self, call: ToolCall, agent_id: str, message: str) -> str:
        """Steer a running subagent, or give an idle one more work. Its answer comes later."""
        self._family(call.agent).find(agent_id, deep=False).send(message)
        return f"Sent. The answer of {agent_id} will come as a message."

    @tool(read_only=True, on_demand=True, replayable=False)
    async def interrupt_agent(self, call: ToolCall, agent_id: str) -> str:
        """Stop a subagent's present work."""
        child = self._family(call.agent).find(agent_id, deep=True)
        # Only its own parent learns of the stop from this result.
        child.interrupt(tell_parent=child.parent is not call.agent)
        await child.stopped()
        return f"{agent_id} is idle."

    @tool(read_only=True, on_demand=True, replayable=False)
    async def list_agents(
        self, call: ToolCall, scope: Literal["children", "descendants"] = "children"
    ) -> Annotated[ToolResult, "list[{id, label, status}]"]:
        """List your subagents."""
        children = self._family(call.agent).members(deep=scope == "descendants")
        rows = [{"id": c.id, "label": c.label, "status": c.status} for c in children]
        lines = ["{id} [{status}] {label}".format_map(row) for row in rows]
        return ToolResult("\n".join(lines) or "There are none.", rows)

    def _family(self, parent: Agent) -> "Family":
        from dsh_plugins.orchestration.subagents.family import Family

        return self.families.get(parent) or Family(self, parent)

    def _roles(self, agent: Agent) -> Roles:
        """List the advertised providers, and the definitions as they were when the turn began."""
        root = ancestry(agent)[-1]
        turn, roles = self._defined.get(root, (-1, {}))
        if turn != root.session.turn:
            roles = self._read_definitions(root)
            self._defined[root] = root.session.turn, roles
        if providers := [p for p in self._providers.values(agent.ctx).values() if p.description]:
            from dsh_hookspecs.subagents import Role

            return {**{p.name: Role(p.name, p.name, p.description) for p in providers}, **roles}
        return roles

    def _read_definitions(self, agent: Agent) -> Roles:
        if not (places := places_of(agent, "agents")):
            return {}
        from dsh_plugins.orchestration.subagents.definitions import read_definitions

        return read_definitions(agent, places)

    def _catalog(self, agent: Agent) -> dict[str, str]:
        offered = {name: role.description for name, role in self._roles(agent).items() if role}
        if not offered or "subagent" not in agent.ctx.tools.available(agent):
            return {}
        entries = [(name.rpartition(":")[0], name, text) for name, text in offered.items()]
        return catalogs("The subagent tool has these for subagent_type:", entries)
