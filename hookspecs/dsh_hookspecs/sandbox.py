"""The sandbox backends that confine commands on this machine."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class BackendReport(NamedTuple):
    """Whether one sandbox backend works on this machine, and how well."""

    name: str
    """`bubblewrap`, `landlock` or `seatbelt`."""
    problem: str | None
    """Why it does not work here, if it does not."""
    gaps: Sequence[str]
    """What it cannot prevent on this kernel."""


class Sandbox(Protocol):
    """The service that confines commands on this machine."""

    async def report(self) -> Sequence[BackendReport]:
        """Try each backend that this system could have. Commands use the first that works."""
