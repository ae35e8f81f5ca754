"""A running sandbox: its helper, its processes, and the paths that it leaves to the monitor."""

import os
from collections.abc import Iterator, Mapping

from dsh_hookspecs.execution import Policy
from dsh_plugins.execution.access import Level, is_coverable, is_within, upwards
from dsh_plugins.execution.files import O_PATH, status_of
from dsh_plugins.execution.helper_client import Helper
from dsh_plugins.execution.local_process import LocalProcess
from dsh_plugins.execution.views import MAX_DENIED_PATHS, View

Inodes = list[int | None]
FINISH_CHECKOUT = (
    "If git was checking it out, finish by running `git restore` on it with danger-full-access."
)


class RunningSandbox:
    def __init__(
        self, helper: Helper, policy: Policy, view: View, inodes: Inodes, env: dict[str, str]
    ) -> None:
        self.helper, self.policy, self.view, self.env = helper, policy, view, env
        self.processes: set[LocalProcess] = set()
        self.started_in_call: set[LocalProcess] = set()
        """Whatever still runs when a tool call ends is a job."""
        access = view.access
        self.unguarded, self.pinned = access.carved_out(), access.pinned()
        self.above = sorted({*self.pinned, *access.with_level(Level.WRITE)})
        if helper.confinement.carves_out:
            self.unguarded = [path for path in self.unguarded if not is_coverable(path)]
            self.pinned = [path for path in self.pinned if not os.path.exists(path)]
        self.configs = {each.real: each for each in view.git_configs if helper.keeps_covers}
        self.covers = {**view.masks, **{path: each.link for path, each in self.configs.items()}}
        """Each file that its commands must not see as it is, with what they get in its place."""
        around = {folder for path in access.with_level(Level.HIDDEN) for folder in upwards(path)}
        self._around_hidden = [folder for folder in around if access.level(folder) is Level.READ]
        self._inodes, self._listed = inodes, self._stamp()
        # An open folder keeps its inode, which a new one could otherwise be given.
        self._inner = {folder: _opened(folder) for folder in view.inner_git_folders}

    def close(self) -> None:
        for descriptor in filter(None, self._inner.values()):
            os.close(descriptor)
        self._inner = dict.fromkeys(self._inner)

    @property
    def can_have_jobs(self) -> bool:
        """Say whether it is confined, and for more than the searches of the file tools."""
        return self.helper.alive and bool(self.view.searches) and not self.policy.browsing

    @property
    def foreground(self) -> list[LocalProcess]:
        """List the commands that a tool call is still waiting for."""
        return [each for each in self.started_in_call if each.child.code is None]

    @property
    def busy(self) -> bool:
        return self.helper.busy or bool(self.processes)

    def serves(self, policy: Policy) -> bool:
        """Say whether it fits a policy. Sessions take turns, so that one alone can be stopped."""
        if policy == self.policy:
            return True
        return not self.busy and policy._replace(session=self.policy.session) == self.policy

    def is_current(self, view: View, inodes: Inodes) -> bool:
        """Say whether it still fits a view. A rule holds for one file, and not for its name."""
        if not self.helper.alive or self.helper.has_lost_a_mount:
            return False
        return view == self.view and inodes == self._inodes and self._listed == self._stamp()

    def may_write(self, path: str) -> bool:
        """Say whether its commands could change a file, if only until the monitor undoes that."""
        rule = self.view.access.rule_for(path)
        if path in self.configs:
            status = status_of(path)  # no mount covers its other names
            if self.helper.was_rewritten(path) or (status and status.st_nlink > 1):
                return True
        elif self.view.access[rule] is Level.WRITE or rule in self.unguarded:
            return True
        # The mounts have gone along with a repository that was moved or deleted from outside.
        folder = next((folder for folder in upwards(path) if folder in self._inner), None)
        held = folder and self._inner[folder]
        return bool(folder and held and _inode(folder) != os.fstat(held).st_ino)

    def awaits_report(self, path: str) -> bool:
        """Say whether a change to a guarded config cannot be judged until the helper has paused."""
        return path in self.configs and self.helper.busy and self.helper.report is None

    def may_have_changed(self, path: str, since_ns: int | None, inodes: Mapping[str, int]) -> bool:
        """Say whether its commands can have changed a file, or moved a folder above it into place.

        They cannot if they slept from the last look, which found these inodes, until the change.
        """
        is_first = True
        for place in upwards(path) if self.may_write(path) else ():
            if status := status_of(place):
                is_fixed = not self.may_write(os.path.dirname(place))
                if not is_first and (is_fixed or inodes.get(place) == status.st_ino):
                    break
                if not self.helper.slept(since_ns or status.st_ctime_ns, status.st_ctime_ns):
                    return True
                is_first = False
        return False

    def repositories(self) -> list[str]:
        """List the repositories that its commands could change, with the workspace's own first."""
        found = (top for search in self.view.searches for top in search.repositories)
        own = self.view.top or self.view.writable[0]
        others = (top for top in found if top != own and is_within(top, self.view.writable))
        return [own, *others]

    def exchange_config(self) -> list[str]:
        return [text for each in self.configs.values() for text in each.exchange(self.may_write)]

    def shortfalls(self) -> Iterator[str]:
        """Yield a message for the user about each thing in its view that it cannot enforce."""
        denied = self.view.denied
        if denied and not self.helper.confinement.carves_out:
            yield "this sandbox cannot keep scripts from denied files. Install bubblewrap."
        elif len(denied) > MAX_DENIED_PATHS:
            problem = f"your deny rules cover many paths, and only {MAX_DENIED_PATHS} are closed"
            yield f"{problem} to scripts. Deny whole folders instead."
        if not all(search.is_complete for search in self.view.searches):
            yield "repositories and secret files beyond the first 100,000 folders are unguarded."

    def _stamp(self) -> list[int]:
        """Landlock opens the neighbours of a hidden path one by one, so a new one is closed."""
        if self.helper.confinement.carves_out:
            return []
        return [status.st_mtime_ns for status in map(status_of, self._around_hidden) if status]


def inodes_of(view: View) -> Inodes:
    return [*map(_inode, view.access), *map(_inode, view.denied)]


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _opened(folder: str) -> int | None:
    try:
        return os.open(folder, O_PATH)
    except OSError:
        return None
