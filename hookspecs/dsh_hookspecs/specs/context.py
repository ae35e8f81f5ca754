"""The hooks about compaction."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first

if TYPE_CHECKING:
    from typing import Literal

    from dsh_hookspecs.agents import Agent, Reject


class ContextHooks:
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
