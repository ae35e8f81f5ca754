"""Applies the user's rules for `read` to files that reach the model without a call of it."""

from dsh_hookspecs.approval import Permission
from dsh_plugins.kit import Agent, ToolCall

AGAINST_THE_RULES = "a `deny` or `ask` rule for `read` covers it"


async def is_restricted(agent: Agent, *paths: str) -> bool:
    """Say whether a `deny` or `ask` rule covers any of a file's names."""
    permission = agent.ctx.get(Permission)
    # This is not a call of `read`, for which an `ask` rule would count as answered.
    call = ToolCall("instructions", "instructions", {}, agent)
    is_unreadable = await permission.unreadable(call) if permission else None
    return bool(is_unreadable and any(map(is_unreadable, paths)))
