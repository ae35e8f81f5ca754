"""Limits on steps, tokens, money and time, and what has been spent against them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import trio

from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.metering import Spend
from dsh_hookspecs.models import Usage

LIMITS = {
    "max_steps": ("N", "stop after this many steps, those of subagents included"),
    "max_tokens": ("N", "stop once input and output add up to this many tokens"),
    "max_cost": ("USD", "stop once the run has cost this much"),
    "max_time": ("SECONDS", "stop after this long"),
}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def checked(name: str, value: Any) -> float:
    """Check a limit that a flag or a program gave. None means that there is no limit."""
    if value is None:
        return math.inf
    whole = LIMITS[name][0] == "N"
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 < number < math.inf or (whole and not number.is_integer()):
        kind = "a whole number" if whole else "a number"
        raise ConfigError(f"{flag(name)} must be {kind} above 0, not {value!r}.")
    return number


class Ledger:
    """A `Budget`: what has been spent, and the limits on it, if there are any."""

    def __init__(self, **limits: Any) -> None:
        self.max_steps, self.max_tokens, self.max_cost, self.max_time = (
            checked(name, limits.get(name)) for name in LIMITS
        )
        self.deadline = trio.current_time() + self.max_time
        self.spent = Spend()
        self.steps = 0

    def charge(self, spend: Spend) -> None:
        self.spent = self.spent.plus(spend)

    def exceeded(self, *, new_step: bool = True) -> TurnEnd | None:
        if trio.current_time() >= self.deadline:
            return _reached("max_time", self.max_time, "MAX_TIME")
        if self.spent.cost is None and self.max_cost < math.inf:
            problem = "--max-cost cannot be enforced, because a model has no price. Add its price."
            return TurnEnd("limit", problem, "UNKNOWN_PRICE")
        if (self.spent.cost or 0) >= self.max_cost:
            return _reached("max_cost", self.max_cost, "MAX_COST")
        if self.spent.tokens >= self.max_tokens:
            return _reached("max_tokens", self.max_tokens, "MAX_TOKENS_SPENT")
        if new_step and self.steps >= self.max_steps:
            return _reached("max_steps", self.max_steps, "MAX_STEPS")
        return None

    def affordable(self, cost: Callable[[Usage], float | None]) -> float:
        """Return how many output tokens would use up the rest of the budget."""
        tokens = self.max_tokens - self.spent.tokens
        if self.max_cost < math.inf and (million := cost(Usage(0, 1_000_000))):
            return min(tokens, (self.max_cost - (self.spent.cost or 0)) / million * 1e6)
        return tokens


def _reached(name: str, limit: float, code: str) -> TurnEnd:
    reached = f"the run has reached {flag(name)} {limit:.15g}."
    return TurnEnd("limit", f"{reached} The session is saved; resume it with --continue.", code)
