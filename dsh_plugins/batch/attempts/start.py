"""The state of the workspace from which the attempts of one turn start."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_hookspecs.errors import DshError
from dsh_plugins.batch.attempts.uncommitted import Uncommitted
from dsh_plugins.batch.copies import dependencies, git_folders, snapshots
from dsh_plugins.batch.copies.snapshots import Origin
from dsh_plugins.batch.copies.trees import Facts, is_own_output, walk
from dsh_plugins.batch.copies.workspace_copy import Difference, WorkspaceCopy
from dsh_plugins.kit import Context
from dsh_plugins.kit.git import find_repository


class Start(NamedTuple):
    """A snapshot of the workspace, with what attempts need to know about it."""

    origin: Origin
    installed: Sequence[Path]
    """The workspace's folders of dependencies. The origin has links in their place."""
    head: tuple[str, str]
    """The branch and the commit that were checked out."""
    uncommitted: Uncommitted

    @classmethod
    async def take(cls, ctx: Context, workspace: Path, top: Path) -> "Start":
        """Take a snapshot of a workspace, in a new folder."""
        snapshots.private_places(ctx, workspace)  # refuses a home folder before it is searched
        head = _head_of(workspace)
        installed = await trio.to_thread.run_sync(dependencies.installed_in, workspace)
        origin = await snapshots.take_snapshot(ctx, workspace, top, installed)

        def add_links() -> None:
            for path in dependencies.link(installed, workspace, origin.folder):
                origin.listing[path] = Facts.of((origin.folder / path).lstat())
                origin.listing.update((f"{path}/{p}", f) for p, f in walk(origin.folder / path))

        await trio.to_thread.run_sync(add_links)
        uncommitted = await Uncommitted.find(origin, ctx.launch.env)
        return cls(origin, installed, head, uncommitted)

    def is_dependency(self, path: str) -> bool:
        """Say whether a relative path is in a folder of installed dependencies."""
        return any(map((self.origin.source / path).is_relative_to, self.installed))

    async def changed_since(self) -> list[Difference]:
        """List what has changed in the real workspace, apart from dsh's own output."""
        depth = len(Path(self.origin.subfolder).parts)
        top = self.origin.source.parents[depth - 1] if depth else self.origin.source
        real = WorkspaceCopy(self.origin, top, self.origin.listing)
        return [
            difference
            for difference in await real.differences(self.origin.is_left_out)
            if not self.is_dependency(difference.path)
            and not is_own_output(f"{self.origin.source}/{difference.path}")
        ]

    def require_same_branch(self, copy: WorkspaceCopy) -> None:
        """Raise DshError if applying a copy's changes would put one branch's files on another."""
        branch, commit = self.head
        before, after = find_repository(str(self.origin.top)), find_repository(str(copy.top))
        if before and after and before.top == self.origin.top:
            own_start = before.commit_of(f"refs/heads/{after.head()}")
            if not own_start and after.commit() != commit:  # a detached HEAD, or a new branch
                own_start = git_folders.base_commit(after, before)
            if commit and own_start not in ("", commit):
                branch, commit = after.head(), own_start
        present_branch, present_commit = _head_of(self.origin.source)
        if branch != present_branch and commit and commit != present_commit:
            problem = f"it worked on {branch}, and {present_branch} is checked out here."
            raise DshError(problem, "APPLY_CONFLICT")


def _head_of(folder: Path) -> tuple[str, str]:
    repository = find_repository(str(folder))
    return (repository.head(), repository.commit()) if repository else ("", "")
