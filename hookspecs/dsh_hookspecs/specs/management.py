"""The hooks about the commands that plugins add to `dsh`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import hookspec

if TYPE_CHECKING:
    from dsh_hookspecs.management import AddCommand


class ManagementHooks:
    @hookspec
    def cli_commands(self, add: AddCommand) -> None:
        """Add commands to `dsh`. This is called when the NAME in `dsh NAME` is not a profile."""
