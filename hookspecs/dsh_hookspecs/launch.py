"""What a tree of plugins is started with, and what it starts."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from argparse import Namespace


class Launch(NamedTuple):
    """The home folder, working folder and environment of a run, available as `ctx.launch`.

    Use it instead of `os.environ` and `os.getcwd()`, so that several runs can share a process.
    """

    home: Path
    cwd: Path
    env: Mapping[str, str]


class App(Protocol):
    """The service that the `dsh` command runs once a profile's rows have loaded."""

    async def main(self, args: Namespace) -> int:
        """Do the work and return the exit code. A signal cancels this call."""
