"""Decides when to shorten a history: near the window's limit, on overflow, or on `/compact`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal
from weakref import WeakKeyDictionary, WeakSet

import trio

from dsh_hookspecs.checks import Check, NonNegativeInt, PositiveInt, Ratio
from dsh_hookspecs.errors import ConfigError, DshError, ModelError
from dsh_hookspecs.events import CompactionStarted, WindowLearned
from dsh_hookspecs.models import Models
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import Agent, Context, Message, hookimpl, inject, plugin
from dsh_plugins.kit.reactions import calls_for
from dsh_plugins.kit.redaction import redacted

if TYPE_CHECKING:
    from dsh_hookspecs import Next
    from dsh_hookspecs.agents import SystemPrompt
    from dsh_hookspecs.commands import Commands
    from dsh_hookspecs.metering import Meter
    from dsh_hookspecs.models import Llm, ModelConfig

_STATED_WINDOW = (
    r"(?:(?:context|prompt|model|input) (?:length|size|window)(?: is| of)?(?: only)?|tokens >"
    r"|tokens allowed|limit of|token limit:|model with|should be \[1,)"
    r" ?\(?(\d[\d,]{2,})(?![\d,]*\)?(?: tokens)? exceeds)"
)
_MAX_OVERFLOWS_PER_STEP = 4
_Share = Annotated[float, Check(lambda value: 0 <= value < 1, "at least 0 and below 1")]


@plugin
class Compaction:
    ctx: Context = inject()
    llm: Llm = inject()
    meter: Meter = inject()
    commands: Commands = inject()
    system_prompt: SystemPrompt = inject()
    auto: bool = True
    threshold_ratio: Ratio = 0.8
    """The share of the context window at which compaction starts."""
    retain_ratio: _Share = 0.16
    """The share of the window that the newest messages may keep, word for word."""
    max_tokens: PositiveInt = 8192
    """The most tokens that a summary may have."""
    threshold_chars: PositiveInt = 8192
    """A longer result is pruned to its head and tail."""
    head_chars: NonNegativeInt = 4096
    tail_chars: NonNegativeInt = 1024

    def apply(self, ctx: Context) -> None:
        if self.head_chars + self.tail_chars > self.threshold_chars:
            raise ConfigError("headChars and tailChars must add up to at most thresholdChars.")
        self._next_attempt_at = WeakKeyDictionary[Agent, int]()
        self._overflows = WeakKeyDictionary[Agent, tuple[object, int]]()
        self._busy: dict[Agent, trio.Event] = {}
        self._can_recall = WeakSet[Agent]()
        description = "Summarise the conversation to free context"
        self.commands.register("compact", self._command, description, "[undo | what to keep]")

    @hookimpl
    async def agent_pre_step(self, agent: Agent, messages: Sequence[Message]) -> None:
        if agent in self._busy:  # a message was sent during `/compact`
            await self._busy[agent].wait()
        if self.auto and len(agent.session.history):
            used, window = self._window(agent)
            entering = self.meter.estimate(messages)
            limit = max(window * self.threshold_ratio, self._next_attempt_at.get(agent, 0))
            if used + entering > limit:
                await self._try_to_compact(agent, window, entering)
        self._offer_recall(agent)

    @hookimpl
    async def agent_request(self, agent: Agent, call_next: Next[ModelConfig]) -> ModelConfig:
        """Limit the reply, since some servers count the room for it against the window."""
        config = await call_next()
        if window := _learned_window(agent, config):
            asked = config.max_tokens or self.llm.route(config).model.max_tokens
            room = int(window * (1 - self.threshold_ratio)) or asked
            return config._replace(max_tokens=min(asked, room))
        return config

    @hookimpl
    async def agent_request_error(self, agent: Agent, error: ModelError) -> bool | None:
        session = agent.session
        if not (self.auto and calls_for(error.code, "compact") and session.header):
            return None
        step, count = self._overflows.get(agent, (None, 0))
        count = count + 1 if step == (session.turn, session.step) else 1
        self._overflows[agent] = (session.turn, session.step), count
        if count > (1 if error.code == "CONTEXT_WINDOW_SUSPECTED" else _MAX_OVERFLOWS_PER_STEP):
            return None
        used, window = self._window(agent)
        if error.code != "CONTEXT_WINDOW_EXCEEDED":  # a limit in bytes, or a guess, sets no window
            window = min(window, used)
        else:
            found = re.search(_STATED_WINDOW, str(error), re.IGNORECASE)
            stated = int(found[1].replace(",", "")) if found else 0
            # If the prompt fits the stated window, it was the room for the reply that did not.
            only_the_reply = count == 1 and used < stated * self.threshold_ratio
            window = min(window, stated or used)
            model = session.header.config.name
            session.log(WindowLearned(model=model, tokens=window, is_token_limit=True))
            if only_the_reply:
                return True
            window = min(window, used)  # what was refused is too much, whatever our count says
        if not await self._try_to_compact(agent, window):
            return None
        for fact in await self.system_prompt.news(agent):  # these do not pass `agent/pre-step`
            session.append_message(Message.user(redacted(agent.ctx, fact.text), fact.source))
        self._offer_recall(agent)
        return True

    async def _try_to_compact(self, agent: Agent, window: int, entering: int = 0) -> bool:
        """Compact automatically, and say whether the history is shorter now."""
        before = agent.session.history
        try:
            await self._compact(agent, window, "auto", entering=entering)
        except DshError as error:
            self.ctx.notice(f"The conversation could not be shortened enough: {error}")
            # Another summary would cost as much and gain as little, until there is more to cut.
            self._next_attempt_at[agent] = self._window(agent)[0] + window // 10
        return agent.session.history is not before

    async def _compact(
        self,
        agent: Agent,
        window: int,
        trigger: Literal["auto", "manual"],
        focus: str = "",
        entering: int = 0,
    ) -> None:
        from dsh_plugins.context.shortening import Shortening

        if agent in self._busy:
            raise DshError("a compaction is already running. Wait for it to end.")
        self._busy[agent] = trio.Event()
        try:
            await Shortening(self, agent, self._model(agent), window, entering).run(trigger, focus)
        finally:
            self._busy.pop(agent).set()
        self._next_attempt_at.pop(agent, None)

    async def _command(self, agent: Agent, arguments: str) -> str:
        if agent.status != "idle":
            raise DshError("Wait for the turn to end, or interrupt it.")
        before, window = self._window(agent)
        if arguments.lower() == "undo":
            from dsh_plugins.context.shortening import undo

            undo(agent.session)
            self._next_attempt_at[agent] = self._window(agent)[0] + window // 10
        else:
            await self._compact(agent, window, "manual", arguments)
        return f"The context went from {before:,} to {self._window(agent)[0]:,} tokens."

    def _window(self, agent: Agent) -> tuple[int, int]:
        used, window = self.meter.window(agent)
        return used, min(window, _learned_window(agent, self._model(agent)) or window)

    def _model(self, agent: Agent) -> ModelConfig:
        """Return the model of the next request, since the user may have switched."""
        if models := self.ctx.get(Models):
            return models.current(agent)
        if agent.session.header is None:
            raise DshError("no model has been used yet.")
        return agent.session.header.config

    def _offer_recall(self, agent: Agent) -> None:
        """Add the `recall` tool after the first compaction, when the cache is lost anyway."""
        if agent.session.last(CompactionStarted) and agent not in self._can_recall:
            from dsh_plugins.context.recall import recall

            self._can_recall.add(agent)
            self.ctx.within(agent.ctx).require(Tools).register(recall)


def _learned_window(agent: Agent, config: ModelConfig) -> int | None:
    """Return the window learned from a refusal, unless it may have been a limit in bytes.

    If that was a real window after all, it is learned again from one more refused request.
    """
    learned = agent.session.last(WindowLearned)
    if learned and learned.is_token_limit and learned.model == config.name:
        return learned.tokens
    return None
