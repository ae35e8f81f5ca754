"""The hooks about the conversations that users hold in the apps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first, hookspec

if TYPE_CHECKING:
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.conversations import LeaveReason
    from dsh_hookspecs.tools import ToolCall


class ConversationHooks:
    @hookspec
    def agent_left(self, agent: Agent, reason: LeaveReason) -> None:
        """Called when the user leaves a conversation, just before the app closes its agent.

        With `clear`, the app has started the new agent with the choice `cleared`.
        """

    @first
    async def tools_background(self, call: ToolCall) -> bool | None:
        """Awaited while a shell command runs. Return True to have it go on as a background job.

        A listener waits for as long as it likes, and is cancelled when the command ends.
        """
