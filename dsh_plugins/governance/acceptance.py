"""Holds an agent to the choices `verify` (a command) and `output_schema` (a JSON Schema)."""

from dsh_hookspecs.agents import Agents
from dsh_hookspecs.subagents import Subagents
from dsh_plugins.kit import Agent, Context

inject = ("tools", "fs", "subprocess", "sandbox_policy")


def apply(ctx: Context) -> None:
    def set_up(agent: Agent) -> None:
        choices = agent.options.choices
        if (schema := choices.get("output_schema")) is not None:
            from dsh_plugins.governance.structured_output import StructuredOutput

            StructuredOutput(schema).attach(ctx.within(agent.ctx))
        if choices.get("verify") is not None:
            from dsh_plugins.governance.verification import Verification

            Verification(ctx.within(agent.ctx), choices).attach()

    ctx.on("agent/session-start", set_up)
    for agent in agents.live.values() if (agents := ctx.get(Agents)) else ():
        set_up(agent)  # this row was reloaded under it


def work_goes_on(agent: Agent) -> bool:
    """Say whether a waiting message or a running subagent will make the model go on."""
    subagents = agent.ctx.get(Subagents)
    children = subagents.children(agent) if subagents else ()
    return bool(agent.inbox.pending("next-step")) or any(c.status == "running" for c in children)
