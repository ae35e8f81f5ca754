"""The hooks about files, processes and permissions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first, hookspec

if TYPE_CHECKING:
    from dsh_hookspecs.approval import Answer, Request
    from dsh_hookspecs.execution import Mode, Policy
    from dsh_hookspecs.tools import ToolCall


class GovernanceHooks:
    @hookspec
    def subprocess_expected(self, policy: Policy) -> None:
        """Called when a command is likely to run soon, so that its sandbox can be prepared."""

    @hookspec
    def permission_narrowed(self, session: str, mode: Mode) -> None:
        """Called when a session's preset is narrowed. End what runs with more rights."""

    @first
    async def approval_request(self, request: Request) -> Answer | None:
        """Ask the user to approve a call. If no listener answers, the call is denied at once.

        Listen at the root to hear subagents too. A turn that is cancelled cancels this call.
        """

    @hookspec
    async def trust_changed(self, folder: str) -> None:
        """Called when files of a project have gained or lost the user's trust."""

    @first
    async def fs_write_intent(self, call: ToolCall, path: str, version: str) -> None:
        """Called before a tool changes an existing file. Raise `ToolError` to refuse the change."""
