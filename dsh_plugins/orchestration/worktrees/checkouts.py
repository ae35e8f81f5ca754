"""Makes, merges and removes the worktrees of sessions.

They are kept outside the repository, so that a session in the user's checkout can neither find nor
clean away another's files. Each has a small record beside it, which no agent can write.
"""

import contextlib
import hashlib
import os
from pathlib import Path

import trio

from dsh_core.files import replace_file
from dsh_hookspecs import events
from dsh_hookspecs.agents import Agents
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.sessions import Sessions
from dsh_hookspecs.trust import Trust
from dsh_hookspecs.worktrees import Unmerged, Worktree
from dsh_plugins.kit import Agent, Context, json
from dsh_plugins.kit.listing import listed
from dsh_plugins.kit.user_git import UserGit
from dsh_plugins.orchestration.worktrees import local_files, merging
from dsh_plugins.orchestration.worktrees.introduction import introduce
from dsh_plugins.orchestration.worktrees.unmerged import find_unmerged


class Checkouts:
    def __init__(self, ctx: Context) -> None:
        env = ctx.launch.env
        data = env.get("XDG_DATA_HOME") or Path(env.get("HOME") or Path.home(), ".local/share")
        self._ctx, self._root = ctx, Path(data, "dsh/worktrees").resolve()
        self._lock = trio.Lock()  # git does not add or merge two at once safely
        self._new: dict[str, local_files.Differences] = {}
        """For the folder of each new worktree, until its agent has started."""

    def _git(self, folder: str) -> UserGit:
        return UserGit(folder, self._ctx.launch.env)

    def of(self, folder: str) -> Worktree | None:
        if not Path(folder).is_relative_to(self._root):
            return None
        place = Path(folder).relative_to(self._root).parts[:2]
        return _read(self._root.joinpath(*place).with_suffix(".json")) if len(place) == 2 else None

    def near(self, folder: str) -> list[Worktree]:
        """List the existing worktrees of the repository that holds a folder."""
        folder = own.workspace if (own := self.of(folder)) else folder
        found = filter(None, map(_read, sorted(self._root.glob("*/*.json"))))
        return [w for w in found if Path(folder).is_relative_to(w.repository) and _exists(w)]

    def last_used(self, folder: str) -> str:
        """Return the folder of the newest session that works in one of a repository's worktrees."""
        known = self.near(folder)
        for info in self._ctx.require(Sessions).list() if known else ():
            if info.origin != "subagent" and self.of(info.cwd) in known:
                return info.cwd
        raise ConfigError(f"no session of {folder} has a worktree. Leave out --continue.")

    async def create(self, folder: str) -> str:
        """Make a worktree from the last commit, and return its counterpart of `folder`."""
        folder = own.workspace if (own := self.of(folder)) else os.path.realpath(folder)
        git = self._git(folder)
        code, found, _ = await git.attempt("rev-parse", "--show-toplevel", "HEAD")
        if code:
            problem = (
                f"a worktree needs a git repository with a commit, and {folder} is not in one."
            )
            raise ConfigError(f"{problem} Commit something first, or work without a worktree.")
        repository, base = found.removesuffix("\n").rsplit("\n", 1)
        name, digest = os.urandom(3).hex(), hashlib.sha256(os.fsencode(repository)).hexdigest()
        path = self._root / f"{Path(repository).name}-{digest[:8]}" / name
        target = await git.branch()
        worktree = Worktree(name, str(path), f"dsh/{name}", repository, folder, target, base)
        replace_file(path.with_suffix(".json"), json.dumps(worktree._asdict()))
        async with self._lock:
            await git.run("worktree", "add", "--quiet", "-b", worktree.branch, str(path), base)
        (inside := path / Path(folder).relative_to(repository)).mkdir(parents=True, exist_ok=True)
        closed = policy.secret_paths() if (policy := self._ctx.get(SandboxPolicy)) else ()
        self._new[str(inside)] = await local_files.set_up(worktree, self._ctx.launch.env, closed)
        await self._carry_over(folder, str(inside))
        return str(inside)

    def enter(self, agent: Agent) -> None:
        """Say what a new worktree has and lacks, when its agent starts."""
        if differences := self._new.pop(agent.session.info.cwd, None):
            introduce(agent, differences)

    async def _carry_over(self, folder: str, copy: str) -> None:
        """Copy the project's permission rules, and the trust in its unchanged files."""
        if permission := self._ctx.get(Permission):
            for rule in permission.rules(folder):
                if rule.remembered:
                    permission.remember(copy, rule.verdict, rule.text)
        if trust := self._ctx.get(Trust):
            trusted = {(f.name, f.digest) for f in trust.files(folder) if f.state == "trusted"}
            if same := [f for f in trust.files(copy) if (f.name, f.digest) in trusted]:
                await trust.grant(copy, same)

    async def leave(self, agent: Agent) -> None:
        """Remove the worktree of a session that was never used, or else say where its work is."""
        worktree = self.of(agent.session.info.cwd)
        if not (worktree and _exists(worktree)):
            return
        with contextlib.suppress(DshError):
            unmerged = await self.unmerged(worktree)
            if unmerged.commits or unmerged.files:
                where = f"this session's changes are in {worktree.path}, on {worktree.branch}."
                self._ctx.notice(f"{where} To merge them: /worktree merge {worktree.name}")
            elif not _was_used(agent):
                await self.remove(worktree)

    async def unmerged(self, worktree: Worktree) -> Unmerged:
        if not _exists(worktree):
            raise DshError(f"the worktree {worktree.name} has been removed.", "NOT_FOUND")
        return await find_unmerged(worktree, self._ctx.launch.env)

    async def hooks(self, worktree: Worktree) -> list[str]:
        own, main = self._git(worktree.path), self._git(worktree.repository)
        return list(dict.fromkeys([*await own.hooks(), *await main.hooks()]))

    async def merge(self, worktree: Worktree, message: str, run_hooks: bool | None = None) -> None:
        self._check_idle(worktree)
        async with self._lock:
            moved = await merging.merge(worktree, message, run_hooks, self._ctx.launch.env)
        if moved:
            told = f"the merge brought new commits of the submodule {', '.join(moved)}."
            self._ctx.notice(f"{told} To check them out, run `git submodule update --recursive`.")
        if left := (await self.unmerged(worktree)).files:
            told = f"these were left out of the merge, and are still in {worktree.path}:"
            self._ctx.notice(f"{told} {listed(left)}")

    async def remove(self, worktree: Worktree, losing: Unmerged | None = None) -> None:
        self._check_idle(worktree)
        async with self._lock:
            unmerged = await self.unmerged(worktree)
            if any(unmerged) and [*map(list, unmerged)] != [*map(list, losing or ())]:
                problem = f"the worktree {worktree.name} holds work that is not merged."
                raise DshError(
                    f"{problem} Look at it again before you discard it.", "UNMERGED_WORK"
                )
            main = self._git(worktree.repository)
            await main.run("worktree", "remove", "--force", worktree.path)
            await main.attempt("branch", "--delete", "--force", worktree.branch)

    def _check_idle(self, worktree: Worktree) -> None:
        live, sessions = self._ctx.require(Agents).live, self._ctx.require(Sessions)
        inside = Path(worktree.path, Path(worktree.workspace).relative_to(worktree.repository))
        for info in sessions.list(str(inside)):
            if live[info.id].working if info.id in live else sessions.in_use(info):
                problem = f"a session is working in the worktree {worktree.name}."
                raise DshError(
                    f"{problem} Stop it, or close it in the other dsh.", "SESSION_IN_USE"
                )


def _was_used(agent: Agent) -> bool:
    has_schedules = agent.session.last(events.SchedulesChanged)
    return bool(agent.resumed or agent.session.turn or agent.inbox.held or has_schedules)


def _exists(worktree: Worktree) -> bool:
    return os.path.isdir(worktree.path)


def _read(record: Path) -> Worktree | None:
    try:
        return Worktree(**json.loads(record.read_bytes()))
    except (OSError, TypeError, ValueError):
        return None
