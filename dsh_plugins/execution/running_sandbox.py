"""A running sandbox: its helper, its processes, and the paths that it leaves to the monitor."""

import os

from dsh_hookspecs.execution import Policy
from dsh_plugins.execution.access import Access, Level, is_coverable
from dsh_plugins.execution.helper_client import Helper
from dsh_plugins.execution.local_process import LocalProcess

Inodes = list[int | None]


class RunningSandbox:
    def __init__(
        self,
        helper: Helper,
        policy: Policy,
        access: Access,
        inodes: Inodes,
        env: dict[str, str],
        workspaces: list[str],
    ) -> None:
        self.helper, self.policy, self.access, self.env = helper, policy, access, env
        self.workspaces = workspaces
        """The folders in which repositories may be made."""
        self.processes: set[LocalProcess] = set()
        self.unguarded, self.pinned = access.carved_out(), access.pinned()
        self.above = sorted({*self.pinned, *access.with_level(Level.WRITE)})
        if helper.confinement.carves_out:
            self.unguarded = [path for path in self.unguarded if not is_coverable(path)]
            self.pinned = [path for path in self.pinned if not os.path.exists(path)]
        self._inodes, self._listed = inodes, self._stamps()

    @property
    def busy(self) -> bool:
        return self.helper.busy or bool(self.processes)

    def serves(self, policy: Policy) -> bool:
        """Sessions take turns in one, so that all that runs there can be stopped for one alone."""
        if policy == self.policy:
            return True
        return not self.busy and policy._replace(session=self.policy.session) == self.policy

    def is_current(self, access: Access, inodes: Inodes) -> bool:
        """A rule is tied to a file, and does not hold for another that takes its name."""
        if not self.helper.alive or self.helper.has_lost_a_mount:
            return False
        is_same = access == self.access and inodes == self._inodes
        return is_same and (self.busy or self._listed == self._stamps())

    def tell(self, notices: list[str]) -> None:
        for process in self.processes:
            process.notices = [*process.notices, *notices]

    def _stamps(self) -> list[int]:
        """Landlock opens the neighbours of a secret one by one, so a new ~/.gitconfig is closed."""
        if self.helper.confinement.carves_out or self.helper.confinement.ruleset is None:
            return []
        folders = filter(os.path.isdir, (self.env.get("HOME", ""), "/etc"))
        return [os.stat(folder).st_mtime_ns for folder in folders]


def inodes_of(access: Access) -> Inodes:
    return [*map(_inode, access)]


def _inode(path: str) -> int | None:
    try:  # most do not exist, and asking is quicker than failing
        return os.stat(path).st_ino if os.access(path, os.F_OK) else None
    except OSError:
        return None
