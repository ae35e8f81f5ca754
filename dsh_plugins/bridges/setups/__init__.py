"""The `setups` service: what the user has set up for Claude Code and Codex, and their plugins.

Where there is no such file, it costs a few `stat` calls, and imports nothing more.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from dsh_hookspecs.setups import Finding, OtherSession, Setup
from dsh_hookspecs.tools import Tools
from dsh_plugins.bridges.setups.locations import OFFERED, has_any
from dsh_plugins.kit import Agent, Context, Service, hookimpl
from dsh_plugins.kit.lineage import ancestry

if TYPE_CHECKING:
    from dsh_hookspecs.execution import Policy
    from dsh_plugins.bridges.setups.survey import Survey

_NOTHING = Setup()


class OtherSetups(Service):
    name = "setups"
    inject = ("sandbox_policy",)

    def apply(self, ctx: Context) -> None:
        self._ctx = ctx
        self._surveys: dict[str, Survey | None] = {}
        self._turns = WeakKeyDictionary[Agent, int]()
        self._trusting: set[str] = set()
        """The folders in which a session was started with `--trust`."""
        self._has_lsp = False
        ctx.sandbox_policy.adjust(self._adjust)

    def of(self, agent: Agent) -> Setup:
        if agent.options.choices.get("own_project"):
            return self.at(agent.session.info.cwd)
        root = ancestry(agent)[-1]
        if root.status != "running" or self._turns.get(root) != root.session.turn:
            self._turns[root] = root.session.turn
            self._read(root.session.info.cwd, root)
        return self.at(root.session.info.cwd)

    def at(self, folder: str) -> Setup:
        survey = self._surveys[folder] if folder in self._surveys else self._read(folder)
        return survey.setup if survey else _NOTHING

    def findings(self, folder: str) -> Sequence[Finding]:
        from dsh_plugins.bridges.setups.reading import read_setup
        from dsh_plugins.bridges.setups.report import findings_of

        return findings_of(read_setup(self._ctx, folder))

    def invitation(self, folder: str) -> str:
        self.at(folder)
        if (survey := self._surveys[folder]) is None or (self._ctx.launch.home / OFFERED).exists():
            return ""
        from dsh_plugins.bridges.setups.report import invitation

        return invitation(survey)

    def other_sessions(self, folder: str) -> Iterator[OtherSession]:
        from dsh_plugins.bridges.setups.session_import import other_sessions

        return other_sessions(self._ctx, folder)

    def import_session(self, folder: str, source: str = "") -> str:
        from dsh_plugins.bridges.setups.session_import import import_session

        return import_session(self._ctx, folder, source)

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        if not agent.options.parent:
            folder = agent.session.info.cwd
            if agent.options.choices.get("trust"):
                self._trusting.add(folder)
            self._surveys.pop(folder, None)
            if survey := self._read(folder, agent):
                survey.require_restrictions()
                if survey.language_servers:
                    await self._offer_lsp(agent)

    async def _offer_lsp(self, agent: Agent) -> None:
        """Load the `lsp` tool, whose row is off by default, since a plugin has a server for it."""
        tools = agent.ctx.get(Tools)
        if tools and not self._has_lsp and "lsp" not in tools.available(agent):
            from dsh_plugins.bridges.lsp import Lsp

            self._has_lsp = True
            await self._ctx.plugin(Lsp)

    @hookimpl(tryfirst=True)
    async def trust_changed(self, folder: str) -> None:
        for known in [known for known in self._surveys if os.path.realpath(known) == folder]:
            self._read(known)

    def _read(self, folder: str, listener: Agent | None = None) -> Survey | None:
        survey, last = None, self._surveys.get(folder)
        if has_any(self._ctx.launch, folder):
            from dsh_plugins.bridges.setups.reading import read_setup

            survey = read_setup(self._ctx, folder, trusting=folder in self._trusting, last=last)
            if listener:
                survey.show_warnings(listener)
        self._surveys[folder] = survey
        return survey

    def _adjust(self, agent: Agent, policy: Policy) -> Policy:
        survey = self._surveys.get(ancestry(agent)[-1].session.info.cwd)
        return survey.adjusted(policy) if survey else policy
