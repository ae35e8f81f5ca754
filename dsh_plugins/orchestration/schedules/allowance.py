"""Keeps a scheduled turn within its session's limits, also after a restart."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from dsh_hookspecs import Json
from dsh_hookspecs.agents import Choices
from dsh_hookspecs.metering import Meter, Spend
from dsh_hookspecs.session_query import SessionQuery
from dsh_plugins.kit import Agent

_LIMITS = ("max_steps", "max_tokens", "max_cost", "max_time", "no_network")
_FOLDER_GRANTS = ("writable", "readable")


def limits_of(choices: Mapping[str, Any]) -> Json:
    """Pick the choices that bound what a session may spend and reach, to store with a schedule."""
    names = (*_LIMITS, *_FOLDER_GRANTS, "reveal_secrets")
    return {name: choices[name] for name in names if choices.get(name)}


def choices_within(limits: Json, flags: Mapping[str, Any]) -> Choices:
    """Apply stored limits to this run's flags. Only the access that both give is granted."""
    choices = {**flags, **{name: limits[name] for name in _LIMITS if name in limits}}
    for name in _FOLDER_GRANTS:
        choices[name] = [path for path in flags.get(name) or () if path in limits.get(name, ())]
    choices["reveal_secrets"] = flags.get("reveal_secrets") and "reveal_secrets" in limits
    return cast("Choices", choices)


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
            spent = earlier + now[name] - before[name]
            # An unknown cost is infinite, and the difference of two such is not a number.
            if name in self.limits and not spent < float(self.limits[name]):
                return f"the session has reached --{name.replace('_', '-')} {self.limits[name]}."
        return ""


async def allowance_for(agent: Agent, limits: Json) -> Allowance:
    """Add up what a session has spent, for its next turn. Without a limit, no log is read."""
    spent = Spend()
    if limits.keys() & _amounts(spent).keys():
        cost = await agent.ctx.require(SessionQuery).cost(agent.id)
        spent = Spend(cost.usage, cost.usd, cost.requests)
    return Allowance(limits, agent.session.turn + 1, spent, agent.ctx.require(Meter).run(agent))


def _amounts(spend: Spend) -> dict[str, float]:
    cost = float("inf") if spend.cost is None else spend.cost
    return {"max_steps": spend.requests, "max_tokens": spend.tokens, "max_cost": cost}
