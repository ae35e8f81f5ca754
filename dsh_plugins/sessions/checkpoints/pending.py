"""The note that a rewind leaves while it changes files, so that a killed one can be taken up."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dsh_hookspecs.events import Event, Rewound, TurnStarted
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.sessions.checkpoints import frames
from dsh_plugins.sessions.checkpoints.states import State, is_folder, key_of

if TYPE_CHECKING:
    from dsh_plugins.sessions.checkpoints.present import Present


class Pending(NamedTuple):
    """A rewind, or an undo, that has begun to change files."""

    seq: int
    """The number that its event was to get."""
    turn: int
    is_undo: bool
    force: Sequence[str]
    keep: Sequence[str]
    states: dict[str, list[State]]
    """For each path, how it was at first, and then each state that it was to be given."""
    folder_modes: dict[str, int]
    """The true modes of read-only folders, which are writable while it runs."""

    def save(self, info: SessionInfo) -> None:
        frames.write(_file(info), tuple(self), durable=True)

    def assume_undone(self, present: "Present") -> None:
        """Have paths reported as they were at first, but for those that were edited since."""
        for path, states in self.states.items():
            now = present.real_state(path)
            if now is None or any(_is_like(now, state) for state in states):
                present.assumed[path] = states[0]


def _is_like(one: State, other: State) -> bool:
    """Compare without modes, which are set last."""
    return bool(other) and is_folder(one) == is_folder(other) and key_of(one) == key_of(other)


def _file(info: SessionInfo) -> Path:
    return info.path.with_name("rewind.pending")


def load(info: SessionInfo, events: Sequence[Event]) -> Pending | None:
    """Return the rewind that was cut short, unless the session has gone on without it."""
    for value in frames.read(_file(info)):
        pending = Pending._make(value)
        later = (event for event in events if event.seq >= pending.seq)
        if not any(event.read(Rewound) or event.read(TurnStarted) for event in later):
            return pending
    return None


def clear(info: SessionInfo) -> None:
    _file(info).unlink(missing_ok=True)
