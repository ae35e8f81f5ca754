"""A plugin's state for each agent."""

from collections.abc import Callable
from typing import TypeVar

from dsh_plugins.kit import Agent, Context

T = TypeVar("T")


class PerAgent(dict[Agent, T]):
    """Makes `state[agent]` at first use, and drops it when the agent or the plugin ends."""

    def __init__(self, ctx: Context, make: Callable[[Context, Agent], T]) -> None:
        self._ctx, self._make = ctx, make

    def __missing__(self, agent: Agent) -> T:
        scope = self._ctx.within(agent.ctx)
        scope.on_unload(lambda: self.pop(agent, None))
        return self.setdefault(agent, self._make(scope, agent))
