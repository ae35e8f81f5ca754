"""Profiles: which bundles a command is made of, and which of the user's layers go on top."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from dsh_core.config.rows import Composition, Layer, row_id
from dsh_core.discovery import BUNDLES, Installed, patch_of
from dsh_core.files import read_yaml
from dsh_core.wording import nearest
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.launch import Launch

DEFAULT_PROFILE = "terminal"
PATCH_FILE, PROFILE_FILE = "cordis.patch.yml", "profile.yml"
_KEYS = {"extends": str, "bundles": list, "summary": str, "layers": str, "stdio": str}
_CHOICES = {"layers": ("all", "changes", "none", "forwarded"), "stdio": ("text", "protocol")}


class Profile(NamedTuple):
    """A command of `dsh`: the bundles that it is made of, and how users may patch them."""

    name: str
    bundles: Sequence[str] = ()
    summary: str = ""
    layers: str = "all"
    """`all`; `changes`, where other layers may change its rows but add none; `none`, where only
    `--patch` applies; or `forwarded`, where that too is left for a profile that it starts."""
    stdio: str = "text"
    """`protocol` keeps standard input and output from plugins, before the first is imported."""


def profile_files(launch: Launch, installed: Installed) -> dict[str, Path]:
    """Return the file of each profile. A user's own overrides an installed one of that name."""
    own = {path.parent.name: path for path in launch.home.glob(f"profiles/*/{PROFILE_FILE}")}
    return installed.profiles() | own


def known_profiles(installed: Installed) -> list[Profile]:
    """Return the installed profiles, sorted by name."""
    paths = installed.profiles()
    return [_profile(name, paths[name], paths) for name in sorted(paths)]


def find_profile(name: str, launch: Launch, installed: Installed) -> Profile:
    """Read the profile with this name. Raises ConfigError if there is none."""
    paths = profile_files(launch, installed)
    if name not in paths:
        raise ConfigError(f"there is no command or profile {name!r}.{nearest(name, paths)}")
    return _profile(name, paths[name], installed.profiles())


def command_profile(name: str, launch: Launch, installed: Installed) -> Profile:
    """Return the profile in which to look for a plugin's command with this name."""
    if not name.replace("-", "_").isidentifier():
        return find_profile(name, launch, installed)
    return find_profile("command", launch, installed)._replace(name=name)


def _profile(name: str, path: Path, bases: dict[str, Path]) -> Profile:
    fields = read_yaml(path).value
    if not isinstance(fields, dict) or not fields.keys() & {"bundles", "extends"}:
        raise ConfigError(f"{path}: a profile needs a line such as `extends: headless`.")
    fields = {key: value for key, value in fields.items() if value is not None}
    for key, value in fields.items():
        if key not in _KEYS:
            raise ConfigError(
                f"{path}: unknown key {key!r} in a profile.{nearest(str(key), _KEYS)}"
            )
        if not isinstance(value, _KEYS[key]):
            raise ConfigError(f"{path}: {key} must be {'a list' if key == 'bundles' else 'text'}.")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise ConfigError(f"{path}: {key} must be one of: {', '.join(_CHOICES[key])}.")
    base = Profile(name)
    if (parent := fields.pop("extends", None)) is not None:
        others = {other: file for other, file in bases.items() if file != path}
        if parent not in others:
            hint = nearest(parent, others)
            raise ConfigError(f"{path}: no installed profile is called {parent!r}.{hint}")
        base = _profile(name, others[parent], others)
    bundles = [*base.bundles, *map(str, fields.pop("bundles", ()))]
    return base._replace(bundles=bundles, **fields)


def user_files(profile: Profile, launch: Launch) -> tuple[Path, Path, Path]:
    """Return the paths of the profile's patch, the home patch and the settings, even if absent."""
    home = launch.home
    return home / "profiles" / profile.name / PATCH_FILE, home / PATCH_FILE, home / "settings.yaml"


def compose(
    profile: Profile, patches: Sequence[Path], launch: Launch, installed: Installed
) -> Composition:
    """Apply in turn the bundles, the profile's patch, the home patch, settings and `--patch`."""
    adds_rows = profile.layers == "all"
    layered = profile.layers in ("all", "changes")

    @cache
    def all_ids() -> set[str]:
        ids: set[str] = set()
        for entry in installed.entries(BUNDLES):
            with suppress(ConfigError):  # it is reported where it is used
                ids.update(bundle_ids(patch_of(entry)))
        return ids

    composition = Composition(all_ids)
    for name in profile.bundles:
        composition.apply(Layer(name, installed.bundle(name)))
    for name in installed.automatic_bundles(launch) if layered else ():
        composition.apply(Layer(name, installed.bundle(name), adds_rows=adds_rows))
    if layered:
        own, shared, settings = user_files(profile, launch)
        if _is_there(own):
            composition.apply(Layer(str(own), own, from_user=True))
        if _is_there(shared):
            composition.apply(Layer(str(shared), shared, from_user=True, adds_rows=adds_rows))
        if _is_there(settings):
            composition.apply_settings(Layer(str(settings), settings, from_user=True))
    for patch in patches if profile.layers != "forwarded" else ():
        composition.apply(Layer(str(patch), launch.cwd / patch, from_user=True))
    return composition


def _is_there(path: Path) -> bool:
    """Say whether a file exists. A broken link or a wrong ending must not drop its guards."""
    if os.path.lexists(path):
        return True
    misnamed = str(path).removesuffix(path.suffix) + (".yml" if path.suffix == ".yaml" else ".yaml")
    if os.path.lexists(misnamed):
        raise ConfigError(f"{misnamed} would not be read. Rename it to {path.name}.")
    return False


def bundle_ids(path: Path) -> list[str]:
    """Return the ids of the rows that a patch file adds, without applying it."""
    ids: list[str] = []
    files = [path]

    def collect(entries: Any, file: Path, new: bool) -> None:
        for entry in entries if isinstance(entries, list) else ():
            if not isinstance(entry, dict):
                continue
            if new or isinstance(entry.get("insert"), dict):
                ids.append(row_id(entry))
            collect(entry.get("insert") or entry.get("config"), file, new=True)
            if "include" in entry:
                included = (file.parent / str(entry["include"])).resolve()
                files.extend({included} - {*files})

    for file in files:
        collect(read_yaml(file).value, file, new=False)
    return ids
