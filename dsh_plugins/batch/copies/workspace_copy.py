"""A copy of a workspace for an agent to work in, and the difference from its origin.

origin = await take_snapshot(ctx, workspace, scratch / "origin")    # from snapshots.py
copy = await WorkspaceCopy.make(origin, scratch / "attempt-1")
...                                                                 # an agent works in it
differences = await copy.differences()
"""

import contextlib
import filecmp
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import trio

from dsh_plugins.batch.copies import build_folders, git_folders
from dsh_plugins.batch.copies.snapshots import Origin
from dsh_plugins.batch.copies.trees import (
    Facts,
    Listing,
    PathTest,
    copy_listed,
    link_target,
    remove_folder,
    walk,
)
from dsh_plugins.kit import Context
from dsh_plugins.kit.git import tracked_files
from dsh_plugins.kit.ignoring import GENERATED, VERSION_CONTROL, IgnoredPaths

_QUICKLY_DELETED_FILES = 1000
_NODE_MODULES = re.compile(r"(.*?/)??node_modules/")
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
            folder = top / origin.subfolder
            listing = copy_listed(origin.folder, folder, origin.listing)
            git_folders.copy(origin.top, top, origin.subfolder)
            build_folders.relocate(origin, folder, listing)
            return listing

        return cls(origin, top, await trio.to_thread.run_sync(copy))

    async def as_it_is_now(self, top: Path) -> "WorkspaceCopy":
        """Give the copy a new origin in `top`, so that its changes so far are no differences."""
        now = await Origin.of(self.top, self.origin.subfolder)
        await trio.to_thread.run_sync(copy_listed, self.folder, top / now.subfolder, now.listing)
        await trio.to_thread.run_sync(git_folders.copy, self.top, top, now.subfolder)
        return WorkspaceCopy(now._replace(top=top), self.top, now.listing)

    def make_link_relative(self, path: str) -> None:
        """Correct a link that names a place in the copy by its full path, which will not last."""
        place = self.folder / path
        if place.is_symlink() and (target := link_target(place, self.folder)) != os.readlink(place):
            place.unlink()
            place.symlink_to(target)

    async def differences(self, is_left_out: PathTest = lambda _: False) -> list[Difference]:
        """List all that differs from the origin now, sorted by path. Raises OSError.

        It leaves out git's own folders, and untracked files in caches and installed dependencies.
        """
        return await trio.to_thread.run_sync(self._differences, is_left_out)

    def _differences(self, is_left_out: PathTest) -> list[Difference]:
        def is_skipped(path: str) -> bool:
            return path.rpartition("/")[2] in VERSION_CONTROL or is_left_out(path)

        kinds = dict(self._kinds(dict(walk(self.folder, is_skipped))))
        ignored = IgnoredPaths(str(self.folder))
        generated = {path for path in kinds if not GENERATED.isdisjoint(path.split("/"))}
        doubtful = generated | {path for path in kinds.keys() - generated if path in ignored}
        tracked = tracked_files(str(self.origin.folder)) if doubtful else set()
        # A `node_modules` that git tracks is source, such as a fixture, and so are its new files.
        sources = {match[0] for path in tracked if (match := _NODE_MODULES.match(path))}
        added = {path for path in generated if path.startswith((*sources,)) and path not in ignored}
        untracked = doubtful - tracked - added
        return [
            Difference(path, kind, path in untracked)
            for path, kind in sorted(kinds.items())
            if not (path in generated and path in untracked)
        ]

    def _kinds(self, now: Listing) -> Iterator[tuple[str, _Kind]]:
        parents = {path.rpartition("/")[0] for path in now}
        for path, facts in now.items():
            if (old := self.listing.get(path)) is None:
                if path not in parents:
                    yield path, "added"
            elif old.is_folder != facts.is_folder:
                yield path, "deleted" if facts.is_folder else "added"
            elif not (facts.is_folder or old == facts or self._is_as_before(path, old, facts)):
                yield path, "changed"
        for path in self.listing.keys() - now.keys():
            if not self.listing[path].is_folder and VERSION_CONTROL.isdisjoint(path.split("/")):
                yield path, "deleted"

    def _is_as_before(self, path: str, old: Facts, new: Facts) -> bool:
        one, other = self.origin.folder / path, self.folder / path
        if (old.mode, old.size) != (new.mode, new.size):
            return False
        if stat.S_ISLNK(new.mode):
            return os.readlink(one) == os.readlink(other)
        filecmp.clear_cache()  # it trusts a file's time, which a command can set
        return filecmp.cmp(one, other, shallow=False)


async def discard(ctx: Context, folder: Path, files: int) -> None:
    """Delete a folder of copies, even if the caller is cancelled. Nobody waits for a large one."""
    if files > _QUICKLY_DELETED_FILES and folder.exists():
        with contextlib.suppress(OSError):
            ctx.scratch.remove_in_background(folder)
    with trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(remove_folder, folder)
