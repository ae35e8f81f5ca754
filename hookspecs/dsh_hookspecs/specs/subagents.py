"""The hooks about subagents."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first

if TYPE_CHECKING:
    from dsh_hookspecs.subagents import Outcome, Subagent


class SubagentHooks:
    @first
    async def subagent_start(self, child: Subagent) -> str | None:
        """A subagent is about to work. Return text for its prompt. Runs in the parent's scope."""

    @first
    async def subagent_stop(self, child: Subagent, outcome: Outcome, repeats: int) -> str | None:
        """A child has answered; in its parent's scope. Return a message to send it on.

        `repeats` counts how often that has happened in a row. At 8 the child stops regardless.
        """
