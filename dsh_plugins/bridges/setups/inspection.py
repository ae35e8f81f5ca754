"""Says what a plugin brings, what it would run, and which of its parts dsh cannot use."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from dsh_core.wording import counted
from dsh_hookspecs import Json
from dsh_hookspecs.marketplaces import MarketplacePlugin
from dsh_hookspecs.setups import HookFile, Place
from dsh_plugins.bridges.claude_code.files import front_matter_hooks
from dsh_plugins.bridges.documents import as_list, as_object
from dsh_plugins.bridges.hooks.sources import read_source
from dsh_plugins.bridges.mcp import config as mcp_config
from dsh_plugins.bridges.setups.locations import KINDS
from dsh_plugins.bridges.setups.plugin_folder import Plugin
from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.front_matter import plain_key, read_markdown
from dsh_plugins.kit.markdown_files import entries_in
from dsh_plugins.kit.tool_lists import listed_tools

_UNUSED_AGENT_KEYS = ("mcpServers", "memory", "background", "initialPrompt")


def inspect_plugin(plugin: Plugin, commit: str) -> MarketplacePlugin:
    counts, runs, problems = Counter[str](), list[str](), [*plugin.problems]
    hook_files, damaged = [*plugin.hooks], dict[str, str]()
    for kind in KINDS:
        places: Sequence[Place] = getattr(plugin, kind)
        counts[kind.removesuffix("s")] = len([*entries_in(places, kind)])
        problems += faults_in(places, kind)
        hook_files += front_matter_hooks(places, kind, damaged.__setitem__)
    problems += damaged.values()
    for file in hook_files:
        counts["hook"] += len(lines := list(_hook_lines(file, problems)))
        runs += lines
    counts["MCP server"] = len(plugin.mcp_servers)
    for name, entry in plugin.mcp_servers.items():
        runs.append(f"MCP server {name}: {_program(entry)}")
        if keys := mcp_config.unused_keys(entry):
            problems.append(f"dsh does not use {', '.join(keys)} of its MCP server {name!r}.")
        try:
            mcp_config.check(entry)
        except ConfigError as error:
            problems.append(f"its MCP server {name!r} is skipped: {error}")
    counts["language server"] = len(plugin.language_servers)
    for name, entry in plugin.language_servers.items():
        runs.append(f"language server {name}: {_program(entry)}")
    if plugin.bin:
        runs.append(f"programs for the PATH of commands: {plugin.bin}")
    contents = ", ".join(counted(n, noun) for noun, n in counts.items() if n)
    runs, problems = ([t.replace(f"{plugin.root}/", "./") for t in ts] for ts in (runs, problems))
    for secret in plugin.secrets:
        runs = [line.replace(secret, "[redacted]") for line in runs]
    return MarketplacePlugin(
        plugin.id, plugin.version, commit, plugin.description, contents or "nothing", runs, problems
    )


def faults_in(places: Sequence[Place], kind: str) -> Iterator[str]:
    """Name the files that cannot be read, and the keys of their front matter without effect."""
    for entry in entries_in(places, kind):
        try:
            file = read_markdown(entry.path)
            tools = listed_tools(file, "tools") if kind == "agents" else []
        except ConfigError as error:
            yield str(error)
            continue
        keys = [key for key in _UNUSED_AGENT_KEYS if plain_key(key) in file.fields]
        if keys and kind == "agents":
            yield f"{entry.path}: dsh does not use its {', '.join(keys)}."
        for name, part in tools:
            if part and name not in ("Agent", "Task", "Workflow"):
                yield f"{entry.path} is skipped, since {name}{part} cannot be enforced."


def _hook_lines(file: HookFile, problems: list[str]) -> Iterator[str]:
    try:
        source = read_source(file)
    except ConfigError as error:
        problems.append(str(error))
        return
    problems += source.problems
    for hook in source.hooks:
        yield f"{hook.event} hook ({hook.type}): {hook.label}"
        if not hook.can_run:
            problems.append(f"its {hook.event} hook of the type {hook.type} never runs in dsh.")


def _program(entry: Json) -> str:
    """Show all that decides what runs, or what is sent where. Variables stay unexpanded."""
    if not entry.get("command"):
        headers = (f"{name}: {value}" for name, value in as_object(entry.get("headers")).items())
        return ", with the header ".join([str(entry.get("url")), *headers])
    env = as_object(entry.get("env")).items()
    settings = [f"{k}={v}" for k, v in env if not k.endswith(("PLUGIN_ROOT", "PLUGIN_DATA"))]
    return shlex.join(map(str, [*settings, entry["command"], *as_list(entry.get("args"))]))
