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
        """A command is likely to follow, so its sandbox may be set up meanwhile."""

    @hookspec
    def permission_narrowed(self, session: str, mode: Mode) -> None:
        """What still runs with more rights, under a policy with this `session`, must be ended."""

    @first
    async def approval_request(self, request: Request) -> Answer | None:
        """Get the user's answer. If none comes, the call is denied at once.

        Listen at the root to hear subagents too. A turn that is cancelled cancels this call.
        """

    @hookspec
    async def trust_changed(self, folder: str) -> None:
        """Files of a project have been trusted, or are so no longer."""

    @first
    async def fs_write_intent(self, call: ToolCall, path: str, version: str) -> None:
        """A tool is about to change a file that exists. Raise `ToolError` to refuse."""
