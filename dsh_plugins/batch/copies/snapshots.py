"""Takes the snapshot of a workspace from which copies are made, without its private files."""

import os
import stat
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_hookspecs.errors import ConfigError
from dsh_plugins.batch.copies import git_folders
from dsh_plugins.batch.copies.trees import Listing, PathTest, copy_listed, walk
from dsh_plugins.kit import Context
from dsh_plugins.kit.git import tracked_files

MAX_BYTES = 16 * 1024**3
_EARLIER_RESULTS = (".results.jsonl", ".compare.jsonl", ".compare.html")
"""What batches write by default. In a copy, it would give solutions away."""
_CACHES = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
"""Tools fill these again by themselves, so they are not worth copying."""


class Origin(NamedTuple):
    """A snapshot of a workspace, from which copies are made. Nobody works in it."""

    source: Path
    """The folder of which it is a snapshot."""
    top: Path
    """Holds `.git`, if there is one. It is above the workspace if the original's was."""
    subfolder: str
    listing: Listing
    """The workspace without its `.git`, with the facts that the original files had."""
    is_left_out: PathTest = lambda _: False
    """Says which paths of the original were left out on purpose."""

    @property
    def folder(self) -> Path:
        """The snapshot of the workspace."""
        return self.top / self.subfolder

    @classmethod
    async def of(cls, top: Path, subfolder: str = ".") -> "Origin":
        """Use a folder as an origin, without copying it."""
        found = walk(top / subfolder, lambda path: path == ".git")
        return cls(top / subfolder, top, subfolder, await trio.to_thread.run_sync(dict, found))


def private_places(ctx: Context, folder: Path) -> list[Path]:
    """List what no copy of a folder may hold: the sandbox's secrets, and dsh's own files."""
    if (home := _home(ctx)).is_relative_to(folder):
        advice = 'Start in a project\'s folder, or give each task of a batch a "workspace".'
        raise ConfigError(f"{folder} contains your home folder, so it is not copied. {advice}")
    spelled = ctx.sandbox_policy.secret_paths()
    secrets = [f"{home}{path[1:]}" if path[:1] == "~" else path for path in spelled]
    own = [ctx.launch.home, Path(ctx.scratch.output).parent, common_folder(ctx.launch.env)]
    return [*own, *((folder / secret).resolve() for secret in secrets)]


def _home(ctx: Context) -> Path:
    return Path(ctx.launch.env.get("HOME") or os.path.expanduser("~")).resolve()


def leaving_out(folder: Path, places: Collection[Path]) -> PathTest:
    """Make a function that says whether a relative path is to stay out of a folder's copies."""
    paths = {str(place.relative_to(folder)) for place in places if place.is_relative_to(folder)}
    return lambda path: path in paths or path.removesuffix(".d").endswith(_EARLIER_RESULTS)


async def take_snapshot(
    ctx: Context, folder: Path, top: Path, left_out: Collection[Path] = ()
) -> Origin:
    """Record a workspace as it is now in a new folder, so that later changes reach no copy.

    `folder` is a real path. `ctx` needs the services `sandbox_policy` and `scratch`.
    """
    private = {*left_out, *private_places(ctx, folder)}
    is_private = leaving_out(folder, [folder / ".git", *private])
    repository = await trio.to_thread.run_sync(git_folders.repository_of, folder, _home(ctx))
    subfolder = str(folder.relative_to(repository.top)) if repository else "."
    # In a linked worktree, the `.git` of a submodule leads to a folder that is not copied.
    drops_submodules = bool(repository and git_folders.is_linked(repository))

    def is_left_out(path: str) -> bool:
        is_submodule = drops_submodules and path.endswith("/.git") and (folder / path).is_file()
        return is_submodule or is_private(path)

    try:
        listing = await trio.to_thread.run_sync(_list_for_copying, folder, is_left_out)
        copied = await trio.to_thread.run_sync(copy_listed, folder, top / subfolder, listing)
        if repository:
            await git_folders.snapshot(repository, top, subfolder, private, ctx.launch.env)
    except OSError as error:
        problem = f"{error.filename or folder} cannot be copied: {error.strerror or error}."
        raise ConfigError(f"{problem} Check its permissions and the space in $TMPDIR.") from error
    return Origin(folder, top, subfolder, {path: listing[path] for path in copied}, is_left_out)


def _list_for_copying(folder: Path, is_left_out: PathTest) -> Listing:
    tracked: set[str] | None = None

    def is_skipped(path: str) -> bool:
        nonlocal tracked
        if path.rpartition("/")[2] not in _CACHES:
            return is_left_out(path)
        if tracked is None:
            tracked = {part for name in tracked_files(str(folder)) for part in name.split("/")}
        return path.rpartition("/")[2] not in tracked

    listing, size = {}, 0
    for path, facts in walk(folder, is_skipped):
        listing[path] = facts
        if (size := size + facts.size) > MAX_BYTES:
            advice = "Start in a smaller folder, or move its large files out of it."
            raise ConfigError(f"{folder} holds more than {MAX_BYTES >> 30} GiB. {advice}")
    return listing


def common_folder(env: Mapping[str, str]) -> Path:
    """Return the one folder for all this user's batches, which their agents cannot read."""
    temp = env.get("TMPDIR", "")
    folder = Path(temp if os.path.isdir(temp) else tempfile.gettempdir()).resolve()
    folder /= f"dsh-batch-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise ConfigError(f"{folder} is not your private folder. Remove it, or set TMPDIR.")
    return folder
