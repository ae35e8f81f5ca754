"""Applies edits to patches, settings and local plugins while an app runs."""

import trio

from dsh_core import Loader
from dsh_core.wording import describe
from dsh_hookspecs.checks import PositiveInt
from dsh_plugins.kit import Context, inject, plugin


@plugin
class LiveReload:
    ctx: Context = inject()
    loader: Loader = inject()
    interval_ms: PositiveInt = 300
    """How often the files are looked at. An edit applies once they have been still that long."""

    def apply(self, ctx: Context) -> None:
        self._last_problem = ""
        ctx.spawn(self._watch, self.loader.stamps())

    async def _watch(self, applied: object) -> None:
        """Poll the files: they are few, and editors, links and mounts all defeat notifications."""
        await self.ctx.settled()
        latest = applied
        while True:
            await trio.sleep(max(self.interval_ms, 10) / 1000)
            previous, latest = latest, self.loader.stamps()
            if latest == previous != applied:
                applied = latest
                await self._reload()

    async def _reload(self) -> None:
        try:
            changed, deferred = await self.loader.reload()
        except Exception as error:
            if self._last_problem != (problem := describe(error)):
                self.ctx.notice(
                    f"the edit was not applied, so everything runs as before: {problem}"
                )
            self._last_problem = problem
            return
        self._last_problem = ""
        if changed:
            self.ctx.notice(f"reloaded {', '.join(changed)}.")
        if deferred:
            self.ctx.notice(f"the change to {', '.join(deferred)} applies at the next start.")
