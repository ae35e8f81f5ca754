"""What `bash` and `pwsh` share: a new shell for each command, in the foreground or as a job."""

import math
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from dsh_hookspecs.execution import Command, Completed, Fs, Policy, SandboxPolicy, Subprocess
from dsh_hookspecs.jobs import Jobs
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
from dsh_plugins.kit.progress import live_output

if TYPE_CHECKING:
    from dsh_hookspecs.jobs import Job
    from dsh_plugins.tools.job_board import Work

ShellResult = Annotated[ToolResult, "{stdout, stderr, exitCode, timedOut}"]
_QUIET = {"NO_COLOR": "1", "TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "DSH_SHELL": "1"}
_REFUSALS = ("read-only file system", "permission denied", "resource busy")
_MAX_ARGUMENT_BYTES = 128_000


@plugin
class Shell:
    ctx: Context = inject()
    fs: Fs = inject()
    subprocess: Subprocess = inject()
    sandbox_policy: SandboxPolicy = inject()
    timeout_ms: int = 120_000
    max_timeout_ms: int = 600_000
    max_output_bytes: int = 30_000
    """Of standard output; half as much of standard error is kept besides."""

    async def run(
        self,
        call: ToolCall,
        argv: Sequence[str],
        workdir: str,
        timeout_ms: float | None,
        in_background: bool,
    ) -> ToolResult:
        require_command(call.arguments["command"])
        if len(argv[-1].encode()) > _MAX_ARGUMENT_BYTES:
            raise ToolError("the command is over 128 kB. Write it to a file.", "INVALID_ARGS")
        policy = self.sandbox_policy.for_call(call)
        cwd = await self.fs.resolve(workdir, call.agent.cwd) if workdir else call.agent.cwd
        command = Command(argv, cwd, environment(call))
        if in_background:
            return self._start_job(call, command, policy)
        seconds = min(timeout_ms or self.timeout_ms, self.max_timeout_ms) / 1000
        async with live_output(call) as show:
            done = await processes.collect(
                self.subprocess,
                self.fs,
                command,
                policy,
                timeout=seconds,
                max_bytes=self.max_output_bytes,
                on_output=show,
            )
        advice = "call again with sandbox_permissions and a justification"
        return report(done, seconds, policy, advice)

    def _start_job(self, call: ToolCall, command: Command, policy: Policy) -> ToolResult:
        async def work(job: "Job") -> str:
            exit = await processes.run(
                self.subprocess, command, policy, job.write, job.write, math.inf
            )
            return "; ".join(_notes(exit, math.inf)) or "exit code: 0"

        label = call.arguments.get("description") or call.arguments["command"]
        return start_job(self.ctx, call.agent, call.name, label, work)


def start_job(ctx: Context, agent: Agent, kind: str, label: str, work: "Work") -> ToolResult:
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


def report(exit: Completed, seconds: float, policy: Policy, advice: str) -> ToolResult:
    """Word a command's outcome for the model. `advice` says what to do if the sandbox refused."""
    stdout, stderr, notes = exit.stdout, exit.stderr, _notes(exit, seconds)
    if exit.code and policy.mode != "danger-full-access":
        output = (stdout + stderr).lower()
        if any(refusal in output for refusal in _REFUSALS):
            hint = f"Put temporary files in $TMPDIR; for anything else, {advice}"
            notes.insert(0, f"sandbox: {policy.mode} may have refused this. {hint}")
    parts = [stdout, stderr and f"[stderr]\n{stderr}", *(f"[{note}]" for note in notes)]
    meta = {"exitCode": exit.code, "timedOut": exit.timed_out}
    text = "\n".join(part.removesuffix("\n") for part in parts if part)
    return ToolResult(text, {"stdout": stdout, "stderr": stderr, **meta}, meta=meta)


def _notes(exit: Completed, seconds: float) -> list[str]:
    notes = [f"sandbox: {notice}" for notice in exit.notices]
    if exit.timed_out:
        notes.append(f"timed out after {seconds:g} s")
    elif exit.code < 0:
        notes.append(f"killed by signal {-exit.code}: {signal.strsignal(-exit.code)}")
    elif exit.code:
        notes.append(f"exit code: {exit.code}")
    return notes
