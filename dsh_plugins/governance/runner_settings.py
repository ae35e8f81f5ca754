"""The files that tell a test runner which tests to run and how. `--protect` covers them too."""

import base64
import configparser
import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import PurePosixPath
from typing import Any

from dsh_plugins.governance.protected_files import File

_OWN_FILES = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pytest.py", "unittest.py", "sitecustomize.py"),  # Python would import these first
    *("jest.config.*", "vitest.config.*", ".mocharc.*", ".rspec", "phpunit.xml*"),
    *(".npmrc", ".cargo/config*"),  # these can name a program to run in place of the tests
)
_SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json", "Cargo.toml")
"""These hold other settings too, which an agent may have good reasons to change."""
_PYTHON_RUNNERS = ("pytest", "tox", "poe", "taskipy", "hatch.envs", "pdm.scripts")


def is_settings_file(path: str) -> bool:
    """Say whether a test runner would take settings from a file of this name."""
    return any(map(PurePosixPath(path).match, (*_OWN_FILES, *_SHARED_FILES)))


def places_around(paths: Iterable[str], patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """List where a runner of these files looks: for its own files, and for those that it shares.

    Folders that the patterns cover whole are left out.
    """
    above = {folder for path in paths for folder in PurePosixPath(path).parents}
    whole = set(map(PurePosixPath, patterns))
    folders = sorted(f for f in above if whole.isdisjoint((f, *f.parents)))
    own = [str(folder / name) for folder in folders for name in _OWN_FILES]
    return own, [str(folder / name) for folder in folders for name in _SHARED_FILES]


def differ_for_runner(path: str, old: File | None, new: File | None) -> bool:
    """Say whether two versions of a shared file tell a test runner different things."""
    name = PurePosixPath(path).name
    try:
        before, after = (_runners_part(name, file) for file in (old, new))
    except (ValueError, AttributeError, TypeError, configparser.Error):
        return True  # any change to a file that cannot be understood counts
    if name == "package.json":  # a new script runs only if it is a test, or a hook of another
        may_run = re.compile("^(pre|post|:)|test").search
        after = {key: value for key, value in after.items() if key in before or may_run(key)}
    return before != after


def _runners_part(name: str, file: File | None) -> dict[str, object]:
    if file is None:
        return {}
    text = base64.b64decode(file["content"]).decode("utf-8-sig")
    if name == "pyproject.toml":
        return _tables(tomllib.loads(text).get("tool", {}), _PYTHON_RUNNERS)
    if name == "Cargo.toml":
        keys = ("test", "package.autotests", "lib.test", "lib.harness", "lib.doctest")
        return _tables(tomllib.loads(text), keys)
    if name == "package.json":
        package = json.loads(text)
        settings = {f":{key}": package[key] for key in ("jest", "mocha", "ava") if key in package}
        return {**package.get("scripts", {}), **settings}
    ini = configparser.RawConfigParser()
    ini.read_string(text)
    return {section: dict(ini[section]) for section in ini if "pytest" in section}


def _tables(toml: Any, dotted_keys: Sequence[str]) -> dict[str, object]:
    found = {
        key: reduce(lambda table, part: table.get(part, {}), key.split("."), toml)
        for key in dotted_keys
    }
    return {key: value for key, value in found.items() if value != {}}
