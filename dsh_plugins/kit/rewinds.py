"""Skips the events that were rewound. A rewind deletes nothing from the log."""

from collections.abc import Sequence

from dsh_hookspecs.events import Event, Rewound


def standing(events: Sequence[Event]) -> list[Event]:
    """Return the events that no rewind has taken back."""
    kept: list[Event] = []
    limit = float("inf")
    for event in reversed(events):
        if event.seq < limit:
            kept.append(event)
            if rewind := event.read(Rewound):
                limit = rewind.before
    return kept[::-1]
