"""The `subprocess` service for this machine."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Literal, Unpack, cast

import trio

from dsh_hookspecs.execution import Fs, SandboxPolicy
from dsh_hookspecs.models import Credentials
from dsh_plugins.execution.watching import Inspection, watch_agents

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.execution import Command, Completed, Mode, Policy, Process, RunOptions
    from dsh_plugins.execution.job_guard import JobGuard
    from dsh_plugins.execution.protection.monitor import Monitor
    from dsh_plugins.execution.running_sandbox import Inodes, RunningSandbox
    from dsh_plugins.execution.sandbox import Sandbox
    from dsh_plugins.execution.scratch import Scratch
    from dsh_plugins.execution.views import View

inject = ("sandbox", "scratch")
provides = ("subprocess",)
MAX_IDLE_HELPERS = 8
_LARGE_INDEX_BYTES = 256 * 1024
_MODES = ("read-only", "workspace-write", "danger-full-access")


def apply(ctx: Context) -> None:
    def spawn(task: Callable[[], Awaitable[object]]) -> bool:
        return ctx.loaded and bool(ctx.spawn(task))

    def is_key(value: str) -> bool:
        credentials = ctx.get(Credentials)
        return bool(credentials and credentials.redact(value) != value)

    def search_ahead(agent: Agent) -> None:
        """In a large repository, look for secret files during a turn's first request."""
        with contextlib.suppress(OSError):
            is_large = os.stat(f"{agent.cwd}/.git/index").st_size > _LARGE_INDEX_BYTES
            if is_large and agent.status == "running" and (rules := agent.ctx.get(SandboxPolicy)):
                spawn(lambda: ctx.scratch.views.search(rules.for_agent(agent)))

    backend = cast("Sandbox", ctx.sandbox)  # it needs more than the public Protocol has
    service = LocalSubprocess(
        backend, ctx.scratch, ctx.launch.env, spawn, ctx.notice, is_key, lambda: ctx.require(Fs)
    )
    ctx.provide("subprocess", service)
    ctx.on_unload(service.close)
    ctx.on("subprocess/expected", service.prepare)
    ctx.on("agent/status", search_ahead)
    watch_agents(ctx, service)


class LocalSubprocess:
    """Runs commands on this machine. It needs no kernel, so it can also serve remotely."""

    def __init__(
        self,
        sandbox: Sandbox,
        scratch: Scratch,
        env: Mapping[str, str],
        spawn_task: Callable[[Callable[[], Awaitable[object]]], bool],
        notice: Callable[[str], None],
        is_key: Callable[[str], bool],
        fs: Callable[[], Fs],
    ) -> None:
        self._backend, self._scratch, self._env = sandbox, scratch, env
        self._spawn_task, self._notice, self._is_key = spawn_task, notice, is_key
        self._fs = fs
        scratch.may_mount = "bubblewrap" in sandbox.backends
        self._has_started = False
        self._told: set[str] = set()
        self._running: list[RunningSandbox] = []
        self._monitor: Monitor | None = None
        self._job_guards: dict[RunningSandbox, JobGuard] = {}
        self._untold: list[str] = []
        """The notices for the model that no command's result has carried."""
        self._starts_early = True
        self._starting = trio.Lock()

    def program(self, name: Literal["python", "rg"]) -> str:
        return sys.executable if name == "python" else own_ripgrep() or name

    async def run(
        self, command: Command, policy: Policy, **options: Unpack[RunOptions]
    ) -> Completed:
        from dsh_plugins.kit.processes import collect

        return await collect(self, self._fs(), command, policy, **options)

    @contextlib.asynccontextmanager
    async def spawn(self, command: Command, policy: Policy) -> AsyncIterator[Process]:
        from dsh_plugins.execution.local_process import LocalProcess

        for other in [each for each in self._running if each.helper.busy and each.view.writable]:
            await other.helper.report_sleep()
        sandbox = await self._sandbox_for(policy, " ".join(command.argv))
        sandbox.policy = policy
        if sandbox.view.writable:
            self._untold += self._monitor_for(policy).arm(sandbox)
        if sandbox.view.masks and sandbox.helper.confinement.is_offline_for_secrets:
            self._go_offline(sandbox)
        process = LocalProcess(sandbox.helper)
        sandbox.processes.add(process)
        try:
            await process.start(command, {**sandbox.env, "PWD": command.cwd, **command.env})
            if command.is_job and sandbox.can_have_jobs:  # it may start after its call has ended
                self._spawn_task(lambda: self._look_after_jobs(sandbox))
            elif not (command.stdin or command.terminal):
                sandbox.started_in_call.add(process)
            if sandbox.view.masks and not sandbox.helper.confinement.has_private_tmp:
                process.mask(self._scratch.views.secret_files.values)
            try:
                yield process
            finally:
                await process.stop()
        finally:
            sandbox.processes.remove(process)
            sandbox.started_in_call.discard(process)
            process.stdin.close()
            for stream in process.streams:
                if not (stream.open and self._spawn_task(stream.discard)):
                    stream.close()

    def prepare(self, policy: Policy) -> None:
        async def start_helper() -> None:
            with contextlib.suppress(Exception):  # the command will fail likewise, and say why
                await self._sandbox_for(policy)

        if self._starts_early:
            self._spawn_task(start_helper)

    async def rest(self) -> None:
        """Stop the helpers in which nothing runs, to free their memory until the next command."""
        self._starts_early = False
        async with self._starting:
            await self._retire([sandbox for sandbox in self._running if not sandbox.busy])

    def has_run(self) -> bool:
        return self._has_started

    async def inspect(self, kind: Inspection) -> Sequence[str]:
        if self._monitor and kind == "accept":
            self._monitor.settle(accept=True)
        for sandbox in [each for each in self._running if each.can_have_jobs]:
            sandbox.started_in_call.clear()
            if sandbox.helper.busy or sandbox.helper.report is not None:
                await self._look_after_jobs(sandbox)
        if kind == "quick":
            self._notice_staged_masks()
        if self._monitor and kind == "full":
            self._untold += self._monitor.settle()
        if kind != "quick":  # the user may add a secret file before the next turn
            self._scratch.views.look_again()
        notices, self._untold = self._untold, []
        return notices

    async def explain(self, output: str, cwd: str, policy: Policy) -> Sequence[str]:
        from dsh_plugins.execution.refusals import GUARDED, refusals

        sandbox = next((each for each in reversed(self._running) if each.policy == policy), None)
        if sandbox is None or policy.mode == "danger-full-access":
            return ()
        notes = refusals(output, cwd, sandbox, self._scratch.views.rules(policy))
        if GUARDED in notes:
            self._scratch.views.release_inner_repositories(policy)
        for note in notes:
            if text := note.for_user:
                self._tell_once(note.kind, text)
        return [note.for_model for note in notes]

    async def narrow(self, session: str, mode: Mode) -> None:
        async with self._starting:  # one that is starting is too wide as well
            own = (each for each in self._running if each.policy.session == session)
            wider = [each for each in own if _MODES.index(each.policy.mode) > _MODES.index(mode)]
            if any(sandbox.busy for sandbox in wider):
                self._notice(f"stopped the jobs and shells that had more rights than {mode}.")
            for process in (process for sandbox in wider for process in sandbox.processes):
                process.notices = [*process.notices, f"stopped, since the user has chosen {mode}"]
            await self._retire(wider)

    def close(self) -> None:
        if self._monitor:
            self._monitor.close()

    async def _look_after_jobs(self, sandbox: RunningSandbox) -> None:
        guard = self._job_guard(sandbox)
        sandbox.helper.changes.notify()  # the guard may be waiting for the call to end
        await guard.look()
        self._spawn_task(guard.poll)
        await sandbox.helper.report_sleep()
        self._review(sandbox)

    def _notice_staged_masks(self) -> None:
        masks = {path: copy for each in self._running for path, copy in each.view.masks.items()}
        for path in self._scratch.views.secret_files.newly_staged(masks):
            text = (
                f"git has taken {path} with masks in place of its secrets, so a checkout could"
                " overwrite the real ones. Take it out of the index and of any new commit, and"
                " have git ignore it."
            )
            self._notice(text)
            self._untold.append(text)

    def _job_guard(self, sandbox: RunningSandbox) -> JobGuard:
        from dsh_plugins.execution.job_guard import JobGuard

        if sandbox not in self._job_guards:
            review, announce = partial(self._review, sandbox), partial(self._announce, sandbox)
            self._job_guards[sandbox] = JobGuard(sandbox, self._scratch.views, review, announce)
        return self._job_guards[sandbox]

    def _review(self, sandbox: RunningSandbox) -> None:
        if self._monitor:
            self._tell_model(sandbox, self._monitor.check(sandbox))

    def _announce(self, sandbox: RunningSandbox, text: str) -> None:
        self._notice(text)
        self._tell_model(sandbox, [text])

    def _tell_model(self, sandbox: RunningSandbox, notices: list[str]) -> None:
        """Add notices to the results of its commands, or else to that of the next call."""
        for process in sandbox.processes:
            process.notices = [*process.notices, *notices]
        if not sandbox.started_in_call:
            self._untold += notices

    async def _sandbox_for(self, policy: Policy, command: str = "") -> RunningSandbox:
        from dsh_plugins.execution.running_sandbox import inodes_of

        def ready() -> RunningSandbox | None:
            sandboxes = (sandbox for sandbox in self._running if sandbox.serves(policy))
            return next((each for each in sandboxes if each.is_current(view, inodes)), None)

        view = await self._scratch.views.of(policy, command)
        inodes = inodes_of(view)
        if sandbox := ready():
            return sandbox
        async with self._starting:
            return ready() or await self._start(policy, view, inodes)

    async def _start(self, policy: Policy, view: View, inodes: Inodes) -> RunningSandbox:
        from dsh_plugins.execution.running_sandbox import RunningSandbox

        @cache
        def environment() -> dict[str, str]:
            from dsh_plugins.execution.environment import command_environment

            temp = self._scratch.folder("tmp", policy.compartment)
            return command_environment(self._env, policy, view, temp, self._is_key)

        def get_ready() -> None:
            environment()
            if view.writable:
                self._monitor_for(policy)

        idle = [sandbox for sandbox in self._running if not sandbox.busy]
        surplus = idle[:-MAX_IDLE_HELPERS]
        await self._retire([each for each in idle if each.serves(policy) or each in surplus])
        is_contested = self._is_contested()
        helper = await self._backend.start(policy, view, get_ready)
        if is_contested or self._is_contested():
            from dsh_plugins.execution.backends.mount_table import verify_mounts

            await verify_mounts(helper)
        sandbox = RunningSandbox(helper, policy, view, inodes, environment())
        if not self._spawn_task(lambda: self._listen(sandbox)):
            await helper.aclose()
            raise trio.ClosedResourceError("no more commands are started")
        self._running.append(sandbox)
        if policy.mode != "danger-full-access":
            self._after_confined_start(sandbox)
        return sandbox

    def _after_confined_start(self, sandbox: RunningSandbox) -> None:
        from dsh_plugins.execution.home.stand_in import is_time_to_tidy, tidy

        async def tidy_homes() -> None:
            max_bytes = self._backend.config.max_home_mb << 20
            await trio.to_thread.run_sync(tidy, state, max_bytes, trio.from_thread.check_cancelled)

        views, self._has_started = self._scratch.views, True
        views.can_mount = sandbox.helper.confinement.has_private_tmp
        if sandbox.policy.state and is_time_to_tidy(state := views.state(sandbox.policy)):
            self._spawn_task(tidy_homes)
        for text in sandbox.shortfalls():
            self._tell_once(text, text)

    def _go_offline(self, sandbox: RunningSandbox) -> None:
        views = self._scratch.views
        views.exposed.add(views.rules(sandbox.policy).project)
        self._tell_once(
            "offline",
            f"commands are offline, since the secrets in {next(iter(sandbox.view.masks))} cannot be"
            " masked here. Install bubblewrap, or allow them both with --reveal-secrets.",
        )

    def _tell_once(self, kind: str, text: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            self._notice(text)

    def _is_contested(self) -> bool:
        """Say whether a running command could move what a new sandbox is about to mount."""
        return any(sandbox.busy and sandbox.view.writable for sandbox in self._running)

    def _monitor_for(self, policy: Policy) -> Monitor:
        if self._monitor is None:
            from dsh_plugins.execution.protection.monitor import Monitor

            state = policy.state and self._scratch.views.state(policy)
            self._monitor = Monitor(self._scratch.output, state, self._notice)
        return self._monitor

    async def _listen(self, sandbox: RunningSandbox) -> None:
        def on_pause() -> None:
            self._spawn_task(self._job_guard(sandbox).look)

        with contextlib.closing(sandbox):
            review, announce = partial(self._review, sandbox), partial(self._announce, sandbox)
            await sandbox.helper.listen(review, announce, on_pause)
        self._job_guards.pop(sandbox, None)

    async def _retire(self, sandboxes: Sequence[RunningSandbox]) -> None:
        self._running = [sandbox for sandbox in self._running if sandbox not in sandboxes]
        for sandbox in sandboxes:
            await sandbox.helper.aclose()


def own_ripgrep() -> str | None:
    """Find the ripgrep that was installed with the harness."""
    import shutil
    import sysconfig

    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes]
    return shutil.which("rg", path=os.pathsep.join(folders))
