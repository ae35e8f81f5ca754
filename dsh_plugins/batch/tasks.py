"""Reads a task file, which has a JSON object on each line."""

import io
import json
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

from dsh_core.files import read_bytes
from dsh_core.wording import nearest, snake_case
from dsh_hookspecs import Json
from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.json import well_formed

MAX_BYTES = 256 * 1024 * 1024
_MAX_FAULTS_SHOWN = 10
_EXAMPLE = '{"id": "a", "task": "..."}'
_RELATIVE = "Paths are relative to the task file."
_TEXTS = ("id", "task", "workspace", "git", "ref", "verify", "setup", "tests_ref")
_LISTS = ("protect", "escalate")
_COUNTS = ("max_steps", "max_tokens", "verify_attempts", "best_of")
_AMOUNTS = ("max_cost", "max_time", "verify_timeout")
_KEYS = (*_TEXTS, *_LISTS, *_COUNTS, *_AMOUNTS)


class Repository(NamedTuple):
    """A commit to fetch: a branch, a tag or a whole hash."""

    url: str
    ref: str


class Task(NamedTuple):
    id: str
    text: str
    source: Path | Repository
    choices: Json
    """Its other keys, such as `verify` and the limits, which override the flags."""
    place: str | None = None
    """Its `workspace` or `git` as it is written, which stays the same if all is moved."""


def read_tasks(path: Path, default_workspace: Path) -> list[Task]:
    """Read and check a task file. The paths in it are relative to its folder."""
    lines = decoded(read_bytes(path, MAX_BYTES), path).split("\n")
    tasks: list[Task] = []
    faults: list[str] = []
    folder = path.absolute().parent
    first_lines: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff")  # files that were joined have a BOM each
        if not line.strip():
            continue
        try:
            task = _task(_fields(line), folder, default_workspace)
            if (first := first_lines.setdefault(task.id, number)) != number:
                raise ValueError(f"line {first} has the id {task.id!r} too. Give each its own.")
            tasks.append(task)
        except ValueError as fault:
            faults.append(f"{path}:{number}: {fault}")
            if len(faults) == _MAX_FAULTS_SHOWN:
                break
    if faults:
        raise ConfigError("\n".join([*faults, "Nothing was run."]))
    if not tasks:
        raise ConfigError(f"{path} has no task. Write lines such as {_EXAMPLE}")
    return tasks


def decoded(data: bytes, path: Path) -> str:
    """Return the text of a task file, with every line ending as a line feed."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _fields(line: str) -> Json:
    try:
        written = json.loads(line.rstrip(), object_pairs_hook=tuple)  # a dict hides a repeated key
    except json.JSONDecodeError as error:
        advice = "Write one JSON object on each line."
        raise ValueError(f"{error.msg} (column {error.colno}). {advice}") from error
    except RecursionError as error:
        raise ValueError("it is nested too deeply. A task holds only text and numbers.") from error
    if not isinstance(written, tuple):
        raise ValueError(f"it is not a JSON object. Write one on each line: {_EXAMPLE}")
    fields: Json = {}
    for spelling, value in written:
        if (key := snake_case(spelling.strip())) not in _KEYS:
            raise ValueError(f"{spelling!r} is not a key of a task.{nearest(key, _KEYS)}")
        if key in fields:
            raise ValueError(f"{key} is given twice. Keep one.")
        fields[key] = None if value is None else _checked(key, value)
    return {key: value for key, value in fields.items() if value is not None}


def _checked(key: str, value: Any) -> Any:
    if key == "id" and type(value) is int:
        return str(value)
    if key in _LISTS:
        texts = value if isinstance(value, list) else [value]
        if not all(map(_is_text, texts)):
            raise ValueError(f"{key} must be text that is not empty, or a list of such.")
        return [*map(well_formed, texts)]
    if key in _TEXTS:
        if not _is_text(value):
            raise ValueError(f"{key} must be text that is not empty.")
        return well_formed(value)
    if type(value) not in (int, float) or not 0 < value < 1e18:
        raise ValueError(f"{key} must be a number above 0, without quotes.")
    if key in _COUNTS and value != math.floor(value):
        raise ValueError(f"{key} must be a whole number.")
    return int(value) if key in _COUNTS else value


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def _task(fields: Json, folder: Path, default_workspace: Path) -> Task:
    for key in ("id", "task"):
        if key not in fields:
            raise ValueError(f'"{key}" is missing. Every task needs an "id" and a "task".')
    id, text = fields.pop("id"), fields.pop("task")
    workspace, url, ref = (fields.pop(key, None) for key in ("workspace", "git", "ref"))
    if url and workspace:
        raise ValueError('it has both "workspace" and "git". Keep one.')
    if ref and not url:
        raise ValueError('"ref" needs "git", the URL or the path of a repository.')
    if "tests_ref" in fields and not (ref and fields.get("protect")):
        raise ValueError('"tests_ref" needs "git", "ref", and "protect" with the tests\' paths.')
    if url:
        return Task(id, text, Repository(_located(url, folder), ref or "HEAD"), fields, url)
    place = os.path.join(folder, os.path.expanduser(workspace)) if workspace else default_workspace
    if not os.path.isdir(place):
        raise ValueError(f"the workspace {place} is not a folder. {_RELATIVE}")
    return Task(id, text, Path(os.path.realpath(place)), fields, workspace)


def _located(url: str, folder: Path) -> str:
    local = os.path.join(folder, os.path.expanduser(url))
    if os.path.exists(local):
        return os.path.realpath(local)
    if ":" not in url:
        raise ValueError(f"there is no repository {local}. {_RELATIVE}")
    return url
