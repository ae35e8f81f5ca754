"""The status line."""

from dsh_hookspecs.approval import Permission
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.models import Models
from dsh_hookspecs.orchestration import Goals, Modes, Plan
from dsh_plugins.kit import Agent


def status_line(agent: Agent) -> str:
    """Describe the agent's state, leaving out the parts whose service is off."""
    get, parts = agent.ctx.get, []
    if models := get(Models):
        config = models.current(agent)
        parts.append(" ".join(filter(None, (config.name, config.reasoning_effort))))
    if modes := get(Modes):
        parts.append(modes.of(agent))
    if permission := get(Permission):
        parts.append(permission.preset(agent))
    if (plan := get(Plan)) and plan.active(agent):
        parts.append("planning")
    if (goals := get(Goals)) and (goal := goals.get(agent)):
        parts.append(f"goal {goal.phase}")
    if meter := get(Meter):
        (used, window), cost = meter.window(agent), meter.session(agent.session).cost
        parts += [
            f"{used / window:.0%} context",
            "cost unknown" if cost is None else f"${cost:.3f}",
        ]
    return " · ".join(parts)
