"""Hashes what a result depends on, so that a resumed batch notices if that has changed."""

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Collection
from pathlib import Path

import trio

from dsh_core.profiles import is_path, walk
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.launch import Launch
from dsh_plugins.batch.copies import snapshots, trees
from dsh_plugins.batch.tasks import Repository, Task
from dsh_plugins.kit import Context, json
from dsh_plugins.kit.git import tracked_files
from dsh_plugins.kit.ignoring import GENERATED, VERSION_CONTROL, IgnoredPaths
from dsh_plugins.kit.user_git import UserGit

_LOOK_UP_SECONDS = 30
_DECISIVE = ("model", "mode", "reasoning_effort", "verify")
_DECISIVE_IF_GIVEN = (
    *("output_schema", "permission", "plan"),
    *("protect", "tests_ref", "setup", "best_of", "escalate"),
)


def digest(*parts: bytes) -> str:
    """Return a short hash of some byte strings."""
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def of_run(task: Task, choices: Json, patches: str, default_model: Json | None) -> str:
    """Hash a task and its choices. `patches` is the digest of the patch files."""
    ref = task.source.ref if isinstance(task.source, Repository) else None
    facts = [task.text, ref, patches, *map(choices.get, _DECISIVE)]
    further = {key: choices.get(key) for key in _DECISIVE_IF_GIVEN}
    further |= {"place": task.place, "default": None if choices.get("model") else default_model}
    facts += [[key, value] for key, value in further.items() if value]
    return digest(json.dumps(facts))


def default_model(ctx: Context) -> Json | None:
    """Return what the user's settings say about the default model, if anything."""
    rows = ctx.loader.composition.rows
    return next((row.config for row in rows if row.id == "agent-default-model"), None)


def of_folder(folder: Path, left_out: Collection[Path]) -> str:
    """Hash the files that are tracked or not ignored. Times do not count, so a clone matches."""
    ignored, is_left_out = IgnoredPaths(str(folder)), snapshots.leaving_out(folder, left_out)

    def is_skipped(path: str) -> bool:
        name = path.rpartition("/")[2]
        if name in GENERATED or name in VERSION_CONTROL or is_left_out(path):
            return True
        return (f"{path}/" if os.path.isdir(f"{folder}/{path}") else path) in ignored

    paths = {path for path, _ in trees.walk(folder, is_skipped)}
    paths |= {path for path in tracked_files(str(folder)) if not is_left_out(path)}
    total = hashlib.sha256()
    for path in sorted(paths):
        trio.from_thread.check_cancelled()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            status = os.lstat(place := f"{folder}/{path}")
            if stat.S_ISLNK(status.st_mode):
                content = os.fsencode(os.readlink(place))
            elif stat.S_ISREG(status.st_mode) and not trees.is_own_output(place):
                with open(place, "rb", buffering=0) as file:
                    content = hashlib.file_digest(file, "sha256").digest()
            else:
                continue
            total.update(b"%s\0%o\0%s\0" % (os.fsencode(path), status.st_mode & 0o170100, content))
    return total.hexdigest()[:16]


async def of_repository(repository: Repository, launch: Launch) -> str | None:
    """Hash what a branch or tag points at. Return None for a commit, or if git cannot say."""
    if re.fullmatch("[0-9a-f]{40,}", repository.ref):
        return None
    with trio.move_on_after(_LOOK_UP_SECONDS), contextlib.suppress(DshError):
        git = UserGit(str(launch.cwd), launch.env)
        _, found, _ = await git.attempt("ls-remote", "--", *repository)
        return digest(os.fsencode(found)) if found else None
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
