"""One attempt of `--best-of` or `--escalate`: a subagent in a copy of the workspace."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_hookspecs import Json, events
from dsh_hookspecs.agents import AgentOptions, Agents, Choices
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Policy
from dsh_hookspecs.metering import Spend
from dsh_hookspecs.tools import Tools
from dsh_plugins.batch import dependencies, workspaces
from dsh_plugins.batch.base_commit import base_commit
from dsh_plugins.batch.changes import DIFF_NAME, Saved, keep_copy, save_changes
from dsh_plugins.batch.copies import Difference, Origin, WorkspaceCopy, walk
from dsh_plugins.kit import Agent, Context, Deny, Message, ToolCall, TurnEnd
from dsh_plugins.kit.git import find_repository
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.own_subagents import announce
from dsh_plugins.kit.runs import remind_of_jobs

STOPPED = TurnEnd("aborted", "it was stopped.", "CANCELLED")
_HANDED_DOWN = ("verify", "verify_attempts", "verify_timeout", "protect", "protect_from", "mode")
_FOR_A_PERSON = ("ask_user_question", "create_goal", "exit_plan_mode", "get_goal", "update_goal")


class Start(NamedTuple):
    """What all the attempts of one turn start from."""

    workspace: Path
    origin: Origin
    installed: Sequence[Path]
    """The workspace's folders of dependencies. The origin has links in their place."""
    head: tuple[str, str]
    """The branch and the commit that were checked out."""

    @classmethod
    async def take(cls, ctx: Context, workspace: Path, folder: Path) -> "Start":
        """Take a snapshot of a workspace, in a new folder."""
        workspaces.private_places(ctx, workspace)  # refuses a home folder before it is searched
        head = _head_of(workspace)
        installed = await trio.to_thread.run_sync(dependencies.installed_in, workspace)
        origin = await workspaces.take_snapshot(ctx, workspace, folder, installed)

        def add_links() -> None:
            dependencies.link(installed, workspace, folder)
            for path in (place.relative_to(workspace) for place in installed):
                if (folder / path).is_dir():
                    siblings = walk(folder / path.parent, lambda name: "/" in name)
                    origin.listing[str(path)] = dict(siblings)[path.name]
                    origin.listing.update(
                        (f"{path}/{p}", facts) for p, facts in walk(folder / path)
                    )

        await trio.to_thread.run_sync(add_links)
        return cls(workspace, origin, installed, head)


def _head_of(folder: Path) -> tuple[str, str]:
    repository = find_repository(str(folder))
    return (repository.head(), repository.commit()) if repository else ("", "")


class Attempt:
    def __init__(self, ctx: Context, parent: Agent, start: Start, number: int, model: str) -> None:
        self._ctx, self._parent, self._start = ctx, parent, start
        self.number, self.model = number, model
        self.folder = start.origin.folder.with_name(f"attempt-{number}")
        self.end, self.answer, self.spend = STOPPED, "", Spend()
        self.verified: events.Verified | None = None
        self.output: events.OutputGiven | None = None
        self.saved = Saved([], [])
        self.unapplied: Sequence[str] = ()
        """If it is the winner, the paths whose changes did not go to the workspace."""
        self.saved_in = parent.session.info.path.with_name("attempts") / (
            f"{parent.session.turn}-{number}"
        )
        self._copy: WorkspaceCopy | None = None
        self._session_id: str | None = None
        self._kept: Path | None = None

    @property
    def passed(self) -> bool:
        return self.end.kind == "completed" and bool(self.verified and self.verified.passed)

    @property
    def may_show_output(self) -> bool:
        """Whether another model may see what the verification printed. Hidden tests forbid it."""
        return not self._parent.options.choices.get("protect_from")

    async def differences(self) -> list[Difference]:
        """List what it changed in its copy, apart from the installed dependencies."""
        found = await self._copy.differences() if self._copy else []
        return [difference for difference in found if not self._is_dependency(difference.path)]

    def require_same_branch(self) -> None:
        """Raise DshError if applying it would put one branch's files on another."""
        branch, commit = self._start.head
        present_branch, present_commit = _head_of(self._start.workspace)
        own_branch, origin = _head_of(self.folder)[0], self._start.origin.folder
        repository, copy = find_repository(str(origin)), find_repository(str(self.folder))
        if repository and copy and repository.top == origin:
            own_start = repository.commit_of(f"refs/heads/{own_branch}")
            if not own_start and copy.commit() != commit:  # a detached HEAD, or a new branch
                own_start = base_commit(copy, repository)
            if commit and own_start not in ("", commit):
                branch, commit = own_branch, own_start
        if branch != present_branch and commit and commit != present_commit:
            problem = f"it worked on {branch}, and {present_branch} is checked out here."
            raise DshError(problem, "APPLY_CONFLICT")

    async def run(self, messages: Sequence[Message], on_pass: Callable[["Attempt"], None]) -> None:
        """Work on the messages in a new copy. Its changes are saved even if it is cancelled."""
        try:
            self._copy = await WorkspaceCopy.make(self._start.origin, self.folder)
        except OSError as error:  # the attempts that did get a copy go on
            problem = f"attempt {self.number} got no copy in {self.folder}: {error.strerror}."
            self.end = TurnEnd("error", f"{problem} Free some space, or lower --best-of.", "COPY")
            return
        undo = self._ctx.sandbox_policy.adjust(await self._policy_for_copy())
        try:
            agent = await self._start_agent()
            label = f"Attempt {self.number} ({self.model})"
            log_end = announce(self._parent, agent, "attempt", label)
            try:
                for message in messages[:-1]:
                    agent.inject(message)
                self.end, self.answer = await agent.run(messages[-1]), agent.answer
                self.verified = agent.session.last(events.Verified)
                self.output = agent.session.last(events.OutputGiven)
                if self.passed:
                    on_pass(self)
            finally:
                with trio.CancelScope(shield=True):
                    await agent.close()  # this ends its background jobs, so the copy holds still
                    self.spend = self._ctx.meter.run(agent)
                    self.saved = await save_changes(self._ctx, self._copy, self.saved_in)
                    log_end(self.end)
        finally:
            undo()

    def keep_if_unsaved(self) -> None:
        """Keep the whole copy, if what was saved of its changes lacks something."""
        if self._copy and self.saved.lacking:
            launch = self._ctx.launch
            self._kept = keep_copy(self._copy, launch.home, workspaces.common_folder(launch.env))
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
        choices = Choices(model=self.model, attempt=self.number, checkpoints=False)
        for name in (*_HANDED_DOWN, "output_schema"):
            choices[name] = parent.options.choices.get(name)  # type: ignore[literal-required]
        agent = await self._ctx.require(Agents).start(AgentOptions(parent=parent, choices=choices))

        async def guard(call: ToolCall) -> Deny | None:
            return await parent.ctx.hooks.tools_guard(call=call)

        agent.ctx.on("tools/guard", guard)
        remind_of_jobs(agent)
        agent.ctx.require(Tools).restrict(deny=_FOR_A_PERSON)
        agent.cwd = self._in_copy(parent.cwd) or str(self.folder)
        self._session_id = agent.id
        return agent

    async def _policy_for_copy(self) -> Callable[[Agent, Policy], Policy]:
        workspace, installed = self._start.workspace, self._start.installed
        outer = self._ctx.sandbox_policy.for_agent(self._parent)
        env = {**self._ctx.launch.env, **dict(text.partition("=")[::2] for text in outer.variables)}
        moved = await trio.to_thread.run_sync(
            dependencies.environment, installed, workspace, self.folder, env
        )
        readable = (*map(str, installed), str(self.folder))
        # What the copy holds is applied to the workspace, so it needs the same protection.
        closed = map(self._in_copy, (*outer.protected, *outer.secrets))
        protected = tuple(path for path in closed if path and not self._is_dependency(path))

        def adjust(agent: Agent, policy: Policy) -> Policy:
            if agent is self._parent:  # a subagent may read only what its parent may
                return policy._replace(readable=(*policy.readable, *readable))
            if not any(map(self._is_own_agent, ancestry(agent))):
                return policy
            return policy._replace(
                workspace=str(self.folder),
                readable=(*policy.readable, *readable),
                # Another attempt's copy holds the hidden tests while it is verified.
                secrets=(*policy.secrets, str(self.folder.parent)),
                protected=(*policy.protected, *protected),
                variables=(*policy.variables, *map("=".join, moved.items())),
                compartment=f"{self._parent.id}-{self.folder.name}",
            )

        return adjust

    def _is_dependency(self, path: str) -> bool:
        """Say whether a path of the copy is in a folder of installed dependencies."""
        original = self._start.workspace / (self.folder / path).relative_to(self.folder)
        return any(map(original.is_relative_to, self._start.installed))

    def _is_own_agent(self, agent: Agent) -> bool:
        options = agent.options
        return options.parent is self._parent and options.choices.get("attempt") == self.number

    def _in_copy(self, path: str) -> str | None:
        workspace = self._start.workspace
        is_inside = Path(path).is_relative_to(workspace)
        return str(self.folder / Path(path).relative_to(workspace)) if is_inside else None
