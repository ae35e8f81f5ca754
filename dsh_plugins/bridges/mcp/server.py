"""One configured MCP server: its state, its tools and prompts, and reconnecting to it."""

import contextlib
import itertools
import math
import re
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import trio

from dsh_core.tasks import Signal, open_nursery
from dsh_core.wording import describe
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.tools import Tool
from dsh_plugins.bridges.documents import map_texts
from dsh_plugins.bridges.mcp import content
from dsh_plugins.bridges.mcp.catalog import Catalog, CatalogCache
from dsh_plugins.bridges.mcp.config import SESSION_EXPIRED, ServerConfig
from dsh_plugins.bridges.mcp.session import McpSession
from dsh_plugins.kit import Agent, Context, ToolCall, ToolError, ToolResult
from dsh_plugins.kit.jsonrpc import RpcClosed, RpcError
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.progress import live_output
from dsh_plugins.kit.scripts import named_scripts

START_SECONDS = 60
_UNKNOWN = Catalog()


class _SessionExpired(ToolError):
    pass


class _Call(NamedTuple):
    """A request that is under way."""

    root: Agent
    """The agent of its session, whose user answers questions."""
    task: trio.lowlevel.Task
    timeout: trio.CancelScope
    show: Callable[[bytes], None]
    unanswered: list[str]
    """The server's questions that were cancelled meanwhile, each with the reason."""


class Server:
    """An MCP server. The next call restores a lost connection, so the tools stay available."""

    def __init__(
        self, ctx: Context, name: str, config: ServerConfig, *, remember: bool = False
    ) -> None:
        """With `remember`, a server whose catalog is cached stays idle until it is needed."""
        self.name, self.config, self.remembers = name, config, remember
        self.status = "starting"
        self._began = trio.current_time()
        self.tools: list[Tool] = []
        self.schemas: dict[str, Json] = {}
        """The input schema of each tool, by the server's own name for it."""
        self.catalog = _UNKNOWN
        self._ctx = ctx
        self._session: McpSession | None = None
        self._stale = self._stopped = False
        self._changes = Signal()
        self._connection = trio.CancelScope()
        self._calls: dict[int, _Call] = {}
        self._tokens = itertools.count(1)
        self._questions = trio.Lock()
        self._takes_turns = False
        """Set once it has asked a question while the calls of two sessions were open."""
        self._scripts = list(named_scripts(config.argv, [config.cwd]))
        self._cache = CatalogCache(ctx, config, self._scripts) if remember else None
        # Only a call starts an idle server, so one without tools must not be left idle.
        if self._cache and (catalog := self._cache.read()) and catalog.tools:
            self._adopt(catalog)
            self.status = "idle"

    @property
    def is_known(self) -> bool:
        """Whether its tools are known, from this run or an earlier one."""
        return self.catalog is not _UNKNOWN

    @property
    def is_due_for_a_check(self) -> bool:
        """Whether it is idle, and the list of its tools is old."""
        return self.status == "idle" and not (self._cache and self._cache.is_fresh)

    def lacks_a_tool_in(self, text: str) -> bool:
        """Say whether a text names a tool of this server that is not on its list."""
        names = re.findall(rf"mcp__{re.escape(self.name)}__[\w-]*", text)
        return not {tool.name for tool in self.tools}.issuperset(names)

    async def run(self) -> None:
        """Connect whenever the server is wanted, until this task is cancelled."""
        with contextlib.ExitStack() as ending:
            ending.callback(self._stop)
            # Its scripts run outside the sandbox at every restart, so the agent must not edit them.
            for script in self._scripts:
                ending.callback(self._ctx.sandbox_policy.protect(script))
            while True:
                await self._changes.until(lambda: self.status == "starting")
                try:
                    await self.connect()
                except Exception as error:
                    self._session = None
                    self._set_status(f"failed: {self.config.masked(describe(error))}")
                    self._ctx.notice(f"the MCP server {self.name!r} {self.status}")

    def _stop(self) -> None:
        self.tools, self._stopped = [], True
        self._set_status("failed: it has been stopped")

    def retry(self) -> None:
        if self.status.startswith(("failed", "idle")) and not self._stopped:
            self._began = trio.current_time()
            self._set_status("starting")

    async def settled(self, seconds: float = math.inf) -> None:
        """Wait until it is up or has failed, but no longer than `seconds` after its start."""
        with trio.move_on_at(self._began + seconds):
            await self._changes.until(lambda: self.status != "starting")

    async def ready(self) -> None:
        self.retry()
        await self.settled()
        if self.status != "ready":
            raise ToolError(f"the MCP server {self.name!r} {self.status}", "MCP_UNAVAILABLE")

    async def call(
        self, agent: Agent, tool: str, arguments: Json, show: Callable[[bytes], None] | None = None
    ) -> ToolResult:
        """Call a tool. `show` gets a line for each report of progress."""
        if not self.config.offers(tool):
            raise ToolError(f"the tool {tool!r} of {self.name!r} is disabled.", "MCP_UNAVAILABLE")
        params = {"name": tool, "arguments": arguments}
        reply = await self.request("tools/call", params, agent, show)
        if reply.get("isError"):
            reply = map_texts(reply, self.config.masked)
        return await content.tool_result(agent, reply)

    async def _run_tool(self, call: ToolCall, tool: str) -> ToolResult:
        async with live_output(call) as show:
            return await self.call(call.agent, tool, call.arguments, show)

    async def request(
        self, method: str, params: Json, agent: Agent, show: Callable[[bytes], None] | None = None
    ) -> Json:
        """Send a request. Questions that the server asks meanwhile go to the user of `agent`.

        A server may go on with defaults if a question is cancelled, so the request then fails.
        """
        root, task, unanswered = ancestry(agent)[-1], trio.lowlevel.current_task(), list[str]()

        def is_our_turn() -> bool:
            return not self._takes_turns or all(c.root is root for c in self._calls.values())

        async def send() -> Json:
            await self._changes.until(is_our_turn)
            timeout, token = trio.CancelScope(), next(self._tokens)
            self._calls[token] = _Call(root, task, timeout, show or (lambda line: None), unanswered)
            try:
                async with self.session(timeout) as session:
                    meta = {"_meta": {"progressToken": token}}
                    return await session.request(method, params | meta)
            finally:
                del self._calls[token]
                self._changes.notify()

        try:
            reply = await send()
        except _SessionExpired:  # the server has not taken the request, so it is safe to repeat
            reply = await send()
        if unanswered:
            said, _ = await content.rendered(agent, reply.get("content"))
            problem = f"the MCP server {self.name!r} got no answer to its question {unanswered[0]}"
            advice = "It may have gone on without one. Check what it did before you repeat this."
            raise ToolError(f"{problem}. {advice}\n{said}".strip(), "MCP_UNANSWERED")
        return reply

    def note_progress(self, params: Json) -> None:
        """Show a report, and give the call its whole timeout again."""
        if call := self._calls.get(params.get("progressToken", 0)):
            if not self._questions.locked():
                call.timeout.relative_deadline = self.config.seconds
            amount = " of ".join(str(params[k]) for k in ("progress", "total") if params.get(k))
            call.show(f"{params.get('message') or amount}\n".encode(errors="replace"))

    async def elicit(self, params: Json) -> Json:
        """Ask the user. The timeouts of the server's calls do not run meanwhile."""
        from dsh_plugins.bridges.mcp.elicitation import elicit

        async with self._questions:
            # Only a stateless server says which call a question belongs to.
            task, calls = trio.lowlevel.current_task(), [*self._calls.values()]
            calls, answer = [c for c in calls if c.task is task] or calls, {"action": "cancel"}
            if len(roots := {call.root for call in calls}) == 1:
                reason = "nobody gave one that fits"
                self._set_timeouts(math.inf)
                try:
                    answer = await elicit(roots.pop(), self.name, params)
                finally:
                    self._set_timeouts(self.config.seconds)
            else:
                reason = "it may have been meant for another session. The sessions now take turns"
                self._takes_turns |= bool(roots)
            for call in calls if answer["action"] == "cancel" else ():
                call.unanswered.append(f"{params.get('message', '')!r}, since {reason}")
            return answer

    def _set_timeouts(self, seconds: float) -> None:
        for call in self._calls.values():
            call.timeout.deadline = trio.current_time() + seconds

    @contextlib.asynccontextmanager
    async def session(self, timeout: trio.CancelScope | None = None) -> AsyncIterator[McpSession]:
        """Yield the connection, for at most the time that one call may take."""
        if self.status == "idle":  # its start has a limit of its own
            await self.ready()
        with timeout or trio.CancelScope() as scope:
            scope.relative_deadline = self.config.seconds
            if self._session and self._session.peer.closed:
                await self._changes.until(lambda: self.status != "ready")
            await self.ready()
            session = self._session
            assert session
            try:
                yield session
            except DshError as error:
                problem = f"the MCP server {self.name!r} failed: {self.config.masked(str(error))}"
                if not (isinstance(error, RpcError) and error.number == SESSION_EXPIRED):
                    raise ToolError(problem, "MCP_FAILED") from error
                if self._session is session:
                    self._session, self.status = None, "starting"
                    self._connection.cancel()
                raise _SessionExpired(problem, "MCP_FAILED") from error
            return
        problem = f"the MCP server {self.name!r} did not answer in {self.config.seconds:g} s."
        raise ToolError(problem, "TOOL_TIMEOUT")

    async def connect(self, *, stay: bool = True) -> None:
        """Connect and read the lists. With `stay`, serve calls until the connection fails."""
        session = McpSession(self)
        given = self._ctx.launch.env.get("MCP_TIMEOUT", "")
        seconds = float(given) / 1000 if given.isdecimal() else START_SECONDS
        seconds = self.config.start_seconds or seconds
        with trio.move_on_after(seconds) as self._connection:
            async with session.open(self._ctx), open_nursery() as nursery:
                nursery.start_soon(session.subscribe)
                await self._read_lists(session)
                self._connection.deadline, self._session = math.inf, session
                if not stay:
                    nursery.cancel_scope.cancel()
                    return
                self._set_status("ready")
                nursery.start_soon(self._follow_changes, session)
                await session.peer.wait_closed()
                raise session.peer.closed or RpcClosed()
        if self._connection.deadline < math.inf:
            raise DshError(f"it did not start in {seconds:g} s. Raise MCP_TIMEOUT (in ms).")

    def note_change(self) -> None:
        self._stale = True
        self._changes.notify()

    async def _follow_changes(self, session: McpSession) -> None:
        while True:
            await self._changes.until(lambda: self._stale)
            with contextlib.suppress(DshError), trio.move_on_after(self.config.seconds):
                await self._read_lists(session)

    async def _read_lists(self, session: McpSession) -> None:
        self._stale = False
        tools, prompts = await session.listing("tools/list", "tools"), []
        with contextlib.suppress(RpcError):  # some claim prompts and have none
            prompts = await session.listing("prompts/list", "prompts")
        prompts = [prompt for prompt in prompts if isinstance(prompt.get("name"), str)]
        catalog = Catalog(tools, prompts, session.instructions, "resources" in session.capabilities)
        if catalog != self.catalog:
            self._adopt(catalog)
        if self._cache:
            self._cache.write(catalog)

    def _adopt(self, catalog: Catalog) -> None:
        self.catalog, self.tools, self.schemas = catalog, [], {}
        for entry in catalog.tools:
            try:
                if self.config.offers(entry.get("name")):
                    self.tools.append(content.as_tool(self.name, entry, self._run_tool))
                    self.schemas[entry["name"]] = self.tools[-1].parameters
            except DshError as error:
                self._ctx.notice(f"a tool of the MCP server {self.name!r} is left out: {error}")

    def _set_status(self, status: str) -> None:
        self.status = status
        self._changes.notify()
