import shutil
import subprocess
import sys
import zipfile

import pytest

TOOL = """
from dsh_plugins.kit import tool

@tool
def {tool}() -> str:
    "A tool."
    return "{name} {version}"
"""
BACKEND = """
import shutil
from pathlib import Path

def build_wheel(folder, *_, **__):
    return Path(shutil.copy(next(Path().glob("*.whl")), folder)).name
"""
PYPROJECT = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"


class Packager:
    """Makes small plugin distributions without a build, so with no package index."""

    def __init__(self, dsh):
        self.dsh, self.site = dsh, dsh.user_home / "site-packages"
        self.site.mkdir()

    def files(self, name, version="1.0", source=TOOL, id=None, patch=None, requires=()):
        package = f"dsh_plugin_{name}"
        info = f"{package}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: dsh-plugin-{name}\nVersion: {version}\n"
        files = {
            f"{package}/__init__.py": source.format(tool=name, name=name, version=version),
            f"{package}/cordis.patch.yml": patch
            or f"- insert: [{{id: {id or name}, name: {name}}}]",
            f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {r}\n" for r in requires),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": "".join(
                f"[dsh.{group}]\n{name} = {package}\n\n" for group in ("bundles", "plugins")
            ),
        }
        return files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in files)}

    def wheel(self, name, version="1.0", editable=False, **options):
        files = self.files(name, version, **options)
        if editable:  # its code stays in a folder that a .pth file names
            files[f"{name}.pth"] = str(folder := self.dsh.user_home / name)
            for member in [member for member in files if f"dsh_plugin_{name}/" in member]:
                self.dsh.file(folder / member, files.pop(member))
        path = self.dsh.user_home / f"dsh_plugin_{name}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as archive:
            for member, text in files.items():
                archive.writestr(member, text)
        return str(path)

    def commit(self, name, version_text="1.0", source=TOOL):
        """Commit a plugin to its git repository, and return the URL and the short commit id."""
        folder = self.dsh.user_home / f"{name}-repository"
        self.dsh.file(folder / "pyproject.toml", PYPROJECT)
        self.dsh.file(folder / "backend.py", BACKEND)
        shutil.copy(self.wheel(name, source=source.replace("{version}", version_text)), folder)
        git = ["git", "-C", folder, "-c", "user.name=T", "-c", "user.email=t@example.org"]
        for arguments in ("init -q", "add .", "commit -qm change", "rev-parse --short=8 HEAD"):
            said = subprocess.check_output([*git, *arguments.split()], text=True)
        return folder.as_uri(), said.strip()

    def install(self, name, added=False, **options):
        """As `pip install` would leave it, or `dsh plugin add`."""
        lib = f"dsh-packages/lib/python3.{sys.version_info.minor}/site-packages"
        for member, text in self.files(name, **options).items():
            self.dsh.file((self.dsh.home / lib if added else self.site) / member, text)


@pytest.fixture
def packager(dsh, monkeypatch):
    packager = Packager(dsh)
    dsh.env |= {"PYTHONPATH": str(packager.site), "PIP_NO_INDEX": "1"}
    monkeypatch.syspath_prepend(packager.site)
    yield packager
    for name in [name for name in sys.modules if name.startswith("dsh_plugin_")]:
        del sys.modules[name]
