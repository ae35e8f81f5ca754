"""The `worktrees` service, `--worktree` and `/worktree`. The work is imported on first use."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from dsh_plugins.kit import Agent, Context, Service, hookimpl

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from dsh_hookspecs.agents import AgentOptions
    from dsh_hookspecs.worktrees import Unmerged, Worktree
    from dsh_plugins.orchestration.worktrees.checkouts import Checkouts


class SessionWorktrees(Service):
    name = "worktrees"

    def apply(self, ctx: Context) -> None:
        def offer(ctx: Context) -> None:
            description = "List, merge or discard the worktrees of sessions"
            hint = "[merge | discard] [NAME]"
            ctx.commands.register("worktree", self._command, description, hint)

        self._ctx = ctx
        ctx.inject(["commands"], offer)

    @cached_property
    def _checkouts(self) -> Checkouts:
        from dsh_plugins.orchestration.worktrees.checkouts import Checkouts

        return Checkouts(self._ctx)

    def of(self, folder: str) -> Worktree | None:
        return self._checkouts.of(folder)

    async def unmerged(self, worktree: Worktree) -> Unmerged:
        return await self._checkouts.unmerged(worktree)

    async def hooks(self, worktree: Worktree) -> list[str]:
        return await self._checkouts.hooks(worktree)

    async def merge(self, worktree: Worktree, message: str, run_hooks: bool | None = None) -> None:
        await self._checkouts.merge(worktree, message, run_hooks)

    async def remove(self, worktree: Worktree, losing: Unmerged | None = None) -> None:
        await self._checkouts.remove(worktree, losing)

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        help = "work in a new git worktree, and leave this checkout alone until you merge it"
        parser.add_argument("--worktree", action="store_true", help=help)

    @hookimpl
    async def agent_workspace(self, options: AgentOptions) -> str | None:
        if not options.choices.get("worktree") or options.parent:
            return None
        folder = options.cwd or str(self._ctx.launch.cwd)
        if options.resume:
            return None if options.session_id else self._checkouts.last_used(folder)
        return await self._checkouts.create(folder)

    @hookimpl
    def agent_created(self, agent: Agent) -> None:
        if agent.options.choices.get("worktree") and not agent.options.parent:
            self._checkouts.enter(agent)

    @hookimpl
    async def agent_disposed(self, agent: Agent) -> None:
        if agent.options.choices.get("worktree") and not agent.options.parent:
            await self._checkouts.leave(agent)

    async def _command(self, agent: Agent, line: str) -> str:
        from dsh_plugins.orchestration.worktrees.command import run

        return await run(self._checkouts, agent, line)
