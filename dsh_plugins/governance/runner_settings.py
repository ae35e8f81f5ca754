"""The files that tell a test runner which tests to run and how. `--protect` covers them too."""

import base64
import configparser
import json
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from dsh_plugins.governance.protected_files import File

_OWN_FILES = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pytest.py", "unittest.py", "sitecustomize.py"),  # Python would import these first
    *("jest.config.*", "vitest.config.*", ".mocharc.*", ".rspec", "phpunit.xml*"),
)
_SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json")
"""These hold other settings too, which an agent may have good reasons to change."""


def places_around(paths: Iterable[str], patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """List where a runner of these files looks: for its own files, and for those that it shares.

    Folders that the patterns cover whole are left out.
    """
    above = {folder for path in paths for folder in PurePosixPath(path).parents}
    whole = set(map(PurePosixPath, patterns))
    folders = sorted(f for f in above if whole.isdisjoint((f, *f.parents)))
    own = [str(folder / name) for folder in folders for name in _OWN_FILES]
    return own, [str(folder / name) for folder in folders for name in _SHARED_FILES]


def runners_part(path: str, file: File | None) -> object:
    """Return what a shared file says to a test runner, in a form that can be compared."""
    if file is None:
        return {}
    name = PurePosixPath(path).name
    try:
        text = base64.b64decode(file["content"]).decode("utf-8-sig")
        if name == "pyproject.toml":
            return tomllib.loads(text).get("tool", {}).get("pytest", {})
        if name == "package.json":
            package = json.loads(text)
            scripts = {k: v for k, v in package.get("scripts", {}).items() if "test" in k}
            return scripts | {k: package[k] for k in ("jest", "mocha", "ava") if k in package}
        ini = configparser.RawConfigParser()
        ini.read_string(text)
        return {section: dict(ini[section]) for section in ini if "pytest" in section}
    except (ValueError, AttributeError, TypeError, configparser.Error):
        return file["digest"]  # any change to a file that cannot be understood counts
