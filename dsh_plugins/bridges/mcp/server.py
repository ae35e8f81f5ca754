"""One configured MCP server: its state, its tools and prompts, and reconnecting to it."""

import contextlib
import math
from collections.abc import AsyncIterator

import trio

from dsh_core.tasks import Signal, open_nursery
from dsh_core.wording import describe
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.tools import Tool
from dsh_plugins.bridges.mcp import content
from dsh_plugins.bridges.mcp.config import SESSION_EXPIRED, ServerConfig
from dsh_plugins.bridges.mcp.session import McpSession
from dsh_plugins.kit import Agent, Context, ToolError, ToolResult
from dsh_plugins.kit.jsonrpc import RpcClosed, RpcError
from dsh_plugins.kit.scripts import named_scripts

START_SECONDS = 60


class _SessionExpired(ToolError):
    pass


class Server:
    """An MCP server. The next call restores a lost connection, so the tools stay available."""

    def __init__(self, ctx: Context, name: str, config: ServerConfig) -> None:
        self.name, self.config = name, config
        self.status = "starting"
        self.began = trio.current_time()
        self.tools: list[Tool] = []
        self.prompts: list[Json] = []
        self.instructions = ""
        self.has_resources = False
        self._ctx = ctx
        self._session: McpSession | None = None
        self._stale = self._stopped = False
        self._changes = Signal()
        self._connection = trio.CancelScope()

    async def run(self) -> None:
        with contextlib.ExitStack() as ending:
            ending.callback(self._stop)
            # Its scripts run outside the sandbox at every restart, so the agent must not edit them.
            for script in named_scripts(self.config.argv, [self.config.cwd]):
                ending.callback(self._ctx.sandbox_policy.protect(script))
            while True:
                try:
                    await self._connect()
                except Exception as error:
                    self._fail(describe(error))
                await self._changes.until(lambda: self.status == "starting")

    def _stop(self) -> None:
        self.tools, self._stopped = [], True
        self._set_status("failed: it has been stopped")

    def retry(self) -> None:
        if self.status.startswith("failed") and not self._stopped:
            self.began = trio.current_time()
            self._set_status("starting")

    async def settled(self) -> None:
        await self._changes.until(lambda: self.status != "starting")

    async def ready(self) -> None:
        self.retry()
        await self.settled()
        if self.status != "ready":
            raise ToolError(f"the MCP server {self.name!r} {self.status}", "MCP_UNAVAILABLE")

    async def call(self, agent: Agent, tool: str, arguments: Json) -> ToolResult:
        reply = await self.request("tools/call", {"name": tool, "arguments": arguments})
        return await content.tool_result(agent, reply)

    async def request(self, method: str, params: Json) -> Json:
        # The server has not taken a request that finds its session gone, so it is safe to repeat.
        with contextlib.suppress(_SessionExpired):
            async with self.session() as session:
                return await session.request(method, params)
        async with self.session() as session:
            return await session.request(method, params)

    @contextlib.asynccontextmanager
    async def session(self) -> AsyncIterator[McpSession]:
        """Lend out the connection for one call, within the timeout of a call."""
        with trio.move_on_after(self.config.seconds):
            if self._session and self._session.peer.closed:
                await self._changes.until(lambda: self.status != "ready")
            await self.ready()
            session = self._session
            assert session
            try:
                yield session
            except DshError as error:
                problem = f"the MCP server {self.name!r} failed: {error}"
                if not (isinstance(error, RpcError) and error.number == SESSION_EXPIRED):
                    raise ToolError(problem, "MCP_FAILED") from error
                if self._session is session:
                    self._session, self.status = None, "starting"
                    self._connection.cancel()
                raise _SessionExpired(problem, "MCP_FAILED") from error
            return
        problem = f"the MCP server {self.name!r} did not answer in {self.config.seconds:g} s."
        raise ToolError(problem, "TOOL_TIMEOUT")

    async def _connect(self) -> None:
        session = McpSession(self._note_change)
        given = self._ctx.launch.env.get("MCP_TIMEOUT", "")
        seconds = float(given) / 1000 if given.isdecimal() else START_SECONDS
        with trio.move_on_after(seconds) as self._connection:
            async with session.open(self.config, self._ctx), open_nursery() as nursery:
                nursery.start_soon(session.subscribe)
                await self._read_lists(session)
                self._connection.deadline, self._session = math.inf, session
                self._set_status("ready")
                nursery.start_soon(self._follow_changes, session)
                await session.peer.wait_closed()
                raise session.peer.closed or RpcClosed()
        if self._connection.deadline < math.inf:
            raise DshError(f"it did not start in {seconds:g} s. Raise MCP_TIMEOUT (in ms).")

    def _note_change(self) -> None:
        self._stale = True
        self._changes.notify()

    async def _follow_changes(self, session: McpSession) -> None:
        while True:
            await self._changes.until(lambda: self._stale)
            with contextlib.suppress(DshError), trio.move_on_after(self.config.seconds):
                await self._read_lists(session)

    async def _read_lists(self, session: McpSession) -> None:
        self._stale = False
        listed = await session.listing("tools/list", "tools")
        with contextlib.suppress(RpcError):  # some claim prompts and have none
            prompts = await session.listing("prompts/list", "prompts")
            self.prompts = [prompt for prompt in prompts if isinstance(prompt.get("name"), str)]
        self.tools = []
        for entry in listed:
            try:
                self.tools.append(content.as_tool(self.name, entry, self.call))
                session.schemas[entry["name"]] = self.tools[-1].parameters
            except DshError as error:
                self._ctx.notice(f"a tool of the MCP server {self.name!r} is left out: {error}")
        self.instructions = session.instructions
        self.has_resources = "resources" in session.capabilities

    def _fail(self, cause: str) -> None:
        self._session = None
        self._set_status(f"failed: {cause}")
        self._ctx.notice(f"the MCP server {self.name!r} {self.status}")

    def _set_status(self, status: str) -> None:
        self.status = status
        self._changes.notify()
