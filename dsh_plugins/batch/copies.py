"""A copy of a workspace for an agent to work in, and the difference from its origin.

origin = await take_snapshot(ctx, workspace, scratch / "origin")    # from workspaces.py
copy = await WorkspaceCopy.make(origin, scratch / "attempt-1")
...                                                                 # an agent works in it
differences = await copy.differences()
"""

import contextlib
import filecmp
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import trio

from dsh_plugins.batch import git_folders
from dsh_plugins.batch.origins import Origin
from dsh_plugins.batch.trees import Facts, Listing, PathTest, remove_folder, walk
from dsh_plugins.kit import Context
from dsh_plugins.kit.git import tracked_files
from dsh_plugins.kit.ignoring import GENERATED, VERSION_CONTROL, IgnoredPaths

_QUICKLY_DELETED_FILES = 1000
_Kind = Literal["added", "changed", "deleted"]


class Difference(NamedTuple):
    """A file or link that differs between a copy and its origin, or a new empty folder."""

    path: str
    kind: _Kind
    ignored: bool
    """Whether git ignores it and does not track it, as with the output of a build."""


class WorkspaceCopy(NamedTuple):
    """A folder for an agent to work in, which knows what it was copied from."""

    origin: Origin
    top: Path
    """Holds `.git`, if there is one. It is above the workspace if the original's was."""
    listing: Listing
    """The workspace as it was when the copy was made."""

    @property
    def folder(self) -> Path:
        """The copy of the workspace."""
        return self.top / self.origin.subfolder

    @classmethod
    async def make(cls, origin: Origin, top: Path) -> "WorkspaceCopy":
        """Copy an origin to a new folder. Raises OSError."""

        def copy() -> Listing:
            (top / origin.subfolder).mkdir(0o700, parents=True)
            git_folders.copy(origin.top, top, origin.subfolder)
            return origin.copy_to(top / origin.subfolder)

        return cls(origin, top, await trio.to_thread.run_sync(copy))

    async def as_it_is_now(self, top: Path) -> "WorkspaceCopy":
        """Give the copy a new origin in `top`, so that its changes so far are no differences."""
        origin = Origin(top, self.origin.subfolder)

        def take() -> None:
            origin.add_from(self.folder, dict(walk(self.folder, lambda path: path == ".git")))
            git_folders.copy(self.top, top, origin.subfolder)

        await trio.to_thread.run_sync(take)
        return WorkspaceCopy(origin, self.top, origin.listing)

    async def differences(self, is_left_out: PathTest = lambda _: False) -> list[Difference]:
        """List all that differs from the origin now, sorted by path. Raises OSError.

        It leaves out git's own folders, and untracked files in caches and installed dependencies.
        Afterwards, the origin's folder holds the earlier version of each file that is listed.
        """
        return await trio.to_thread.run_sync(self._differences, is_left_out)

    def _differences(self, is_left_out: PathTest) -> list[Difference]:
        def is_skipped(path: str) -> bool:
            return path.rpartition("/")[2] in VERSION_CONTROL or is_left_out(path)

        kinds = dict(self._kinds(dict(walk(self.folder, is_skipped))))
        self.origin.unpack(kinds)
        ignored = IgnoredPaths(str(self.folder))
        generated = {path for path in kinds if not GENERATED.isdisjoint(path.split("/"))}
        doubtful = generated | {path for path in kinds.keys() - generated if path in ignored}
        untracked = doubtful - tracked_files(str(self.origin.folder)) if doubtful else set()
        return [
            Difference(path, kind, path in untracked)
            for path, kind in sorted(kinds.items())
            if not (path in generated and path in untracked)
        ]

    def _kinds(self, now: Listing) -> Iterator[tuple[str, _Kind]]:
        parents = {path.rpartition("/")[0] for path in now}
        for path, facts in now.items():
            old = self.listing.get(path)
            was_file = old is not None and not stat.S_ISDIR(old.mode)
            if stat.S_ISDIR(facts.mode):
                if was_file:
                    yield path, "deleted"
                elif old is None and path not in parents:
                    yield path, "added"
            elif old is None or not was_file:
                yield path, "added"
            elif old != facts and not self._is_as_before(path, old, facts):
                yield path, "changed"
        for path in self.listing.keys() - now.keys():
            is_file = not stat.S_ISDIR(self.listing[path].mode)
            if is_file and VERSION_CONTROL.isdisjoint(path.split("/")):
                yield path, "deleted"

    def _is_as_before(self, path: str, old: Facts, new: Facts) -> bool:
        one, other = self.origin.folder / path, self.folder / path
        if (old.mode, old.size) != (new.mode, new.size):
            return False
        if stat.S_ISLNK(new.mode):
            return os.readlink(one) == os.readlink(other)
        self.origin.unpack([path])
        filecmp.clear_cache()  # it trusts a file's time, which a command can set
        return filecmp.cmp(one, other, shallow=False)


async def discard(ctx: Context, folder: Path, files: int) -> None:
    """Delete a folder of copies, even if the caller is cancelled. Nobody waits for a large one."""
    if files > _QUICKLY_DELETED_FILES and folder.exists():
        with contextlib.suppress(OSError):
            ctx.scratch.remove_in_background(folder)
    with trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(remove_folder, folder)
