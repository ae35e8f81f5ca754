"""The hooks about the kernel and the command line."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first, hookspec

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from collections.abc import Sequence

    from dsh_core import Fiber


class KernelHooks:
    @hookspec
    def loader_reloaded(self, rows: list[str]) -> None:
        """Called after a reload, with the ids of the rows that were added, restarted or removed."""

    @hookspec
    def internal_status(self, fiber: Fiber) -> None:
        """Called when a mounted plugin has changed its `state`."""

    @first
    def notice(self, text: str) -> bool | None:
        """Show a notice to the user and return True. If no listener does, it goes to stderr."""

    @first
    async def kernel_booted(self, arguments: Sequence[str]) -> None:
        """Called when the rows have loaded, before flags are parsed. An error stops the start."""

    @hookspec
    def cli_options(self, parser: ArgumentParser) -> None:
        """Add command-line flags to `parser`. This is called once, when the rows have loaded."""

    @first
    async def cli_parsed(self, args: Namespace) -> None:
        """Read the values of the flags before the app starts. An error stops the start.

        A row that is reloaded later is called again, with the same values.
        """

    @hookspec
    async def kernel_stopping(self) -> None:
        """Called when dsh is about to stop, while all plugins are still loaded."""
