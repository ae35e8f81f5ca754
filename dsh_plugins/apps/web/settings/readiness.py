"""Finds out whether a new session would work, so that no setting is saved that prevents it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dsh_core.wording import nearest
from dsh_hookspecs.agents import AgentLoop, AgentOptions, Agents, Choices
from dsh_hookspecs.conversations import Conversations
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.models import Llm, Models, Provider
from dsh_hookspecs.orchestration import Modes
from dsh_plugins.kit import Agent, Context


def obstacles(ctx: Context) -> set[str]:
    """Return a sentence for each thing that would make every new session fail."""
    found = set()
    if ctx.get(AgentLoop) is None or ctx.get(Conversations) is None:
        found.add("no row would run the agent.")
    if (modes := ctx.get(Modes)) and modes.default.lower() not in (files := modes.files()):
        found.add(f"there would be no mode {modes.default!r}.{nearest(modes.default, files)}")
    llm, models = ctx.get(Llm), ctx.get(Models)
    if llm is None or models is None:
        return found | {"no row would choose a model."}
    try:
        api = llm.route(models.default).provider.api
    except DshError as error:
        problem = f"the default model {models.default.name} would not exist."
        return found | {f"{problem} Choose another default model first. ({error})"}
    registered: list[object] = []
    ctx.hooks.llm_register(register=registered.append)
    if all(isinstance(each, Provider) or getattr(each, "api", None) != api for each in registered):
        found.add(f"no row would provide {api}, the protocol of the default model.")
    return found


@asynccontextmanager
async def trial_agent(ctx: Context, mode: str | None = None) -> AsyncIterator[Agent]:
    """Start an agent that is given no message. It runs no hook or MCP server, and keeps no log."""
    choices = Choices(mode=mode, checkpoints=False, trial=True)
    agent = await ctx.require(Agents).start(AgentOptions(choices=choices))
    try:
        yield agent
    finally:
        await agent.close()
