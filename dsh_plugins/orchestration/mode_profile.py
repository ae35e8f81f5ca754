"""A row for modes: which inherited tools stay, and what the system prompt says."""

import re
from collections.abc import Sequence

from dsh_core.wording import nearest
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import Agent, ConfigError, Context, hookimpl, inject, plugin

_ALL = ("*",)
"""Not None, since that is also what `allow:` with nothing after it reads as."""


@plugin
class ModeProfile:
    tools: Tools = inject()
    system_prompt: SystemPrompt = inject()
    allow: Sequence[str] = _ALL
    """The inherited tools that stay. Those of the mode's own rows always do."""
    deny: Sequence[str] = ()
    persona: str = ""
    """Takes the place of the opening of the system prompt."""
    complete: bool = False
    """The persona is the whole system prompt."""

    def apply(self, ctx: Context) -> None:
        self._allowed = None if tuple(self.allow) == _ALL else self.allow
        self._unmask = self.tools.restrict(self._allowed, self.deny)
        if self.persona:
            self.system_prompt.section("persona", self.persona, order=0, complete=self.complete)

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        """Check the names, since a misspelt one in `deny` leaves its tool. MCP's may come later."""
        names = [n for n in (*(self._allowed or ()), *self.deny) if not n.startswith("mcp__")]
        if agent.options.parent or not names:
            return
        self._unmask()
        known = self.tools.available(agent)
        self._unmask = self.tools.restrict(self._allowed, self.deny)
        for name in names:
            if name not in known:
                self._complain(agent, name, tuple(known))

    def _complain(self, agent: Agent, name: str, known: tuple[str, ...]) -> None:
        """Stop for a name that looks mistyped. Only warn of another, whose row may be off."""
        from dsh_plugins.kit.front_matter import misspelling_of

        hint = nearest(name, known, list_all=False)
        problem = f"the row mode-profile of this mode names {name!r}, which is not a tool.{hint}"
        if not re.fullmatch(r"[a-z0-9_-]+", name):
            raise ConfigError(f"{problem} Write each name in full, in lower case.")
        if name in self.deny and misspelling_of(name, known):
            raise ConfigError(problem)
        agent.ctx.notice(problem)
