"""The Python plugins that are installed. `dsh plugin` changes them, with its trial start."""

import sys
from collections import defaultdict
from subprocess import STDOUT

import importlib_metadata
import trio

from dsh_core import Loader
from dsh_core.profiles import BUNDLES, PLUGINS, Entry, bundle_ids, patch_of
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_plugins.apps.web.settings.patch_file import save

_HARNESS = "dsh-harness"
_MAX_MESSAGE_CHARS = 4000


class Packages:
    def __init__(self, loader: Loader) -> None:
        self._loader, self._launch = loader, loader.ctx.launch

    def listed(self) -> list[Json]:
        installed, found = self._loader.installed, defaultdict[str, list[Entry]](list)
        for entry in (*installed.entries(BUNDLES), *installed.entries(PLUGINS)):
            if entry.distribution != _HARNESS:
                found[entry.distribution].append(entry)
        return [self._describe(name, found[name]) for name in sorted(found)]

    def _describe(self, name: str, entries: list[Entry]) -> Json:
        site = entries[0].site
        package = next(iter(importlib_metadata.distributions(name=name, path=[str(site)])), None)
        facts = package and package.metadata
        bundles = [entry for entry in entries if entry.group == BUNDLES] if package else []
        return {
            "name": name,
            "version": facts.get("Version") if facts else "",
            "summary": facts.get("Summary") if facts else "",
            "rows": [row for bundle in bundles for row in bundle_ids(patch_of(bundle))],
            "ownProfile": site.is_relative_to(self._launch.home / "profiles"),
        }

    async def change(self, action: str, name: str) -> str:
        """Add, update or remove a plugin, apply that to the running rows, and say what was done."""
        loader = self._loader
        known = next((package for package in self.listed() if package["name"] == name), None)
        profile = [f"--profile={loader.profile.name}"] if known and known["ownProfile"] else []
        done = await trio.run_process(
            [sys.executable, "-P", "-m", "dsh_core", "plugin", action, *profile, "--", name],
            capture_stdout=True,
            stderr=STDOUT,
            check=False,
            cwd=self._launch.cwd,
            env=self._launch.env,
        )
        said = done.stdout.decode(errors="replace").strip()[-_MAX_MESSAGE_CHARS:]
        if done.returncode:
            raise DshError(said.removeprefix("dsh: "), "PLUGIN_FAILED")
        loader.installed.rescan(loader.profile.name, self._launch)
        await save(loader, [], forget=known["rows"] if known and action == "remove" else ())
        return said
