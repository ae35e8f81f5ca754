"""One attempt of `--best-of` or `--escalate`: a subagent in a copy of the workspace."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import trio

from dsh_hookspecs import Json, events
from dsh_hookspecs.agents import AgentOptions, Agents, Choices, Verifier
from dsh_hookspecs.execution import Policy
from dsh_hookspecs.metering import Spend
from dsh_hookspecs.tools import Tools
from dsh_plugins.batch.attempts.start import Start
from dsh_plugins.batch.attempts.uncommitted import UncommittedWork
from dsh_plugins.batch.copies import build_folders, dependencies, git_folders
from dsh_plugins.batch.copies.changes import (
    DIFF_NAME,
    MAX_DIFFED_BYTES,
    Saved,
    keep_copy,
    save_changes,
)
from dsh_plugins.batch.copies.trees import copy_entry, remove_folder
from dsh_plugins.batch.copies.workspace_copy import Difference, WorkspaceCopy
from dsh_plugins.kit import Agent, Context, Deny, Message, ToolCall, TurnEnd
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.own_subagents import announce

STOPPED = TurnEnd("aborted", "it was stopped.", "CANCELLED")
_INHERITED = ("verify", "verify_attempts", "verify_timeout", "protect", "protect_from", "mode")
_TOOLS_THAT_NEED_A_USER = (
    "ask_user_question",
    "create_goal",
    "exit_plan_mode",
    "get_goal",
    "update_goal",
)


class Attempt:
    """One model's work on a turn, from making its copy to saving what it changed there."""

    def __init__(self, ctx: Context, parent: Agent, start: Start, number: int, model: str) -> None:
        self._ctx, self._parent, self._start = ctx, parent, start
        self.number, self.model = number, model
        self._top = start.origin.top.with_name(f"attempt-{number}")
        self._backup = self._top.with_name(f"uncommitted-{number}")
        self.folder = self._top / start.origin.subfolder
        self.end, self.answer, self.spend = STOPPED, "", Spend()
        self.verified: events.Verified | None = None
        self.output: events.OutputGiven | None = None
        self.saved = Saved([], [])
        self.unapplied: Sequence[str] = ()
        """If it is the winner, the paths whose changes did not go to the workspace."""
        session = parent.session
        self.saved_in = session.info.path.with_name("attempts") / f"{session.turn}-{number}"
        self._copy: WorkspaceCopy | None = None
        self._users_work: UncommittedWork | None = None
        self._session_id: str | None = None
        self._kept: Path | None = None

    @property
    def passed(self) -> bool:
        return self.end.kind == "completed" and bool(self.verified and self.verified.passed)

    async def paths_to_apply(self, meanwhile: Sequence[Difference]) -> list[str]:
        """List its changes that go to the workspace, in which the user changed `meanwhile`.

        Dependencies and build folders never do. What else is left out is noted in `unapplied`.
        """
        assert self._copy and self._users_work
        start, found = self._start, await self._copy.differences()
        added = [path for path, kind, _ in found if kind == "added"]
        builds = await trio.to_thread.run_sync(build_folders.find, start.origin, self.folder, added)
        found = [d for d in found if not (d.path.startswith(builds) or start.is_dependency(d.path))]
        unfit = await trio.to_thread.run_sync(self._unfit_ignored_files, found, meanwhile)
        # The verify command may have discarded some, after the agent's last step.
        self.unapplied = sorted({*unfit, *await self._users_work.discarded()})
        return sorted({difference.path for difference in found} - {*self.unapplied})

    def _unfit_ignored_files(
        self, found: Sequence[Difference], meanwhile: Sequence[Difference]
    ) -> list[str]:
        """List the ignored files, such as logs, that are left out so that the rest can go in."""
        # A large file that has appeared may be one that was moved, and then it has to arrive.
        listing = self._start.origin.listing
        moved_sizes = {listing[path].size for path, kind, _ in found if kind == "deleted"}
        changed = {difference.path for difference in meanwhile}
        has_cleaned = self._users_work and self._users_work.has_cleaned

        def is_unfit(path: str, kind: str) -> bool:
            # `git clean -x` deletes local settings and data, which no commit can bring back.
            # What takes their place afterwards, such as an empty database, is no edit of them.
            if kind == "deleted" or path in changed or (has_cleaned and kind == "changed"):
                return True
            place = self.folder / path
            size = place.lstat().st_size
            is_large_output = size > MAX_DIFFED_BYTES and size not in moved_sizes
            return is_large_output or build_folders.mentions(place, self.folder)

        # The rules in the copy are not enough: the attempt may have deleted them too.
        ignored = (d for d in found if d.ignored or self._start.uncommitted.is_ignored(d.path))
        return [path for path, kind, _ in ignored if is_unfit(path, kind)]

    async def require_same_branch(self) -> None:
        """Raise DshError if applying it would put one branch's files on another."""
        assert self._copy
        await trio.to_thread.run_sync(self._start.require_same_branch, self._copy)

    async def run(self, messages: Sequence[Message], on_pass: Callable[["Attempt"], None]) -> None:
        """Work on the messages in a new copy. Its changes are saved even if it is cancelled."""
        try:
            copy = self._copy = await WorkspaceCopy.make(self._start.origin, self._top)
        except OSError as error:  # the attempts that did get a copy go on
            problem = f"attempt {self.number} got no copy in {self.folder}: {error.strerror}."
            self.end = TurnEnd("error", f"{problem} Free some space, or lower --best-of.", "COPY")
            return
        self._users_work = UncommittedWork(copy, self._start.uncommitted)
        try:
            async with self._agent(f"Attempt {self.number} ({self.model})") as agent:
                self._users_work.attach(agent, self._backup)
                for message in messages[:-1]:
                    agent.inject(message)
                self.end, self.answer = await agent.run(messages[-1]), agent.answer
                self.verified = agent.session.last(events.Verified)
                self.output = agent.session.last(events.OutputGiven)
                if self.passed:
                    on_pass(self)
        finally:
            with trio.CancelScope(shield=True):
                self.saved = await save_changes(self._ctx, copy, self.saved_in)

    async def verify_again(self, later: Start, paths: Sequence[str]) -> events.Verified:
        """Verify its changes to these paths in a new copy, on top of a later snapshot."""
        check = Attempt(self._ctx, self._parent, later, self.number, self.model)
        await WorkspaceCopy.make(later.origin, check._top)
        await trio.to_thread.run_sync(_take_over, paths, self.folder, check.folder)
        async with check._agent(f"Attempt {self.number}, verified with your changes") as agent:
            self.verified = await agent.ctx.require(Verifier).check(agent)
            check.end = TurnEnd("completed")
        return self.verified

    @contextlib.asynccontextmanager
    async def _agent(self, label: str) -> AsyncIterator[Agent]:
        """Start a subagent that is confined to the copy, and close it after the block."""
        undo = self._ctx.sandbox_policy.adjust(await self._policy_for_copy())
        try:
            agent = await self._start_agent()
            log_end = announce(self._parent, agent, "attempt", label)
            try:
                yield agent
            finally:
                with trio.CancelScope(shield=True):
                    await agent.close()  # this ends its background jobs, so the copy holds still
                    self.spend = self._ctx.meter.run(agent)
                    log_end(self.end)
        finally:
            undo()

    def keep_if_unsaved(self) -> None:
        """Keep the whole copy, if what was saved of its changes lacks something."""
        if self._copy and self.saved.lacking:
            self._kept = keep_copy(self._copy, self._ctx.launch)
            problem = f"the diff of attempt {self.number} lacks {self.saved.lacking[0]}."
            self._ctx.notice(f"{problem} Its whole copy is kept in {self._kept}.")

    def record(self, *, applied: bool) -> Json:
        """Describe the attempt for the log."""
        outcome = "unverified" if self.end.code == "VERIFY_FAILED" else self.end.kind
        diff = self.saved_in / DIFF_NAME
        return {
            "number": self.number,
            "model": self.model,
            "sessionId": self._session_id,
            "outcome": outcome,
            "applied": applied,
            "cost": self.spend.cost,
            "diff": str(diff) if diff.exists() else None,
            "keptCopy": self._kept and str(self._kept),
        }

    async def _start_agent(self) -> Agent:
        """Its session stays with the project, and so do the project's hooks and rules."""
        parent = self._parent
        choices = Choices(model=self.model, attempt=self.number, checkpoints=False, unattended=True)
        for name in (*_INHERITED, "output_schema"):
            choices[name] = parent.options.choices.get(name)  # type: ignore[literal-required]
        agent = await self._ctx.require(Agents).start(AgentOptions(parent=parent, choices=choices))

        async def guard(call: ToolCall) -> Deny | None:
            return await parent.ctx.hooks.tools_guard(call=call)

        agent.ctx.on("tools/guard", guard)
        agent.ctx.require(Tools).restrict(deny=_TOOLS_THAT_NEED_A_USER)
        agent.cwd = os.path.normpath(self.folder / (self._relative(parent.cwd) or ""))
        self._session_id = agent.id
        return agent

    async def _policy_for_copy(self) -> Callable[[Agent, Policy], Policy]:
        workspace, installed = self._start.origin.source, self._start.installed
        outer = self._ctx.sandbox_policy.for_agent(self._parent)
        env = {**self._ctx.launch.env, **dict(text.partition("=")[::2] for text in outer.variables)}
        moved = await trio.to_thread.run_sync(
            dependencies.environment, installed, workspace, self.folder, env
        )
        self._backup.mkdir()
        readable = (
            *map(str, (*installed, self._top, self._backup)),
            *git_folders.borrowed_objects(self._top),
        )
        # What the copy holds is applied to the workspace, so it needs the same protection.
        closed = filter(None, map(self._relative, (*outer.protected, *outer.secrets)))
        protected = [str(self.folder / p) for p in closed if not self._start.is_dependency(p)]

        def adjust(agent: Agent, policy: Policy) -> Policy:
            if agent is self._parent:  # a subagent may read only what its parent may
                return policy._replace(readable=(*policy.readable, *readable))
            if not any(map(self._is_own_agent, ancestry(agent))):
                return policy
            return policy._replace(
                workspace=str(self.folder),
                originals=(*policy.originals, str(workspace)),
                readable=(*policy.readable, *readable),
                # Another attempt's copy holds the hidden tests while it is verified.
                secrets=(*policy.secrets, str(self._top.parent)),
                protected=(*policy.protected, *protected),
                variables=(*policy.variables, *map("=".join, moved.items())),
                compartment=f"{self._parent.id}-{self._top.name}",
            )

        return adjust

    def _is_own_agent(self, agent: Agent) -> bool:
        options = agent.options
        return options.parent is self._parent and options.choices.get("attempt") == self.number

    def _relative(self, path: str) -> str | None:
        """Return a path relative to the real workspace, or None if it is outside."""
        place, workspace = Path(path), self._start.origin.source
        return str(place.relative_to(workspace)) if place.is_relative_to(workspace) else None


def _take_over(paths: Sequence[str], source: Path, target: Path) -> None:
    """Make these paths in one folder as they are in another, without writing through a link."""
    for path in paths:
        old, new = source / path, target / path
        # If a file of the user's is in the way, applying the attempt reports that conflict.
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            if new.parent.resolve() != new.parent:
                continue
            if new.is_dir() and not new.is_symlink():
                remove_folder(new)
            new.unlink(missing_ok=True)
            if old.parent.resolve() == old.parent and os.path.lexists(old):
                copy_entry(old, new)
