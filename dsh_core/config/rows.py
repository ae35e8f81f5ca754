"""Rows, and the patches that add and change them."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dsh_core.code import Code, is_path
from dsh_core.config.yaml_text import line_of
from dsh_core.files import read_yaml
from dsh_core.wording import nearest, snake_case
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError

_SHAPES: dict[str, tuple[type | tuple[type, ...], str]] = {
    "id": (str, "text"),
    "name": (str, "text"),
    "config": ((dict, list), "a mapping"),
    "disabled": (bool, "true or false"),
    "required": (bool, "true or false"),
    "group": (bool, "true or false"),
    "inject": (list, "a list"),
    "isolate": ((list, dict), "a list"),
}
_PATCH_SHAPES = _SHAPES | {
    "insert": ((list, dict), "a list of rows"),
    "replace": (dict, "a mapping"),
    "merge": (dict, "a mapping"),
    "include": (str, "the path of a patch file"),
}
MAX_INCLUDE_DEPTH = 16
_ORIGINAL_PREFIX = "@deepseek-ai/dsh-"


class BadValue(ConfigError):
    """A config value was refused. `keys` lead from the top of the config to that value."""

    def __init__(self, problem: str, keys: Sequence[object]) -> None:
        super().__init__(problem)
        self.keys = keys


class Layer(NamedTuple):
    name: str
    path: Path
    from_user: bool = False
    """Rows that it touches are required, since a user who asked for them relies on them."""
    adds_rows: bool = True
    depth: int = 0
    """How many includes lead to it."""


class Row:
    """One entry of the configuration: a plugin with its config, or a group of rows."""

    def __init__(self, id: str, origin: str) -> None:
        self.id = id
        self.origin = origin
        """The file and line that last changed it."""
        self.name = ""
        self.config: Json = {}
        self.disabled = self.required = False
        self.inject: tuple[str, ...] = ()
        self.isolate: tuple[str, ...] = ()
        self.rows: list[Row] | None = None
        """Its members, if it is a group."""
        self.layers: list[str] = []
        self.code: Code | None = None
        """Its plugin, once imported."""
        self.config_origins: list[tuple[str, Json]] = []
        """Each file and line that gave it config, with what was given there."""

    def place_of(self, error: BaseException | None) -> str:
        """Say where the value that an error refuses was set, or else where the row was."""
        if isinstance(error, BadValue):
            for origin, given in reversed(self.config_origins):
                if error.keys and folded(error.keys[0]) in map(folded, given):
                    file, _, start = origin.rpartition(":")
                    if line := line_of(Path(file), int(start), given, error.keys, folded):
                        return f"(set in {file}:{line})"
        return f"(row set in {self.origin})"


def row_id(fields: Json) -> str:
    """Return a new row's id. Without one, it is named after its plugin."""
    name = str(fields.get("name") or fields.get("plugin") or "group")
    return str(fields.get("id") or (Path(name).stem if is_path(name) else name))


def walk(rows: list[Row]) -> Iterator[Row]:
    """Yield each row, followed by its members if it is a group."""
    for row in rows:
        yield row
        yield from walk(row.rows or [])


class Composition:
    """The rows so far. `elsewhere` names those of other profiles, which a patch may mention."""

    def __init__(self, elsewhere: Callable[[], Collection[str]] = tuple) -> None:
        self.rows: list[Row] = []
        self.layers: list[Layer] = []
        self.warnings: list[str] = []
        self._by_id: dict[str, Row] = {}
        self._applied: set[Path] = set()
        self._left_out: set[str] = set()
        self._elsewhere = elsewhere

    def apply(self, layer: Layer) -> None:
        """Apply a patch file, once: a list of entries in either spelling."""
        if layer.path in self._applied:
            return
        self._applied.add(layer.path)
        self.layers.append(layer)
        entries, lines, inner = read_yaml(layer.path)
        if not isinstance(entries, list | None):
            raise ConfigError(f"{layer.path} must be a list. Start each entry with `- `.")
        for whole, first_line, row_lines in zip(entries or [], lines, inner, strict=True):
            for entry, line in _row_by_row(whole, first_line, row_lines):
                origin = f"{layer.path}:{line}"
                try:
                    self._apply_entry(_checked(entry, _PATCH_SHAPES), layer, origin)
                except ConfigError as error:
                    raise ConfigError(f"{origin}: {error}") from None

    def apply_settings(self, layer: Layer) -> None:
        """Apply a settings file: each section is merged into the config of the row of that id."""
        self.layers.append(layer)
        document = read_yaml(layer.path)
        if not isinstance(document.value, dict | None):
            raise ConfigError(f"{layer.path} must be a mapping of row ids to their settings.")
        for (id, section), line in zip((document.value or {}).items(), document.lines, strict=True):
            origin = f"{layer.path}:{line}"
            try:
                self._apply_section(str(id), section, layer, origin)
            except ConfigError as error:
                raise ConfigError(f"{origin}: {error}") from None

    def _apply_section(self, id: str, section: Any, layer: Layer, origin: str) -> None:
        if not isinstance(section, dict | None):
            raise ConfigError(f"{id} must be a mapping. Indent its keys below it.")
        if id in self._by_id:
            self._change(self._by_id[id], {"merge": section or {}}, layer, origin)
        elif id not in self._left_out and id not in self._elsewhere():
            # A typo must not switch a guard off. Any other unknown id may be a removed plugin's.
            if hint := nearest(id, self._by_id, list_all=False, likeness=0.85):
                raise ConfigError(f"there is no row {id!r}.{hint}")
            self.warnings.append(f"{origin}: {self._unknown(id)} Its settings are unused.")

    def _apply_entry(self, entry: Json, layer: Layer, origin: str) -> None:
        id, new = entry.get("id"), entry.get("insert")
        if new is not None and (extra := entry.keys() - {"id", "insert"}):
            raise ConfigError(f"{extra.pop()} cannot be next to `insert`. Indent it into the row.")
        if "include" in entry:
            if extra := entry.keys() - {"include"}:
                raise ConfigError(f"{extra.pop()} cannot be next to `include`. Put `- ` before it.")
            if layer.depth == MAX_INCLUDE_DEPTH:
                raise ConfigError(f"includes nest over {MAX_INCLUDE_DEPTH} deep. Join some files.")
            self.apply(layer._replace(path=_beside(layer, entry["include"]), depth=layer.depth + 1))
        elif isinstance(new, dict):
            self._insert(self.rows, [{"id": id, **new}], layer, origin)
        elif new is not None and id is None:
            self._insert(self.rows, new, layer, origin)
        elif id is None:
            raise ConfigError("an entry needs `id` to change a row, or `insert` to add one.")
        elif (row := self._by_id.get(id)) is None:
            if id not in self._left_out and id not in self._elsewhere():
                raise ConfigError(f"{self._unknown(id)} To add a row, use `insert`.")
        elif new is None:
            self._patch(row, entry, layer, origin)
        elif row.rows is None:
            raise ConfigError(f"{id!r} is not a group. Leave `id` out to insert at the top level.")
        else:
            self._insert(row.rows, new, layer, origin)

    def _patch(self, row: Row, entry: Json, layer: Layer, origin: str) -> None:
        guard = entry.pop("name", None)
        if guard is not None and _locate(guard, layer) != row.name:
            raise ConfigError(
                f"the row {row.id!r} runs {row.name!r}, not {guard!r}."
                " To change that, write `replace: {plugin: ...}`."
            )
        if entry.get("group", row.rows is not None) != (row.rows is not None):
            raise ConfigError(f"`group` cannot be changed. Disable {row.id!r} and insert another.")
        if "replace" in entry:
            entry = {"config": {}, **_checked(entry.pop("replace"), _SHAPES), **entry}
        self._change(row, entry, layer, origin)

    def _insert(self, rows: list[Row], entries: list[Any], layer: Layer, origin: str) -> None:
        for entry in entries:
            fields = _checked(entry, _SHAPES)
            if "name" not in fields and not fields.get("group"):
                raise ConfigError("a new row needs `name`: an installed plugin or ./a_file.py.")
            id = row_id(fields)
            if not layer.adds_rows:
                self._left_out.add(id)
                if fields.get("group"):
                    self._insert(rows, list(fields.get("config", ())), layer, origin)
                continue
            if id in self._by_id:
                raise ConfigError(
                    f"the id {id!r} is taken by a row from {self._by_id[id].origin}."
                    " Rename one of the two, or run `dsh plugin remove` on its package."
                )
            row = self._by_id[id] = Row(id, origin)
            row.rows = [] if fields.get("group") else None
            rows.append(row)
            self._change(row, fields, layer, origin)

    def _change(self, row: Row, fields: Json, layer: Layer, origin: str) -> None:
        row.origin = origin
        if layer.name not in row.layers:
            row.layers.append(layer.name)
        if "name" in fields:
            row.name = _locate(fields["name"], layer)
        row.disabled = fields.get("disabled", row.disabled)
        row.required = fields.get("required", row.required or layer.from_user)
        row.inject = tuple(map(str, fields.get("inject", row.inject)))
        row.isolate = tuple(map(str, fields.get("isolate", row.isolate)))
        config = fields.get("config", row.config)
        if row.rows is None:
            if isinstance(config, list):
                raise ConfigError(f"the config of {row.id!r} must be a mapping.")
            row.config = merged(config, fields.get("merge", {}))
            row.config_origins += [(origin, fields[k]) for k in ("config", "merge") if k in fields]
        elif fields.get("merge"):
            raise ConfigError(f"{row.id!r} is a group. Change one of its rows, by that row's id.")
        elif "config" in fields:
            for member in walk(row.rows):
                del self._by_id[member.id]
            row.rows.clear()
            self._insert(row.rows, list(config), layer, origin)

    def _unknown(self, id: str) -> str:
        return f"there is no row {id!r}.{nearest(id, [*self._by_id, *self._elsewhere()])}"


def _row_by_row(entry: Any, line: int, row_lines: list[int]) -> list[tuple[Any, int]]:
    """Split an `insert` into one entry for each row, so that messages name the row's line."""
    rows = entry.get("insert") if isinstance(entry, dict) else None
    if isinstance(rows, list) and len(rows) == len(row_lines):
        return [(entry | {"insert": [row]}, at) for row, at in zip(rows, row_lines, strict=True)]
    return [(entry, line)]


def merged(config: Json, changes: Json) -> Json:
    """Return `config` with single keys changed, at any depth. None restores a key's default."""
    result = dict(config)
    spellings = {folded(key): key for key in config} if changes else {}
    for key, value in changes.items():
        spelled = key if key in config else spellings.get(folded(key), key)
        before = result.get(spelled)
        if value is None:
            result.pop(spelled, None)
        elif isinstance(value, dict) and isinstance(before, dict):
            result[spelled] = merged(before, value)
        else:
            result[spelled] = value
    return result


def folded(key: object) -> str:
    """Return a key in snake case, unless it is in capitals: NO_PROXY is not no_proxy."""
    return str(key) if str(key).isupper() else snake_case(str(key))


def _checked(entry: Any, shapes: dict[str, Any]) -> Json:
    if not isinstance(entry, dict):
        raise ConfigError("an entry must be a mapping, such as `- id: tool-bash`.")
    fields: Json = {}
    for spelled, value in entry.items():
        key = "name" if spelled == "plugin" else spelled
        if key not in shapes:
            raise ConfigError(
                f"unknown key {key!r} in a row.{nearest(str(key), [*shapes, 'plugin'])}"
            )
        kinds, noun = shapes[key]
        if key in fields:
            raise ConfigError("`name` and `plugin` are one key. Remove one of them.")
        if isinstance(value, kinds):
            fields[key] = value
        elif value is not None:
            raise ConfigError(f"{key} must be {noun}.")
        elif key == "config":
            fields[key] = {}
    return fields


def _locate(name: str, layer: Layer) -> str:
    if is_path(name):
        return str(_beside(layer, name))
    return name.removeprefix(_ORIGINAL_PREFIX)


def _beside(layer: Layer, name: str) -> Path:
    if "\0" in name:
        raise ConfigError(f"{name!r} is not a valid path. In double quotes, write each \\ twice.")
    return Path(os.path.abspath(layer.path.parent / os.path.expanduser(name)))
