"""Keeps secrets and git's config from the jobs that were running when the user wrote them.

The helper pauses a sandbox's processes as soon as such a file is made or replaced. Here the file
is masked, and they go on. If one of them may have been quicker, they are stopped instead.
"""

import os
from collections.abc import Callable, Mapping

import trio

from dsh_core.secrets import OTHER_SECRET_FILES, is_secret_file
from dsh_plugins.execution.files import status_of
from dsh_plugins.execution.helper import HELD, READ
from dsh_plugins.execution.helper.folder_walk import holds_packages
from dsh_plugins.execution.helper.watch import MAX_WATCHED_FOLDERS
from dsh_plugins.execution.running_sandbox import RunningSandbox
from dsh_plugins.execution.views import Views

_POLL_SECONDS = 1
"""How often to look for what no event tells of, such as a file beyond the watched folders."""
_FINISH_SECONDS = 2
"""How long jobs stay paused so that the command in the foreground can finish its own `.env`."""
_BOTH = "With --reveal-secrets, the user can let them have both the secrets and the network."


class JobGuard:
    def __init__(
        self,
        sandbox: RunningSandbox,
        views: Views,
        review: Callable[[], None],
        notice: Callable[[str], None],
    ) -> None:
        """`review` has the monitor look at the sandbox. `notice` tells the user and the model."""
        self._sandbox, self._helper, self._views = sandbox, sandbox.helper, views
        self._review, self._notice, self._lock = review, notice, trio.Lock()
        self._is_polling = False

    async def look(self) -> None:
        """Begin to watch for new secret files, and deal with those that there are."""
        sandbox, helper = self._sandbox, self._helper
        with trio.CancelScope(shield=True):  # nothing may be left paused
            async with self._lock:
                is_first = not helper.is_watching and not sandbox.policy.reveals_secrets
                if is_first and helper.busy and not sandbox.foreground:
                    await helper.watch(self._folders(), OTHER_SECRET_FILES)
                # A file that is older than the watch counts as that of the job's own command.
                assumed = 0 if is_first else READ
                if helper.report is not None or await self._has_new_secrets():
                    try:
                        while await self._guard(assumed) and not await helper.resume():
                            pass
                    except OSError as error:
                        await self._stop(f"a secret file could not be masked: {error}.")

    async def poll(self) -> None:
        """Keep looking while jobs run, unless another task does that already."""
        if not self._is_polling:
            self._is_polling = True
            while self._helper.busy:
                await trio.sleep(_POLL_SECONDS)
                if self._helper.is_watching:
                    await self.look()
            self._is_polling = False

    async def _guard(self, assumed: int) -> bool:
        """Pause the processes and mask what is new. Say whether they may go on."""
        sandbox, helper = self._sandbox, self._helper
        report = await helper.pause()
        if await self._has_new_secrets(report) and sandbox.foreground:
            await helper.release([process.child for process in sandbox.foreground])
            with trio.move_on_after(_FINISH_SECONDS):
                await helper.changes.until(lambda: not sandbox.foreground)
            report = await helper.pause()
        self._review()
        masks = await self._masks(report)
        problems = []
        for path in sorted({*report, *masks.keys() - sandbox.covers.keys()}):
            if source := sandbox.covers.get(path) or masks.get(path):
                events = report.get(path, assumed)
                problems.append(await self._cover(source, path, events, has_secrets=path in masks))
        if problem := next(filter(None, problems), ""):
            await self._stop(problem)
        return helper.alive

    async def _stop(self, reason: str) -> None:
        self._notice(f"stopped the jobs and shells, since {reason}")
        await self._helper.aclose()

    async def _cover(self, source: str, path: str, events: int, *, has_secrets: bool) -> str:
        """Mask one file. If the processes must be stopped instead, return the reason."""
        sandbox, helper = self._sandbox, self._helper
        is_new, status = path not in sandbox.covers, status_of(path)
        sandbox.covers[path] = source
        if status is None:
            return ""
        if is_new and status.st_nlink > 1:  # by its other name, it has no mask
            events |= READ
        if events & HELD and path in sandbox.configs:
            return f"one could write {path} after it had been replaced. Start them again."
        is_covered = await helper.cover(source, path)
        if not (has_secrets and helper.alive) or (is_covered and not events & READ):
            return ""
        if not sandbox.view.network or helper.confinement.is_offline_for_secrets:
            for process in sandbox.processes if is_new else ():
                process.mask(self._views.secret_files.values)
            return ""
        problem = f"they were online, and the secrets in {path} cannot be masked for them."
        if events & READ:
            problem = (
                f"they were online, and one may have read {path} before it could be masked."
                " If you do not trust them, change its secrets."
            )
        return f"{problem} Start them again. {_BOTH}"

    async def _has_new_secrets(self, report: Mapping[str, int] = {}) -> bool:
        return bool((await self._masks(report)).keys() - self._sandbox.covers.keys())

    async def _masks(self, report: Mapping[str, int]) -> dict[str, str]:
        sandbox = self._sandbox
        if sandbox.policy.reveals_secrets:
            return {}
        if any(is_secret_file(path) and path not in sandbox.covers for path in report):
            for search in sandbox.view.searches:
                search.expire()
        return await self._views.masks_now(sandbox.view, sandbox.covers)

    def _folders(self) -> list[str]:
        """List the folders to watch: those of secret files first, and then the nearest."""
        searches = self._sandbox.view.searches
        files = (path for search in searches for path in search.secret_files())
        folders = [*map(os.path.dirname, files), *(f for s in searches for f in s.folders)]
        return [f for f in dict.fromkeys(folders) if not holds_packages(f)][:MAX_WATCHED_FOLDERS]
