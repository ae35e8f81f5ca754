"""An agent that a client drives, one piece of work at a time."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING

import trio

from dsh_core.tasks import Signal
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.mcp import Mcp
from dsh_plugins.kit import Agent, ConfigError, Context, TurnEnd
from dsh_plugins.kit.jsonrpc import Peer

if TYPE_CHECKING:
    from dsh_hookspecs import Json
    from dsh_hookspecs.approval import Answer, Request
    from dsh_hookspecs.commands import CommandResult
    from dsh_hookspecs.events import Event
    from dsh_hookspecs.mcp import McpServer

Work = Callable[[], Awaitable[tuple[TurnEnd, str]]]
_CANCELLED = TurnEnd("aborted", "the turn was cancelled.", "CANCELLED")


class Hosted:
    def __init__(self, ctx: Context, peer: Peer, agent: Agent) -> None:
        self.ctx, self.peer, self.agent = ctx.within(agent.ctx), peer, agent
        self._line: list[trio.CancelScope] = []
        self._changes = Signal()

    def forward(self, agent: Agent, event: Event) -> None:
        """Tell the client of an event of this agent, or of one below it."""
        raise NotImplementedError

    async def approve(self, request: Request) -> Answer | None:
        raise NotImplementedError

    @contextlib.asynccontextmanager
    async def working(self) -> AsyncIterator[trio.CancelScope]:
        """Wait until earlier work has stopped. `cancel` cancels the scope, even before that."""
        scope = trio.CancelScope()
        self._line.append(scope)
        try:
            await self._changes.until(lambda: self._line[0] is scope)
            yield scope
        finally:
            self._line.remove(scope)
            self._changes.notify()

    async def unless_cancelled(self, scope: trio.CancelScope, work: Work) -> tuple[TurnEnd, str]:
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            return await work()
        await self.agent.idle()  # so that the turn's last events come before the answer
        return _CANCELLED, ""

    async def command(self, line: str) -> tuple[TurnEnd, str] | None:
        """How a slash command ended and, if it started no turn, what it says. None: it is none."""
        commands, turn = self.ctx.get(Commands), self.agent.session.turn
        result: CommandResult | None = commands and await commands.run(self.agent, line)
        if result is None:
            return None
        if result.failed:
            return TurnEnd("error", result.text, "INVALID_COMMAND"), ""
        end = await self.agent.idle()
        if self.agent.session.turn > turn:
            return end, ""
        hint = result.open_session and f"To go on there, open the session {result.open_session}."
        return TurnEnd("completed"), "\n".join(filter(None, [result.text, hint])) or "Done."

    def mount(self, name: str, entry: Json) -> McpServer:
        """Connect an MCP server for this session alone."""
        mcp = self.ctx.get(Mcp)
        if mcp is None:
            raise ConfigError("MCP servers cannot be used, since the row `mcp` is off.")
        return mcp.mount(name, {"cwd": self.agent.session.info.cwd, **entry})

    def cancel(self) -> None:
        for scope in self._line:
            scope.cancel()
        self.agent.cancel()

    async def stop(self) -> None:
        self.cancel()
        await self._changes.until(lambda: not self._line)
