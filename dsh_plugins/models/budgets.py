"""Limits on steps, tokens, money and time, and what has been spent against them."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

import trio

from dsh_hookspecs.agents import Agent, TurnEnd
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
        self.released = trio.Event()
        """Set, and replaced, whenever a request ends."""
        self._reserved: list[Spend] = []
        """The most that each request under way can use."""

    @property
    def limits_spending(self) -> bool:
        return min(self.max_tokens, self.max_cost) < math.inf

    def has_room_for(self, most: Spend) -> bool:
        """Say whether a request fits beside those under way. With none under way, it does."""
        claims = [self.spent, *self._reserved, most]
        return not self._reserved or (
            sum(claim.tokens for claim in claims) <= self.max_tokens
            and sum(claim.cost or 0 for claim in claims) <= self.max_cost
        )

    def reserve(self, most: Spend) -> None:
        self._reserved.append(most)

    def release(self, most: Spend) -> None:
        self._reserved.remove(most)
        self.released.set()
        self.released = trio.Event()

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


class Account:
    """An agent's own ledger, then all others that pay for it: its ancestors', and shared ones."""

    def __init__(self, agent: Agent, ledgers: Iterable[Ledger]) -> None:
        self.agent = weakref.ref(agent)
        self.ledgers = list(dict.fromkeys(ledgers))
        self.step = (0, 0)

    def exceeded(self, *, new_step: bool) -> TurnEnd | None:
        ends = (ledger.exceeded(new_step=new_step) for ledger in self.ledgers)
        return next(filter(None, ends), None)

    def stop(self, end: TurnEnd) -> None:
        if agent := self.agent():
            agent.cancel(end, keep_inbox=True)

    @contextlib.asynccontextmanager
    async def reserving(self, most: Callable[[], Spend]) -> AsyncIterator[None]:
        """Wait until every budget has room for a request, and keep that room while it runs."""
        ledgers, claim = [ledger for ledger in self.ledgers if ledger.limits_spending], Spend()
        while ledgers:
            claim = most()
            if not (full := [ledger for ledger in ledgers if not ledger.has_room_for(claim)]):
                break
            await full[0].released.wait()
        for ledger in ledgers:
            ledger.reserve(claim)
        try:
            yield
        finally:
            for ledger in ledgers:
                ledger.release(claim)

    @property
    def limits_cost(self) -> bool:
        return any(ledger.max_cost < math.inf for ledger in self.ledgers)
