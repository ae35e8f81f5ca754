"""Keeps the prices and context windows that dsh needs from the package `genai-prices`.

That package is slow to import and holds much memory for good, so only a child process loads it.
The answers are saved for each installed version of the package.
"""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

from dsh_core.files import replace_file
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.kit import json
from dsh_plugins.models.catalog.presets import presets

_TIMEOUT_SECONDS = 60


class SavedFacts:
    """Facts about models in a cache file. They count only while `version` gives the same text."""

    def __init__(self, path: Path, version: Callable[[], str]) -> None:
        self._path, self._version = path, cache(version)

    @cached_property
    def entries(self) -> dict[str, Json]:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            saved = json.loads(self._path.read_bytes())[self._version()]
            return {name: dict(entry) for name, entry in saved.items()}
        return {}

    def update(self, entries: dict[str, Json]) -> None:
        self.entries.update(entries)
        with contextlib.suppress(ConfigError):  # a file that is missing only costs time
            replace_file(self._path, json.dumps({self._version(): self.entries}))


def today() -> str:
    return time.strftime("%F", time.gmtime())


class PriceList:
    def __init__(self, path: Path) -> None:
        self._saved = SavedFacts(path, _package_version)

    def facts(self, catalog: str, model: str) -> Json:
        """Return the `context_window` and `price` of a model, as far as they are published."""
        name = f"{catalog}/{model}"
        entry = self._saved.entries.get(name)
        if entry is None or entry.get("until", "9999") <= today():
            # The listed models come along, since a picker is about to ask for each of them.
            listed = {f"{p.catalog}/{m.id}" for p in presets({}).values() for m in p.models}
            if found := _ask_package(frozenset({name, *listed}), today()):
                self._saved.update(found)
            entry = found.get(name, {})
        return {key: value for key, value in entry.items() if key != "until"}


def _package_version() -> str:
    """Identify the installed package by the times and sizes of its files."""
    spec = find_spec("genai_prices")
    files = Path(spec.origin).parent.glob("*.py") if spec and spec.origin else ()
    return " ".join(f"{s.st_mtime_ns:x}-{s.st_size}" for s in map(os.stat, sorted(files)))


@cache
def _ask_package(names: frozenset[str], day: str) -> dict[str, Json]:
    """Run `published.py`. If that fails, the prices are unknown, and `--max-cost` says so."""
    program = [sys.executable, "-P", str(Path(__file__).with_name("published.py"))]
    question = json.dumps({"day": day, "names": sorted(names)})
    with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError):
        done = subprocess.run(
            program, input=question, capture_output=True, check=True, timeout=_TIMEOUT_SECONDS
        )
        return dict(json.loads(done.stdout))
    return {}
