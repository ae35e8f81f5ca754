"""Keeps the MCP servers of each agent, offers their tools, and waits for those that start."""

from collections.abc import Iterator, Mapping
from math import inf
from weakref import WeakKeyDictionary, WeakSet

from dsh_core.tasks import settle
from dsh_core.wording import nearest
from dsh_hookspecs import Json, Next, Undo
from dsh_hookspecs.agents import Agents
from dsh_hookspecs.models import Reply, Request
from dsh_hookspecs.tools import Tool
from dsh_plugins.bridges.mcp.config import parse
from dsh_plugins.bridges.mcp.content import MAX_DESCRIPTION_CHARS
from dsh_plugins.bridges.mcp.features import Features
from dsh_plugins.bridges.mcp.files import servers_of
from dsh_plugins.bridges.mcp.server import Server
from dsh_plugins.kit import Agent, ConfigError, Context, Message, Registry, ToolError
from dsh_plugins.kit.lineage import ancestry

HEAD_START_SECONDS = 0.3
"""A turn waits for a new server from a file only until this long after the server's start."""
UNCACHED_HEAD_START_SECONDS = 3.0
"""The same, with a user present, for a server whose tools are not remembered for the next run."""
_NAME_OTHER_TOOLS = ("tool_search", "tool_call", "run_code", "workflow")
_NEW_TOOLS = (
    "Your last reply was made without the tools of these MCP servers, which are ready now: {}."
    " Use them if the task needs them, and then give your whole final answer."
)


class Hub:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._mounted = Registry[Server]("MCP server")
        self._from_files: dict[str, dict[str, tuple[Server, Undo]]] = {}
        """The servers from files, by workspace. The agents of a workspace share them."""
        self._workspaces: dict[str, str] = {}
        """The path of each local folder where programs run, which may be another machine."""
        self._for_trials = WeakKeyDictionary[Agent, dict[str, Server]]()
        """The servers of agents that are only inspected. They never start, and use the cache."""
        self._late: WeakSet[Server] = WeakSet()
        """The servers that were not ready when a turn began. The model may wait for them."""
        self._first_tools = WeakKeyDictionary[Agent, dict[Server, list[Tool]]]()
        """What the starting servers offered when a turn without a user began."""
        self.features = Features(self.servers, self.find)
        ctx.tools.source("mcp", self._tools)
        ctx.system_prompt.fact("mcp", self._explain)
        ctx.system_prompt.fact("mcp-starting", self._name_late_servers)
        ctx.on("agent/pre-step", self._await_before_turn, tryfirst=True)
        ctx.on("llm/stream", self._await_after_reply, tryfirst=True)
        ctx.on("commands/missing", self.features.wait_for_prompt)

    def mount(self, caller: Context, name: str, entry: Json) -> Server:
        try:
            config = parse(entry, str(self._ctx.launch.cwd))
        except ConfigError as error:
            raise ConfigError(f"the MCP server {name!r}: {error}") from error
        server = Server(self._ctx, name, config)
        self._mounted.add(caller, name, server)
        caller.spawn(server.run)
        return server

    def servers(self, agent: Agent) -> Mapping[str, Server]:
        """Return an agent's servers, including those of its parent."""
        inherited = self.servers(agent.options.parent) if agent.options.parent else {}
        from_files = self._from_files.get(agent.session.info.cwd, {})
        own = {name: server for name, (server, _) in from_files.items()}
        own = self._for_trials.get(agent, own)
        return {**own, **inherited, **self._mounted.values(agent.ctx)}

    def find(self, agent: Agent, name: str) -> Server:
        servers = self.servers(agent)
        if name not in servers:
            problem = f"there is no MCP server {name!r}.{nearest(name, servers)}"
            raise ToolError(problem, "MCP_UNAVAILABLE")
        return servers[name]

    async def read_files(self, agent: Agent) -> None:
        folder = agent.session.info.cwd
        if agent.options.choices.get("trial"):
            self._for_trials[agent] = {
                name: Server(self._ctx, name, config, remember=True)
                for name, (_, config) in servers_of(self._ctx, folder, folder).items()
            }
        elif not agent.options.parent:
            self._workspaces[folder] = self._ctx.sandbox_policy.for_agent(agent).workspace
            await self._follow_files(folder)

    async def read_again(self) -> None:
        for folder in list(self._from_files):
            await self._follow_files(folder)

    def retry(self, url: str) -> None:
        """Let the servers at this address connect again, as after a sign-in."""
        for running in self._from_files.values():
            for server, _ in running.values():
                if server.config.url == url:
                    server.retry()

    async def _follow_files(self, folder: str) -> None:
        """Start what is new in the files, and stop what has gone or changed."""
        defined = servers_of(self._ctx, folder, self._workspaces[folder])
        wanted = {name: config for name, (_, config) in defined.items()}
        running = self._from_files.setdefault(folder, {})
        gone = [name for name, (server, _) in running.items() if wanted.get(name) != server.config]
        stops = [running.pop(name)[1] for name in gone]
        for name, config in wanted.items():
            if name not in running:
                server = Server(self._ctx, name, config, remember=True)
                running[name] = server, self._ctx.spawn(server.run)
        for stop in stops:
            await settle(stop())

    def _tools(self, agent: Agent) -> Iterator[Tool]:
        servers = self.servers(agent).values()
        for server in servers:
            yield from server.tools
        if any(server.catalog.has_resources for server in servers):
            yield from (self.features.list_mcp_resources, self.features.read_mcp_resource)
        if any(server in self._late for server in servers):
            yield self.features.wait_for_mcp_server

    def _explain(self, agent: Agent) -> str:
        return "\n\n".join(
            f"The MCP server {name} says: {server.catalog.instructions[:MAX_DESCRIPTION_CHARS]}"
            for name, server in self.servers(agent).items()
            if server.catalog.instructions and self._is_usable(server, agent)
        )

    def _name_late_servers(self, agent: Agent) -> str:
        lines = []
        for server in filter(self._late.__contains__, self.servers(agent).values()):
            if server.status != "starting":
                state = "is ready." if server.is_known else "has failed, so its tools are missing."
            elif "wait_for_mcp_server" in self._ctx.tools.available(agent):
                state = "is still starting. If you may need its tools, call wait_for_mcp_server."
            else:
                continue
            lines.append(f"The MCP server {server.name} {state}")
        return "\n".join(lines)

    async def _await_before_turn(self, agent: Agent) -> None:
        if agent.session.step:
            return
        has_user = _has_user(agent)
        for server in self.servers(agent).values():
            if server.is_due_for_a_check and agent not in self._for_trials:
                server.retry()
        for server in (server for server in self._starting(agent) if not server.is_known):
            longest = UNCACHED_HEAD_START_SECONDS if has_user else inf
            await server.settled(HEAD_START_SECONDS if server.remembers else longest)
            if server.status == "starting" and server not in self._late:
                self._late.add(server)
                if has_user:
                    problem = f"the MCP server {server.name!r} is still starting."
                    self._ctx.notice(f"{problem} Its tools will follow.")
        if not has_user:
            self._first_tools[agent] = {server: server.tools for server in self._starting(agent)}

    async def _await_after_reply(self, request: Request, call_next: Next[Reply]) -> Reply:
        """Wait for the servers that a reply's calls name. Without a user, wait for all of them."""
        reply, agents = await call_next(), self._ctx.get(Agents)
        if request.purpose == "step" and agents and (agent := agents.live.get(request.session.id)):
            calls = reply.message.calls
            named = " ".join(c.arguments if c.name in _NAME_OTHER_TOOLS else c.name for c in calls)
            for server in self.servers(agent).values() if "mcp__" in named else ():
                if server.status in ("idle", "starting") and server.lacks_a_tool_in(named):
                    server.retry()  # it may have gained the tool since its list was remembered
                    await server.settled()
            await self._tell_of_new_tools(agent)
        return reply

    async def _tell_of_new_tools(self, agent: Agent) -> None:
        """Keep a run without a user from ending on a reply that was made without some tools."""
        names = []
        for server, tools in self._first_tools.pop(agent, {}).items():
            await server.settled()
            if server.tools is not tools and self._is_usable(server, agent):
                names.append(server.name)
        if names:
            agent.steer(Message.user(_NEW_TOOLS.format(", ".join(names)), "mcp"))

    def _starting(self, agent: Agent) -> list[Server]:
        return [server for server in self.servers(agent).values() if server.status == "starting"]

    def _is_usable(self, server: Server, agent: Agent) -> bool:
        """Say whether the agent may use any of the server's tools."""
        offered = self._ctx.tools.available(agent)
        return any(tool.name in offered for tool in server.tools)


def _has_user(agent: Agent) -> bool:
    return ancestry(agent)[-1].ctx.has_listeners("user_questions")
