"""Finds installed plugins, bundles and profiles by their entry points, without importing them."""

from __future__ import annotations

import importlib
import os
import re
import site
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import importlib_metadata

from dsh_core.code import Code, is_path, package_path
from dsh_core.wording import nearest
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.launch import Launch

PLUGINS, BUNDLES, PROFILES = "dsh.plugins", "dsh.bundles", "dsh.profiles"
PACKAGES = "dsh-packages"
"""The environment, in the home or in a profile's folder, that `dsh plugin add` installs into."""


class Entry(NamedTuple):
    """One entry point, `name = module:attr`, of an installed package."""

    group: str
    name: str
    module: str
    attr: str
    dist: importlib_metadata.Distribution

    @property
    def distribution(self) -> str:
        """The normalized name of the package that declares it."""
        with suppress(KeyError, OSError, TypeError):  # its metadata may be damaged
            return re.sub(r"[-_.]+", "-", self.dist.name).lower()
        return self.module.partition(".")[0]

    @property
    def site(self) -> Path:
        """The folder that its package is installed in."""
        return Path(str(self.dist.locate_file("")))


class Installed:
    """The `dsh.*` entry points of this environment and of the folders in `sites`."""

    def __init__(self, sites: Sequence[Path] = ()) -> None:
        self._groups: defaultdict[str, dict[str, list[Entry]]] = defaultdict(dict)
        # Another tree of this process may have added its own sites.
        folders = [folder for folder in sys.path if f"/{PACKAGES}/" not in folder]
        for folder in map(str, sites):
            if folder not in sys.path:
                site.addsitedir(folder)
            folders.append(folder)
        for entries in _declared_in(folders):
            for entry in entries:
                self._groups[entry.group].setdefault(entry.name, []).append(entry)

    @classmethod
    def for_profile(cls, name: str | None, launch: Launch) -> Installed:
        """Include what `dsh plugin add` has installed for one profile and for all profiles."""
        homes = [packages_folder(launch, owner) for owner in dict.fromkeys([name, None])]
        return cls([folder for home in homes for folder in sites_in(home)])

    def rescan(self, name: str | None, launch: Launch) -> None:
        """Notice the packages that were added or removed since. A reload then applies them."""
        importlib.invalidate_caches()
        self._groups = self.for_profile(name, launch)._groups

    def names(self, group: str) -> list[str]:
        """Return the sorted names in a group, such as `PLUGINS`."""
        return sorted(self._groups[group])

    def entries(self, group: str) -> list[Entry]:
        """Return all the entry points in a group."""
        return [entry for name in self.names(group) for entry in self._groups[group][name]]

    def entry(self, group: str, name: str) -> Entry:
        """Return the entry point with a name. Raises ConfigError unless there is just one."""
        noun = group.removeprefix("dsh.").removesuffix("s")
        entries = self._groups[group].get(name)
        if not entries:
            hint = nearest(name, self._groups[group], list_all=False)
            hint = hint or " Install it with `dsh plugin add`."
            raise ConfigError(f"no installed package has the {noun} {name!r}.{hint}")
        if len(entries) > 1:
            owners = " and ".join(entry.distribution for entry in entries)
            raise ConfigError(
                f"{owners} both have a {noun} {name!r}. Take one out with `dsh plugin remove`."
            )
        return entries[0]

    def bundle(self, name: str) -> Path:
        """Return the patch file of a bundle."""
        return patch_of(self.entry(BUNDLES, name))

    def automatic_bundles(self, launch: Launch) -> list[str]:
        """Return the bundles that apply as soon as they are installed: those with no `:stem`."""
        entries = [entry for entry in self.entries(BUNDLES) if not entry.attr]
        if launch.env.get("DSH_AUTOLOAD", "").lower() in ("0", "false", "no", "off"):
            profiles = launch.home / "profiles"
            entries = [entry for entry in entries if entry.site.is_relative_to(profiles)]
        return list(dict.fromkeys(entry.name for entry in entries))

    def profiles(self) -> dict[str, Path]:
        """Return each `profiles/NAME.yml` of the packages that the entry points name."""
        folders = filter(None, map(_folder_of, self.entries(PROFILES)))
        return {
            path.stem: path for folder in folders for path in Path(folder).glob("profiles/*.yml")
        }

    def target(self, name: str) -> tuple[str, str]:
        """Return the module or path, and the attribute, of the plugin that a row names."""
        target, _, attribute = name.rpartition(":") if ":" in name else (name, "", "")
        if is_path(target) or attribute or "." in target:
            return target, attribute
        entry = self.entry(PLUGINS, name)
        return entry.module, entry.attr

    def load(self, name: str) -> object:
        """Import a row's plugin: an entry point, `/a/file.py` or `a.module[:attribute]`."""
        return Code(*self.target(name)).plugin


def _declared_in(folders: list[str]) -> list[list[Entry]]:
    """Return the `dsh.*` entry points of each package that has any."""
    packages = []
    for dist in importlib_metadata.distributions(path=list(dict.fromkeys(folders))):
        with suppress(OSError, ValueError, TypeError):  # a damaged package must not stop dsh
            if "[dsh." in (dist.read_text("entry_points.txt") or ""):
                packages.append([_entry(point, dist) for point in dist.entry_points])
    packages = list(filter(None, packages))
    if len({entries[0].site for entries in packages}) < 2:
        return packages
    first: dict[str, list[Entry]] = {}  # of two copies of a package, Python imports the first
    for entries in packages:
        first.setdefault(entries[0].distribution, entries)
    return list(first.values())


def _entry(point: importlib_metadata.EntryPoint, dist: Any) -> Entry:
    module, _, attr = point.value.partition("[")[0].partition(":")  # a stem may have a hyphen
    return Entry(point.group, point.name, module.strip(), attr.strip(), dist)


def packages_folder(launch: Launch, profile: str | None) -> Path:
    """Return the environment that `dsh plugin add` uses for a profile, or for all if None."""
    return launch.home / "profiles" / profile / PACKAGES if profile else launch.home / PACKAGES


def sites_in(packages: Path) -> list[Path]:
    """Return its site-packages of every Python version, so that an upgrade hides no plugin."""
    return sorted(packages.glob("lib/*/site-packages")) if packages.is_dir() else []


def patch_of(bundle: Entry) -> Path:
    """Return a bundle's file: cordis.patch.yml for `package`, STEM.patch.yml for `package:STEM`."""
    if (folder := _folder_of(bundle)) is None:
        raise ConfigError(
            f"the bundle {bundle.name!r} names the package {bundle.module}, which is not there."
            f" Install it again, or run: dsh plugin remove {bundle.distribution}"
        )
    return Path(f"{folder}/{bundle.attr or 'cordis'}.patch.yml")


def _folder_of(entry: Entry) -> str | None:
    top, _, inner = entry.module.replace(".", "/").partition("/")
    if os.path.isdir(beside := f"{entry.site}/{top}/{inner}"):
        return beside
    package = package_path(top)
    return f"{package}/{inner}" if package and (package / inner).is_dir() else None
