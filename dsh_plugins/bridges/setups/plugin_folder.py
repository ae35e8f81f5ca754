"""Reads a plugin's folder. Claude Code and Codex differ only in what a `Layout` holds."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.setups import HookFile, Place
from dsh_plugins.bridges.documents import as_list, as_object, as_text, map_texts, read_document
from dsh_plugins.kit import json

_METADATA = {"$schema", "name", "displayName", "version", "description", "author", "homepage"}
_METADATA |= {"repository", "license", "keywords", "category", "tags", "interface", "metadata"}
_METADATA |= {"source", "strict", "policy", "defaultEnabled"}
_USED = {"skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "userConfig"}
_UNUSED_FILES = ("output-styles", "workflows", "monitors", "themes", "settings.json", ".app.json")


class Layout(NamedTuple):
    """What is particular to one product's plugins."""

    product: str
    manifest: str
    marketplace: str
    prefixes: Sequence[str]
    """What comes before `ROOT` and `DATA` in the names of its variables."""
    place: Callable[[str], Place]
    server_name: str
    server_entry: Callable[[Json, str], Json]
    """Turns a server's entry, given the plugin's folder, into one that dsh takes."""


class Plugin(NamedTuple):
    """What a plugin brings, with its variables filled in."""

    id: str
    name: str
    root: str
    data: str
    version: str
    description: str
    skills: Sequence[Place]
    commands: Sequence[Place]
    agents: Sequence[Place]
    hooks: Sequence[HookFile]
    mcp_servers: Mapping[str, Json]
    language_servers: Mapping[str, Json]
    bin: str
    problems: Sequence[str]
    secrets: Sequence[str]
    """The values of its sensitive settings, which must not be shown."""


def read_plugin(
    id: str, root: str, home: str, layout: Layout, entry: Json, options: Json
) -> Plugin:
    """Read a plugin. `entry` is its marketplace's, which may add to its manifest or be all of it.

    `home` is the folder in which its product keeps plugins and their data.
    Raises ConfigError if the folder or its manifest cannot be read. Lesser faults are `problems`.
    """
    if not os.path.isdir(root):
        raise ConfigError(f"its folder {root} is missing. Install it again.")
    manifest = read_document(f"{root}/{layout.manifest}")
    data = f"{home}/data/" + re.sub(r"[^\w-]", "-", id)
    return _Reader(os.path.normpath(root), data, layout, [entry, manifest], options).read(id)


class _Reader:
    def __init__(
        self, root: str, data: str, layout: Layout, sources: Sequence[Json], options: Json
    ) -> None:
        self._root, self._data, self._layout, self._sources = root, data, layout, sources
        self._manifest = {key: value for source in sources for key, value in source.items()}
        self._problems: list[str] = []
        folders = {"ROOT": root, "DATA": data}
        self._folders = {p + name: path for p in layout.prefixes for name, path in folders.items()}
        self._declared = as_object(self._manifest.get("userConfig"))
        defaults = {key: as_object(about).get("default") for key, about in self._declared.items()}
        self._options = {
            key: value if isinstance(value, str) else json.dumps(value).decode()
            for key, value in (defaults | options).items()
            if value is not None
        }
        optional = {k: "" for k, v in self._declared.items() if not as_object(v).get("required")}
        settings = {f"user_config.{k}": v for k, v in (optional | self._options).items()}
        self._values = self._folders | settings

    def read(self, id: str) -> Plugin:
        given = as_text(self._manifest.get("name")).strip() or id.partition("@")[0]
        name, root = re.sub(r"[^\w-]", "-", given, flags=re.ASCII), self._root
        mcp_servers = {
            self._layout.server_name.format(plugin=name, server=server): entry
            for server, entry in self._servers("mcpServers", ".mcp.json")
        }
        plugin = Plugin(
            id,
            name,
            root,
            self._data,
            as_text(self._manifest.get("version")),
            as_text(self._manifest.get("description")),
            skills=self._places(name, "skills"),
            commands=self._places(name, "commands"),
            agents=self._places(name, "agents"),
            hooks=list(self._hooks()),
            mcp_servers=mcp_servers,
            language_servers={f"{name}:{key}": entry for key, entry in self._language_servers()},
            bin=f"{root}/bin" if os.path.isdir(f"{root}/bin") else "",
            problems=self._problems,
            secrets=[v for key, v in self._options.items() if v and self._is_sensitive(key)],
        )
        self._note_unused(id)
        return plugin

    def _is_sensitive(self, key: str) -> bool:
        return bool(as_object(self._declared.get(key)).get("sensitive"))

    def _declarations(self, key: str) -> list[Any]:
        return [item for source in self._sources for item in as_list(source.get(key))]

    def _paths(self, key: str, names: Sequence[Any], defaults: Sequence[str]) -> list[str]:
        """Return the defaults that exist, then the declared paths, which must lie in the plugin."""
        paths = [path for name in defaults if os.path.exists(path := f"{self._root}/{name}")]
        inside = os.path.realpath(self._root)
        for name in names:
            path = os.path.normpath(os.path.join(self._root, as_text(name)))
            if not (as_text(name) and os.path.exists(path)):
                self._problems.append(f"its {key} list {name!r}, which does not exist.")
            elif f"{os.path.realpath(path)}/".startswith(f"{inside}/"):
                paths.append(path)
            else:
                self._problems.append(f"its {key} list {name!r}, which is outside its folder.")
        return list(dict.fromkeys(paths))

    def _places(self, plugin: str, kind: str) -> list[Place]:
        names: list[Any] = []
        for item in self._declarations(kind):  # commands may also be given as an object, by name
            sources = (as_object(v).get("source", k) for k, v in as_object(item).items())
            names += sources if isinstance(item, dict) else [item]
        paths = self._paths(kind, names, [kind] if kind == "skills" or not names else [])
        if kind == "skills":
            is_one_skill = os.path.isfile(f"{self._root}/SKILL.md")
            paths = paths or ([self._root] if is_one_skill else [])
            paths = [f"{p}/SKILL.md" if os.path.isfile(f"{p}/SKILL.md") else p for p in paths]
        variables = self._folders | {
            f"user_config.{key}": value
            for key, value in self._options.items()
            if not self._is_sensitive(key)
        }
        places = map(self._layout.place, paths)
        return [p._replace(plugin=plugin, variables={**p.variables, **variables}) for p in places]

    def _hooks(self) -> Iterator[HookFile]:
        declared, product = self._declarations("hooks"), self._layout.product
        variables = self._folders | {
            "CLAUDE_PLUGIN_OPTION_" + re.sub(r"\W", "_", key).upper(): value
            for key, value in self._options.items()
        }
        names = [item for item in declared if not isinstance(item, dict)]
        defaults = ["hooks/hooks.json"] if product == "claude" or not declared else []
        for path in self._paths("hooks", names, defaults):
            yield HookFile(path, product, variables)
        table: Json = {}
        for item in map(as_object, declared):
            for event, groups in as_object(item.get("hooks", item)).items():
                table.setdefault(event, []).extend(as_list(groups))
        if table:
            yield HookFile(f"{self._root}/{self._layout.manifest}", product, variables, table)

    def _servers(self, key: str, default: str) -> Iterator[tuple[str, Json]]:
        declared, tables = self._declarations(key), []
        for path in self._paths(key, [i for i in declared if not isinstance(i, dict)], [default]):
            try:
                tables.append(read_document(path))
            except ConfigError as error:
                self._problems.append(str(error))
        for table in [*tables, *map(as_object, declared)]:
            for name, entry in as_object(table.get(key, table)).items():
                if not isinstance(entry, dict):
                    self._problems.append(f"its server {name!r} is not an object.")
                    continue
                entry = map_texts(entry, self._filled)
                if key == "mcpServers":
                    entry = self._layout.server_entry(entry, self._root)
                if "command" in entry:
                    entry["env"] = self._folders | as_object(entry.get("env"))
                if "${user_config." in str(entry):
                    self._problems.append(f"its server {name!r} needs a setting that has no value.")
                else:
                    yield name, entry

    def _language_servers(self) -> Iterator[tuple[str, Json]]:
        """Yield entries that have every key which the `lsp` tool reads, in its right type."""
        for name, entry in self._servers("lspServers", ".lsp.json"):
            command, languages = as_text(entry.get("command")), entry.get("extensionToLanguage")
            if not (command and as_object(languages)):
                needs = "a command and extensionToLanguage"
                self._problems.append(f"its language server {name!r} needs {needs}.")
                continue
            checked = {
                "command": command,
                "extensionToLanguage": {k.lower(): str(v) for k, v in as_object(languages).items()},
                "args": [*map(str, as_list(entry.get("args")))],
                "env": {key: str(value) for key, value in entry["env"].items()},
                "initializationOptions": entry.get("initializationOptions"),
            }
            if entry.get("settings"):
                self._problems.append(f"dsh sends its language server {name!r} no settings.")
            yield name, checked

    def _filled(self, text: str) -> str:
        return re.sub(r"\$\{([\w.-]+)\}", lambda found: self._values.get(found[1], found[0]), text)

    def _note_unused(self, id: str) -> None:
        parts = self._manifest.keys() - _METADATA - _USED - {"dependencies"}
        parts |= {name for name in _UNUSED_FILES if os.path.exists(f"{self._root}/{name}")}
        self._problems += [f"dsh has no equivalent of its {part}." for part in sorted(parts)]
        for other in self._declarations("dependencies"):
            name = as_object(other).get("name", other)
            self._problems.append(f"it needs the plugin {name}, which dsh does not add by itself.")
        for key, about in self._declared.items():
            if as_object(about).get("required") and key not in self._options:
                advice = f"Run: dsh plugin add {id} --set {key}=VALUE"
                self._problems.append(f"its setting {key} has no value. {advice}")
