"""One open conversation: what happens when a user sends, edits, interrupts or leaves."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Literal

import trio

from dsh_core.tasks import Signal
from dsh_hookspecs import Undo
from dsh_hookspecs.agents import Agents, Target
from dsh_hookspecs.commands import CommandResult, Commands
from dsh_hookspecs.conversations import LeaveReason, Queued, Summary
from dsh_hookspecs.errors import DshError, SessionError
from dsh_hookspecs.jobs import Jobs
from dsh_hookspecs.messages import Block, TextBlock
from dsh_plugins.agent.agent import ABORTED, close_unused
from dsh_plugins.kit import Agent, Context, Message, TurnEnd
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.runs import Run

if TYPE_CHECKING:
    from dsh_hookspecs.items import Update
    from dsh_plugins.agent.live_transcripts import LiveTranscripts
    from dsh_plugins.kit.transcript import Transcript

_TARGETS: tuple[Target, Target] = ("next-step", "next-turn")
_SECONDS_TO_STOP = 5


class OpenConversation:
    def __init__(self, ctx: Context, agent: Agent, lock: trio.Lock) -> None:
        self.agent, self.id = agent, agent.id
        self._ctx, self._lock = ctx, lock
        self._runs: dict[trio.CancelScope, str] = {}
        """The calls of `run` in order, each with the id of its message while that waits for it."""
        self._changes = Signal()
        self._interrupted_as = ABORTED

    @cached_property
    def _transcripts(self) -> LiveTranscripts:
        from dsh_plugins.agent.live_transcripts import LiveTranscripts  # most CI runs draw nothing

        return LiveTranscripts(self._ctx, self.agent)

    @property
    def transcript(self) -> Transcript:
        return self._transcripts.of(self.agent)

    def watch(self, listener: Callable[[Agent, Update], None]) -> Undo:
        return self._transcripts.watch(listener)

    @property
    def busy(self) -> bool:
        jobs, agents = self._ctx.get(Jobs), self._ctx.require(Agents).live.values()
        family = [agent for agent in agents if self.agent in ancestry(agent)]
        return (
            bool(self._runs)
            or any(agent.working for agent in family)
            or any(job.status == "running" for a in family if jobs for job in jobs.list(a))
        )

    @property
    def queued(self) -> Sequence[Queued]:
        inbox = self.agent.inbox
        waiting = [(target, m, False) for target in _TARGETS for m in inbox.pending(target)]
        waiting += [(target, m, not self._awaits_run(m)) for target, m in inbox.held]
        queued = [Queued(m, t == "next-step", held) for t, m, held in waiting if m.source == "user"]
        return sorted(queued, key=lambda entry: not entry.steering)

    def send(self, message: Message | str, *, steer: bool = False) -> Message:
        agent = self.agent
        self._release()
        return (agent.steer if steer and agent.working else agent.followup)(message)

    async def submit(
        self, line: str, *, steer: bool = False, attached: Sequence[Block] = ()
    ) -> CommandResult | Message:
        message = Message("user", (TextBlock(line), *attached), "user")
        return await self._command(line) or self.send(message, steer=steer)

    def edit(self, message_id: str, new: Message | None, *, steer: bool | None = None) -> Message:
        old = next((entry for entry in self.queued if entry.message.id == message_id), None)
        if old is None:
            raise DshError("the agent has already taken this message.", "NOT_FOUND")
        if new and steer in (None, old.steering):
            self.agent.inbox.replace(message_id, new)
        else:
            self.agent.inbox.discard(message_id)
            if new:
                (self.agent.steer if steer else self.agent.followup)(new)
        return old.message

    def release(self) -> None:
        self._release()
        if self.queued:
            self.agent.wake()

    def _release(self) -> None:
        """Release the held messages, except those that their own `run` will release in turn."""
        held = (message for _, message in self.agent.inbox.held)
        if free := list(takewhile(lambda message: not self._awaits_run(message), held)):
            self.agent.inbox.release(through=free[-1].id)

    def _awaits_run(self, message: Message) -> bool:
        return any(id == message.id and not run.cancel_called for run, id in self._runs.items())

    def interrupt(self, end: TurnEnd | None = None) -> None:
        inbox = self.agent.inbox
        notices = [message for message in inbox.pending("next-step") if message.source != "user"]
        self._interrupted_as = end or ABORTED
        for scope in self._runs:
            scope.cancel()
        self.agent.cancel(end)
        with contextlib.suppress(SessionError):  # a full disk must not prevent a stop
            for message in notices:  # such as the end of a job, which the model has not seen yet
                inbox.put("next-step", message)

    async def close(self, reason: LeaveReason | None = None, *, keep: bool = False) -> None:
        with trio.CancelScope(shield=True):
            async with self._lock:
                if not self.agent.ctx.loaded:
                    return
                if reason:
                    self.agent.ctx.hooks.agent_left(agent=self.agent, reason=reason)
                if self._runs:
                    self.interrupt()
                    await self._changes.until(lambda: not self._runs)
                await (self.agent.close() if keep else close_unused(self._ctx, self.agent))

    async def run(
        self,
        message: Message | Callable[[], Awaitable[Message]],
        *,
        command: bool | Literal["only"] = False,
        files: bool = False,
    ) -> Summary:
        was_first = all(earlier.cancel_called for earlier in self._runs)
        self._runs[scope := trio.CancelScope()] = ""
        try:
            message = message if isinstance(message, Message) else await message()
            if command is True and not message.text.lstrip().startswith("/"):
                command = False
            if not command:  # logged at once, so that it outlasts a crash while it waits
                self._runs[scope] = message.id
                self.agent.inbox.put("next-turn", message, held=True)
            await self._changes.until(lambda: next(iter(self._runs)) is scope)
            run, reply, skipped = Run(self._ctx, self.agent), "", scope.cancel_called
            with scope:
                await trio.lowlevel.checkpoint_if_cancelled()
                self._runs[scope] = ""
                end, reply = await self._work(message, command)
            if scope.cancelled_caught:
                with trio.move_on_after(_SECONDS_TO_STOP):
                    await self.agent.idle()  # so that the turn's last events precede the answer
                end = self._interrupted_as
                if was_first or not skipped:  # the interrupt was meant for this very message
                    with contextlib.suppress(SessionError):
                        self.agent.inbox.discard(message.id)
            summary = await run.finish(end, files=files)
            return summary._replace(end=end, answer=reply, from_command=True) if reply else summary
        finally:
            del self._runs[scope]
            self._changes.notify()

    async def _work(self, message: Message, command: bool | Literal["only"]) -> tuple[TurnEnd, str]:
        """Return how it ended and, for a slash command that started no turn, what that says."""
        agent, turn = self.agent, self.agent.session.turn
        result = await self._command(message.text) if command else None
        if result is None and command == "only":
            problem = f"{message.text!r} is not a command. /help lists the commands."
            result = CommandResult(problem, failed=True)
        if result is None:
            if command:
                agent.inbox.put("next-turn", message, held=True)
            agent.inbox.release(through=message.id)
            agent.wake()
            return await agent.idle(), ""
        if result.failed:
            return TurnEnd("error", result.text, "INVALID_COMMAND"), ""
        end = await agent.idle()
        if agent.session.turn > turn:
            return end, ""
        hint = result.open_session and f"To go on there, open the session {result.open_session}."
        return TurnEnd("completed"), "\n".join(filter(None, [result.text, hint])) or "Done."

    async def _command(self, line: str) -> CommandResult | None:
        commands = self.agent.ctx.get(Commands)
        return await commands.run(self.agent, line) if commands else None
