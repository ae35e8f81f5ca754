"""Finds, in a log, the user's messages that were queued and never put before the model."""

from typing import NamedTuple

from dsh_hookspecs import events
from dsh_hookspecs.agents import Target
from dsh_hookspecs.messages import Message
from dsh_hookspecs.payloads import Payload


class Waiting(NamedTuple):
    """A message of the user's, and the queue that it waits in."""

    seq: int
    """The event that queued it. A message from a fork's seed waits in the original session."""
    target: Target
    message: Message


class WaitingMessages:
    """Give it each event of a log in order, and `entries` holds the messages that still wait."""

    def __init__(self) -> None:
        self.entries: list[Waiting] = []
        self._claimed: list[Waiting] = []

    def apply(self, seq: int, payload: Payload | None) -> None:
        """Take account of the next event."""
        if isinstance(payload, events.InboxChanged):
            gone = [entry for entry in self.entries if entry.message.id in payload.removed]
            place = self.entries.index(gone[0]) if gone else len(self.entries)
            typed = [message for message in payload.inserted if message.source == "user"]
            self.entries = [entry for entry in self.entries if entry not in gone]
            self.entries[place:place] = [Waiting(seq, payload.target, message) for message in typed]
            self._claimed += gone if payload.outcome == "claimed" else ()
        elif isinstance(payload, events.StepStarted | events.TurnEnded):
            if isinstance(payload, events.TurnEnded) and payload.reason.kind == "interrupted":
                self.entries[:0] = self._claimed  # the process died before they could enter
            self._claimed = []
