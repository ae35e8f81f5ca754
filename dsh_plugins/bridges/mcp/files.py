"""Finds the MCP servers of a folder: in plugins, in the user's file, and in the project's."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.setups import Setups
from dsh_hookspecs.trust import Trust
from dsh_plugins.bridges.documents import parse_document, read_document
from dsh_plugins.bridges.mcp import PROJECT_FILE, USER_FILE
from dsh_plugins.bridges.mcp.config import ServerConfig, entries, expanded, is_turned_off, parse
from dsh_plugins.kit import ConfigError, Context


class Definition(NamedTuple):
    origin: str
    config: ServerConfig


def servers_of(
    ctx: Context, folder: str, workspace: str, on_problem: Callable[[str], object] | None = None
) -> dict[str, Definition]:
    """Return the servers by name. `workspace` is the folder's path where programs run.

    Whatever is skipped is reported to `on_problem`, or else in a notice.
    """
    report = on_problem or ctx.notice
    variables = setups.at(folder).variables if (setups := ctx.get(Setups)) else {}
    folders = dict.fromkeys(("workspaceFolder", "CLAUDE_PROJECT_DIR"), workspace)
    env = {**ctx.launch.env, **variables, **folders}
    found = {}
    for origin, servers in _files(ctx, folder, report):
        for name, entry in servers.items():
            try:
                if not is_turned_off(entry):
                    found[name] = Definition(origin, parse(expanded(entry, env), workspace))
            except ConfigError as error:
                report(f"{origin}: the server {name!r} is skipped: {error}")
    return found


def _files(
    ctx: Context, folder: str, report: Callable[[str], object]
) -> Iterator[tuple[str, Mapping[str, Json]]]:
    if setups := ctx.get(Setups):
        for name, (origin, entry) in setups.at(folder).mcp_servers.items():
            yield origin, {name: entry}
    own, project = ctx.launch.home / USER_FILE, Path(folder, PROJECT_FILE)
    for path in (own, project):
        try:
            if path is own:
                document = read_document(own)
            else:
                trust = ctx.get(Trust)
                document = parse_document((trust and trust.read(folder, PROJECT_FILE)) or b"", path)
            yield str(path), entries(document, str(path))
        except ConfigError as error:
            report(f"{error} Its MCP servers are skipped.")
