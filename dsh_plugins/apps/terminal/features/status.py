"""The status line's items: folder, branch, model, mode, permission, context and cost."""

import re
from pathlib import Path
from weakref import WeakKeyDictionary

from dsh_hookspecs.approval import Permission
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.models import Models
from dsh_hookspecs.orchestration import Goals, Modes, Plan
from dsh_hookspecs.terminal import Text
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.git import find_repository

inject = ("terminal",)
_MAX_FOLDER_CHARS = 30
_MAX_BRANCH_CHARS = 60
_NEARLY_FULL = 0.8


def apply(ctx: Context) -> None:
    earlier_costs = WeakKeyDictionary[Agent, float | None]()

    def cost(agent: Agent) -> Text | None:
        """Add what this run has spent, subagents included, to what the session had before."""
        if (meter := agent.ctx.get(Meter)) is None:
            return None
        now = meter.run(agent).cost
        if agent not in earlier_costs:
            logged = meter.session(agent.session).cost
            earlier_costs[agent] = None if logged is None else max(0, logged - (now or 0))
        earlier = earlier_costs[agent]
        return _dim("cost unknown" if now is None or earlier is None else f"${earlier + now:.3f}")

    items = {"folder": _folder, "model": _model, "mode": _mode, "permission": _permission}
    items |= {"goal": _goal, "context": _context, "cost": cost}
    for number, (id, draw) in enumerate(items.items(), 1):
        ctx.terminal.status_item(id, draw, order=10 * number)


def _dim(words: str) -> Text:
    return [("dim", words)]


def _folder(agent: Agent) -> Text:
    folder, home = Path(agent.cwd), Path.home()
    name = str("~" / folder.relative_to(home) if folder.is_relative_to(home) else folder)
    if len(name) > _MAX_FOLDER_CHARS:
        name = f"…{name[-_MAX_FOLDER_CHARS:]}"
    branch = _branch(agent.cwd)
    return [("", name), ("accent", f" ({branch})" if branch else "")]


def _branch(folder: str) -> str:
    """Read git's own files, since starting git for each redraw would cost too much."""
    head = repository.head() if (repository := find_repository(folder)) else ""
    return head[:7] if re.fullmatch(r"[0-9a-f]{40,}", head) else head[:_MAX_BRANCH_CHARS]


def _model(agent: Agent) -> Text | None:
    if (models := agent.ctx.get(Models)) is None:
        return None
    config = models.current(agent)
    return _dim(" ".join(filter(None, (config.name, config.reasoning_effort))))


def _mode(agent: Agent) -> Text | None:
    modes = agent.ctx.get(Modes)
    return _dim(mode) if modes and (mode := modes.of(agent)) != "standard" else None


def _permission(agent: Agent) -> Text | None:
    if (plan := agent.ctx.get(Plan)) and plan.active(agent):
        return [("accent", "planning")]
    if (permission := agent.ctx.get(Permission)) is None:
        return None
    preset = permission.preset(agent)
    return [({"danger-full-access": "bad", "read-only": "accent"}.get(preset, "dim"), preset)]


def _goal(agent: Agent) -> Text | None:
    goals = agent.ctx.get(Goals)
    return [("accent", f"goal {goal.phase}")] if goals and (goal := goals.get(agent)) else None


def _context(agent: Agent) -> Text | None:
    if (meter := agent.ctx.get(Meter)) is None:
        return None
    used, window = meter.window(agent)
    return [("warn" if used > _NEARLY_FULL * window else "dim", f"{used / window:.0%} context")]
