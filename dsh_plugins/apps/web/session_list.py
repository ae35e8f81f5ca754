"""The sidebar: lists workspaces and sessions, and renames, forks, exports or deletes a session."""

import contextlib
import io
import os
import time
from collections import defaultdict
from pathlib import Path
from typing import Literal

import trio
from starlette.responses import Response

from dsh_core.wording import describe
from dsh_hookspecs import Json, events
from dsh_hookspecs.errors import DshError, SessionError
from dsh_hookspecs.events import Event
from dsh_hookspecs.management import Storage
from dsh_hookspecs.session_query import SessionQuery, Summary
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_hookspecs.web import Page, Web
from dsh_hookspecs.worktrees import Worktrees
from dsh_plugins.apps.web.chat.uploads import uploads_folder
from dsh_plugins.apps.web.folders import folder_at
from dsh_plugins.apps.web.recent_sessions import LISTED, RecentSessions
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionViews
from dsh_plugins.kit import Context, hookimpl, inject, plugin

_FRESH_SECONDS = 1
_REST_SECONDS = 0.25
EXPORT_SUFFIXES = {"markdown": "md", "html": "html", "jsonl": "jsonl", "zip": "zip"}


@plugin
class SessionList:
    ctx: Context = inject()
    web: Web = inject()
    session_views: SessionViews = inject()
    session_query: SessionQuery = inject()
    storage: Storage = inject()

    def apply(self, ctx: Context) -> None:
        self._recent = RecentSessions(self.session_query, self.session_views.sessions)
        self._names: dict[str, str] = {}
        self._archived: set[str] = set()
        self._order: list[str] = []
        self._own_order = False
        self._updates = self._edits = 0
        self._stale_at, self._wanted, self._failure = 0.0, trio.Event(), ""
        ctx.spawn(self._keep_updating)
        self.web.publish("sessions", self._listing)
        add_routes(self.web, self)

    @hookimpl
    def session_event(self, event: Event) -> None:
        if event.type in (events.TitleSet.type, events.SessionReopened.type):
            self._recent.outdate()
        if event.type in (events.UserMessage.type, events.TitleSet.type, events.TurnEnded.type):
            self._stale_at = 0

    def _listing(self, page: Page) -> Json | None:
        if time.monotonic() > self._stale_at:
            self._wanted.set()
        if self._failure:
            raise DshError(self._failure)
        statuses = {id: self.session_views.status(id) for id in self.session_views.agents.live}
        if not self._updates or page.memory.get("sessions") == (self._updates, statuses):
            return None
        page.memory["sessions"] = self._updates, statuses
        launch = str(self.ctx.launch.cwd)
        workspaces = [
            {"path": path, "name": name or Path(path).name or path, "launch": path == launch}
            for path, name in ({launch: ""} | self._names).items()
        ]
        sessions = [
            self._describe(summary)
            for summary in self._recent.summaries
            if summary.title or summary.turns or summary.info.id == page.session
        ]
        order = {"order": self._order, "ownOrder": self._own_order}
        return {"workspaces": workspaces, "sessions": sessions, "edits": self._edits} | order

    async def _keep_updating(self) -> None:
        """Update the list in a task of its own, so that indexing a long log delays no page."""
        while True:
            await self._wanted.wait()
            self._wanted, self._stale_at = trio.Event(), time.monotonic() + _FRESH_SECONDS
            try:
                await self._update()
                self._failure = ""
            except (DshError, OSError) as error:
                self._failure = describe(error)
            self.web.refresh()
            await trio.sleep(_REST_SECONDS)

    async def _update(self) -> None:
        await self._recent.update(self.session_views.agents.live)
        self._archived = set(await self.storage.get("archived", []))
        self._order = await self.storage.get("order", [])
        self._own_order = await self.storage.get("own-order", bool(self._order))
        self._names = await self.storage.get("workspaces", {})
        self._updates += 1

    def _describe(self, summary: Summary) -> Json:
        id, worktrees = summary.info.id, self.ctx.get(Worktrees)
        worktree = worktrees.of(summary.info.cwd) if worktrees else None
        return {
            "id": id,
            "title": summary.title,
            "cwd": worktree.workspace if worktree else summary.info.cwd,
            "branch": worktree.branch if worktree and os.path.isdir(worktree.path) else None,
            "updated": summary.updated_at,
            "status": "running" if id in self._recent.elsewhere else self.session_views.status(id),
            "archived": id in self._archived,
            "fork": summary.info.origin == "fork",
        }

    @route("GET /search")
    async def _search(self, text: str = "", limit: int = 20) -> Json:
        named = [s for s in self._recent.summaries if text.casefold() in s.title.casefold()]
        found = {summary.info.id: self._describe(summary) for summary in named}
        for hit in await self.session_query.search(text, limit=limit + 1):
            shown = self._describe(hit.session) | {"excerpt": hit.excerpt, "seq": hit.seq}
            found.setdefault(hit.session.info.id, shown)
        return {"sessions": list(found.values())[:limit], "more": len(found) > limit}

    @route("POST /workspaces")
    async def _change_workspace(self, path: str, name: str = "", hidden: bool = False) -> Json:
        """Rename a workspace, hide it, or else put it first, which also adds it."""
        path = path if hidden else str(folder_at(path, self.ctx.launch))

        def change(names: dict[str, str]) -> dict[str, str]:
            if hidden:
                return {other: names[other] for other in names if other != path}
            return names | {path: name} if name else {path: ""} | names

        await self.storage.update("workspaces", change, {})
        self._wanted.set()
        return {"path": path}

    @route("POST /order/sessions")
    async def _order_sessions(self, own: bool, order: list[str] | None = None) -> None:
        if order is not None:
            await self.storage.set("order", order[:LISTED])
        await self.storage.set("own-order", own)
        self._wanted.set()

    @route("POST /order/workspaces")
    async def _order_workspaces(self, order: list[str]) -> None:
        def change(names: dict[str, str]) -> dict[str, str]:
            return {path: "" for path in order if path in names} | names

        await self.storage.update("workspaces", change, {})
        self._wanted.set()

    @route("PATCH /sessions/{id}")
    async def _change(self, id: str, title: str = "", archived: bool | None = None) -> None:
        if title:
            self.session_query.rename(id, title)
        if archived is not None:
            await self._archive(id, archived)
        self._edits += 1
        self._wanted.set()

    async def _archive(self, id: str, archived: bool) -> None:
        def change(ids: list[str]) -> list[str]:
            return sorted({*ids, id} if archived else {*ids} - {id})

        await self.storage.update("archived", change, [])

    @route("DELETE /sessions/{id}")
    async def _delete(self, id: str) -> None:
        path = self.session_views.sessions.find(id).path
        await self.session_views.close(id)
        if path.exists():  # closing deletes a session in which nothing was said
            await self.session_query.delete(id)
        await self.session_views.close(id)  # another page may have read it again meanwhile
        await self._archive(id, False)
        self._edits += 1
        self._wanted.set()

    @route("POST /sessions/{id}/fork")
    async def _fork(self, id: str, turn: int | None = None) -> Json:
        fork = self.session_query.fork(id, turn)
        self._wanted.set()
        return {"id": fork.id}

    @route("GET /sessions/{id}/export")
    async def _export(
        self, id: str, format: Literal["markdown", "html", "jsonl", "zip"] = "zip"
    ) -> Response:
        info = self.session_views.sessions.find(id)
        content: bytes | str
        if format == "zip":
            family = await self._with_subagents(info)
            logs = {each: await self.session_query.export(each.id, "jsonl") for each in family}
            content = await trio.to_thread.run_sync(_zipped, self.session_views.sessions, logs)
        else:
            content = await self.session_query.export(info.id, format)
        name = f"{info.id}.{EXPORT_SUFFIXES[format]}"
        headers = {"content-disposition": f'attachment; filename="{name}"'}
        return Response(content, headers=headers, media_type="application/octet-stream")

    async def _with_subagents(self, root: SessionInfo) -> list[SessionInfo]:
        """Follow the log itself, since a fork's subagents have its original as their parent."""
        sessions = self.session_views.sessions
        children = defaultdict(list)
        for summary in await self.session_query.list(subagents=True):
            if summary.info.origin == "subagent":
                children[summary.info.parent].append(summary.info)
        waiting = [root]
        for member in waiting:
            found = children.pop(member.id, [])
            for event in sessions.read(member):
                if (ended := event.read(events.SubagentEnded)) and ended.session_id:
                    with contextlib.suppress(SessionError):  # it may be another program's
                        found.append(sessions.find(ended.session_id))
            waiting += [info for info in dict.fromkeys(found) if info not in waiting]
        return waiting


def _zipped(sessions: Sessions, logs: dict[SessionInfo, str]) -> bytes:
    import zipfile

    files: dict[str, Path] = {}
    for info in logs:
        saved = (event.read(events.UploadsSaved) for event in sessions.read(info))
        named = {Path(folder) for each in saved if each for folder in each.folders}
        for folder in {uploads_folder(info), *named}:
            if folder.is_relative_to(info.path.parents[2]):
                files |= {str(p.relative_to(folder.parents[1])): p for p in folder.glob("*/*")}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for info, text in logs.items():
            archive.writestr(f"{info.id}/{info.path.name}", text)
        for name, path in files.items():
            archive.write(path, name)
    return buffer.getvalue()
