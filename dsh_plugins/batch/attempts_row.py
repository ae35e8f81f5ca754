"""Adds `--best-of` and `--escalate`, which work on a task in copies until one passes `--verify`."""

from argparse import ArgumentParser

from dsh_hookspecs.agents import AgentLoop, Agents
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.flags import count

inject = ("llm", "meter", "sandbox_policy", "scratch")


def apply(ctx: Context) -> None:
    def set_up(agent: Agent) -> None:
        choices = agent.options.choices
        if choices.get("best_of") or choices.get("escalate"):
            from dsh_plugins.batch.attempts.best_of import BestOf

            ctx.within(agent.ctx).provide(AgentLoop, BestOf(ctx, agent))

    ctx.on("cli_options", add_flags)
    ctx.on("agent/session-start", set_up)
    for agent in agents.live.values() if (agents := ctx.get(Agents)) else ():
        set_up(agent)  # this row was reloaded under it


def add_flags(parser: ArgumentParser) -> None:
    help = "run N attempts at once, each in a copy, and apply the first that passes --verify"
    parser.add_argument("--best-of", metavar="N", type=count, help=help)
    help = "if --verify never passes, let this model start afresh; may be repeated"
    parser.add_argument("--escalate", metavar="MODEL", action="append", help=help)
