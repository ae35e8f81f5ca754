"""Holds a scheduled turn to the limits that its session had, whatever restarts came between."""

from typing import NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.metering import Meter, Spend
from dsh_hookspecs.session_query import SessionQuery
from dsh_plugins.kit import Agent

LIMITS = ("max_steps", "max_tokens", "max_cost", "max_time", "no_network")


class Allowance(NamedTuple):
    limits: Json
    turn: int
    """The turn that it is for."""
    spent_before: Spend
    """All that the session had spent before that turn."""
    run_before: Spend
    """The part of it that was spent since the session was last opened."""

    def exceeded(self, agent: Agent) -> str:
        """Say which limit the session has reached, or return an empty text."""
        if self.limits.get("no_network") and not agent.options.choices.get("no_network"):
            return "the session was opened again without --no-network."
        now, before = _amounts(agent.ctx.require(Meter).run(agent)), _amounts(self.run_before)
        for name, earlier in _amounts(self.spent_before).items():
            # An unknown cost is infinite, and the difference of two such is not a number.
            if name in self.limits and not earlier + now[name] - before[name] < float(
                self.limits[name]
            ):
                return f"the session has reached --{name.replace('_', '-')} {self.limits[name]}."
        return ""


async def allowance_for(agent: Agent, limits: Json) -> Allowance:
    """Add up what a session has spent, for its next turn. Without a limit, no log is read."""
    spent = Spend()
    if limits.keys() - {"max_time", "no_network"}:
        cost = await agent.ctx.require(SessionQuery).cost(agent.id)
        spent = Spend(cost.usage, cost.usd, cost.requests)
    return Allowance(limits, agent.session.turn + 1, spent, agent.ctx.require(Meter).run(agent))


def _amounts(spend: Spend) -> dict[str, float]:
    cost = float("inf") if spend.cost is None else spend.cost
    return {"max_steps": spend.requests, "max_tokens": spend.tokens, "max_cost": cost}
