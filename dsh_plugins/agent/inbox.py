"""The queues of messages that wait to enter an agent's conversation."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs

from dsh_hookspecs import events
from dsh_hookspecs.agents import Target
from dsh_hookspecs.messages import Message, TextBlock
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Context
from dsh_plugins.kit.redaction import redacted
from dsh_plugins.kit.waiting import WaitingMessages


@attrs.define(eq=False)
class _Waiting:
    target: Target
    message: Message
    held: bool


class LoggedInbox:
    """An inbox that logs each change. After a restart, all the user's waiting messages are held."""

    def __init__(self, ctx: Context, session: Session) -> None:
        self._ctx, self._session = ctx, session
        self._waiting = _left_waiting(session)

    def put(self, target: Target, message: Message, *, held: bool = False) -> None:
        self._log(target, [message])
        self._waiting.append(_Waiting(target, message, held))

    def replace(self, message_id: str, new: Message) -> None:
        for entry in self._waiting:
            if entry.message.id == message_id:
                self._log(entry.target, [new], removed=[message_id], outcome="discarded")
                entry.message = new

    def pending(self, target: Target) -> Sequence[Message]:
        return tuple(entry.message for entry in self._pending(target))

    def claim(self, *, new_turn: bool) -> list[Message]:
        claimed = self._remove(self._pending("next-step"), "claimed")
        if new_turn:
            claimed += self._remove(self._pending("next-turn")[:1], "claimed")
        return claimed

    def discard(self, message_id: str | None = None) -> None:
        if message_id:
            self._remove([e for e in self._waiting if e.message.id == message_id], "discarded")
        else:
            self._remove(self._pending("next-step"), "discarded")
            self._remove(self._pending("next-turn"), "discarded")

    @property
    def held(self) -> Sequence[tuple[Target, Message]]:
        return [(entry.target, entry.message) for entry in self._waiting if entry.held]

    def hold(self) -> None:
        for entry in self._waiting:
            entry.held |= entry.message.source == "user"

    def release(self, through: str | None = None) -> None:
        for entry in self._waiting:
            entry.held = False
            if entry.message.id == through:
                break

    def _pending(self, target: Target) -> list[_Waiting]:
        return [entry for entry in self._waiting if entry.target == target and not entry.held]

    def _remove(
        self, entries: list[_Waiting], outcome: Literal["claimed", "discarded"]
    ) -> list[Message]:
        if entries:
            gone, target = set(entries), entries[0].target
            self._waiting = [entry for entry in self._waiting if entry not in gone]
            ids = [entry.message.id for entry in entries]
            self._log(target, [], removed=ids, outcome=outcome)
        return [entry.message for entry in entries]

    def _log(self, target: Target, inserted: Sequence[Message], **removal: Any) -> None:
        loggable = [*map(self._loggable, inserted)]
        self._session.log(events.InboxChanged(target=target, inserted=loggable, **removal))

    def _loggable(self, message: Message) -> Message:
        content = tuple(
            attrs.evolve(block, text=redacted(self._ctx, block.text))
            if isinstance(block, TextBlock)
            else block
            for block in message.content
        )
        return attrs.evolve(message, content=content)


def _left_waiting(session: Session) -> list[_Waiting]:
    """Find the user's messages that an earlier process queued and never put before the model."""
    waiting = WaitingMessages()
    kinds = events.InboxChanged.type, events.StepStarted.type, events.TurnEnded.type
    for event in session.events:
        if event.type in kinds and event.seq >= session.info.seed_length:
            waiting.apply(event.seq, event.payload)
    return [_Waiting(entry.target, entry.message, held=True) for entry in waiting.entries]
