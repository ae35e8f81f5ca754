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
        """Edited files have been applied. `rows` holds the ids of the rows that changed."""

    @hookspec
    def internal_status(self, fiber: Fiber) -> None:
        """A fiber has entered another state."""

    @first
    def notice(self, text: str) -> bool | None:
        """The user is to be told something. Return True once shown; else it goes to stderr."""

    @first
    async def kernel_booted(self, arguments: Sequence[str]) -> None:
        """The rows are loaded and no flag is parsed yet. An error stops the start."""

    @hookspec
    def cli_options(self, parser: ArgumentParser) -> None:
        """Add flags. Runs once, when the rows are up."""

    @first
    async def cli_parsed(self, args: Namespace) -> None:
        """Take the values of flags, before the app starts. An error stops the start.

        A row that is reloaded later is called again, with the same values.
        """

    @hookspec
    async def kernel_stopping(self) -> None:
        """The tree is about to unload and is still whole."""
