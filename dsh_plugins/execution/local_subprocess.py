"""The `subprocess` service for this machine."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Unpack, cast

import trio

from dsh_hookspecs.execution import Fs
from dsh_hookspecs.models import Credentials
from dsh_plugins.execution.watching import Inspection, watch_agents

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_hookspecs.execution import Command, Completed, Mode, Policy, Process, RunOptions
    from dsh_plugins.execution.access import Level
    from dsh_plugins.execution.denied_paths import DeniedPaths
    from dsh_plugins.execution.job_guard import JobGuard
    from dsh_plugins.execution.protection.monitor import Monitor
    from dsh_plugins.execution.running_sandbox import Inodes, RunningSandbox
    from dsh_plugins.execution.sandbox import Sandbox
    from dsh_plugins.execution.scratch import Scratch
    from dsh_plugins.execution.views import View

inject = ("sandbox", "scratch")
provides = ("subprocess",)
MAX_IDLE_HELPERS = 8
_MODES = ("read-only", "workspace-write", "danger-full-access")


def apply(ctx: Context) -> None:
    def spawn(task: Callable[[], Awaitable[None]]) -> bool:
        return ctx.loaded and bool(ctx.spawn(task))

    def is_key(value: str) -> bool:
        credentials = ctx.get(Credentials)
        return bool(credentials and credentials.redact(value) != value)

    backend = cast("Sandbox", ctx.sandbox)  # it needs more than the public Protocol has
    service = LocalSubprocess(
        backend, ctx.scratch, ctx.launch.env, spawn, ctx.notice, is_key, lambda: ctx.require(Fs)
    )
    ctx.provide("subprocess", service)
    ctx.on_unload(service.close)
    ctx.on("subprocess/expected", service.prepare)
    watch_agents(ctx, service)


class LocalSubprocess:
    """Runs commands on this machine. It needs no kernel, so it can also serve remotely."""

    def __init__(
        self,
        sandbox: Sandbox,
        scratch: Scratch,
        env: Mapping[str, str],
        spawn_task: Callable[[Callable[[], Awaitable[None]]], bool],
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
        self._denials: dict[Policy, DeniedPaths] = {}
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
            if not (command.stdin or command.terminal):
                sandbox.started_in_call = [*sandbox.foreground, process]
            if sandbox.view.masks and not sandbox.helper.confinement.has_private_tmp:
                process.mask(self._scratch.views.secret_files.values)
            try:
                yield process
            finally:
                await process.stop()
        finally:
            sandbox.processes.remove(process)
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
        if kind != "quick":  # the user may add a secret file before the next turn
            self._scratch.views.look_again()
        if self._monitor and kind == "accept":
            self._monitor.settle(accept=True)
        for sandbox in [each for each in self._running if each.can_have_jobs]:
            sandbox.started_in_call = []
            if sandbox.helper.busy or sandbox.helper.report is not None:
                await self._look_after_jobs(sandbox)
        if self._monitor and kind == "full":
            self._untold += self._monitor.settle()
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
            own = [sandbox for sandbox in self._running if sandbox.policy.session == session]
            wider = [
                sandbox for sandbox in own if _MODES.index(sandbox.policy.mode) > _MODES.index(mode)
            ]
            if any(sandbox.busy for sandbox in wider):
                self._notice(f"stopped the jobs and shells that had more rights than {mode}.")
            for sandbox in wider:
                sandbox.tell([f"stopped, since the user has chosen {mode}"])
            await self._retire(wider)

    def close(self) -> None:
        if self._monitor:
            self._monitor.close()

    async def _look_after_jobs(self, sandbox: RunningSandbox) -> None:
        guard = self._job_guard(sandbox)
        sandbox.helper.changes.notify()  # the guard may be waiting for the call to end
        await guard.look()
        if not guard.is_polling:
            self._spawn_task(guard.poll)
        await sandbox.helper.report_sleep()
        self._untold += self._check(sandbox)

    def _job_guard(self, sandbox: RunningSandbox) -> JobGuard:
        from dsh_plugins.execution.job_guard import JobGuard

        def review() -> None:
            self._untold += self._check(sandbox)

        def tell(text: str) -> None:
            self._notice(text)
            self._untold.append(text)
            sandbox.tell([text])

        if sandbox not in self._job_guards:
            self._job_guards[sandbox] = JobGuard(sandbox, self._scratch.views, review, tell)
        return self._job_guards[sandbox]

    def _check(self, sandbox: RunningSandbox) -> list[str]:
        return self._monitor.check(sandbox) if self._monitor else []

    async def _sandbox_for(self, policy: Policy, command: str = "") -> RunningSandbox:
        from dsh_plugins.execution.access import Access
        from dsh_plugins.execution.running_sandbox import inodes_of

        def ready() -> RunningSandbox | None:
            sandboxes = (sandbox for sandbox in self._running if sandbox.serves(policy))
            return next((each for each in sandboxes if each.is_current(view, inodes)), None)

        view = await self._scratch.views.of(policy, command)
        denied = await self._denied_paths(policy, view)
        inodes = [*inodes_of(view), *inodes_of(view._replace(access=Access(denied)))]
        if sandbox := ready():
            return sandbox
        async with self._starting:
            return ready() or await self._start(policy, view, inodes, denied)

    async def _denied_paths(self, policy: Policy, view: View) -> Mapping[str, Level]:
        if not (view.searches and (policy.denied_reads or policy.denied_edits)):
            return {}
        if policy not in self._denials:
            from dsh_plugins.execution.denied_paths import DeniedPaths

            rules, trees = self._scratch.views.rules(policy), [s.root for s in view.searches]
            self._denials[policy] = DeniedPaths(policy, rules.workspace, rules.home, trees)
        return await self._denials[policy].find()

    async def _start(
        self, policy: Policy, view: View, inodes: Inodes, denied: Mapping[str, Level]
    ) -> RunningSandbox:
        from dsh_plugins.execution.running_sandbox import RunningSandbox

        @functools.cache
        def environment() -> dict[str, str]:
            from dsh_plugins.execution.environment import command_environment

            temp = self._scratch.temp_of(policy.compartment)
            return command_environment(self._env, policy, view, temp, self._is_key)

        def get_ready() -> None:
            environment()
            if view.writable:
                self._monitor_for(policy)

        idle = [sandbox for sandbox in self._running if not sandbox.busy]
        surplus = idle[:-MAX_IDLE_HELPERS]
        await self._retire(
            [sandbox for sandbox in idle if sandbox.serves(policy) or sandbox in surplus]
        )
        is_contested = self._is_contested()
        helper = await self._backend.start(policy, view, get_ready, denied)
        if denied:
            from dsh_plugins.execution.denied_paths import shortfall

            if text := shortfall(denied, helper.confinement.carves_out):
                self._tell_once("denied", text)
        if is_contested or self._is_contested():
            from dsh_plugins.execution.mount_table import verify_mounts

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
        if not all(search.is_complete for search in sandbox.searches):
            problem = (
                "repositories and secret files beyond the first 100,000 folders are unguarded."
            )
            self._tell_once("search", problem)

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
        return any(sandbox.busy and sandbox.view.writable for sandbox in self._running)

    def _monitor_for(self, policy: Policy) -> Monitor:
        if self._monitor is None:
            from dsh_plugins.execution.protection.monitor import Monitor

            state = policy.state and self._scratch.views.state(policy)
            self._monitor = Monitor(self._scratch.output, state, self._notice)
        return self._monitor

    async def _listen(self, sandbox: RunningSandbox) -> None:
        def on_rest() -> None:
            sandbox.tell(self._check(sandbox))

        def on_limit(text: str) -> None:
            self._notice(text)
            sandbox.tell([text])

        def on_pause() -> None:
            self._spawn_task(self._job_guard(sandbox).look)

        with contextlib.closing(sandbox):
            await sandbox.helper.listen(on_rest, on_limit, on_pause)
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
