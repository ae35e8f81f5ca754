"""Lets a copy of a workspace use the dependencies that are installed in the original.

They are linked and not copied, since they are often most of a workspace. The sandbox policy lets
commands read them, and never write them.
"""

import ast
import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dsh_plugins.kit.git import tracked_files
from dsh_plugins.kit.ignoring import GENERATED, VERSION_CONTROL

_MARKS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_CACHES = (".cache", ".vite", ".tmp")
"""Tools write these inside `node_modules`, so each copy makes its own."""
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_FINDER_MAPPING = re.compile(r"^MAPPING\b.*?= (\{.*\})$", re.MULTILINE)


def installed_in(workspace: Path) -> list[Path]:
    """Find the virtual environments and `node_modules` folders that git does not track."""
    found = []
    for parent, folders, files in os.walk(workspace):
        place = Path(parent)
        is_installed = place.name == "node_modules" or _MARKS_OF_AN_ENVIRONMENT & {*folders, *files}
        if is_installed and place != workspace:
            found.append(place)
            folders.clear()
        skipped = (VERSION_CONTROL | GENERATED) - {"node_modules", ".venv"}
        folders[:] = [name for name in folders if name not in skipped]
    tracked = {os.path.dirname(path) for path in tracked_files(str(workspace))} if found else set()
    with_tracked = {above for folder in tracked for above in (Path(folder), *Path(folder).parents)}
    return [place for place in found if place.relative_to(workspace) not in with_tracked]


def link(installed: Sequence[Path], workspace: Path, copy: Path) -> list[str]:
    """Give a copy the installed folders, each as a real folder of links. Return their paths."""
    linked = []
    for place in installed:
        target = copy / (path := place.relative_to(workspace))
        is_inside = target.parent.resolve() == target.parent and target.parent.is_dir()
        if is_inside and not os.path.lexists(target):
            _link_entries(place, target, workspace)
            linked.append(str(path))
    return linked


def _link_entries(folder: Path, target: Path, workspace: Path) -> None:
    target.mkdir()
    for entry in folder.iterdir():
        if entry.name.startswith(_CACHES):
            continue
        if entry.is_symlink():
            # In a monorepo, such a link leads to another of its packages, which is in the copy.
            leads_to = Path(os.path.normpath(folder / entry.readlink()))
            if leads_to.is_relative_to(workspace):
                leads_to = Path(os.path.relpath(leads_to, folder))
            (target / entry.name).symlink_to(leads_to)
        elif entry.is_dir() and (entry.name == ".bin" or entry.name.startswith("@")):
            _link_entries(entry, target / entry.name, workspace)
        else:
            (target / entry.name).symlink_to(entry)


def environment(
    installed: Sequence[Path], workspace: Path, copy: Path, env: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables with which a command runs the copy's code, and not the original's.

    An editable install names the original by its full path. Without these variables, the tests
    in a copy would pass or fail whatever the agent did there.
    """

    def is_code(path: str) -> bool:
        place = Path(path)
        return place.is_relative_to(workspace) and not any(map(place.is_relative_to, installed))

    def moved(path: str) -> str:
        return str(copy / Path(path).relative_to(workspace)) if is_code(path) else path

    lists = {name: env[name].split(":") for name in _SEARCH_PATHS if env.get(name)}
    if roots := [root for root in _editable_roots(installed, env) if is_code(root)]:
        lists["PYTHONPATH"] = [*lists.get("PYTHONPATH", ()), *dict.fromkeys(roots)]
    changed = {
        name: ":".join(map(moved, paths))
        for name, paths in lists.items()
        if any(map(is_code, paths))
    }
    # `uv run` would try to install the copy into the original's environment.
    return changed | ({"UV_NO_SYNC": "1"} if any(p.name == ".venv" for p in installed) else {})


def _editable_roots(installed: Sequence[Path], env: Mapping[str, str]) -> Iterator[str]:
    """Yield the folders from which the Python environments at hand import editable packages."""
    prefixes = [*installed, *(Path(folder).parent for folder in env.get("PATH", "").split(":"))]
    prefixes += [Path(env[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if env.get(name)]
    prefixes.append(Path(env.get("HOME", "/"), ".local"))
    for prefix in dict.fromkeys(prefixes):
        for file in prefix.glob("lib/python*/*-packages/*.pth"):
            with contextlib.suppress(OSError):
                lines = file.read_text("utf-8", "replace").splitlines()
                yield from (os.path.realpath(line.strip()) for line in lines if line[:1] == "/")
        for file in prefix.glob("lib/python*/*-packages/__editable__*_finder.py"):  # setuptools
            with contextlib.suppress(OSError, ValueError, SyntaxError):
                if mapping := _FINDER_MAPPING.search(file.read_text("utf-8")):
                    places = ast.literal_eval(mapping[1]).values()
                    yield from (os.path.dirname(os.path.realpath(place)) for place in places)
