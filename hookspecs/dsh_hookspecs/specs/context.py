"""The hooks about skills and compaction."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first, hookspec

if TYPE_CHECKING:
    from typing import Literal

    from dsh_hookspecs.agents import Agent, Reject


class ContextHooks:
    @hookspec
    def skill_used(self, agent: Agent, name: str) -> None:
        """Called when the user or the model has loaded a skill or a command from a file."""

    @first
    async def compaction_before(
        self, agent: Agent, trigger: Literal["auto", "manual"], instructions: str
    ) -> Reject | None:
        """Called before the history is shortened. Return `Reject` to leave it as it is."""

    @first
    async def compaction_after(
        self, agent: Agent, trigger: Literal["auto", "manual"], summary: str
    ) -> None:
        """Called after the history was shortened. `summary` is empty if pruning was enough."""
