"""The layout of Claude Code's plugins, and the ones that the user has enabled there."""

import os
from collections.abc import Sequence
from functools import partial

from dsh_hookspecs import Json
from dsh_plugins.bridges.claude_code.prompts import place
from dsh_plugins.bridges.documents import as_object, as_text, objects
from dsh_plugins.bridges.setups.locations import claude_home
from dsh_plugins.bridges.setups.plugin_folder import Layout, read_plugin
from dsh_plugins.bridges.setups.survey import Survey

LAYOUT = Layout(
    product="claude",
    manifest=".claude-plugin/plugin.json",
    marketplace=".claude-plugin/marketplace.json",
    prefixes=("CLAUDE_PLUGIN_",),
    place=place,
    server_name="plugin_{plugin}_{server}",
    server_entry=lambda entry, root: entry,
)


def read_enabled(survey: Survey, layers: Sequence[Json]) -> None:
    """Add the plugins that these settings enable. A later layer wins."""
    switches, configs = (
        {id: item for settings in layers for id, item in as_object(settings.get(key)).items()}
        for key in ("enabledPlugins", "pluginConfigs")
    )
    home = f"{claude_home(survey.launch)}/plugins"
    for id, is_enabled in switches.items():
        if not is_enabled:
            continue
        if (root := _root(survey, home, id)) is None:
            if not any(plugin.id == id for plugin in survey.plugins.values()):
                survey.unused(id, "plugin", f"it is not installed. Run: dsh plugin add {id}")
            continue
        entry = {} if os.path.exists(f"{root}/{LAYOUT.manifest}") else _entry(survey, home, id)
        options = as_object(as_object(configs.get(id)).get("options"))
        survey.add_plugin(id, partial(read_plugin, id, root, home, LAYOUT, entry, options))


def _root(survey: Survey, home: str, id: str) -> str | None:
    records = as_object(survey.document(f"{home}/installed_plugins.json", warn=True).get("plugins"))
    installs = objects(records.get(id))
    for project in (survey.folder, survey.root, None):
        for install in installs:
            if install.get("projectPath") == project and as_text(install.get("installPath")):
                return str(install["installPath"])
    return None


def _entry(survey: Survey, home: str, id: str) -> Json:
    """Find a plugin in its marketplace, which describes those that have no manifest."""
    name, _, marketplace = id.partition("@")
    known = as_object(survey.document(f"{home}/known_marketplaces.json").get(marketplace))
    folder = as_text(known.get("installLocation")) or f"{home}/marketplaces/{marketplace}"
    entries = objects(survey.document(f"{folder}/{LAYOUT.marketplace}").get("plugins"))
    return next((entry for entry in entries if entry.get("name") == name), {})
