"""The base of an app that serves conversations to the one client on its standard streams."""

import contextlib
import inspect
from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

import trio

from dsh_core.stdio import reserve_stdio
from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json
from dsh_hookspecs.agents import AgentOptions, Choices
from dsh_hookspecs.approval import Answer, Request
from dsh_hookspecs.conversations import Conversation, Conversations
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.mcp import Mcp, McpServer
from dsh_hookspecs.sessions import Sessions
from dsh_hookspecs.worktrees import Worktrees
from dsh_plugins.apps.rpc.requests import SessionRequest, invalid, parse
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.flags import choices_of
from dsh_plugins.kit.jsonrpc import Peer
from dsh_plugins.kit.lineage import ancestry

Methods = Mapping[str, tuple[type, Callable[[Any], Any]]]
"""For each method, the class of its request and the function that answers it."""
_SECONDS_TO_ANSWER = 3


class ClientSession:
    """A conversation that the client has open."""

    def __init__(self, ctx: Context, peer: Peer, conversation: Conversation) -> None:
        self.conversation, self.agent = conversation, conversation.agent
        self.ctx, self.peer = ctx.within(self.agent.ctx), peer

    async def approve(self, request: Request) -> Answer | None:
        raise NotImplementedError

    def cancel(self) -> None:
        self.conversation.interrupt()

    def mount(self, name: str, entry: Json) -> McpServer:
        """Connect an MCP server for this session alone."""
        return self.ctx.require(Mcp).mount(name, {"cwd": self.agent.session.info.cwd, **entry})


S = TypeVar("S", bound=ClientSession)


class RpcServer(Generic[S]):
    peer: Peer
    choices: Choices
    """The choices from the command line, with which each session starts."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.open: dict[str, S] = {}

    def methods(self) -> Methods:
        raise NotImplementedError

    def attach(self) -> None:
        self.ctx.provide("app", self)
        self.ctx.on("approval_request", self._approve, trylast=True)

    async def main(self, args: Namespace) -> int:
        self.choices = choices_of(args)
        methods = {name: partial(_answer, *method) for name, method in self.methods().items()}
        reader, writer = map(trio.lowlevel.FdStream, reserve_stdio())
        async with reader, writer, open_nursery() as nursery:
            self.peer = Peer(reader.receive_some, writer.send_all, methods)
            nursery.start_soon(partial(self.peer.serve, linger=_SECONDS_TO_ANSWER))
            try:
                await self.peer.wait_closed()
            finally:
                with trio.CancelScope(shield=True):
                    await self.close_all()
            # A client that has only stopped reading would never end the input.
            nursery.cancel_scope.relative_deadline = _SECONDS_TO_ANSWER
        return 0

    def session(self, request: SessionRequest) -> S:
        if (id := request.session_id) not in self.open:
            problem = f"the session {id} is not open. Start or resume it first."
            raise SessionError(problem, "SESSION_NOT_OPEN")
        return self.open[id]

    def session_of(self, agent: Agent) -> S | None:
        """Return the open session that an agent or a subagent belongs to."""
        return self.open.get(ancestry(agent)[-1].id)

    def stored_id(self, id: str, folder: str | None) -> str:
        """Find a stored session. It keeps its workspace, so no other may be asked for."""
        info = self.ctx.require(Sessions).find(id)
        if folder not in (None, info.cwd, self.project_of(info.cwd)):
            raise invalid(f"the session {info.id} works in {info.cwd}, and cannot be moved.")
        return info.id

    def project_of(self, cwd: str) -> str:
        """Return the folder that the client asked for, also if its session got a worktree."""
        worktrees = self.ctx.get(Worktrees)
        worktree = worktrees.of(cwd) if worktrees else None
        return worktree.workspace if worktree else cwd

    @contextlib.asynccontextmanager
    async def opening(self, options: AgentOptions) -> AsyncIterator[Conversation]:
        """Open a conversation, and close it again if the block that sets it up fails."""
        conversation = await self.ctx.require(Conversations).open(options)
        try:
            yield conversation
        except BaseException:
            await conversation.close()
            raise

    def cancel(self, request: SessionRequest) -> None:
        self.session(request).cancel()

    async def close(self, request: SessionRequest) -> None:
        await self.session(request).conversation.close()
        self.open.pop(request.session_id, None)

    async def close_all(self) -> None:
        async with open_nursery() as nursery:
            for session in self.open.values():
                nursery.start_soon(session.conversation.close)
        self.open.clear()

    async def _approve(self, request: Request) -> Answer | None:
        session = self.session_of(request.call.agent)
        return await session.approve(request) if session else None


def identity() -> Json:
    import importlib_metadata

    return {"name": "dsh", "version": importlib_metadata.version("dsh-harness")}


async def _answer(kind: type[Any], method: Callable[[Any], Any], params: object) -> object:
    result = method(parse(kind, params))
    return (await result if inspect.isawaitable(result) else result) or {}
