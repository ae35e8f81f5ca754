"""Points the build folders of CMake and Meson in a copy at the copy's sources.

Their files name the workspace by its full path. Left as they are, they would build and test the
original's code, whatever the agent has done in the copy.
"""

import mmap
import os
import re
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from dsh_plugins.batch.copies.snapshots import Origin
from dsh_plugins.batch.copies.trees import Facts, Listing
from dsh_plugins.kit.git import tracked_files

_MARKERS = ("/CMakeCache.txt", "/meson-info/meson-info.json")


def find(origin: Origin, copy: Path, added: Collection[str] = ()) -> tuple[str, ...]:
    """List the build folders of a copy, given the paths added to it. Each ends in a slash.

    A folder that holds sources too is not listed, since the changes to those must count.
    """
    old, new = _marked(origin.listing, origin.folder, origin.source), _marked(added, copy, copy)
    tracked = tracked_files(str(origin.folder)) if old else set()

    def holds_sources(folder: str) -> bool:
        files = tracked if folder in old else origin.listing
        has_files = any(p.startswith(folder) and not p.startswith(f"{folder}.") for p in files)
        return has_files or (copy / folder / "CMakeLists.txt").exists()

    return tuple(folder for folder in old | new if not holds_sources(folder))


def _marked(paths: Iterable[str], root: Path, built_from: Path) -> set[str]:
    markers = [p for p in paths if p.endswith(_MARKERS) and mentions(root / p, built_from)]
    return {f"{p.removesuffix(name)}/" for p in markers for name in _MARKERS if p.endswith(name)}


def relocate(origin: Origin, copy: Path, listing: Listing) -> None:
    """Correct the paths in a new copy's build folders, and update its listing.

    A binary file that names the original is deleted, so that the next build makes it again.
    """
    folders, original = find(origin, copy), origin.source
    old_name = re.compile(re.escape(bytes(original)) + rb"(?![\w.-])")
    for path, facts in [item for item in listing.items() if item[0].startswith(folders)]:
        if not mentions(place := copy / path, original):
            continue
        with place.open("rb") as file:
            text = None if b"\0" in (start := file.read(8192)) else start + file.read()
        place.unlink()
        del listing[path]
        if text is not None:
            place.write_bytes(old_name.sub(lambda _: bytes(copy), text))
            place.chmod(stat.S_IMODE(facts.mode))
            os.utime(place, ns=(facts.modified, facts.modified))
            listing[path] = Facts.of(place.lstat())


def mentions(file: Path, folder: Path) -> bool:
    """Say whether a regular file holds the full path of a folder."""
    if file.is_symlink() or not file.is_file() or not file.stat().st_size:
        return False
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(bytes(folder)) >= 0
