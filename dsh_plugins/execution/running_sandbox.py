"""A running sandbox: its helper, its processes, and the paths that it leaves to the monitor."""

import os

from dsh_hookspecs.execution import Policy
from dsh_plugins.execution.access import Level, is_coverable, is_within
from dsh_plugins.execution.helper_client import Helper
from dsh_plugins.execution.local_process import LocalProcess
from dsh_plugins.execution.views import View

Inodes = list[int | None]
_UNGUARDED_PARTS = ("/modules", "/worktrees", "/config.worktree")


class RunningSandbox:
    def __init__(
        self, helper: Helper, policy: Policy, view: View, inodes: Inodes, env: dict[str, str]
    ) -> None:
        self.helper, self.policy, self.view, self.env = helper, policy, view, env
        self.processes: set[LocalProcess] = set()
        self.searches = view.searches
        access = view.access
        self.unguarded, self.pinned = access.carved_out(), access.pinned()
        self.above = sorted({*self.pinned, *access.with_level(Level.WRITE)})
        if helper.confinement.carves_out:
            self.unguarded = [path for path in self.unguarded if not is_coverable(path)]
            self.pinned = [path for path in self.pinned if not os.path.exists(path)]
        self._configs = {each.real: each for each in view.git_configs if helper.keeps_covers}
        self.known_secret_files = {*view.masks, *self._configs}
        self._inodes, self._listed = inodes, self._stamp()

    @property
    def busy(self) -> bool:
        return self.helper.busy or bool(self.processes)

    def serves(self, policy: Policy) -> bool:
        """Sessions take turns in one, so that all that runs there can be stopped for one alone."""
        if policy == self.policy:
            return True
        return not self.busy and policy._replace(session=self.policy.session) == self.policy

    def is_current(self, view: View, inodes: Inodes) -> bool:
        """A rule is tied to a file, and does not hold for another that takes its name."""
        if not self.helper.alive or self.helper.has_lost_a_mount:
            return False
        is_same = view == self.view and inodes == self._inodes
        return is_same and (self.busy or self._listed == self._stamp())

    def may_write(self, path: str) -> bool:
        return self.view.access.level(path) is Level.WRITE and path not in self._configs

    def repositories(self) -> list[str]:
        """List the repositories whose hooks or config its commands could change."""
        found = (top for search in self.searches for top in search.repositories)
        own = self.view.top or self.view.writable[0]
        # Where mounts guard its config and hooks, only its other parts can need a review.
        parts = _UNGUARDED_PARTS if f"{own}/.git/config" in self._configs else [""]
        own_too = [own] if any(os.access(f"{own}/.git{part}", os.F_OK) for part in parts) else []
        return [*own_too, *(t for t in found if t != own and is_within(t, self.view.writable))]

    def exchange_config(self) -> list[str]:
        return [text for each in self._configs.values() for text in each.exchange(self.may_write)]

    def tell(self, notices: list[str]) -> None:
        for process in self.processes:
            process.notices = [*process.notices, *notices]

    def _stamp(self) -> int:
        """Landlock opens the neighbours of /etc/shadow one by one, so a new one is closed."""
        return 0 if self.helper.confinement.carves_out else os.stat("/etc").st_mtime_ns


def inodes_of(view: View) -> Inodes:
    return [*map(_inode, view.access)]


def _inode(path: str) -> int | None:
    try:  # many do not exist, and asking is quicker than failing
        return os.stat(path).st_ino if os.access(path, os.F_OK) else None
    except OSError:
        return None
