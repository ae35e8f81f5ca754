"""Adds `--verify`, `--protect` and `--output-schema`, which decide when a turn is complete."""

import os
from argparse import ArgumentParser, ArgumentTypeError

from dsh_hookspecs import Json
from dsh_hookspecs.agents import Agents
from dsh_plugins.kit import Agent, ConfigError, Context
from dsh_plugins.kit.flags import count

inject = ("tools", "fs", "subprocess", "sandbox_policy")
SET_ASIDE = "set-aside"
"""The folder of dsh's home that holds an agent's versions of protected files while it verifies."""


async def apply(ctx: Context) -> None:
    async def set_up(agent: Agent) -> None:
        choices, set_aside = agent.options.choices, ctx.launch.home / SET_ASIDE
        if not agent.options.parent and set_aside.is_dir() and os.listdir(set_aside):
            from dsh_plugins.governance.protection import recover

            await recover(agent)
        if choices.get("protect") and choices.get("verify") is None:
            raise ConfigError("--protect needs --verify, the command that runs those files.")
        if (schema := choices.get("output_schema")) is not None:
            from dsh_plugins.governance.structured_output import StructuredOutput

            StructuredOutput(schema).attach(ctx.within(agent.ctx))
        if choices.get("verify") is not None:
            from dsh_plugins.governance.verification import Verification

            await Verification(ctx.within(agent.ctx), choices).attach(agent)

    ctx.on("cli_options", _add_flags)
    ctx.on("agent/session-start", set_up)
    for agent in [*agents.live.values()] if (agents := ctx.get(Agents)) else ():
        await set_up(agent)  # this row was reloaded under it


def work_goes_on(agent: Agent) -> bool:
    """Say whether a waiting message or a running subagent will make the model go on."""
    from dsh_hookspecs.subagents import Subagents

    subagents = agent.ctx.get(Subagents)
    children = subagents.children(agent) if subagents else ()
    return bool(agent.inbox.pending("next-step")) or any(c.status == "running" for c in children)


def _add_flags(parser: ArgumentParser) -> None:
    help = "the work is done only when this passes in the sandbox; failures go back to the agent"
    parser.add_argument("--verify", metavar="COMMAND", type=_not_empty, help=help)
    help = "how often the command may run (default: 3)"
    parser.add_argument("--verify-attempts", metavar="N", type=count, help=help)
    help = "how long it may take each time (default: 600)"
    parser.add_argument("--verify-timeout", metavar="SECONDS", type=count, help=help)
    help = "verify against the original content of this file, folder or pattern; may be repeated"
    parser.add_argument("--protect", metavar="PATH", action="append", type=_not_empty, help=help)
    help = "the answer is JSON that fits this JSON Schema, or the run fails"
    parser.add_argument("--output-schema", metavar="FILE", type=_schema, help=help)


def _not_empty(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("the value is empty. Give one")
    return text


def _schema(path: str) -> Json:
    from dsh_plugins.kit.schemas import read_schema

    return read_schema(path)
