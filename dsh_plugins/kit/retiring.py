"""Closing an agent that was started before the user had said anything."""

import contextlib

import trio

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.session_query import SessionQuery
from dsh_plugins.kit import Agent, Context


async def retire(ctx: Context, agent: Agent) -> None:
    """A session in which nothing was said is not kept, or `--continue` would find it."""
    await agent.close()
    query = ctx.get(SessionQuery)
    if query and not (agent.resumed or agent.session.turn or len(agent.session.history)):
        with trio.CancelScope(shield=True), contextlib.suppress(DshError):
            await query.delete(agent.id)
