"""Remembers what each MCP server offers, so that a run need not start it to find out."""

import contextlib
import hashlib
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dsh_core.files import replace_file
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.bridges.documents import objects
from dsh_plugins.bridges.mcp.config import ServerConfig
from dsh_plugins.bridges.mcp.oauth import Tokens
from dsh_plugins.kit import Context, json

FRESH_SECONDS = 3600
"""After this long, the next turn checks the list in the background."""
KEPT_SECONDS = 30 * 24 * 3600


class Catalog(NamedTuple):
    """What a server lists."""

    tools: Sequence[Json] = ()
    prompts: Sequence[Json] = ()
    instructions: str = ""
    has_resources: bool = False


class CatalogCache:
    """The file for one server. A change to its entry, script or sign-in starts a new file."""

    def __init__(self, ctx: Context, config: ServerConfig, scripts: Sequence[str]) -> None:
        stamps = [os.stat(path).st_mtime_ns for path in sorted(scripts) if os.path.exists(path)]
        signed_in = config.is_remote and Tokens(ctx, config.url).exist
        key = hashlib.sha256(repr((config, stamps, signed_in)).encode()).hexdigest()[:32]
        self._path = ctx.launch.home / "cache/mcp" / f"{key}.json"

    def read(self) -> Catalog | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            tools, prompts, instructions, has_resources = json.loads(self._path.read_bytes())
            return Catalog(objects(tools), objects(prompts), str(instructions), bool(has_resources))
        return None

    @property
    def is_fresh(self) -> bool:
        return _age(self._path) < FRESH_SECONDS

    def write(self, catalog: Catalog) -> None:
        """Save the catalog if possible, and delete those that no run has confirmed for long."""
        with contextlib.suppress(ConfigError, OSError):
            if catalog == self.read():
                self._path.touch()
                return
            replace_file(self._path, json.dumps([*catalog]))
            for other in self._path.parent.iterdir():
                if _age(other) > KEPT_SECONDS:
                    other.unlink()


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return KEPT_SECONDS
