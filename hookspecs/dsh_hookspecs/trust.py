"""Whether the files that a repository brings may run code or redirect a key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from os import PathLike


class ProjectFile(NamedTuple):
    """A file in a project that can run code or change settings, with its state of trust."""

    name: str
    """Relative to the project's folder, as are its scripts."""
    state: Literal["trusted", "new", "changed"]
    content: bytes
    scripts: tuple[str, ...]
    """The project's programs that it names. A change to one of them ends the trust too."""
    digest: str


class Trust(Protocol):
    """The service that says which of a project's own files, on this machine, may be used.

    It covers `.mcp.json`, the hook files of Claude Code and Codex, and each YAML, JSON or TOML file
    directly in `.dsh/`.
    """

    in_use: frozenset[str]
    """The paths of the files that were read, and of their scripts. No agent may change them."""

    def read(self, folder: str | PathLike[str], name: str) -> bytes | None:
        """Return the bytes of a project file, or None unless it exists and is trusted as it is now.

        Use these bytes and do not open the file again. The user is told once about a skipped file.
        """

    def files(self, folder: str | PathLike[str]) -> Sequence[ProjectFile]:
        """Return all such files of a project, whether they are trusted or not."""

    async def grant(self, folder: str | PathLike[str], files: Sequence[ProjectFile]) -> None:
        """Trust files permanently, with the content that the user was shown."""

    async def revoke(self, folder: str | PathLike[str]) -> None:
        """Stop trusting all the files of a project."""
