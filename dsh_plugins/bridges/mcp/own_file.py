"""Changes the user's own `mcp.json`, keeping whatever else it holds."""

import contextlib
import fcntl
import json
import re
from collections.abc import Iterator
from pathlib import Path

from dsh_core.files import replace_file
from dsh_core.wording import nearest
from dsh_hookspecs import Json
from dsh_plugins.bridges.mcp.config import check, entries
from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.json_files import read_json


def add(path: Path, name: str, entry: Json, *, replace: bool) -> None:
    if not re.fullmatch(r"\w[\w.@:/ -]{0,99}", name):
        raise ConfigError(f"{name!r} cannot be a server's name. Use letters, digits, - and _.")
    try:
        check(entry)
    except ConfigError as error:
        raise ConfigError(f"the MCP server {name!r} was not added: {error}") from error
    with _servers_in(path) as servers:
        if name in servers and not replace:
            raise ConfigError(f"{path} has a server {name!r}. First run: dsh mcp remove {name}")
        servers[name] = entry
        make_private(path)  # any part of an entry may hold a token


def make_private(path: Path) -> None:
    """Close a file to other users before a secret is added. A new file is private anyway."""
    with contextlib.suppress(OSError):
        path.chmod(path.stat().st_mode & 0o700)


def remove(path: Path, name: str) -> None:
    with _servers_in(path) as servers:
        if name not in servers:
            raise ConfigError(f"{path} has no server {name!r}.{nearest(name, servers)}")
        del servers[name]


@contextlib.contextmanager
def _servers_in(path: Path) -> Iterator[Json]:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with path.with_name(".mcp.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        document = (read_json(path) if path.exists() else None) or {"mcpServers": {}}
        yield entries(document, str(path))
        entries(document, str(path))  # there is a limit to their number
        replace_file(path, f"{json.dumps(document, indent=2)}\n".encode())
