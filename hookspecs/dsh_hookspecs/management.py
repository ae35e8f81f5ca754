"""Plugins' own data, and the commands that plugins add to `dsh`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


class Storage(Protocol):
    """The service that stores JSON values by key. Each row has its own keys, kept between runs."""

    async def get(self, key: str, default: Any = None) -> Any:
        """Return the value of a key, or `default` if it has none."""

    async def set(self, key: str, value: Any) -> None:
        """Store a value, and return once it is on disk."""

    async def update(self, key: str, change: Callable[[Any], Any], default: Any = None) -> Any:
        """Replace a value by `change(value)`, with no other writer in between, and return it."""

    async def delete(self, key: str) -> None:
        """Remove a key and its value."""

    async def keys(self) -> list[str]:
        """Return the keys of the calling row."""


class AddCommand(Protocol):
    """The function that the hook `cli_commands` gets for adding a command to `dsh`."""

    def __call__(
        self, name: str, main: Callable[[Namespace], Awaitable[int | None]], summary: str = ""
    ) -> ArgumentParser:
        """Make `dsh NAME` run `main`, which may return an exit code. Add flags to the result."""
