"""One agent: it opens a turn whenever it is woken, and leaves the steps to the loop."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Literal

import trio

from dsh_core.tasks import Signal
from dsh_core.wording import describe
from dsh_hookspecs import Undo, events
from dsh_hookspecs.agents import AgentLoop, AgentOptions, Inbox, Target, TurnEnd
from dsh_hookspecs.errors import DshError, SessionError
from dsh_hookspecs.session_query import SessionQuery
from dsh_hookspecs.sessions import Session
from dsh_plugins.agent.inbox import LoggedInbox
from dsh_plugins.kit import Agent, Context, Message

ABORTED = TurnEnd("aborted", "the turn was cancelled.", "CANCELLED")
DISPOSAL_SECONDS = 5.0
"""How long the listeners of `agent_disposed` may take."""


class LiveAgent:
    def __init__(self, ctx: Context, session: Session, options: AgentOptions) -> None:
        self.ctx, self.session, self.options = ctx, session, options
        self.inbox: Inbox = LoggedInbox(ctx, session)
        self.cwd = session.info.cwd
        self.status: Literal["idle", "running"] = "idle"
        self.resumed = options.resume
        self.children: set[LiveAgent] = set()
        self._woken = self._closing = False
        self._holds: dict[Undo, Callable[[], object] | None] = {}
        self._changes = Signal()
        self._closed = trio.Event()
        ctx.on_unload(self._closed.set)
        self._turn: trio.CancelScope | None = None
        self._cancelled_as: TurnEnd | None = None
        self._last_end = TurnEnd("completed")

    @property
    def id(self) -> str:
        return self.session.id

    @property
    def answer(self) -> str:
        reply = self.session.last(events.AssistantMessage)
        return reply.message.text if reply and reply.turn == self.session.turn else ""

    @property
    def working(self) -> bool:
        return self.status == "running" or (not self._closing and bool(self._woken or self._holds))

    def followup(self, message: Message | str) -> Message:
        return self._put("next-turn", message, "user", wake=True)

    def steer(self, message: Message | str) -> Message:
        return self._put("next-step", message, "user", wake=True)

    def inject(self, message: Message | str) -> Message:
        return self._put("next-step", message, "plugin", wake=False)

    def _put(self, target: Target, message: Message | str, source: str, *, wake: bool) -> Message:
        if self._closing:
            raise DshError(f"the agent {self.id} has been closed.", "AGENT_CLOSED")
        message = Message.user(message, source) if isinstance(message, str) else message
        self.inbox.put(target, message)
        self._woken |= wake
        self._changes.notify()
        return message

    def wake(self) -> None:
        self._woken |= bool(self.inbox.pending("next-turn") or self.inbox.pending("next-step"))
        self._changes.notify()

    def cancel(self, end: TurnEnd | None = None, *, keep_inbox: bool = False) -> None:
        if self._turn:
            self._cancelled_as = self._cancelled_as or end or ABORTED
            self._turn.cancel()
        elif self._woken or self._holds:
            self._last_end = end or ABORTED
        if not keep_inbox:
            for stop in filter(None, list(self._holds.values())):
                stop()
            self._woken = False
            self._changes.notify()
            self.inbox.hold()
            with contextlib.suppress(SessionError):  # a full disk must not prevent a stop
                self.inbox.discard()

    def hold(self, stop: Callable[[], object] | None = None) -> Undo:
        def release() -> None:
            self._holds.pop(release, None)
            self._changes.notify()

        self._holds[release] = stop
        return release

    async def idle(self) -> TurnEnd:
        await self._changes.until(lambda: not self.working)
        return self._last_end

    async def run(self, message: Message | str) -> TurnEnd:
        self.followup(message)
        return await self.idle()

    async def close(self) -> None:
        with trio.CancelScope(shield=True):
            if self._closing:
                await self._closed.wait()
                await self.ctx.dispose()  # already under way, so this only waits for its end
                return
            self._closing = True
            self.cancel()
            await self.idle()
            while self.children:
                await self.children.pop().close()
            with trio.move_on_after(DISPOSAL_SECONDS):
                try:
                    await self.ctx.hooks.agent_disposed(agent=self)
                except Exception as error:
                    self.ctx.notice(f"a plugin failed as an agent ended: {describe(error)}")
            await self.ctx.dispose()

    async def drive(self) -> None:
        try:
            while True:
                await self._changes.until(lambda: self._woken)
                self._set_status("running")
                while self._woken:
                    await self._take_turn()
                self._set_status("idle")
        finally:
            self._closing = True
            self._set_status("idle")

    async def _take_turn(self) -> None:
        self._woken, self._cancelled_as = False, None
        first_in_line = self.inbox.pending("next-turn")[:1]
        end = ABORTED
        try:
            with trio.CancelScope() as self._turn:
                end = await self._run_loop()
        finally:
            self._turn = None
            with trio.CancelScope(shield=True):
                self._last_end = await self._close_turn(self._cancelled_as or end, first_in_line)
        steered = self._woken and self.inbox.pending("next-step")
        self._woken = bool(steered or self.inbox.pending("next-turn")) and not self._closing

    async def _run_loop(self) -> TurnEnd:
        try:
            self.session.log(events.TurnStarted(turn=self.session.turn + 1))
            if self.ctx.get(AgentLoop) is None:
                await self.ctx.settled()  # it may be reloading
            if (loop := self.ctx.get(AgentLoop)) is None:
                raise DshError("no enabled row provides the service 'agent_loop'.", "NO_LOOP")
            end: TurnEnd | None = await loop.run_turn(self)
        except Exception as error:
            return _as_end(error)
        return end or TurnEnd("completed")

    async def _close_turn(self, end: TurnEnd, first_in_line: Sequence[Message]) -> TurnEnd:
        try:
            for message in first_in_line:  # were it left unclaimed, it would start turns for ever
                if message in self.inbox.pending("next-turn"):
                    self.inbox.discard(message.id)
            self.session.end_turn(end)
            await self.session.flush()
        except Exception as error:
            return end if end.kind == "error" else _as_end(error)
        return end

    def _set_status(self, status: Literal["idle", "running"]) -> None:
        if status != self.status:
            self.status = status
            self.ctx.hooks.agent_status(agent=self)
        self._changes.notify()


def _as_end(error: Exception) -> TurnEnd:
    code = error.code if isinstance(error, DshError) else "INTERNAL"
    return TurnEnd("error", describe(error), code, getattr(error, "status", None))


async def close_unused(ctx: Context, agent: Agent) -> None:
    """Close an agent. Delete a new session with nothing in it, or `--continue` would find it."""
    session = agent.session
    await agent.close()
    is_used = agent.resumed or session.turn or len(session.history) or agent.inbox.held
    if not is_used and (query := ctx.get(SessionQuery)):
        with trio.CancelScope(shield=True), contextlib.suppress(DshError):
            await query.delete(agent.id)
