"""Saves settings in the profile's patch, and leaves every line that the user wrote as it is.

Later entries of a patch win, so a change is one more line at the end. A line that ends in the
mark below is ours, and is replaced when the same setting changes again. Providers and the default
model go to `settings.yaml` instead, so that they hold for every app.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import trio

from dsh_core import Loader
from dsh_core.files import parse_yaml, read_bytes, replace_file
from dsh_core.profiles import Row, merged, user_files, walk
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.apps.web.settings.readiness import obstacles
from dsh_plugins.apps.web.settings.shared_file import one_line, with_value

_MARK = "  # set in dsh web"
PROVIDERS_ROW, DEFAULT_MODEL_ROW = "llm-pi-ai", "agent-default-model"
_SHARED_ROWS = (PROVIDERS_ROW, DEFAULT_MODEL_ROW, "llm-deepseek")
_saving = WeakKeyDictionary[Loader, trio.Lock]()


class Setting(NamedTuple):
    row: str
    path: tuple[str, ...]
    """`("disabled",)`, or `merge` and the keys down to the value."""
    value: Any


def with_settings(text: str, settings: Sequence[Setting], dropped: Sequence[Setting] = ()) -> str:
    """Return a patch with a line for each setting, and without our lines for the `dropped`."""
    newline = "\r\n" if "\r\n" in text else "\n"
    text = re.sub(r"^\[ *\] *", "", text.removeprefix("\ufeff"), flags=re.MULTILINE)
    lines = re.split(r"\r?\n", text.removesuffix(newline)) if text else []
    first = next((line for line in lines if line.lstrip().startswith("- ")), "")
    indent = first[: len(first) - len(first.lstrip())]
    lines = [
        line for line in lines if not any(_sets(line, setting) for setting in (*settings, *dropped))
    ]
    for setting in settings:
        if setting.value is None and len(setting.path) > 2:
            continue  # deep in a mapping, a null with nothing to remove would be a value
        entry = {"id": setting.row, **_nested(setting.path, setting.value)}
        lines.append(f"{indent}- {one_line(entry)}{_MARK}")
    return "".join(line + newline for line in lines)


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
    except BaseException:  # also when the server stops during the check
        if before is None:
            path.unlink()
        else:
            replace_file(path, before)
        raise


async def save(loader: Loader, settings: Sequence[Setting], forget: Sequence[str] = ()) -> Json:
    """Save settings and reload, or change nothing. `forget` drops what was saved for those rows.

    Saves take turns, so that a failed one restores the right text.
    """
    async with _saving.setdefault(loader, trio.Lock()):
        known, is_live = obstacles(loader.ctx), False
        try:
            with ExitStack() as files:
                for path, text in _edited_files(loader, settings, forget).items():
                    files.enter_context(written_unless_it_fails(path, text))
                _check_not_overridden(settings, {r.id: r for r in walk(loader.compose().rows)})
                reloaded, is_live = await loader.reload(), True
                if fresh := obstacles(loader.ctx) - known:
                    raise ConfigError(f"this was not saved, because {min(fresh)}")
        except ConfigError:
            if is_live:
                await loader.reload()
            raise
    return {"deferred": [row for row in reloaded.deferred if row in {s.row for s in settings}]}


def _edited_files(
    loader: Loader, settings: Sequence[Setting], forget: Sequence[str]
) -> dict[Path, str]:
    patch, _, common = (path.resolve() for path in user_files(loader.profile, loader.ctx.launch))
    shared = [s for s in settings if s.row in _SHARED_ROWS and s.path[0] == "merge"]
    own = [setting for setting in settings if setting not in shared]
    texts = {path: _text(path) for path in (patch, common)}
    edited = {
        patch: with_settings(texts[patch], own, [*shared, *(Setting(r, (), None) for r in forget)])
    }
    try:
        parse_yaml(edited[patch], str(patch))
    except ConfigError as error:
        problem = f"{patch} cannot be added to. Start each entry with `- `."
        raise ConfigError(problem) from error
    for row, (_, *keys), value in shared:
        edited[common] = with_value(
            edited.get(common, texts[common]), [row, *keys], value, str(common)
        )
    return {path: text for path, text in edited.items() if text != texts[path]}


def _text(path: Path) -> str:
    try:
        text = read_bytes(path).decode() if path.exists() else ""
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8. Save it as UTF-8, or edit it by hand.") from error
    parse_yaml(text, str(path))  # to report a syntax error with its line
    return text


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
