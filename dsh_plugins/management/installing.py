"""`dsh plugin add`, `remove` and `list`."""

import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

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
from dsh_plugins.management.packages import (
    Packages,
    canonical,
    host_sites,
    requirement,
    version_in,
    versions_in,
)
from dsh_plugins.management.pip import pip
from dsh_plugins.management.tables import table
from dsh_plugins.management.trial_start import DEFAULT_PROFILE, Trial, try_start

HARNESS = "dsh-harness"


class Plugins:
    """The plugins of one profile or, given None, those that all profiles share."""

    def __init__(self, launch: Launch, profile: str | None, patches: Sequence[Path]) -> None:
        if profile is not None and not re.fullmatch(r"\w[\w.-]{0,63}", profile):
            raise ConfigError(f"{profile!r} is no profile name. Use letters, digits, - and _.")
        self.launch, self.profile, self.patches = launch, profile, patches
        self.packages, self._shared = Packages(launch, profile), Packages(launch, None)

    async def add(self, specs: Sequence[str], *, base: str, force: bool) -> None:
        arguments = [part for spec in specs for part in requirement(spec, self.launch.cwd)]
        with self._profile_made_from(base), self.packages.transaction():
            # The new one may be fine itself, and take the name of another's tool.
            others = await self._try_start() if self._entries() and not force else Trial("", {})
            added = await self.packages.install(arguments)
            if not added:
                raise ConfigError(f"{', '.join(specs)}: installed already. See `dsh plugin list`.")
            wider = versions_in(host_sites()) | (self._shared.versions() if self.profile else {})
            if twice := sorted(added.keys() & wider.keys()):
                raise ConfigError(
                    f"{twice[0]} is there for all profiles. First run: dsh plugin remove {twice[0]}"
                )
            if not force:
                self._insist_on_start(await self._try_start(), added, others)
        where = f"the profile {self.profile}" if self.profile else "all profiles"
        for name, version in added.items():
            rows = ", ".join(self._rows()[name]) or "none until a patch names one"
            print(printable(f"Added {name} {version} to {where}. Rows: {rows}"))

    async def remove(self, names: Sequence[str]) -> None:
        for name in dict.fromkeys(map(self._distribution, names)):
            if name in self.packages.versions():
                with self.packages.transaction():
                    await self.packages.uninstall(name)
            elif self.profile:
                raise ConfigError(f"{name} is installed for all profiles. Leave out --profile.")
            else:
                await pip(sys.executable, (), self.launch, "uninstall", "--yes", name)
            print(f"Removed {name}.")
        if error := (await self._try_start()).error:
            tell(f"a start would fail until this is put right: {error}")

    async def show(self) -> None:
        find_profile(self.profile or DEFAULT_PROFILE, self.launch, self._installed())
        entries, rows, trial = self._entries(), self._rows(), await self._try_start()
        unstarted = "BLOCKED" if trial.error else "UNUSED"
        lines, problems = [], [trial.error]
        for name, own in sorted(entries.items()):
            version = version_in(own[0].metadata)
            for row in rows[name] or ["-"]:
                state, problem = trial.rows.get(row, (unstarted, ""))
                lines.append((name, version, self._place(own[0]), row, state))
                if problem not in trial.error:
                    problems.append(problem)
        print(table(("PLUGIN", "VERSION", "FROM", "ROW", "STATE"), lines) or "No plugins.")
        for problem in filter(None, problems):
            print(f"\n{printable(problem)}")
        others = [name for name in self._profiles_with_packages() if name != self.profile]
        if others:
            print(f"\nProfiles with plugins of their own (see --profile): {', '.join(others)}")

    def _insist_on_start(self, trial: Trial, added: dict[str, str], before: Trial) -> None:
        watched = {row for name in added for row in self._rows()[name]}
        watched |= {row for row, (_, problem) in before.rows.items() if not problem}
        problems = [problem for row, (_, problem) in trial.rows.items() if row in watched]
        if problem := trial.error or "\n".join(filter(None, problems)):
            raise DshError(
                f"{', '.join(added)} was not added, since a trial start of"
                f" {self.profile or DEFAULT_PROFILE} failed. --force adds it anyway.\n{problem}"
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
        file.write_text(f"extends: {base}\nsummary: Your own profile, made from {base}\n")
        try:
            yield
        except BaseException:
            file.unlink()
            if is_new:
                shutil.rmtree(folder)
            raise
        print(f"Made the profile {self.profile} from {base}: {file}")

    def _distribution(self, name: str) -> str:
        """From its own name, or that without the usual prefix."""
        known = {*self._entries(), *self.packages.versions()}
        for candidate in (canonical(name), f"dsh-plugin-{canonical(name)}"):
            if candidate in known:
                return candidate
            for profile in self._profiles_with_packages():
                if candidate in Packages(self.launch, profile).versions():
                    raise ConfigError(f"{candidate} is in one profile. Add --profile {profile}.")
        raise ConfigError(f"no plugin {name!r} is installed.{nearest(name, known)}")

    def _installed(self) -> Installed:
        return Installed.for_profile(self.profile, self.launch)

    def _entries(self) -> dict[str, list[Entry]]:
        installed, found = self._installed(), dict[str, list[Entry]]()
        for group in (BUNDLES, PLUGINS, PROFILES):
            for entry in installed.entries(group):
                if entry.distribution != HARNESS:
                    found.setdefault(entry.distribution, []).append(entry)
        return found

    def _rows(self) -> defaultdict[str, list[str]]:
        """The ids of the rows that each distribution adds."""
        rows = defaultdict[str, list[str]](list)
        for bundle in self._installed().entries(BUNDLES):
            with suppress(ConfigError):  # the trial start reports it
                rows[bundle.distribution] += bundle_ids(patch_of(bundle))
        return rows

    def _place(self, entry: Entry) -> str:
        if Path(entry.metadata).is_relative_to(self.launch.home / "profiles"):
            return "profile"
        return "home" if Path(entry.metadata).is_relative_to(self._shared.folder) else "environment"

    def _profiles_with_packages(self) -> list[str]:
        folders = self.launch.home.glob(f"profiles/*/{self.packages.folder.name}")
        return sorted(folder.parent.name for folder in folders)

    async def _try_start(self) -> Trial:
        return await try_start(self.profile or DEFAULT_PROFILE, self.patches, self.launch)
