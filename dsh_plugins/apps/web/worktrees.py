"""A session's worktree in the page: what it holds, and merging or discarding it."""

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.web import Web
from dsh_hookspecs.worktrees import Unmerged, Worktree, Worktrees
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionViews
from dsh_plugins.kit import Context, inject, plugin


@attrs.frozen
class _Shown:
    """The unmerged work that the user has seen, and agrees to lose."""

    commits: list[str]
    files: list[str]
    ignored: list[str]


@plugin
class WorktreeActions:
    web: Web = inject()
    session_views: SessionViews = inject()
    worktrees: Worktrees = inject()

    def apply(self, ctx: Context) -> None:
        add_routes(self.web, self)

    def _worktree(self, id: str) -> Worktree:
        if worktree := self.worktrees.of(self.session_views.sessions.find(id).cwd):
            return worktree
        raise DshError("this session has no worktree.", "NOT_FOUND")

    @route("GET /sessions/{id}/worktree")
    async def _unmerged(self, id: str) -> Json:
        return (await self.worktrees.unmerged(self._worktree(id)))._asdict()

    @route("GET /sessions/{id}/worktree/hooks")
    async def _hooks(self, id: str) -> list[str]:
        return list(await self.worktrees.hooks(self._worktree(id)))

    @route("POST /sessions/{id}/worktree/merge")
    async def _merge(self, id: str, message: str = "", hooks: bool | None = None) -> None:
        await self.worktrees.merge(self._worktree(id), message, hooks)

    @route("POST /sessions/{id}/worktree/remove")
    async def _remove(self, id: str, shown: _Shown) -> None:
        await self.worktrees.remove(self._worktree(id), Unmerged(*attrs.astuple(shown)))
        await self.session_views.close(id)
