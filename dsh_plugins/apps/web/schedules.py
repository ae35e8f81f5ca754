"""The Schedules pane of a session, and the section of the settings that lists those of all."""

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.schedules import Schedules, Timing
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionViews
from dsh_plugins.kit import Context, inject, plugin


@attrs.frozen
class _Timing:
    at: str | None = None
    every_seconds: int | None = None
    cron: str | None = None
    time_zone: str | None = None


@plugin
class ScheduleViews:
    web: Web = inject()
    session_views: SessionViews = inject()
    schedules: Schedules = inject()

    def apply(self, ctx: Context) -> None:
        script, style = STATIC / "schedules.js", STATIC / "settings/settings.css"
        add, title = self.web.add, "Schedules"
        add("pane", "schedules", title=title, order=30, icon="clock", script=script, style=style)
        add("settings", "schedules", title=title, order=40, script=script, style=style)
        add_routes(self.web, self)

    @route("GET /schedules")
    async def _list(self) -> list[Json]:
        stored = (await self.schedules.all()).items()
        listed: list[Json] = [{**schedule, "session": id} for id, own in stored for schedule in own]
        return sorted(listed, key=lambda schedule: schedule["due"])

    @route("POST /sessions/{id}/schedules")
    async def _create(self, id: str, prompt: str, timing: _Timing) -> None:
        agent = (await self.session_views.resume(id)).agent
        await self.schedules.create(agent, prompt, Timing(**attrs.asdict(timing)))

    @route("DELETE /sessions/{id}/schedules/{schedule}")
    async def _delete(self, id: str, schedule: str) -> None:
        await self.schedules.delete((await self.session_views.resume(id)).agent, schedule)
