"""The Changes tab: every file that a session changed, as one diff to review, revert and commit."""

import shutil
import tempfile
from pathlib import Path
from weakref import WeakKeyDictionary

from dsh_core.secrets import is_secret_file
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import TurnItem
from dsh_hookspecs.session_query import Checkpoints, FileChange
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.review import hunks
from dsh_plugins.apps.web.review.ignored_files import ignored_edits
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
    async def _changes(self, id: str, turn: int | None = None) -> list[Json]:
        files = {file.path: file._asdict() for file in await self.checkpoints.changes(id, turn)}
        view = self.session_views.view(id)
        return [*files.values(), *await ignored_edits(view, self._git(view.info.cwd), files, turn)]

    @route("GET /sessions/{id}/changes/{seq:int}/count")
    async def _count(self, id: str, seq: int) -> int:
        """Count the files of the turn that ends at `seq`, also those that commands changed."""
        if not isinstance(end := self.session_views.view(id).item_at(seq), TurnItem):
            raise DshError("this session has no such turn.", "NOT_FOUND")
        if end not in self._counts:
            self._counts[end] = len(await self._changes(id, end.turn))
        return self._counts[end]

    @route("POST /sessions/{id}/revert")
    async def _revert(self, id: str, path: str, diff: str, hunk: int | None = None) -> None:
        """Take a file or one hunk back, as a turn of its own that a rewind can undo."""
        agent = (await self.session_views.resume(id)).agent
        if agent.working:
            raise DshError("the agent is at work. Stop it, or wait for it, and then revert.")
        change = next((c for c in await self.checkpoints.changes(id) if c.path == path), None)
        every = hunks.parse(diff)
        if change is None or change.diff != diff or hunk not in (None, *range(len(every))):
            raise DshError(f"the diff of {path} has changed. Look at it again.", "CHANGED")
        if is_secret_file(path):
            raise DshError(
                f"{path} may hold secrets. Change or remove it by hand.", "CANNOT_REVERT"
            )
        if not every and (change.kind != "added" or change.shared):
            raise DshError(f"{path} has no lines to revert. Rewind the turn.", "CANNOT_REVERT")
        chosen = every if hunk is None else [every[hunk]]
        what = path if chosen == every else f"the change at line {chosen[0].start + 1} of {path}"
        with tempfile.TemporaryDirectory(prefix="dsh-revert-") as folder:
            origin, result = Path(folder, "origin"), Path(folder, "result")
            await self._prepare(
                agent.session.info.cwd, change, chosen, origin / path, result / path
            )
            await self.checkpoints.apply_changes(
                agent.session, origin, result, [path], prompt=f"Revert {what}.", answer="Reverted."
            )

    async def _prepare(
        self, cwd: str, change: FileChange, chosen: list[hunks.Hunk], now: Path, then: Path
    ) -> None:
        """Write a file as it is to `now`, and as it will be after the revert to `then`."""
        file = Path(cwd, change.path)
        if file.is_symlink() or (not file.is_file() and change.kind != "deleted"):
            problem = f"{change.path} is no longer a plain file. Rewind the turn instead."
            raise DshError(problem, "CANNOT_REVERT")
        for copy in (now, then):
            copy.parent.mkdir(parents=True)
        if file.is_file():
            shutil.copy2(file, now)
        if not chosen:  # a new file without a diff, such as an image, is removed
            return
        content = hunks.reverted(now.read_bytes() if now.exists() else b"", chosen, change.path)
        if content or change.kind != "added":
            then.write_bytes(content)
            if now.exists():
                shutil.copymode(now, then)
            elif await self._was_executable(cwd, change.path):
                then.chmod(0o755)

    async def _was_executable(self, cwd: str, path: str) -> bool:
        try:
            entry = await self._git(cwd).run("ls-tree", "HEAD", "--", f":(literal){path}")
        except DshError:
            return False
        return entry.startswith("100755")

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
            "secrets": [path for path, entry in files.items() if entry.is_new_secret],
            "hooks": await git.hooks(),
        }

    @route("POST /sessions/{id}/commit")
    async def _commit(
        self, id: str, message: str, paths: list[str], hooks: bool | None = None
    ) -> Json:
        _, files = await self._uncommitted(id)
        git = self._git(self.session_views.sessions.find(id).cwd)  # with the filters, this time
        if not (message.strip() and paths):
            raise DshError("a commit needs a message and at least one file.", "INVALID_REQUEST")
        if gone := [path for path in paths if path not in files]:
            raise DshError(f"{gone[0]} has no changes to commit any more.", "CHANGED")
        await git.choose_hooks(hooks)
        await git.commit(message, [files[path] for path in paths])
        return {"commit": await git.run("rev-parse", "--short", "HEAD")}
