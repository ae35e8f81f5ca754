"""Imports a row's plugin, and detects later edits to its source."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
import zlib
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from types import ModuleType

from dsh_core.wording import nearest
from dsh_hookspecs.errors import ConfigError

HARNESS = ("dsh_core", "dsh_hookspecs", "dsh_plugins")
Stamps = dict[Path, tuple[int, ...]]


def is_path(name: str) -> bool:
    """Say whether a row's `name` is the path of a file or folder, rather than a module."""
    return name.startswith(("./", "../", "/", "~/")) or name.partition(":")[0].endswith(".py")


class Code:
    """One version of a plugin. It is imported at the first use of `plugin`."""

    def __init__(self, target: str, attribute: str = "") -> None:
        self.target, self.attribute = target, attribute
        self.source: Path | None
        """Its file or package folder, unless it is part of the harness."""
        if is_path(target):
            self.source = Path(target)
            self.package = f"dsh_local_{zlib.crc32(bytes(self.source)):08x}"
        else:
            self.package = target.partition(".")[0]
            self.source = None if self.package in HARNESS else package_path(self.package)
        self._stamps = self._read_stamps()
        self._plugin: object = None

    @property
    def plugin(self) -> object:
        if self._plugin is None:
            local = is_path(self.target)
            module: object = self._run_file() if local else importlib.import_module(self.target)
            self._plugin = reduce(self._member, filter(None, self.attribute.split(".")), module)
        return self._plugin

    @property
    def editable(self) -> bool:
        """Whether it is a local file, or a package that is installed from its working folder."""
        return self.source is not None and "site-packages" not in self.source.parts

    @property
    def edited(self) -> bool:
        return self._read_stamps() != self._stamps

    def forget(self) -> dict[str, ModuleType]:
        """Make the next import of its package load it afresh. Return the modules that it had."""
        for file in self._read_stamps():  # bytecode would pass for fresh within the same second
            Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)
        importlib.invalidate_caches()
        names = [name for name in list(sys.modules) if name.partition(".")[0] == self.package]
        return {name: sys.modules.pop(name) for name in names}

    def _read_stamps(self) -> Stamps:
        return stamps_of([self.source] if self.source and self.editable else [])

    def _run_file(self) -> ModuleType:
        path = Path(self.target)
        source = path / "__init__.py" if path.is_dir() else path
        if not source.is_file():
            raise ConfigError(f"{source} does not exist. A relative path starts at its patch file.")
        module = sys.modules[self.package] = ModuleType(self.package)
        module.__file__ = str(source)
        if path.is_dir():
            module.__path__, module.__package__ = [str(path)], self.package
        exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), vars(module))
        return module

    def _member(self, owner: object, name: str) -> object:
        if not hasattr(owner, name):
            hint = nearest(name, dir(owner), list_all=False)
            raise ConfigError(f"{self.target} has no {name!r}.{hint}")
        return getattr(owner, name)


def package_path(name: str) -> Path | None:
    """Find the folder of a top-level package, or the file of a module, without importing it."""
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(place) if place else None


def stamps_of(paths: Iterable[Path]) -> Stamps:
    """Return the time, size and inode of these files and of the Python files in these folders."""
    stamps: Stamps = {}
    for path in paths:
        with contextlib.suppress(OSError):  # an editor may be replacing it just now
            for file in filter(Path.is_file, path.rglob("*.py") if path.is_dir() else [path]):
                status = file.stat()
                stamps[file] = status.st_mtime_ns, status.st_size, status.st_ino
    return stamps
