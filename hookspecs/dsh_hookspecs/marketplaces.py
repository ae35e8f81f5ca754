"""Marketplaces, and the plugins in the formats of Claude Code and Codex that they list."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol


class Marketplace(NamedTuple):
    """A list of plugins that the user has added."""

    name: str
    source: str
    """The git URL or the folder that it is fetched from."""
    commit: str
    plugins: Mapping[str, str]
    """The description of each plugin, by its name."""


class MarketplacePlugin(NamedTuple):
    """One version of a plugin. Its texts come from its author: show them as plain text."""

    id: str
    """`NAME@MARKETPLACE`."""
    version: str
    commit: str
    """The commit that it is pinned to. For a plain folder, this is a hash of its files."""
    description: str
    contents: str
    """What it brings, such as `2 skills, 1 hook`."""
    runs: Sequence[str]
    """A line for each program that it starts and each server that it contacts."""
    problems: Sequence[str]
    """A sentence for each of its parts that dsh cannot use."""
    changes: Sequence[str] = ()
    """From `fetch`, if it `runs` anything: the lines of a diff from the installed version."""


class Marketplaces(Protocol):
    """The service that installs such plugins. `dsh plugin` and `dsh web` have it.

    Every method raises `DshError` with a message for the user. A change applies to new sessions.
    """

    def sources(self) -> Sequence[Marketplace]:
        """Return the marketplaces that were added."""

    async def add_source(self, source: str) -> Marketplace:
        """Add a marketplace from `OWNER/REPO`, a git URL or a folder, or refresh one by name."""

    def remove_source(self, name: str) -> None:
        """Forget a marketplace. It must have no installed plugin."""

    def installed(self) -> Sequence[MarketplacePlugin]:
        """Return the installed plugins."""

    async def fetch(self, id: str, *, refresh: bool = True) -> MarketplacePlugin:
        """Download the newest version of a plugin and describe it. Nothing of it runs yet.

        Without `refresh`, its marketplace is taken as it was last fetched.
        """

    def install(self, id: str, commit: str, options: Mapping[str, str] = {}) -> None:
        """Install, or update to, the version that `fetch` described and the user has accepted.

        `options` are the values of the plugin's own settings. Earlier ones are kept.
        """

    def remove(self, id: str) -> None:
        """Uninstall a plugin. Its data folder is kept."""
