"""Installs plugins with pip, into environments of their own that lean on that of dsh."""

import fcntl
import importlib
import json
import os
import re
import shutil
import site
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import importlib_metadata

from dsh_core.profiles import PACKAGES, packages_folder, sites_in
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.launch import Launch
from dsh_plugins.management.pip import pip

_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def versions_in(folders: Sequence[str | Path]) -> dict[str, str]:
    found = importlib_metadata.distributions(path=[*map(str, folders)])
    return {canonical(d.name): d.version for d in reversed([*found]) if _is_whole(d)}


def version_in(metadata: str) -> str:
    """That of one `.dist-info` folder."""
    distribution = importlib_metadata.Distribution.at(metadata)
    return distribution.version if _is_whole(distribution) else "?"


def _is_whole(distribution: Any) -> bool:
    return bool(distribution.read_text("METADATA") or distribution.read_text("PKG-INFO"))


def host_sites() -> list[str]:
    """Where the packages of dsh's own environment are."""
    return [p for p in sys.path if p.endswith("-packages") and f"/{PACKAGES}/" not in p]


def requirement(spec: str, cwd: Path) -> list[str]:
    """pip's arguments for a name, a path or a git URL. A folder stays editable."""
    path = cwd / os.path.expanduser(spec)
    if match := re.fullmatch(r"(git@[^:/]+):(.+)", spec):
        return [f"git+ssh://{match[1]}/{match[2]}"]
    if re.match(r"(https?|ssh|git|file)://", spec):
        is_archive = re.split("[?#]", spec)[0].endswith(_ARCHIVES)
        return [spec if is_archive else f"git+{spec}"]
    if spec.endswith(".py"):
        raise ConfigError(f"one file needs no install. In a patch: `- insert: [{{name: {path}}}]`")
    if spec.startswith("-") or not spec.strip():
        raise ConfigError(f"{spec!r} is no package name, path or git URL.")
    if "://" in spec or not ("/" in spec or spec.startswith((".", "~"))):
        if (path / "pyproject.toml").exists():
            raise ConfigError(f"{spec} is a folder here, too. Write ./{spec} to install that.")
        return [spec]
    if not path.exists():
        raise ConfigError(f"{path} does not exist. Check the path.")
    return ["--editable", str(path)] if path.is_dir() else [str(path)]


class Packages:
    """What was added for one profile or, given None, for all."""

    def __init__(self, launch: Launch, profile: str | None) -> None:
        self.launch, self.folder = launch, packages_folder(launch, profile)

    def versions(self) -> dict[str, str]:
        return versions_in(sites_in(self.folder))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Put everything back as it was, unless the block succeeds."""
        self.launch.home.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with (self.launch.home / f".{PACKAGES}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DshError("another `dsh plugin` is at work. Try again after it.") from None
            with tempfile.TemporaryDirectory(dir=self.folder.parent) as scratch:
                backup = Path(scratch, "backup")
                if self.folder.exists():
                    shutil.copytree(self.folder, backup, symlinks=True)
                try:
                    yield
                except BaseException:
                    shutil.rmtree(self.folder, ignore_errors=True)
                    if backup.exists():
                        backup.rename(self.folder)
                    raise

    async def install(self, arguments: Sequence[str]) -> dict[str, str]:
        """Returns the version of each package that was asked for and not there already."""
        with tempfile.TemporaryDirectory() as scratch:
            pins, report = Path(scratch, "pins.txt"), Path(scratch, "report.json")
            # dsh's own packages come first on the path, so no other version of them would be used.
            pins.write_text("".join(f"{n}=={v}\n" for n, v in versions_in(host_sites()).items()))
            options = ["--upgrade", "--no-user", f"--constraint={pins}", f"--report={report}"]
            await self._pip("install", *options, *arguments)
            items = json.loads(report.read_bytes())["install"]
        importlib.invalidate_caches()
        for folder in sites_in(self.folder):  # only a new .pth file leads to an editable package
            site.addsitedir(str(folder))
        asked = [item["metadata"] for item in items if item.get("requested")]
        return {canonical(metadata["name"]): metadata["version"] for metadata in asked}

    async def uninstall(self, name: str) -> None:
        marks = self.folder.glob("lib/*/site-packages/*/REQUESTED")
        if {canonical(mark.parent.name.partition("-")[0]) for mark in marks} - {name}:
            await self._pip("uninstall", "--yes", name)
        else:
            shutil.rmtree(self.folder)  # all the rest was only there for it

    async def _pip(self, *arguments: str) -> None:
        # Made anew each time, since dsh may have moved to another Python.
        lib = Path(sysconfig.get_path("purelib", "venv", {"base": str(self.folder)})).parent
        if (sites := sites_in(self.folder)) and not lib.exists():
            sites[0].parent.rename(lib)
        for link in self.folder.glob("bin/python*"):
            link.unlink()
        venv.EnvBuilder(symlinks=True).create(self.folder)
        await pip(self.folder / "bin/python", host_sites(), self.launch, *arguments)
