"""The hooks about the conversations that users hold in the apps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import hookspec

if TYPE_CHECKING:
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.conversations import LeaveReason


class ConversationHooks:
    @hookspec
    def agent_left(self, agent: Agent, reason: LeaveReason) -> None:
        """Called when the user leaves a conversation, just before the app closes its agent.

        With `clear`, the app has started the new agent with the choice `cleared`.
        """
