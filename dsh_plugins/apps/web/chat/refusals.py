"""Finds the messages that a hook has refused, so that the page can put them back in its box."""

from dsh_hookspecs import events
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Message


def refused_messages(session: Session) -> list[Message]:
    """Return the user's messages that the last turn took from the inbox and did not put back."""
    taken, put_back, found = set[str](), set[str](), list[Message]()
    is_last_turn = True
    for event in reversed(session.events):
        is_last_turn &= event.type != events.TurnStarted.type
        if not (is_last_turn or taken):
            break
        if change := event.read(events.InboxChanged):
            found[:0] = [message for message in change.inserted if message.id in taken]
            inserted = {message.id for message in change.inserted}
            taken, put_back = taken - inserted, put_back | inserted
            if is_last_turn and change.outcome == "claimed":
                taken |= set(change.removed) - put_back
    return [message for message in found if message.source == "user"]
