"""Lists how dsh tries to recover from each error code of a model. Any other code ends the turn."""

from typing import Literal

Reaction = Literal["retry", "nudge", "leave out", "compact", "fall back"]

REACTIONS: dict[str, tuple[Reaction, ...]] = {
    "RATE_LIMIT": ("retry", "fall back"),
    "SERVER": ("retry", "fall back"),
    "TIMEOUT": ("retry", "fall back"),
    "TRANSPORT": ("retry", "fall back"),
    "QUOTA": ("fall back",),
    "EMPTY_RESPONSE": ("nudge", "fall back"),
    "MALFORMED_REPLY": ("nudge", "fall back"),
    "UNCLEAR_CALL": ("nudge", "fall back"),
    "CONTEXT_WINDOW_EXCEEDED": ("compact",),
    "CONTEXT_WINDOW_SUSPECTED": ("compact",),
    "REQUEST_TOO_LARGE": ("leave out", "compact"),
    "IMAGE_REFUSED": ("leave out",),
    "INVALID_REQUEST": ("leave out",),
}


def calls_for(code: str, reaction: Reaction) -> bool:
    """Say whether this reaction is one of those that are tried for an error code."""
    return reaction in REACTIONS.get(code, ())
