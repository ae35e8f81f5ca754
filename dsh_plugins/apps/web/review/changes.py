"""The Changes tab: every file that a session changed, as one diff to review, revert and commit."""

import os
import shutil
import tempfile
from pathlib import Path
from weakref import WeakKeyDictionary

from dsh_core.secrets import is_secret_file
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError, SessionError
from dsh_hookspecs.items import TurnItem
from dsh_hookspecs.session_query import Checkpoints, FileChange
from dsh_hookspecs.sessions import Session
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.review import hunks
from dsh_plugins.apps.web.review.commit_checks import require_committable
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionViews
from dsh_plugins.kit import Context, inject, json, plugin
from dsh_plugins.kit.user_git import Status, UserGit


@plugin
class Changes:
    ctx: Context = inject()
    web: Web = inject()
    session_views: SessionViews = inject()
    checkpoints: Checkpoints = inject()

    def apply(self, ctx: Context) -> None:
        self._counts = WeakKeyDictionary[TurnItem, int]()
        script, style = STATIC / "review/changes.js", STATIC / "review/changes.css"
        self.web.add("tab", "changes", title="Changes", order=20, script=script, style=style)
        add_routes(self.web, self)

    @route("GET /sessions/{id}/changes")
    async def _changes(self, id: str) -> list[Json]:
        changes, cwd = await self.checkpoints.changes(id), self.session_views.sessions.find(id).cwd
        folders = {folder for change in changes for folder in Path(change.path).parents[:-1]}
        nested = tuple(f"{folder}/" for folder in folders if os.path.exists(cwd / folder / ".git"))
        return [change._asdict() | {"nested": change.path.startswith(nested)} for change in changes]

    @route("GET /sessions/{id}/changes/{seq:int}/count")
    async def _count(self, id: str, seq: int) -> int:
        """Count the files of the turn that ends at `seq`, also those that commands changed."""
        if not isinstance(end := self.session_views.view(id).item_at(seq), TurnItem):
            raise DshError("this session has no such turn.", "NOT_FOUND")
        if end not in self._counts:
            self._counts[end] = len(await self.checkpoints.changes(id, end.turn))
        return self._counts[end]

    @route("POST /sessions/{id}/revert")
    async def _revert(self, id: str, path: str, diff: str, hunk: int | None = None) -> None:
        """Take a file or one hunk back, as a turn of its own that a rewind can undo."""
        agent = (await self.session_views.resume(id)).agent
        if agent.working:
            raise DshError("the agent is working. Stop it or wait for it, and then revert.")
        change = next((c for c in await self.checkpoints.changes(id) if c.path == path), None)
        every = hunks.parse(diff)
        if change is None or change.diff != diff or hunk not in (None, *range(len(every))):
            raise DshError(f"the diff of {path} has changed. Look at it again.", "CHANGED")
        if hunk is not None:
            await self._revert_lines(agent.session, change, every[hunk])
            return
        try:
            await self.checkpoints.revert(agent.session, path)
        except SessionError as error:
            if not every or error.code not in ("APPLY_CONFLICT", "CANNOT_REVERT"):
                raise
            await self._revert_lines(agent.session, change)  # this keeps the user's own lines

    async def _revert_lines(
        self, session: Session, change: FileChange, hunk: hunks.Hunk | None = None
    ) -> None:
        """Take one hunk, or all of them, out of the file as it is now."""
        path, file = change.path, Path(session.info.cwd, change.path)
        exists = os.path.lexists(file)
        if file.is_symlink() or (not file.is_file() and (exists or change.kind != "deleted")):
            problem = f"{path} is no longer a plain file. Rewind the turn instead."
            raise DshError(problem, "CANNOT_REVERT")
        chosen = [hunk] if hunk else hunks.parse(change.diff)
        what = f"the change at line {hunk.first_changed_line} of {path}" if hunk else path
        with tempfile.TemporaryDirectory(prefix="dsh-revert-") as folder:
            origin, result = Path(folder, "origin"), Path(folder, "result")
            for copy in (origin / path, result / path):
                copy.parent.mkdir(parents=True)
            if exists:
                shutil.copy2(file, origin / path)
            content = (origin / path).read_bytes() if exists else b""
            if (content := hunks.reverted(content, chosen, path)) or change.kind != "added":
                (result / path).write_bytes(content)
                if exists:  # only now, since the file may be read-only
                    shutil.copymode(origin / path, result / path)
            await self.checkpoints.apply_changes(
                session, origin, result, [path], prompt=f"Revert {what}.", answer="Reverted."
            )

    def _git(self, cwd: str) -> UserGit:
        return UserGit(cwd, self.ctx.launch.env)

    async def _uncommitted(self, id: str) -> tuple[UserGit, dict[str, Status]]:
        """Return the workspace's uncommitted files, by their paths within it."""
        git = self._git(self.session_views.sessions.find(id).cwd)
        await git.disable_filters()
        prefix = await git.run("rev-parse", "--show-prefix")
        entries = await git.status("--ignore-submodules=dirty", "--", ".")
        return git, {json.well_formed(entry.path.removeprefix(prefix)): entry for entry in entries}

    @route("GET /sessions/{id}/git")
    async def _repository(self, id: str) -> Json | None:
        try:
            git, files = await self._uncommitted(id)
        except DshError:
            return None  # the page then offers no commit
        return {
            "branch": await git.branch(),
            "uncommitted": list(files),
            "secrets": [
                p for p, entry in files.items() if is_secret_file(p) and "D" not in entry.code
            ],
            "hooks": await git.hooks(),
        }

    @route("POST /sessions/{id}/commit")
    async def _commit(
        self, id: str, message: str, paths: list[str], hooks: bool | None = None
    ) -> Json:
        _, files = await self._uncommitted(id)
        cwd = self.session_views.sessions.find(id).cwd
        git = self._git(cwd)  # with the filters, this time
        if not (message.strip() and paths):
            raise DshError("a commit needs a message and at least one file.", "INVALID_REQUEST")
        if gone := [path for path in paths if path not in files]:
            raise DshError(f"{gone[0]} has no changes to commit any more.", "CHANGED")
        require_committable(cwd, {path: files[path] for path in paths})
        await git.choose_hooks(hooks)
        await git.commit(message, [files[path] for path in paths])
        return {"commit": await git.run("rev-parse", "--short", "HEAD")}
