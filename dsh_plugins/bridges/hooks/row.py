"""The plugin that runs hooks. It costs a few `stat` calls until there is a hook file."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dsh_hookspecs.agents import Agents
from dsh_hookspecs.setups import Setups
from dsh_plugins.bridges.setups.locations import claude_home, codex_home
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.markdown_files import project_root

if TYPE_CHECKING:
    from dsh_hookspecs.launch import Launch
    from dsh_plugins.bridges.hooks.turn_events import TurnEvents

inject = ("fs", "llm", "sandbox_policy")
CLAUDE_FILES = (".claude/settings.json", ".claude/settings.local.json")
CODEX_FILES = (".codex/hooks.json", ".codex/config.toml")


def apply(ctx: Context) -> None:
    events: TurnEvents | None = None
    flagged: list[str] = []

    async def keep_flag(args: Namespace) -> None:
        """Remember `--hooks`, for apps that start agents without passing their flags on."""
        flagged[:] = args.hooks

    def load_hooks(agent: Agent) -> TurnEvents | None:
        nonlocal events
        choices = agent.options.choices
        if agent.options.parent or choices.get("trial"):  # a subagent has its parent's hooks
            return None
        places = [*user_files(ctx.launch), *project_files(agent.session.info.cwd)]
        paths = [f"{ctx.launch.home}/hooks.json", *(os.path.join(*place) for place in places)]
        has_more = (setups := ctx.get(Setups)) and setups.at(agent.session.info.cwd).hooks
        if not (has_more or flagged or choices.get("hooks") or any(map(os.path.lexists, paths))):
            return None
        events = events or _listen(ctx, flagged)
        events.bridge.load(agent)
        return events

    async def start(agent: Agent) -> None:
        if active := load_hooks(agent):
            await active.session_start(agent)

    def load_for_live_agents() -> None:
        for agent in agents.live.values() if (agents := ctx.get(Agents)) else ():
            load_hooks(agent)

    ctx.on("cli/options", add_flag)
    ctx.on("cli/parsed", keep_flag)
    ctx.on("agent/session-start", start)
    ctx.on("trust/changed", load_for_live_agents)
    load_for_live_agents()  # this row may have been reloaded while agents run


def _listen(ctx: Context, flagged: Sequence[str]) -> TurnEvents:
    from dsh_plugins.bridges.hooks import bridge, observer_events, tool_events, turn_events

    shared = bridge.Bridge(ctx, flagged)
    tool_events.ToolEvents(shared)
    observer_events.ObserverEvents(shared)
    return turn_events.TurnEvents(shared)


def add_flag(parser: ArgumentParser) -> None:
    help = "run the Claude Code or Codex hooks of this file too; may be repeated"
    parser.add_argument("--hooks", metavar="FILE", action="append", default=[], help=help)


def user_files(launch: Launch) -> Sequence[tuple[str, str]]:
    """List the user's hook files, each as a folder and a name."""
    claude, codex = claude_home(launch), codex_home(launch)
    return [(claude, "settings.json"), (codex, "hooks.json"), (codex, "config.toml")]


def project_files(workspace: str) -> Iterator[tuple[str, str]]:
    """List a project's hook files. Codex also looks at the root of the repository."""
    yield from ((workspace, name) for name in (".dsh/hooks.json", *CLAUDE_FILES, *CODEX_FILES))
    if (root := project_root(workspace)) != workspace:
        yield from ((root, name) for name in CODEX_FILES)
