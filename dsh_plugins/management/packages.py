"""Installs plugins with pip, in environments of their own that also see dsh's packages.

An environment is never changed while it is in use. A change is made in a copy, and takes effect
when the link `lib/current` is pointed at that copy, so a process that is killed harms nothing.
Packages that lie directly in `lib/python3.N` also load, and move at the first change.
"""

import fcntl
import importlib
import io
import json
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import trio
from importlib_metadata import Distribution

from dsh_core.files import replace_file
from dsh_core.profiles import PACKAGES, packages_folder, sites_in
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.launch import Launch

_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz")
_INSTALL_RECORDS = tuple(
    f"*.dist-info/{name}" for name in ("INSTALLER", "RECORD", "REQUESTED", "direct_url.json")
)


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def distributions_in(folders: Sequence[str | Path]) -> dict[str, Distribution]:
    """Return the packages by name, without those whose metadata is missing."""
    found = reversed([*Distribution.discover(path=[*map(str, folders)])])
    return {canonical(d.name): d for d in found if any(map(d.read_text, ("METADATA", "PKG-INFO")))}


def host_sites() -> list[str]:
    """Return the folders that hold the packages of dsh's own environment."""
    return [p for p in sys.path if p.endswith("-packages") and f"/{PACKAGES}/" not in p]


def requirement(spec: str, cwd: Path) -> list[str]:
    """Return pip's arguments for a name, a path or a git URL. A folder stays editable."""
    path = cwd / os.path.expanduser(spec)
    if match := re.fullmatch(r"(git@[^:/]+):(.+)", spec):
        return [f"git+ssh://{match[1]}/{match[2]}"]
    if re.match(r"(https?|ssh|git|file)://", spec):
        is_archive = re.split("[?#]", spec)[0].endswith(_ARCHIVES)
        return [spec if is_archive else f"git+{spec}"]
    if spec.endswith(".py"):
        advice = f"Name it in a patch: `- insert: [{{name: {path}}}]`"
        raise ConfigError(f"a single file needs no install. {advice}")
    if spec.startswith("-") or not spec.strip():
        raise ConfigError(f"{spec!r} is not a package name, a path or a git URL.")
    if "://" in spec or not ("/" in spec or spec.startswith((".", "~"))):
        if (path / "pyproject.toml").exists():
            raise ConfigError(f"{spec} is also a folder here. Write ./{spec} to install that.")
        return [spec]
    if not path.exists():
        raise ConfigError(f"{path} does not exist. Check the path.")
    return ["--editable", str(path)] if path.is_dir() else [str(path)]


def source_of(package: Distribution) -> list[str]:
    """Return pip's arguments to fetch a package again from its URL. One from an index has none."""
    if (origin := package.origin) is None:
        return []
    url = origin.url
    if vcs := getattr(origin, "vcs_info", None):
        revision = getattr(vcs, "requested_revision", None)
        url = f"{vcs.vcs}+{url}" + (f"@{revision}" if revision else "")
    if subdirectory := getattr(origin, "subdirectory", None):
        url += f"#subdirectory={subdirectory}"
    return ["--editable", url] if hasattr(origin, "dir_info") else [url]


def release_of(package: Distribution) -> str:
    """Return a package's version, and its commit if it came from a repository."""
    vcs = getattr(package.origin, "vcs_info", None)
    return f"{package.version} ({vcs.commit_id[:8]})" if vcs else package.version


def save_as_wheel(package: Distribution, folder: Path) -> Path:
    """Pack an installed package's files into a wheel, from which pip can install it again."""
    tag = re.search(r"(?m)^Tag: (\S+)", package.read_text("WHEEL") or "")
    if not (tag and package.files):
        advice = "Remove it with the tool that installed it."
        raise ConfigError(f"{package.name} does not list its files, so none can be saved. {advice}")
    name = canonical(package.name).replace("-", "_")
    with zipfile.ZipFile(data := io.BytesIO(), "w", strict_timestamps=False) as wheel:
        for file in package.files:
            is_made_by_pip = file.parts[0] == ".." or file.suffix == ".pyc"
            if not (is_made_by_pip or any(map(file.match, _INSTALL_RECORDS))):
                wheel.write(str(file.locate()), str(file))
        info = next(file.parent for file in package.files if file.match("*.dist-info/WHEEL"))
        wheel.writestr(f"{info}/RECORD", "".join(f'"{file}",,\n' for file in wheel.namelist()))
    replace_file(path := folder / f"{name}-{package.version}-{tag[1]}.whl", data.getvalue())
    return path


class Packages:
    """The packages that were added for one profile or, given None, for all profiles."""

    def __init__(self, launch: Launch, profile: str | None) -> None:
        self.launch, self.folder = launch, packages_folder(launch, profile)
        self._environment = self.folder

    @property
    def sites(self) -> list[Path]:
        """The folders that hold them. During a transaction, these are the copy's."""
        return sites_in(self._environment)

    def requested(self) -> dict[str, Distribution]:
        """Return the packages that the user asked for, without their dependencies."""
        found = distributions_in(self.sites).items()
        return {name: each for name, each in found if each.read_text("REQUESTED") is not None}

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Work on a copy of the environment, which replaces it if the block succeeds."""
        self.launch.home.mkdir(0o700, parents=True, exist_ok=True)
        with (self.launch.home / f".{PACKAGES}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DshError("another `dsh plugin` is running. Try again when it ends.") from None
            (self.folder / "lib").mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(prefix="env-", dir=self.folder))
            try:
                self._copy_to(draft)
                self._environment = draft
                yield
                (draft / "link").symlink_to(".." / _lib(draft).relative_to(self.folder))
                current = self.folder / "lib/current"
                if current.is_dir() and not current.is_symlink():  # a backup followed the link
                    current.rename(current.with_name("python-restored"))
                (draft / "link").replace(current)
            finally:
                self._environment = self.folder
                self._remove_unused()

    async def install(self, arguments: Sequence[str]) -> list[str]:
        """Install or upgrade, and return the names of the requested packages that changed."""
        with tempfile.TemporaryDirectory() as scratch:
            pins, report = Path(scratch, "pins.txt"), Path(scratch, "report.json")
            # dsh's own packages come first on the path, so no other version of them would be used.
            own = distributions_in(host_sites()).items()
            pins.write_text("".join(f"{name}=={each.version}\n" for name, each in own))
            options = ["--upgrade", "--no-user", f"--constraint={pins}", f"--report={report}"]
            await pip(
                self._environment / "bin/python", self.launch, "install", *options, *arguments
            )
            items = json.loads(report.read_bytes())["install"]
        importlib.invalidate_caches()
        for folder in self.sites:  # only a new .pth file leads to an editable package
            site.addsitedir(str(folder))
        return [canonical(item["metadata"]["name"]) for item in items if item.get("requested")]

    async def uninstall(self, name: str) -> None:
        await pip(self._environment / "bin/python", self.launch, "uninstall", "--yes", name)

    def clear(self) -> None:
        """Remove every package from the copy that a transaction works on."""
        shutil.rmtree(self.sites[0])

    def _copy_to(self, draft: Path) -> None:
        """Copy the environment, and fit it to this Python, which may be newer than its own."""
        if sites := self.sites:
            for part in sites[0].resolve().parents[2].iterdir():
                if part.is_dir() and not (part.is_symlink() or part.name.startswith("env-")):
                    shutil.copytree(part, draft / part.name, symlinks=True)
            if not _lib(draft).exists():
                sites_in(draft)[0].parent.rename(_lib(draft))
            for link in draft.glob("bin/python*"):
                link.unlink()
        venv.EnvBuilder(symlinks=True).create(draft)

    def _remove_unused(self) -> None:
        """Delete replaced environments, and copies that failed or that a killed process left."""
        link, unused = self.folder / "lib/current", [*self.folder.glob("env-*")]
        if link.is_symlink():
            for old in self.folder.glob("lib/python*"):  # in one step, since it is still loaded
                old.replace(tempfile.mkdtemp(prefix="env-", dir=self.folder))
            kept = (link.parent.resolve(), link.resolve().parents[1])
            unused = [path for path in self.folder.iterdir() if path.resolve() not in kept]
        for path in unused if self.sites else [self.folder]:
            shutil.rmtree(path, ignore_errors=True)


def _lib(environment: Path) -> Path:
    """Return the folder `lib/python3.N` of an environment, as this Python names it."""
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)})).parent


async def pip(python: str | Path, launch: Launch, *arguments: str) -> None:
    """Run pip on the environment of `python`. dsh's own packages count as installed there."""
    done = await trio.run_process(
        [python, "-P", "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments],
        env={**launch.env, "PYTHONPATH": os.pathsep.join(host_sites())},
        check=False,
        capture_stdout=True,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        said = "\n".join(done.stdout.decode(errors="replace").strip().splitlines()[-20:])
        if "(constraint)" in said:
            said += "\nA constraint is the version that dsh itself has, and a plugin must share it."
        raise DshError(f"pip failed, and nothing was changed. It said:\n{said}", "PIP")
