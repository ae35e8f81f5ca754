"""Finds the title of a session, its turns, and what was said in them."""

from collections.abc import Iterable, Sequence

from dsh_core.wording import printable
from dsh_hookspecs import Json
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import Event, GoalChanged, TitleSet, TurnStarted, UserMessage
from dsh_hookspecs.messages import TextBlock
from dsh_plugins.kit import json
from dsh_plugins.kit.rewinds import standing

TITLE_LENGTH = 80


def as_title(text: str) -> str:
    line = printable(" ".join(text[:1000].split()))
    return line if len(line) <= TITLE_LENGTH else line[: TITLE_LENGTH - 1].rstrip() + "…"


def first_prompt(events: Iterable[Event]) -> str:
    """Return the first text that the user sent in these events."""
    added = filter(None, (event.read(UserMessage) for event in events))
    texts = (new.message.text for new in added if new.message.source == "user" and not new.replaces)
    return next(filter(None, texts), "")


def retitled(title: str, event: Event) -> str:
    """Return a session's title after one more event."""
    if named := event.read(TitleSet):
        return as_title(named.title)
    if title:
        return title
    if (change := event.read(GoalChanged)) and change.goal:
        return as_title(change.goal["objective"])
    added = event.read(UserMessage)
    if not added or added.replaces or added.message.source not in ("user", "parent"):
        return ""
    texts = (as_title(b.text) for b in added.message.content if isinstance(b, TextBlock))
    return next(filter(None, texts), "An image")  # what follows the first text is attached


def start_of_turn(events: Sequence[Event], turn: int | None) -> tuple[int, int]:
    """Return the number and first seq of a turn that was not rewound. Default: the last."""
    starts = {start.turn: e.seq for e in standing(events) if (start := e.read(TurnStarted))}
    if not starts:
        raise SessionError("the session has no turns yet.", "NO_SUCH_TURN")
    turn = max(starts) if turn is None else turn
    if turn not in starts:
        known = ", ".join(map(str, starts)) if len(starts) < 10 else f"up to {max(starts)}"
        raise SessionError(f"the session has no turn {turn}. It has {known}.", "NO_SUCH_TURN")
    return turn, starts[turn]


def latest_turn_seq(events: Sequence[Event]) -> int:
    return next((event.seq for event in reversed(events) if event.read(TurnStarted)), 0)


def arguments_text(arguments: Json) -> str:
    """Write each argument on a line, with text as it is and not in JSON's escapes."""
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value).decode()}"
        for name, value in arguments.items()
    )
