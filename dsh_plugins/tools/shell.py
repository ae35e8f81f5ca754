"""What `bash` and `pwsh` share: a new shell for each command, in the foreground or as a job."""

import math
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.execution import Command, Completed, Fs, Policy, SandboxPolicy, Subprocess
from dsh_hookspecs.jobs import Job, Jobs
from dsh_plugins.kit import (
    Agent,
    Context,
    ToolCall,
    ToolError,
    ToolResult,
    inject,
    plugin,
    processes,
)
from dsh_plugins.kit.calls import guess_action
from dsh_plugins.kit.function_tools import SignatureTool
from dsh_plugins.tools import WiderAccess, other_forms

ShellResult = Annotated[ToolResult, "{stdout, stderr, exitCode, timedOut}"]
_QUIET = {"NO_COLOR": "1", "TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "DSH_SHELL": "1"}
_MAX_ARGUMENT_BYTES = 128_000


@plugin
class Shell:
    ctx: Context = inject()
    fs: Fs = inject()
    subprocess: Subprocess = inject()
    sandbox_policy: SandboxPolicy = inject()
    timeout_ms: PositiveInt = 120_000
    max_timeout_ms: PositiveInt = 600_000
    max_output_bytes: PositiveInt = 30_000
    """How much output the model gets. The middle of longer output is left out."""

    def argv(self, command: str, policy: Policy) -> list[str]:
        """Return the command line that makes this shell run `command`."""
        raise NotImplementedError

    async def run(
        self,
        call: ToolCall,
        command: str,
        description: str = "",
        timeout_ms: Annotated[float | None, {"minimum": 0}] = None,
        workdir: str = "",
        run_in_background: bool = False,
        sandbox_permissions: WiderAccess = None,
        sandbox_path: str = "",
        justification: str = "",
    ) -> ShellResult:
        require_command(command)
        if len(command.encode()) > _MAX_ARGUMENT_BYTES:
            raise ToolError("the command is over 128 kB. Write it to a file.", "INVALID_ARGS")
        policy = self.sandbox_policy.for_call(call)
        cwd = await self.fs.resolve(workdir, call.agent.cwd) if workdir else call.agent.cwd
        # Only one pipe keeps the two streams in order. A script gets them apart, and unchanged.
        merged = run_in_background or call.agent.session.has_call(call.id)
        argv, env = self.argv(command, policy), environment(call)
        line = Command(argv, cwd, env, is_job=run_in_background, merges_output=merged)
        if run_in_background:
            work = partial(self._run_as_job, line, policy)
            return start_job(self.ctx, call.agent, call.name, description or command, work)
        seconds = min(timeout_ms or self.timeout_ms, self.max_timeout_ms) / 1000
        from dsh_plugins.tools.shell_output import shell_output

        async with shell_output(call, self.fs, self.max_output_bytes) as collected:
            done: Completed | str
            if not merged:
                done = await self._run_with_streams_apart(line, policy, seconds, collected.add)
            elif self.ctx.get(Jobs) and call.agent.ctx.has_listeners("tools_background"):
                from dsh_plugins.tools.movable_command import MovableCommand

                movable = MovableCommand(self.ctx, call, description or command, collected.add)
                done = await movable.run(line, policy, seconds, _job_outcome)
            else:
                sinks = collected.add, collected.add
                done = await processes.run(self.subprocess, line, policy, *sinks, seconds)
            output = await collected.text()
        if isinstance(done, str):
            note = f"[The user moved this command to the background. It goes on as job {done}.]"
            text = f"{output.rstrip()}\n{note}".lstrip("\n")
            return ToolResult(text, {"jobId": done}, meta={"jobId": done})
        on_timeout = "If it needs longer or never ends, use run_in_background"
        if seconds * 1000 < self.max_timeout_ms:
            on_timeout += f", or a timeout_ms of up to {self.max_timeout_ms}"
        return report(done._replace(stdout=output) if merged else done, output, seconds, on_timeout)

    async def _run_with_streams_apart(
        self, command: Command, policy: Policy, seconds: float, both: processes.Sink
    ) -> Completed:
        async def add(stream: processes.Capture, chunk: bytes) -> None:
            await both(chunk)
            await stream.add(chunk)

        async with (
            processes.Capture(self.fs, self.max_output_bytes, "stdout") as stdout,
            processes.Capture(self.fs, self.max_output_bytes // 2, "stderr") as stderr,
        ):
            sinks = partial(add, stdout), partial(add, stderr)
            done = await processes.run(self.subprocess, command, policy, *sinks, seconds)
        return done._replace(stdout=stdout.text(), stderr=stderr.text())

    async def _run_as_job(self, command: Command, policy: Policy, job: Job) -> str:
        exit = await processes.run(self.subprocess, command, policy, job.write, job.write, math.inf)
        return _job_outcome(exit)


def shell_tool(name: str, title: str, language: str) -> SignatureTool:
    """Make the tool of a subclass of `Shell`."""
    description = (
        f"Run a command in a new {title}, with no input. Long output is cut, and saved to a file."
        " Set sandbox_permissions only after the sandbox refused: it asks the user."
    )
    describe = partial(guess_action, kind="execute", language=language)
    return SignatureTool(
        Shell.run,
        name=name,
        description=description,
        sandboxed=True,
        describe=describe,
        normalize=other_forms.shell,
    )


def start_job(
    ctx: Context, agent: Agent, kind: str, label: str, work: Callable[[Job], Awaitable[str | None]]
) -> ToolResult:
    if (jobs := ctx.get(Jobs)) is None:
        raise ToolError("background jobs are turned off here.", "JOBS_UNAVAILABLE")
    id = jobs.start(agent, kind, label, work).id
    return ToolResult(f"Started job {id}.", {"jobId": id}, meta={"jobId": id})


def require_command(command: str) -> None:
    if not command.strip():
        raise ToolError("the command is empty.", "INVALID_ARGS")
    if "\0" in command:
        raise ToolError("a command cannot hold a NUL character.", "INVALID_ARGS")


def environment(call: ToolCall) -> dict[str, str]:
    return {**_QUIET, "DSH_SESSION_ID": call.agent.id}


def report(exit: Completed, output: str, seconds: float, on_timeout: str) -> ToolResult:
    """Describe a command's outcome for the model, with advice if it timed out."""
    notes = _notes(exit, seconds)
    if exit.timed_out:
        notes[-1] += f". {on_timeout}"
    parts = [output, *(f"[{note}]" for note in notes)]
    meta = {"exitCode": exit.code, "timedOut": exit.timed_out}
    text = "\n".join(part.removesuffix("\n") for part in parts if part)
    return ToolResult(text, {"stdout": exit.stdout, "stderr": exit.stderr, **meta}, meta=meta)


def _job_outcome(exit: Completed) -> str:
    return "; ".join(_notes(exit, math.inf)) or "exit code: 0"


def _notes(exit: Completed, seconds: float) -> list[str]:
    notes = [f"sandbox: {notice}" for notice in exit.notices]
    if exit.timed_out:
        notes.append(f"timed out after {seconds:g} s")
    elif exit.code < 0:
        notes.append(f"killed by signal {-exit.code}: {signal.strsignal(-exit.code)}")
    elif exit.code:
        notes.append(f"exit code: {exit.code}")
    return notes
