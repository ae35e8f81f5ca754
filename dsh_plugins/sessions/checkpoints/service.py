"""The `checkpoints` service and `/rewind`. Nothing is loaded until a call can change a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import trio

from dsh_hookspecs.checks import NonNegativeInt, NonNegativeNumber
from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.sessions import Session, Sessions
from dsh_plugins.kit import (
    Agent,
    Context,
    Service,
    ToolCall,
    hookimpl,
    inject,
    plugin,
)

if TYPE_CHECKING:
    from dsh_hookspecs.session_query import FileChange, Rewound
    from dsh_plugins.sessions.checkpoints.rewind import Rewinder
    from dsh_plugins.sessions.checkpoints.scan import Workspace
    from dsh_plugins.sessions.checkpoints.watch import Watch


@plugin
class CheckpointService(Service):
    name = "checkpoints"
    ctx: Context = inject()
    sessions: Sessions = inject()
    max_file_bytes: NonNegativeInt = 8 * 1024 * 1024
    max_bytes: NonNegativeInt = 1024 * 1024 * 1024
    """A workspace with more to copy than this, or with more than `max_files`, is not covered."""
    max_files: NonNegativeInt = 200_000
    """With 0, no checkpoint is taken, and the service stays for the plugins that need it."""
    keep_days: NonNegativeNumber = 30
    keep_bytes: NonNegativeInt = 4 * 1024 * 1024 * 1024
    """For the copies of all workspaces together. Those that were needed longest ago go first."""
    _watches: dict[str, Watch] = attrs.field(factory=dict, init=False)

    def apply(self, ctx: Context) -> None:
        help = "Take files and conversation back to the start of a turn"
        hint = "[TURN | --undo] [--force]"
        ctx.inject(["commands"], lambda c: c.commands.register("rewind", self._command, help, hint))

    async def changes(self, id: str, turn: int | None = None) -> Sequence[FileChange]:
        from dsh_plugins.kit.redaction import redacted
        from dsh_plugins.sessions.checkpoints.diffs import changes

        info = self.sessions.find(id)
        packs, events = self._workspace(info.cwd).packs, self.sessions.read(info)
        found = await trio.to_thread.run_sync(changes, info, events, turn, packs)
        return [change._replace(diff=redacted(self.ctx, change.diff)) for change in found]

    async def rewind(
        self, session: Session, turn: int | None = None, *, force: bool = False
    ) -> Rewound:
        return await self._rewinder(session, force).rewind(turn)

    async def undo(self, session: Session, *, force: bool = False) -> Rewound:
        return await self._rewinder(session, force).undo()

    async def forget(self, cwd: str) -> None:
        import shutil

        await trio.to_thread.run_sync(shutil.rmtree, self._workspace(cwd).packs.folder, True)

    @hookimpl(tryfirst=True)
    async def tools_execute(self, call: ToolCall) -> None:
        tool = call.agent.ctx.tools.available(call.agent).get(call.name)
        owner = _owner(call.agent)
        if tool is None or tool.read_only or owner is None or not self.max_files:
            return
        if not owner.options.choices.get("checkpoints", True):
            return
        watch = self._watches.get(owner.id)
        policies = None if watch and watch.is_open else call.agent.ctx.get(SandboxPolicy)
        policy = policies.for_call(call) if policies else None
        if policy and policy.mode == "read-only":
            return
        if watch is None:
            from dsh_plugins.sessions.checkpoints.watch import Watch

            workspace = self._workspace(owner.session.info.cwd, policy.secrets if policy else ())
            watch = self._watches[owner.id] = Watch(self.ctx, owner.session, workspace)
        await watch.before(call)

    @hookimpl
    def session_disposed(self, session: Session) -> None:
        if watch := self._watches.pop(session.id, None):
            watch.stop()

    def _workspace(self, cwd: str, secrets: Sequence[str] = ()) -> Workspace:
        from dsh_plugins.sessions.checkpoints.scan import Workspace

        return Workspace(cwd, self.ctx.launch, self, secrets)

    def _rewinder(self, session: Session, force: bool) -> Rewinder:
        from dsh_plugins.sessions.checkpoints.rewind import Rewinder

        policies = self.ctx.get(SandboxPolicy)
        secrets = policies.secret_paths() if policies else ()
        return Rewinder(session, self._workspace(session.info.cwd, secrets), force)

    async def _command(self, agent: Agent, arguments: str) -> str:
        from dsh_plugins.sessions.query import turn_number
        from dsh_plugins.sessions.reports import rewind_report

        words = [word.lstrip("-") for word in arguments.split()]
        force, undo = "force" in words, "undo" in words
        turn = turn_number(" ".join(word for word in words if word not in ("force", "undo")))
        if undo:
            return rewind_report(await self.undo(agent.session, force=force), undo)
        return rewind_report(await self.rewind(agent.session, turn, force=force), undo)


def _owner(agent: Agent) -> Agent | None:
    """A subagent's work belongs to its parent's turn. In a worktree of its own, git has it."""
    if (parent := agent.options.parent) is None:
        return agent
    return _owner(parent) if parent.session.info.cwd == agent.session.info.cwd else None
