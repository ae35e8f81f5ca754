"""Lists a tree's folders, with the names in them that could be secret files or a repository.

The harness walks a small tree itself, and has `main` walk a large one in another process.
"""

import marshal
import os
import stat
import sys
import time

MAX_FOLDERS = 100_000
CLOCK_TICK_NS = 20_000_000
"""File times move in ticks, so what has only just changed can change again unseen."""
PACKAGE_FOLDERS = ("node_modules", "site-packages")
"""What a published package holds is no secret, and only the package itself can be a clone."""

Folders = dict[str, tuple[int, int, tuple[str, ...], tuple[str, ...]]]
"""For each folder: its inode, its change time, its subfolders, and the names that may matter."""


def walk(root: str, known: Folders, limit: int = MAX_FOLDERS) -> tuple[Folders, bool]:
    """List the nearest folders, and say whether these are all. No link is followed.

    Those that are `known` and have not changed are not listed again.
    """
    found: Folders = {}
    waiting, settled = [root], time.time_ns() - CLOCK_TICK_NS
    for path in waiting:
        if len(found) >= limit:
            return found, False
        try:
            status = os.lstat(path)
        except OSError:
            continue
        entry = known.get(path)
        if entry is None or entry[1] != status.st_ctime_ns or entry[0] != status.st_ino:
            if not stat.S_ISDIR(status.st_mode):
                continue
            changed = status.st_ctime_ns if status.st_ctime_ns < settled else -1
            is_package = path != root and _is_package(path)
            listing = ((), _present(path, ".git")) if is_package else _listing(path, status)
            entry = status.st_ino, changed, *listing
        found[path] = entry
        waiting += entry[2]
    return found, True


def holds_packages(path: str) -> bool:
    """Say whether a folder is one such as `node_modules`, or lies in one."""
    return any(f"/{name}/" in f"{path}/" for name in PACKAGE_FOLDERS)


def _is_package(path: str) -> bool:
    *_, outer, above, name = ["", *path.rsplit("/", 3)]
    is_scoped = above.startswith("@")  # as in node_modules/@types/node
    return (outer if is_scoped else above) in PACKAGE_FOLDERS and not name.startswith("@")


def _present(folder: str, *names: str) -> tuple[str, ...]:
    return tuple(n for n in names if os.access(f"{folder}/{n}", os.F_OK, follow_symlinks=False))


def _listing(path: str, status: os.stat_result) -> tuple[tuple[str, ...], tuple[str, ...]]:
    inner: tuple[str, ...] = ()
    try:
        if status.st_nlink == 2:  # where links are counted, each subfolder adds one
            names = os.listdir(path)
        else:
            with os.scandir(path) as listing:
                entries = [*listing]
            names = [entry.name for entry in entries]
            folders = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
            inner = tuple(entry.path for entry in folders if entry.name != ".git")
    except OSError:  # what cannot be listed can still be opened by name
        return (), _present(path, ".env", ".git")
    text = "/".join(["", *names]).lower()  # few folders have such a name, and one look is quick
    if not ("/." in text or ".env" in text or "/id_" in text or "/secrets." in text):
        return inner, ()
    return inner, tuple(n for n in names if _may_matter(n.lower()))


def _may_matter(name: str) -> bool:
    return name.startswith((".", "id_", "secrets.")) or name.endswith(".env")


def main(root: str) -> None:
    sys.stdout.buffer.write(marshal.dumps(walk(root, {})))
    sys.stdout.buffer.flush()
    os._exit(0)
