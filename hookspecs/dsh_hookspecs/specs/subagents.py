"""The hooks about subagents."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first

if TYPE_CHECKING:
    from dsh_hookspecs.subagents import Outcome, Subagent


class SubagentHooks:
    @first
    async def subagent_start(self, child: Subagent) -> str | None:
        """Called in the parent's scope before a subagent works. Return text for its prompt."""

    @first
    async def subagent_stop(self, child: Subagent, outcome: Outcome, repeats: int) -> str | None:
        """Called in the parent's scope when a subagent answers. Return a message to make it go on.

        `repeats` counts how often that has happened in a row. At 8 the child stops regardless.
        """
