"""`dsh plugin add`, `update`, `remove` and `list`."""

import re
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dsh_core.files import replace_file
from dsh_core.profiles import (
    BUNDLES,
    PLUGINS,
    PROFILE_FILE,
    PROFILES,
    Entry,
    Installed,
    bundle_ids,
    find_profile,
    patch_of,
    profile_files,
)
from dsh_core.wording import nearest, printable, tell
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.launch import Launch
from dsh_plugins.kit.tables import table
from dsh_plugins.management.packages import (
    Packages,
    canonical,
    distributions_in,
    host_sites,
    pip,
    release_of,
    requirement,
    save_as_wheel,
    source_of,
)
from dsh_plugins.management.trial_start import DEFAULT_PROFILE, Trial, try_start

HARNESS = "dsh-harness"


class Plugins:
    """The plugins of one profile or, given None, those that all profiles share."""

    def __init__(self, launch: Launch, profile: str | None, patches: Sequence[Path]) -> None:
        if profile is not None and not re.fullmatch(r"\w[\w.-]{0,63}", profile):
            raise ConfigError(
                f"{profile!r} is not a valid profile name. Use letters, digits, - and _."
            )
        self.launch, self.profile, self.patches = launch, profile, patches
        self.packages, self._shared = Packages(launch, profile), Packages(launch, None)

    async def add(self, specs: Sequence[str], *, base: str, force: bool) -> None:
        arguments = [part for spec in specs for part in requirement(spec, self.launch.cwd)]
        with self._profile_made_from(base), self.packages.transaction():
            # The new one may be fine itself, and take the name of another's tool.
            before = await self._try_start() if self._plugins() and not force else Trial("", {})
            if not (added := await self.packages.install(arguments)):
                advice = "To fetch a newer version, run `dsh plugin update`."
                raise ConfigError(f"{', '.join(specs)} is installed already. {advice}")
            wider = distributions_in([*host_sites(), *(self._shared.sites if self.profile else ())])
            if twice := next((name for name in added if name in wider), None):
                advice = f"First run: dsh plugin remove {twice}"
                raise ConfigError(f"{twice} is installed for all profiles. {advice}")
            if not force:
                await self._require_start(added, before, "added")
        where = f"the profile {self.profile}" if self.profile else "all profiles"
        for name in added:
            release = release_of(distributions_in(self.packages.sites)[name])
            rows = ", ".join(self._rows()[name]) or "none until a patch names one"
            print(printable(f"Added {name} {release} to {where}. Rows: {rows}"))

    async def update(self, names: Sequence[str], *, force: bool) -> int:
        """Update the named plugins, or all. One that fails stays as it was, and stops no other."""
        chosen = dict.fromkeys(map(self._distribution, names)) or self.packages.requested()
        if not chosen:
            print("There are no plugins to update here. See `dsh plugin list`.")
        failed = False
        for name in chosen:
            try:
                print(printable(await self._update(name, force)), flush=True)
            except DshError as error:
                failed = True
                tell(f"{name}: {error}")
        return int(failed)

    async def _update(self, name: str, force: bool) -> str:
        if (package := distributions_in(self.packages.sites).get(name)) is None:
            if name in distributions_in(self._shared.sites):
                raise ConfigError("it is installed for all profiles. Leave out --profile.")
            raise ConfigError("it is in dsh's own environment. Update it with pip or uv there.")
        old, source = release_of(package), source_of(package)
        with self.packages.transaction():
            before = Trial("", {}) if force else await self._try_start()
            if source:  # or pip would skip a new commit that has the same version number
                await self.packages.uninstall(name)
            if await self.packages.install(source or [name]) and not force:
                await self._require_start([name], before, "updated")
            if (package := distributions_in(self.packages.sites).get(name)) is None:
                raise ConfigError("its source now has another name. Remove it, and add that.")
            new = release_of(package)
        return f"Updated {name} from {old} to {new}." if new != old else f"{name} {old} is current."

    async def remove(self, names: Sequence[str]) -> None:
        for name in dict.fromkeys(map(self._distribution, names)):
            if name in distributions_in(self.packages.sites):
                with self.packages.transaction():
                    if self.packages.requested().keys() - {name}:
                        await self.packages.uninstall(name)
                    else:
                        self.packages.clear()  # all the rest was only there for it
            elif self.profile:
                raise ConfigError(f"{name} is installed for all profiles. Leave out --profile.")
            else:
                await self._remove_from_host(name)
            print(f"Removed {name}.")
        if error := (await self._try_start()).error:
            tell(f"dsh will not start until this is fixed: {error}")

    async def _remove_from_host(self, name: str) -> None:
        """Uninstall from dsh's own environment, which cannot be changed in a copy."""
        if (package := distributions_in(host_sites()).get(name)) is None:
            raise ConfigError(f"{name} was not installed with pip. Take it off PYTHONPATH.")
        wheel = save_as_wheel(package, self.launch.home / "removed")
        print(f"To get it back, run: dsh plugin add {shlex.quote(str(wheel))}", flush=True)
        await pip(sys.executable, self.launch, "uninstall", "--yes", name)

    async def show(self, more: Sequence[Sequence[str]], their_problems: Sequence[str]) -> None:
        """Print the Python plugins, and then `more` lines for those from marketplaces."""
        find_profile(self.profile or DEFAULT_PROFILE, self.launch, self._installed())
        trial, lines = await self._try_start(), []
        unstarted, problems = "BLOCKED" if trial.error else "UNUSED", [trial.error]
        rows, plugins = self._rows(), self._plugins()
        sites = {site: distributions_in([site]) for site in {e.site for e in plugins.values()}}
        for name, entry in sorted(plugins.items()):
            whole = sites[entry.site].get(name)
            version, place = release_of(whole) if whole else "?", self._place(entry.site)
            for row in rows[name] or ["-"]:
                state, problem = trial.rows.get(row, (unstarted, ""))
                lines.append((name, version, place, row, state))
                if problem not in trial.error:
                    problems.append(problem)
        heading = ("PLUGIN", "VERSION", "FROM", "ROW", "STATE")
        print(table(heading, *lines, *more) if lines or more else "No plugins.")
        for problem in filter(None, [*problems, *their_problems]):
            print(f"\n{printable(problem)}")
        others = [name for name in self._profiles_with_packages() if name != self.profile]
        if others:
            print(f"\nProfiles with plugins of their own (see --profile): {', '.join(others)}")

    async def _require_start(self, names: Sequence[str], before: Trial, verb: str) -> None:
        """Raise if these plugins' rows do not start, or if a row that worked no longer does."""
        trial, rows = await self._try_start(), self._rows()
        watched = {row for name in names for row in rows[name]}
        watched |= {row for row, (_, problem) in before.rows.items() if not problem}
        problems = [problem for row, (_, problem) in trial.rows.items() if row in watched]
        if problem := trial.error or "\n".join(filter(None, problems)):
            raise DshError(
                f"{', '.join(names)} was not {verb}, because a trial start of"
                f" {self.profile or DEFAULT_PROFILE} failed. --force skips the trial.\n{problem}"
            )

    @contextmanager
    def _profile_made_from(self, base: str) -> Iterator[None]:
        if self.profile is None or self.profile in profile_files(self.launch, self._installed()):
            yield
            return
        if base not in (shipped := self._installed().profiles()):
            raise ConfigError(f"no installed profile is called {base!r}.{nearest(base, shipped)}")
        folder = self.packages.folder.parent
        file, is_new = folder / PROFILE_FILE, not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        text = f"extends: {base}\nsummary: Your own profile, made from {base}\n"
        replace_file(file, text.encode())
        try:
            yield
        except BaseException:
            file.unlink()
            if is_new:
                shutil.rmtree(folder)
            raise
        print(f"Made the profile {self.profile} from {base}: {file}")

    def _distribution(self, name: str) -> str:
        """Find an installed plugin by its name, with or without the prefix `dsh-plugin-`."""
        known = {*self._plugins(), *distributions_in(self.packages.sites)}
        for candidate in (canonical(name), f"dsh-plugin-{canonical(name)}"):
            if candidate in known:
                return candidate
            for profile in self._profiles_with_packages():
                if candidate in distributions_in(Packages(self.launch, profile).sites):
                    raise ConfigError(f"{candidate} is in one profile. Add --profile {profile}.")
        raise ConfigError(f"no plugin {name!r} is installed.{nearest(name, known)}")

    def _installed(self) -> Installed:
        return Installed(self._sites())

    def _sites(self) -> list[Path]:
        return [*self.packages.sites, *(self._shared.sites if self.profile else ())]

    def _plugins(self) -> dict[str, Entry]:
        """Return one entry point of each package that extends dsh, by the package's name."""
        groups = map(self._installed().entries, (BUNDLES, PLUGINS, PROFILES))
        return {e.distribution: e for group in groups for e in group if e.distribution != HARNESS}

    def _place(self, site: Path) -> str:
        if site in self._shared.sites:
            return "home"
        return "profile" if site in self.packages.sites else "environment"

    def _rows(self) -> defaultdict[str, list[str]]:
        """Return the ids of the rows that each distribution adds."""
        rows = defaultdict[str, list[str]](list)
        for bundle in self._installed().entries(BUNDLES):
            with suppress(ConfigError):  # the trial start reports it
                rows[bundle.distribution] += bundle_ids(patch_of(bundle))
        return rows

    def _profiles_with_packages(self) -> list[str]:
        folders = self.launch.home.glob(f"profiles/*/{self.packages.folder.name}")
        return sorted(folder.parent.name for folder in folders)

    async def _try_start(self) -> Trial:
        name = self.profile or DEFAULT_PROFILE
        others = [] if self.profile else Packages(self.launch, name).sites
        return await try_start(name, self.patches, [*others, *self._sites()], self.launch)
