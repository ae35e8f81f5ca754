"""One subagent, whichever provider runs it. While idle it holds no process, file or history."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Literal, get_args

import trio

from dsh_core.tasks import Signal
from dsh_core.wording import describe
from dsh_hookspecs import Undo, events
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Mode, Policy
from dsh_hookspecs.subagents import Conversation, Outcome, Role
from dsh_plugins.kit import Agent, Message, TurnEnd, json
from dsh_plugins.orchestration.subagents.worktrees import Worktree

if TYPE_CHECKING:
    from dsh_plugins.orchestration.subagents.family import Family

MAX_REPEATS = 8
_MAX_ANSWER_CHARACTERS = 50_000
_INTERRUPTED = Outcome(TurnEnd("aborted", "it was interrupted.", "CANCELLED"))


class Child:
    def __init__(self, family: Family, id: str, label: str, role: Role) -> None:
        self.id, self.label, self.role = id, label, role
        self.parent, self.cwd = family.parent, family.parent.cwd
        self.session_id: str | None = None
        self.agent: Agent | None = None
        self.in_background = False
        self.worktree_name: str | None = None
        self.asked_at = 0
        """The place in its parent's log at which it was last given work."""
        self._family = family
        self._worktree: Worktree | None = None
        self._unread: list[str] = []
        self._conversation: Conversation | None = None
        self._work_scope: trio.CancelScope | None = None
        self._outcome = _INTERRUPTED
        self._tell_parent = True
        self._changes = Signal()

    @property
    def status(self) -> Literal["running", "idle"]:
        return "running" if self._work_scope else "idle"

    def policy(self) -> Policy:
        policy = self._family.service.sandbox_policy.for_agent(self.parent)
        return policy._replace(
            mode=min(policy.mode, self.role.permission or policy.mode, key=get_args(Mode).index),
            workspace=self._worktree.cwd if self._worktree else policy.workspace,
        )

    async def run(self, prompt: str) -> Outcome:
        return await self._work(self._begin(prompt))

    def send(self, text: str) -> None:
        if self.status == "idle":
            self._family.require_capacity()
            self.in_background = True
            scope, release = self._begin(text), self.parent.hold(self.interrupt)
            self._family.ctx.spawn(self._work_and_tell, scope, release)
        elif not (self._conversation and self._conversation.steer(text)):
            self._unread.append(text)

    def interrupt(self, *, tell_parent: bool = True) -> None:
        if self._work_scope:
            self._tell_parent = tell_parent
            self._work_scope.cancel()

    async def stopped(self) -> None:
        await self._changes.until(lambda: self.status == "idle")

    def account(self, outcome: Outcome) -> str:
        """Describe for its parent how its work ended."""
        if outcome.end.kind == "completed":
            text = f"{self.id} answers:\n{self._text_of(outcome)}"
        else:
            text = f"{self.id} ({self.label}) did not finish: {outcome.end.message}"
            text += " Use send_message to continue it." if self.session_id else ""
            text += f"\nIts last reply:\n{outcome.text}" if outcome.text else ""
        if len(text) > _MAX_ANSWER_CHARACTERS:
            text = f"{text[:_MAX_ANSWER_CHARACTERS]}\n[The rest is cut. Ask it for what you need.]"
        return f"{text}\n[{self._worktree.note}]" if self._worktree else text

    def tell(self, text: str, *, wake: bool = False) -> None:
        """Give its parent a message for the next step."""
        self.parent.inbox.put("next-step", Message.user(text, "subagent"))
        if wake:
            self.parent.wake()

    def log_end(self, outcome: Outcome) -> None:
        self.parent.session.log(
            events.SubagentEnded(
                id=self.id,
                provider=self.role.provider,
                session_id=self.session_id,
                reason=outcome.end,
                text=self._text_of(outcome),
            )
        )

    def _text_of(self, outcome: Outcome) -> str:
        is_structured = self.role.output_schema is not None and outcome.end.kind == "completed"
        return json.dumps(outcome.value).decode() if is_structured else outcome.text

    def _begin(self, prompt: str) -> trio.CancelScope:
        self._unread, self._tell_parent = [prompt], True
        self.asked_at = self.parent.session.events[-1].seq if self.parent.session.events else 0
        self._family.running.add(self)
        self._work_scope = trio.CancelScope()
        return self._work_scope

    async def _work_and_tell(self, scope: trio.CancelScope, release: Undo) -> None:
        outcome, wakes = _INTERRUPTED, False
        try:
            outcome = await self._work(scope)
            wakes = not scope.cancel_called
        finally:
            with contextlib.suppress(DshError):  # the parent's log may have been closed
                if self._tell_parent:  # even if it is closing, so that a resume finds the message
                    self.tell(self.account(outcome), wake=wakes)
            release()

    async def _work(self, scope: trio.CancelScope) -> Outcome:
        try:
            with scope:
                while self._unread:  # a message may come while the conversation closes
                    await self._converse()
            return _INTERRUPTED if scope.cancelled_caught else self._outcome
        except Exception as error:
            return _failure(error)
        finally:
            self._family.running.discard(self)
            self._work_scope, self._outcome = None, _INTERRUPTED
            self._changes.notify()

    async def _converse(self) -> None:
        hooks, answers = self.parent.ctx.hooks, list[str]()
        async with self._opened() as conversation:
            if context := await hooks.subagent_start(child=self):
                self._unread.append(context)
            while self._unread:
                prompt, self._unread = "\n\n".join(self._unread), []
                outcome = await self._answer(conversation, prompt)
                answers.append(outcome.text)
            self._outcome = outcome._replace(text="\n\n".join(filter(None, answers)))

    async def _answer(self, conversation: Conversation, prompt: str) -> Outcome:
        repeats = 0
        while (outcome := await conversation.run(prompt)).end.kind == "completed":
            hooks = self.parent.ctx.hooks
            prompt = await hooks.subagent_stop(child=self, outcome=outcome, repeats=repeats) or ""
            if not prompt:
                break
            if (repeats := repeats + 1) > MAX_REPEATS:
                problem = f"a hook made it continue {MAX_REPEATS} times, and still says: {prompt}"
                return outcome._replace(end=TurnEnd("blocked", problem, "STOP_HOOK_LIMIT"))
        return outcome

    @contextlib.asynccontextmanager
    async def _opened(self) -> AsyncIterator[Conversation]:
        service = self._family.service
        provider = service.provider(self.parent, self.role.provider)
        async with contextlib.AsyncExitStack() as stack:
            if self.role.worktree:
                worktree = Worktree(self.parent, self.worktree_name, service.worktree_lock)
                self._worktree = await stack.enter_async_context(worktree)
                self.cwd, self.worktree_name = worktree.cwd, worktree.name
            conversation = await stack.enter_async_context(provider.open(self))
            self._log_start()
            self._conversation, self._outcome = conversation, _INTERRUPTED
            try:
                yield conversation
            except Exception as error:
                self._outcome, self._unread = _failure(error), []
            finally:
                self._conversation = None
                self.log_end(self._outcome)

    def _log_start(self) -> None:
        defaults = Role._field_defaults
        role = {key: value for key, value in self.role._asdict().items() if value != defaults[key]}
        self.parent.session.log(
            events.SubagentStarted(
                id=self.id,
                label=self.label,
                provider=self.role.provider,
                role=role,
                cwd=self.cwd,
                worktree=self.worktree_name,
                session_id=self.session_id,
            )
        )


def _failure(error: Exception) -> Outcome:
    code = error.code if isinstance(error, DshError) else "INTERNAL"
    return Outcome(TurnEnd("error", describe(error), code))
