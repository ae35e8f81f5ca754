"""Saves settings in the profile's patch, and leaves every line that the user wrote as it is.

Later entries of a patch win, so a change is one more line at the end. A line that ends in the
mark below is ours, and is replaced when the same setting changes again.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import trio
import yaml

from dsh_core import Loader
from dsh_core.files import parse_yaml, read_bytes, replace_file
from dsh_core.profiles import Row, merged, user_files, walk
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError

_MARK = "  # set in dsh web"
_saving = WeakKeyDictionary[Loader, trio.Lock]()


class Setting(NamedTuple):
    row: str
    path: tuple[str, ...]
    """`("disabled",)`, or `merge` and the keys down to the value."""
    value: Any


def with_settings(text: str, settings: Sequence[Setting]) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    text = re.sub(r"^\[ *\] *", "", text.removeprefix("\ufeff"), flags=re.MULTILINE)
    lines = re.split(r"\r?\n", text.removesuffix(newline)) if text else []
    first = next((line for line in lines if line.lstrip().startswith("- ")), "")
    indent = first[: len(first) - len(first.lstrip())]
    lines = [line for line in lines if not any(_sets(line, setting) for setting in settings)]
    for setting in settings:
        if setting.value is None and len(setting.path) > 2:
            continue  # deep in a mapping, a null with nothing to remove would be a value
        entry = {"id": setting.row, **_nested(setting.path, setting.value)}
        flow = yaml.dump(
            entry,
            Dumper=_OneLine,
            default_flow_style=True,
            sort_keys=False,
            width=2**30,
            allow_unicode=True,
        )
        lines.append(f"{indent}- {flow.strip()}{_MARK}")
    return "".join(line + newline for line in lines)


class _OneLine(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        style: str = super().choose_scalar_style()
        return '"' if self.analysis and self.analysis.multiline else style


def _nested(path: Sequence[str], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _sets(line: str, setting: Setting) -> bool:
    if not line.endswith(_MARK):
        return False
    try:
        entry = parse_yaml(line, "").value[0]
        row = entry.pop("id")
        for key in setting.path:
            (found, entry), *others = entry.items()
            if found != key or others:
                return False
    except (ConfigError, AttributeError, LookupError, TypeError, ValueError):
        return False  # the user has made something else of it
    return bool(row == setting.row)


@contextmanager
def written_unless_it_fails(path: Path, text: str) -> Iterator[None]:
    """Write a file, and put it back as it was if the block finds that it does not load."""
    before = read_bytes(path) if path.exists() else None
    replace_file(path, text.encode())
    try:
        yield
    except Exception:
        if before is None:
            path.unlink()
        else:
            replace_file(path, before)
        raise


async def save(loader: Loader, settings: Sequence[Setting]) -> Json:
    """Save settings and reload. Saves take turns, so that a failed one restores the right text."""
    async with _saving.setdefault(loader, trio.Lock()):
        return await _save(loader, settings)


async def _save(loader: Loader, settings: Sequence[Setting]) -> Json:
    path = user_files(loader.profile, loader.ctx.launch)[0].resolve()
    try:
        text = read_bytes(path).decode() if path.exists() else ""
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8. Save it as UTF-8, or edit it by hand.") from error
    parse_yaml(text, str(path))
    try:
        parse_yaml(text := with_settings(text, settings), str(path))
    except ConfigError as error:
        raise ConfigError(
            f"{path} cannot take another line. Start each entry with `- `."
        ) from error
    with written_unless_it_fails(path, text):
        _check_not_overridden(settings, {row.id: row for row in walk(loader.compose().rows)})
        reloaded = await loader.reload()
    return {"deferred": [row for row in reloaded.deferred if row in {s.row for s in settings}]}


def _check_not_overridden(settings: Sequence[Setting], rows: dict[str, Row]) -> None:
    last_of_each = {(setting.row, setting.path): setting for setting in settings}
    for setting in last_of_each.values():
        if (row := rows.get(setting.row)) is None:
            raise ConfigError(f"this needs the row {setting.row!r}, which a patch has removed.")
        if not _holds(setting, row):
            layers = ", ".join(row.layers[1:])
            raise ConfigError(f"{row.id!r} is also set by hand, in {layers}. Change it there.")


def _holds(setting: Setting, row: Row) -> bool:
    kind, *keys = setting.path
    if kind == "disabled":
        return bool(row.disabled == setting.value)
    if setting.value is None and len(keys) > 1:
        mapping = row.config
        for key in keys[:-1]:
            mapping = mapping.get(key, {})
        return keys[-1] not in mapping
    return bool(merged(row.config, _nested(keys, setting.value)) == row.config)
