"""The user's messages that have not reached the model: shown, or put back into the composer."""

from collections.abc import Sequence

from dsh_hookspecs.commands import CommandResult
from dsh_hookspecs.conversations import Conversation
from dsh_hookspecs.items import Boundary, Item, TurnItem
from dsh_hookspecs.messages import Block, Message
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.text import DIM, one_line, typed_part


class UnsentMessages:
    def __init__(self, screen: Screen, conversation: Conversation) -> None:
        self._screen, self._conversation = screen, conversation
        self._sent: dict[str, str] = {}
        """The text of each message that was typed here and has not entered the conversation."""
        self._returned: set[str] = set()
        """Held messages that are in the composer. They stay in the log, to outlast a crash."""

    async def submit(
        self, line: str, *, steer: bool, attached: Sequence[Block] = ()
    ) -> CommandResult | None:
        self.withdraw_returned()
        result = await self._conversation.submit(line, steer=steer, attached=attached)
        if not isinstance(result, Message):
            return result
        self._sent[result.id] = line
        return None

    def withdraw_returned(self) -> None:
        """Drop the logged copies, once the user has sent or cleared what was in the composer."""
        for message, _, _ in self._conversation.queued:
            if message.id in self._returned:
                self._conversation.edit(message.id, None)

    def take_back(self) -> None:
        """Move the waiting messages that were typed here into the composer. The turn goes on."""
        ids = [
            each.message.id for each in self._conversation.queued if each.message.id in self._sent
        ]
        for id in ids:
            self._conversation.edit(id, None)
        if ids:
            self._screen.restore("\n".join(map(self._sent.pop, ids)))

    def follow(self, item: Item) -> None:
        """Give back the messages that a hook or a failure kept out of a turn."""
        if isinstance(item, TurnItem) or (isinstance(item, Boundary) and item.kind == "step_start"):
            waiting = {entry.message.id for entry in self._conversation.queued}
            gone = [self._sent.pop(id) for id in list(self._sent) if id not in waiting]
            if gone and isinstance(item, TurnItem):
                self._screen.restore("\n".join(gone))

    def show(self) -> None:
        """List the waiting messages. Held ones go into the composer, if nothing is lost by that."""
        rows, drafts = [], []
        for message, steering, held in self._conversation.queued:
            if message.id in self._returned:
                continue
            words, attached = typed_part(message)
            if held and (message.id in self._sent or not attached):
                self._returned.add(message.id)
                drafts.append(self._sent.pop(message.id, words))
            elif held or self._conversation.agent.status == "running":
                how = "held" if held else "steering" if steering else "queued"
                rows.append([(DIM, f"  {how}: {one_line(words)}")])
        if rows != self._screen.waiting:
            self._screen.waiting = rows
            self._screen.refresh()
        if drafts:
            self._screen.restore("\n".join(drafts))
