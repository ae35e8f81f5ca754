"""Carries out one compaction: prunes old results, and then summarises if that is not enough."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Literal

from dsh_hookspecs import events
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.messages import ResultBlock, TextBlock
from dsh_hookspecs.models import ModelConfig
from dsh_hookspecs.sessions import Session
from dsh_plugins.context.summary import SOURCE, cut_middle, images_note, summarise, user_words
from dsh_plugins.kit import Agent, Message
from dsh_plugins.kit.rewinds import standing
from dsh_plugins.kit.side_requests import side_config

if TYPE_CHECKING:
    from dsh_plugins.context.compaction import Compaction

_ENOUGH = 0.75
"""Pruning alone must get this far below the threshold, or the next step would compact again."""
_WORTH_A_SUMMARY = 0.05
_MAX_USER_WORDS = 0.25


class Shortening:
    def __init__(
        self, settings: Compaction, agent: Agent, model: ModelConfig, window: int, entering: int
    ) -> None:
        """`entering` is the number of tokens in the messages that are about to be added."""
        self._entering = entering
        self._settings, self._meter, self._model = settings, settings.meter, model
        self._agent, self._session, self._window = agent, agent.session, window
        self._limit = window * settings.threshold_ratio
        self._pruned = self._summarised = 0

    @property
    def _tokens(self) -> int:
        return self._meter.prompt_tokens(self._session)

    async def run(self, trigger: Literal["auto", "manual"], focus: str) -> None:
        """Shorten the history, or raise DshError if it stays too long. The log keeps all of it."""
        agent, hooks = self._agent, self._agent.ctx.hooks
        if veto := await hooks.compaction_before(agent=agent, trigger=trigger, instructions=focus):
            raise DshError(veto.reason)
        self._session.log(events.CompactionStarted(trigger=trigger, tokens=self._tokens))
        problem = None
        try:
            summary = await (self._on_request(focus) if trigger == "manual" else self._as_needed())
        except DshError as error:
            problem = str(error)
            raise
        finally:
            end = events.CompactionEnded(
                tokens=self._tokens, pruned=self._pruned, summarised=self._summarised, error=problem
            )
            self._session.log(end)
        await hooks.compaction_after(agent=agent, trigger=trigger, summary=summary)

    async def _on_request(self, focus: str) -> str:
        if not any(message.role == "assistant" for message in self._session.history):
            raise DshError("There is nothing to compact yet.")
        return await self._summarise(list(self._session.history), focus)

    async def _as_needed(self) -> str:
        summary = ""
        self._prune(self._old())
        old = self._old()
        if self._tokens + self._entering > self._limit * _ENOUGH and self._worth_it(old):
            summary = await self._summarise(old)
        if self._tokens > self._limit:
            self._prune(list(self._session.history))
        everything = list(self._session.history)
        if self._tokens > self._limit and self._worth_it(self._without_new_task(everything)):
            summary = await self._summarise(everything)
        if self._tokens > self._limit:
            raise DshError(self._what_fills_it())
        return summary

    def _without_new_task(self, messages: list[Message]) -> list[Message]:
        """Leave out a task that the model has yet to see. If it is too long, its turn must fail."""
        newest = (m for m in reversed(messages) if m.role == "assistant" or m.source == "user")
        task = next(newest, None)
        is_new = task and task.role == "user" and not self._entering
        return [message for message in messages if not (is_new and message is task)]

    def _old(self) -> list[Message]:
        """List the messages before the newest steps, never separating a call from its result."""
        messages = list(self._session.history)
        room, cut = self._window * self._settings.retain_ratio, len(messages)
        for index in reversed(range(len(messages))):
            room -= self._meter.estimate([messages[index]])
            if room < 0 and cut < len(messages):
                break
            if messages[index].role != "tool":
                cut = index
        return messages[:cut]

    def _worth_it(self, span: list[Message]) -> bool:
        """Say whether a summary would free enough. Facts and the user's words that fit stay."""
        notes = [message.content[0] for message in span if message.source == SOURCE]
        kept = Message("user", (*notes, *self._user_words(span)), SOURCE)
        whole = self._meter.estimate(m for m in span if not m.source.startswith("fact:"))
        return whole - self._meter.estimate([kept]) > self._window * _WORTH_A_SUMMARY

    def _user_words(self, span: list[Message]) -> list[TextBlock]:
        return user_words(span, int(self._window * _MAX_USER_WORDS * 4))

    def _prune(self, messages: list[Message]) -> None:
        head, tail = self._settings.head_chars, self._settings.tail_chars
        for message in messages:
            result = message.content[0] if message.role == "tool" else None
            if isinstance(result, ResultBlock) and (
                len(result.text) > self._settings.threshold_chars or result.images
            ):
                text = cut_middle(result.text, head, tail, message.id) + images_note(message)
                block = ResultBlock(result.call_id, text, result.is_error)
                pruned = Message("tool", (block,), message.source)
                self._session.append_message(pruned, replaces=[message.id, message.id])
                self._pruned += 1

    async def _summarise(self, span: list[Message], focus: str = "") -> str:
        settings = self._settings
        config = side_config(
            settings.llm, self._model, "low", min(settings.max_tokens, self._window // 8)
        )
        config = config._replace(max_tokens=min(config.max_tokens or 0, self._window // 4))
        text = await summarise(settings.llm, self._session, config, span, self._window, focus)
        opening = (
            f"<compacted-summary>\n{text}\n</compacted-summary>\n"
            "That stands for the earlier conversation; the recall tool fetches its details."
            " These were the user's own words in it:\n"
        )
        summary = Message("user", (TextBlock(opening), *self._user_words(span)), SOURCE)
        if self._meter.estimate([summary]) >= self._meter.estimate(span):
            raise DshError("its summary is no shorter, so the history is kept.")
        self._session.append_message(summary, replaces=[span[0].id, span[-1].id])
        self._summarised += len(span)
        return text

    def _what_fills_it(self) -> str:
        sizes = Counter[str]()
        for message in self._session.history:
            name = {"user": "your messages", SOURCE: "the summary"}.get(message.source)
            name = name or message.source.removeprefix("fact:")
            sizes[name] += self._meter.estimate([message])
        sizes["the system prompt and tools"] = self._tokens - sizes.total()
        parts = ", ".join(f"{name} ({tokens:,})" for name, tokens in sizes.most_common(3))
        return (
            f"{self._tokens:,} of {self._window:,} tokens remain, mostly {parts}."
            " Trim those, or choose a model with a larger window."
        )


def undo(session: Session) -> None:
    """Bring back what the latest compaction has replaced, of those not yet undone."""
    undoable: list[int] = []
    start = 0
    for event in standing(session.events):
        if event.read(events.CompactionStarted):
            start = event.seq
        elif (end := event.read(events.CompactionEnded)) and (end.pruned or end.summarised):
            undoable.append(start)
        elif restored := event.read(events.HistoryRestored):
            undoable = [seq for seq in undoable if seq < restored.before]
    if not undoable:
        raise DshError("There is no compaction to undo.")
    session.log(events.HistoryRestored(before=undoable[-1]))
