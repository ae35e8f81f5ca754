"""Points the build folders of CMake and Meson in a copy at the copy's sources.

Their files name the workspace by its full path. Left as they are, they would build and test the
original's code, whatever the agent has done in the copy.
"""

import mmap
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from dsh_plugins.batch.trees import Facts, Listing

_MARKERS = ("/CMakeCache.txt", "/meson-info/meson-info.json")


def among(paths: Iterable[str], root: Path, built_from: Path) -> tuple[str, ...]:
    """Find the folders below `root` that build the code in `built_from`. Each ends in a slash.

    A folder that holds sources too is not among them.
    """
    marked = [
        path for path in paths if path.endswith(_MARKERS) and mentions(root / path, built_from)
    ]
    folders = [p.removesuffix(marker) for p in marked for marker in _MARKERS if p.endswith(marker)]
    return tuple(f"{name}/" for name in folders if not (root / name / "CMakeLists.txt").exists())


def relocate(original: Path, copy: Path, listing: Listing) -> None:
    """Correct the paths in a new copy's build folders, and update its listing.

    A binary file that names the original is deleted, so that the next build makes it again.
    """
    folders = among(listing, copy, original)
    old_name = re.compile(re.escape(bytes(original)) + rb"(?![\w.-])")
    for path, facts in [item for item in listing.items() if item[0].startswith(folders)]:
        if not (stat.S_ISREG(facts.mode) and mentions(place := copy / path, original)):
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
