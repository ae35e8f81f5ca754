"""The layout of Codex's plugins, and the ones that the user has enabled there."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from dsh_hookspecs import Json
from dsh_hookspecs.setups import Place
from dsh_plugins.bridges.codex.servers import server_entry
from dsh_plugins.bridges.documents import as_object, as_text
from dsh_plugins.bridges.setups.locations import codex_home
from dsh_plugins.bridges.setups.plugin_folder import Layout, read_plugin
from dsh_plugins.bridges.setups.survey import Survey


def _plugin_server(entry: Json, root: str) -> Json:
    """Translate a plugin's server, whose `cwd` starts at the plugin's folder."""
    cwd = as_text(entry.get("cwd"))
    return server_entry(entry) | ({"cwd": os.path.normpath(os.path.join(root, cwd))} if cwd else {})


LAYOUT = Layout(
    product="codex",
    manifest=".codex-plugin/plugin.json",
    marketplace=".agents/plugins/marketplace.json",
    prefixes=("CLAUDE_PLUGIN_", "PLUGIN_"),
    place=Place,
    server_name="{server}",
    server_entry=_plugin_server,
)


def read_enabled(survey: Survey, layers: Sequence[Json]) -> None:
    """Add the plugins that these settings enable. A later layer wins."""
    switches = {id: v for layer in layers for id, v in as_object(layer.get("plugins")).items()}
    home = f"{codex_home(survey.launch)}/plugins"
    for id, switch in switches.items():
        if not as_object(switch).get("enabled", True):
            continue
        name, _, marketplace = id.partition("@")
        cache = Path(home, "cache", marketplace, name)
        if not (versions := os.path.isdir(cache) and [*filter(Path.is_dir, cache.glob("*"))]):
            survey.unused(id, "plugin", f"it is not installed. Run: dsh plugin add {id}")
            continue
        root, layout = str(max(versions, key=os.path.getmtime)), LAYOUT
        if not os.path.exists(f"{root}/{layout.manifest}"):  # Codex installs Claude Code's too
            layout = layout._replace(manifest=".claude-plugin/plugin.json")
        survey.add_plugin(id, partial(read_plugin, id, root, home, layout, {}, {}))
