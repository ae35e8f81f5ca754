"""The `checkpoints` service and `/rewind`. Nothing is loaded until a call can change a file."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import attrs
import trio

from dsh_hookspecs import events
from dsh_hookspecs.agents import Agents
from dsh_hookspecs.checks import NonNegativeInt, NonNegativeNumber
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.execution import Policy, SandboxPolicy
from dsh_hookspecs.sessions import Session, SessionInfo, Sessions
from dsh_plugins.kit import Agent, Context, Service, ToolCall, hookimpl, inject, plugin
from dsh_plugins.kit.lineage import ancestry

if TYPE_CHECKING:
    from pathlib import Path

    from dsh_hookspecs.session_query import FileChange, RewindPreview, Rewound
    from dsh_plugins.sessions.checkpoints.plan import Changes
    from dsh_plugins.sessions.checkpoints.rewind import Rewinder
    from dsh_plugins.sessions.checkpoints.watch import Watch
    from dsh_plugins.sessions.checkpoints.workspace import Workspace

_LARGE_INDEX_BYTES = 256 * 1024
"""A repository with an index of this size has some thousands of files."""

_READING_PROGRAMS = frozenset(
    {"cat", "cd", "diff", "du", "echo", "grep", "head", "ls", "pwd", "sleep", "stat", "tail", "wc"}
)
"""These write no file, whatever their arguments are."""

_ABOUT_TURNS = (events.TurnStarted.type, events.Rewound.type)


@plugin
class CheckpointService(Service):
    name = "checkpoints"
    ctx: Context = inject()
    sessions: Sessions = inject()
    max_file_bytes: NonNegativeInt = 8 * 1024 * 1024
    max_bytes: NonNegativeInt = 1024 * 1024 * 1024
    """One scan copies at most this much, and at most `max_files`. What git holds is not copied."""
    max_files: NonNegativeInt = 200_000
    """With 0, no checkpoint is taken, and the service stays for the plugins that need it."""
    keep_days: NonNegativeNumber = 30
    keep_bytes: NonNegativeInt = 4 * 1024 * 1024 * 1024
    """For the copies of all workspaces together. Those that were needed longest ago go first."""
    _watches: dict[str, Watch] = attrs.field(factory=dict, init=False)

    def apply(self, ctx: Context) -> None:
        help = "Take files and conversation back to the start of a turn"
        hint = "[TURN | --undo] [--dry-run] [--force] [--keep PATH]"
        ctx.inject(["commands"], lambda c: c.commands.register("rewind", self._command, help, hint))

    async def changes(self, id: str, turn: int | None = None) -> Sequence[FileChange]:
        from dsh_plugins.kit.redaction import redacted
        from dsh_plugins.sessions.checkpoints import diffs, journal

        info = self._owner_of(self.sessions.find(id))
        subagent = None if info.id == id else id
        if watch := self._open_watch(info.id):
            await watch.catch_up()
        workspace, agents = self._workspace(info.cwd), self.ctx.get(Agents)
        agent = agents and agents.live.get(info.id)

        def log() -> Iterable[events.Event]:
            return agent.session.events if agent else self.sessions.read(info)

        def find() -> list[FileChange]:
            records = journal.read(info) if watch else diffs.all_records(info, log, workspace)
            # Keeping a long session's other events would double a server's memory.
            turns = [event for event in log() if event.type in _ABOUT_TURNS]
            return diffs.changes(records, turns, workspace, None if subagent else turn, subagent)

        found = await trio.to_thread.run_sync(find)
        return [change._replace(diff=redacted(self.ctx, change.diff)) for change in found]

    async def preview(
        self,
        session: Session,
        turn: int | None = None,
        *,
        undo: bool = False,
        force: Collection[str] | bool = (),
        keep: Collection[str] = (),
    ) -> RewindPreview:
        return await self._rewinder(session, turn, undo, force, keep).preview()

    async def rewind(
        self,
        session: Session,
        turn: int | None = None,
        *,
        force: Collection[str] | bool = (),
        keep: Collection[str] = (),
    ) -> Rewound:
        return await self._rewinder(session, turn, False, force, keep).run()

    async def undo(
        self, session: Session, *, force: Collection[str] | bool = (), keep: Collection[str] = ()
    ) -> Rewound:
        return await self._rewinder(session, None, True, force, keep).run()

    async def revert(self, session: Session, path: str, turn: int | None = None) -> Sequence[str]:
        from dsh_plugins.sessions.checkpoints.applying import changes_to_revert

        find = partial(changes_to_revert, session=session, path=path, turn=turn)
        return await self._apply(session, find, f"Revert {path}.", "Reverted.")

    async def apply_changes(
        self,
        session: Session,
        origin: Path,
        result: Path,
        paths: Sequence[str],
        *,
        prompt: str = "",
        answer: str = "",
    ) -> Sequence[str]:
        from dsh_plugins.sessions.checkpoints.applying import changes_towards

        find = partial(changes_towards, origin=origin, result=result, paths=paths)
        return await self._apply(session, find, prompt, answer)

    async def _apply(
        self, session: Session, find: Callable[[Workspace], Changes], prompt: str, answer: str
    ) -> Sequence[str]:
        """Make the changes that `find` works out, and record them in a turn."""
        from dsh_plugins.sessions.checkpoints import applying
        from dsh_plugins.sessions.checkpoints.states import content_of
        from dsh_plugins.sessions.checkpoints.unfinished import record_crashed_turns

        workspace, watch = self._workspace(session.info.cwd), self._watches.get(session.id)
        changes: Changes = {}
        try:
            async with watch.excepting(changes) if watch else contextlib.nullcontext():
                if not (watch and watch.is_open):
                    await trio.to_thread.run_sync(record_crashed_turns, session, workspace)
                changes |= await trio.to_thread.run_sync(find, workspace)
                if session.in_turn:
                    applying.apply_in_turn(session, workspace, changes)
                else:
                    applying.apply_as_turn(session, workspace, changes, prompt, answer)
        except OSError as error:
            problem = f"the changes could not be applied to {error.filename}: {error.strerror}."
            raise SessionError(
                f"{problem} A rewind takes back any that were.", "SESSION_IO"
            ) from error
        await session.flush()
        return [path for path, states in changes.items() if any(map(content_of, states))]

    async def forget(self, cwd: str) -> None:
        import shutil

        await trio.to_thread.run_sync(shutil.rmtree, self._workspace(cwd).packs.folder, True)

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        """Revert a rewind that was killed, so that the files fit the conversation that goes on."""
        if agent.resumed and not agent.options.parent:
            from dsh_plugins.sessions.checkpoints import pending

            if killed := pending.load(agent.session.info, agent.session.events):
                await self._rewinder(agent.session, None, not killed.is_undo, (), ()).run()
                self.ctx.notice("a rewind was cut short, so its files are back as before it began.")

    @hookimpl(tryfirst=True)
    async def agent_pre_step(self, agent: Agent) -> None:
        """In a large repository, start a turn's first scan while its first request is under way."""
        if agent.session.step or agent.options.parent or not self._covers(agent):
            return
        if _has_large_index(agent.session.info.cwd):
            policies = agent.ctx.get(SandboxPolicy)
            policy = policies.for_agent(agent) if policies else None
            if policy is None or policy.mode != "read-only":
                await self._watch(agent, policy).start_early()

    @hookimpl(tryfirst=True)
    async def tools_execute(self, call: ToolCall) -> None:
        agent, tools = call.agent, call.agent.ctx.tools
        tool = tools.available(agent).get(call.name)
        if tool is None or tool.read_only or not all(map(self._covers, ancestry(agent))):
            return
        action, owner = tools.describe(call.name, call.arguments, agent), _owner(agent)
        if action.kind == "think" or (action.command and _only_reads(action.command)):
            return
        policies = None if self._open_watch(owner.id) else agent.ctx.get(SandboxPolicy)
        policy = policies.for_call(call) if policies else None
        if policy is None or policy.mode != "read-only":
            await self._watch(owner, policy).before(call, action)

    @hookimpl
    def session_disposed(self, session: Session) -> None:
        if watch := self._watches.pop(session.id, None):
            watch.stop()

    def _covers(self, agent: Agent) -> bool:
        return bool(self.max_files) and agent.options.choices.get("checkpoints", True)

    def _open_watch(self, id: str) -> Watch | None:
        watch = self._watches.get(id)
        return watch if watch and watch.is_open else None

    def _watch(self, owner: Agent, policy: Policy | None) -> Watch:
        if owner.id not in self._watches:
            from dsh_plugins.sessions.checkpoints.watch import Watch

            workspace = self._workspace(owner.session.info.cwd, policy.secrets if policy else ())
            self._watches[owner.id] = Watch(self.ctx, owner.session, workspace)
        return self._watches[owner.id]

    def _owner_of(self, info: SessionInfo) -> SessionInfo:
        """Find the session whose journal has a session's changes, as `_owner` does for agents."""
        if info.origin == "subagent" and info.parent:
            with contextlib.suppress(SessionError):
                if (parent := self.sessions.find(info.parent)).cwd == info.cwd:
                    return self._owner_of(parent)
        return info

    def _workspace(self, cwd: str, secrets: Sequence[str] | None = None) -> Workspace:
        from dsh_plugins.sessions.checkpoints.workspace import Workspace

        if secrets is None:
            policies = self.ctx.get(SandboxPolicy)
            secrets = policies.secret_paths() if policies else ()
        return Workspace(cwd, self.ctx.launch, self, secrets)

    def _rewinder(
        self,
        session: Session,
        turn: int | None,
        undo: bool,
        force: Collection[str] | bool,
        keep: Collection[str],
    ) -> Rewinder:
        from dsh_plugins.sessions.checkpoints.rewind import Request, Rewinder

        if self._open_watch(session.id) and not session.in_turn:
            problem = "a subagent is still at work in the background. Stop it, then rewind."
            raise SessionError(problem, "SESSION_IN_USE")
        return Rewinder(
            session, self._workspace(session.info.cwd), Request(turn, undo, force, keep)
        )

    async def _command(self, agent: Agent, arguments: str) -> str:
        from dsh_plugins.sessions.checkpoints import command

        return await command.run(self, agent.session, command.parse(arguments))


def _only_reads(line: str) -> bool:
    """Say whether a shell line surely writes no file, so that a change meanwhile is the user's."""
    from dsh_plugins.kit.shell import plain_commands

    commands = plain_commands(line)
    return commands is not None and all(words[0] in _READING_PROGRAMS for words in commands)


def _has_large_index(folder: str) -> bool:
    from dsh_plugins.kit.git import find_repository

    with contextlib.suppress(OSError):
        if repository := find_repository(folder):
            return (repository.git_folder / "index").stat().st_size > _LARGE_INDEX_BYTES
    return False


def _owner(agent: Agent) -> Agent:
    """Find the agent to whose turn a call belongs: the parent's, if they share a workspace."""
    parent = agent.options.parent
    return _owner(parent) if parent and parent.session.info.cwd == agent.session.info.cwd else agent
