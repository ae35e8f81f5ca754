"""The hooks about the terminal app."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first, hookspec

if TYPE_CHECKING:
    from collections.abc import Sequence

    from dsh_hookspecs import Json


class TerminalHooks:
    @first
    def terminal_tool_lines(
        self, name: str, arguments: Json, text: str, meta: Json
    ) -> Sequence[str] | None:
        """Return the lines of plain text to draw below a finished call, or None for the default."""

    @hookspec
    def terminal_question(self, question: str) -> None:
        """Called when the terminal app shows an approval or a question of the agent's."""
