"""Hashes what a batch starts from, so that a later start notices if that has changed."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Collection, Mapping
from pathlib import Path

import trio

from dsh_core.profiles import is_path, walk
from dsh_plugins.batch import copies, workspaces
from dsh_plugins.batch.digests import digest
from dsh_plugins.batch.tasks import Repository
from dsh_plugins.kit import Context, json
from dsh_plugins.kit.git import tracked_files
from dsh_plugins.kit.ignoring import GENERATED, VERSION_CONTROL, IgnoredPaths

_LOOK_UP_SECONDS = 30


def of_folder(folder: Path, left_out: Collection[Path]) -> str:
    """Hash the files that are tracked or not ignored. Times do not count, so a clone matches."""
    ignored, is_left_out = IgnoredPaths(str(folder)), workspaces.leaving_out(folder, left_out)

    def is_skipped(path: str) -> bool:
        name = path.rpartition("/")[2]
        if name in GENERATED or name in VERSION_CONTROL or is_left_out(path):
            return True
        return (f"{path}/" if os.path.isdir(f"{folder}/{path}") else path) in ignored

    paths = {path for path, _ in copies.walk(folder, is_skipped)}
    paths |= {path for path in tracked_files(str(folder)) if not is_left_out(path)}
    own_output = _own_output()
    total = hashlib.sha256()
    for path in sorted(paths):
        trio.from_thread.check_cancelled()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            status = os.lstat(place := f"{folder}/{path}")
            if stat.S_ISLNK(status.st_mode):
                content = os.fsencode(os.readlink(place))
            elif stat.S_ISREG(status.st_mode) and (status.st_dev, status.st_ino) not in own_output:
                content = _hash_of_file(place)
            else:
                continue
            total.update(b"%s\0%o\0%s\0" % (os.fsencode(path), status.st_mode & 0o170100, content))
    return total.hexdigest()[:16]


def _hash_of_file(path: str) -> bytes:
    total = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while part := file.read(1 << 16):
            total.update(part)
    return total.digest()


def _own_output() -> set[tuple[int, int]]:
    """Identify the files that this process prints to, as with `> batch.log` in the workspace."""
    found = set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            status = os.fstat(descriptor)
            found.add((status.st_dev, status.st_ino))
    return found


async def of_repository(repository: Repository, env: Mapping[str, str]) -> str | None:
    """Hash what a branch or tag points at. Return None for a commit, or if git cannot say."""
    if len(repository.ref) >= 40 and set(repository.ref) <= set("0123456789abcdef"):
        return None
    with trio.move_on_after(_LOOK_UP_SECONDS), contextlib.suppress(OSError):
        done = await workspaces.run_git(["ls-remote", "--", *repository], None, env, check=False)
        return digest(done.stdout) if done.stdout else None
    return None


def of_plugins(ctx: Context) -> str:
    """Hash the enabled plugins that do not come with dsh: their versions, or else their code."""
    installed, parts = ctx.loader.installed, set[bytes]()
    packages = {entry.name: entry for entry in installed.entries("dsh.plugins")}
    for row in walk(ctx.loader.composition.rows):
        if row.disabled or not row.name:
            continue
        if is_path(row.name):
            root = Path(installed.target(row.name)[0])
            files = (path for path in (root, *root.rglob("*.py")) if path.is_file())
            parts.update(digest(path.read_bytes()).encode() for path in files)
        elif (entry := packages.get(row.name)) is None:
            parts.add(row.name.encode())
        elif not entry.module.startswith("dsh_plugins."):
            parts.add(json.dumps([row.name, entry.distribution, entry.dist.version]))
    turned_off = [row.id for row in walk(ctx.loader.composition.rows) if row.disabled]
    return digest(*sorted(parts), json.dumps(sorted(turned_off)))
