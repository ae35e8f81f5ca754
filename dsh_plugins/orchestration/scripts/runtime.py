"""Starts a script in the sandbox, enforces its limits, and makes the calls that it asks for."""

from __future__ import annotations

import math
import signal
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trio

from dsh_core.tasks import Signal, open_nursery
from dsh_hookspecs import Json
from dsh_hookspecs.execution import Command, Policy, Process
from dsh_plugins.kit import ToolCall, ToolError, ToolResult, json, processes
from dsh_plugins.kit.jsonrpc import Lines, Method, Peer
from dsh_plugins.kit.progress import keep_output_so_far
from dsh_plugins.orchestration.inner_calls import dispatch
from dsh_plugins.orchestration.interrupted_work import finished_work

if TYPE_CHECKING:
    from dsh_plugins.orchestration.scripts.workflow import Workflow

_WORKER = Path(__file__).with_name("worker.py").read_text(encoding="utf-8")
_MAX_CALL_BYTES = 16 * 1024 * 1024
_MAX_IMAGES = 20
_LINES_PER_CALL = 2
"""One line makes a call, and another may cancel it."""


class Script:
    """One run of an untrusted script. All limits but those on CPU and memory are enforced here."""

    def __init__(self, settings: Workflow, call: ToolCall) -> None:
        self._settings, self._call = settings, call
        self._extras = ToolResult("")
        """What its calls' results hold for the model or the loop, beside their text."""
        self._counts = Counter[str]()
        self._bytes_sent = self._lines_sent = 0
        self._stopper = trio.CancelScope()
        self._stopped_for = f"it ran for {settings.max_seconds:g} s, not counting its calls"
        self._seconds_left: float = settings.max_seconds
        self._open_calls: dict[int, trio.CancelScope] = {}
        self._running: list[bool] = []
        """For each call under way, whether it may overlap with others."""
        self._queue = trio.Lock()
        self._changes = Signal()

    async def run(self, code: str, args: Any, *, may_write: bool) -> ToolResult:
        settings, agent = self._settings, self._call.agent
        python = settings.subprocess.program("python")
        argv = [python, "-I", "-u", "-X", "utf8", "-c", _WORKER]
        command = Command(argv, agent.cwd, {"DSH_SESSION_ID": agent.id}, stdin=True)
        job = {
            "code": code,
            "args": args,
            "cpuSeconds": settings.max_cpu_seconds,
            "memoryBytes": settings.max_memory_mb << 20,
            "maxCallBytes": _MAX_CALL_BYTES,
        }
        async with (
            processes.Capture(settings.fs, settings.max_output_bytes, "script") as output,
            settings.subprocess.spawn(command, self._policy(may_write)) as process,
            open_nursery() as reading,
        ):
            reading.start_soon(self._keep, process, output)
            try:
                status = await self._serve(process, job)
            except trio.Cancelled:
                done = finished_work(agent, self._call.id)
                await keep_output_so_far(self._call, done + output.text())
                raise
            await process.signal(signal.SIGKILL)  # and with it the programs that it has started
            # One that has left its group may hold the pipe for ever.
            reading.cancel_scope.deadline = trio.current_time() + processes.GRACE_SECONDS
        lines = [output.text().rstrip("\n"), *(f"[sandbox: {n}]" for n in process.notices)]
        text = "\n".join(filter(None, lines))
        if status == 0:
            return self._extras._replace(text=text)
        problem, error = self._failure(status)
        return self._extras._replace(text=f"Error: {problem}.\n{text}".strip(), error=error)

    def _policy(self, may_write: bool) -> Policy:
        policy = self._settings.sandbox_policy.for_call(self._call)
        # An agent that is denied a shell must not get one this way.
        # Full access may mean that no sandbox works here, so a workflow keeps it.
        has_shell = "bash" in self._call.agent.ctx.tools.available(self._call.agent)
        if not (has_shell and (may_write or policy.mode == "danger-full-access")):
            return policy._replace(mode="read-only")
        return policy

    def _failure(self, status: int | None) -> tuple[str, str]:
        if status is None:
            return f"the script was stopped: {self._stopped_for}", "SCRIPT_LIMIT"
        if status == -signal.SIGXCPU:
            seconds = self._settings.max_cpu_seconds
            return f"the script was stopped: it used {seconds} s of CPU time", "SCRIPT_LIMIT"
        how = f"was killed by signal {-status}" if status < 0 else "failed"
        return f"the script {how}", "SCRIPT_FAILED"

    async def _serve(self, process: Process, job: Json) -> int | None:
        """Answer the script's calls. Return its exit status, or None if it was stopped."""
        methods: dict[str, Method] = {"call": self._answer, "cancel": self._cancel}
        framing = Lines(_MAX_CALL_BYTES)
        peer = Peer(partial(self._receive, process), process.send, methods, framing=framing)
        peer.notify("run", job)
        status = None
        self._start_clock()
        with self._stopper:
            async with open_nursery() as nursery:
                nursery.start_soon(peer.serve)
                status = await process.wait()
                nursery.cancel_scope.cancel()
        return status

    async def _receive(self, process: Process) -> bytes:
        """Read from the script within limits, since what it sends takes the harness's memory."""
        settings, chunk = self._settings, await process.stdout.receive_some()
        self._bytes_sent += len(chunk)
        self._lines_sent += chunk.count(b"\n")
        if self._bytes_sent > settings.max_memory_mb << 20:
            self._stop(f"its calls took more than {settings.max_memory_mb} MB")
        elif self._lines_sent > _LINES_PER_CALL * (settings.max_calls + 1):
            self._stop(f"it made more than {settings.max_calls:,} calls")
        await trio.lowlevel.checkpoint_if_cancelled()
        return chunk

    async def _keep(self, process: Process, output: processes.Capture) -> None:
        while chunk := await process.stderr.receive_some():
            await output.add(chunk)
            if output.size > processes.MAX_SAVED_BYTES:
                self._stop(f"it printed over {processes.MAX_SAVED_BYTES >> 20} MiB")

    async def _answer(self, params: Json) -> Any:
        name, arguments = str(params["name"]), json.well_formed(dict(params["arguments"]))
        if name in ("run_code", self._call.name):
            raise ToolError("a script cannot start another.", "UNKNOWN_TOOL")
        if (number := int(params["number"])) in self._open_calls:
            raise ToolError("that call is open already.", "INVALID_ARGS")
        self._count(name)
        await trio.lowlevel.checkpoint_if_cancelled()  # the call that passes a limit is not made
        if not self._open_calls:
            self._stop_clock()
        result = ToolResult.failure("the script cancelled this call.", "CANCELLED")
        try:
            with self._open_calls.setdefault(number, trio.CancelScope()):
                result = await self._in_turn(name, arguments)
        finally:
            del self._open_calls[number]
            if not self._open_calls:
                self._start_clock()
        self._extras = self._extras._replace(
            images=(*self._extras.images, *result.images)[-_MAX_IMAGES:],
            contexts=(*self._extras.contexts, *result.contexts),
            concludes_turn=self._extras.concludes_turn or result.concludes_turn,
        )
        if result.error:
            raise ToolError(result.text.removeprefix("Error: "), result.error)
        return result.text if result.value is None else result.value

    def _cancel(self, params: Json) -> None:
        if scope := self._open_calls.get(params["number"]):
            scope.cancel()

    async def _in_turn(self, name: str, arguments: Json) -> ToolResult:
        """Make a call when its turn comes. Only calls of `concurrent` tools overlap."""
        agent, running = self._call.agent, self._running
        overlaps = getattr(agent.ctx.tools.available(agent).get(name), "concurrent", False)
        room = self._settings.max_parallel_calls if overlaps else 1
        if running or self._queue.locked():
            async with self._queue:
                await self._changes.until(lambda: len(running) < room and all(running))
        running.append(overlaps)
        try:
            return await dispatch(agent, self._call.id, name, arguments)
        finally:
            running.remove(overlaps)
            self._changes.notify()

    def _count(self, name: str) -> None:
        self._counts[name] += 1
        if self._counts["subagent"] + self._counts["subagent_fork"] > self._settings.max_agents:
            self._stop(f"it asked for more than {self._settings.max_agents:,} agents")
        elif self._counts.total() > self._settings.max_calls:
            self._stop(f"it made more than {self._settings.max_calls:,} calls")

    def _stop(self, reason: str) -> None:
        self._stopped_for = reason
        self._stopper.cancel()

    def _start_clock(self) -> None:
        self._stopper.deadline = trio.current_time() + self._seconds_left

    def _stop_clock(self) -> None:
        """Pause the time limit during calls, since each tool has limits of its own."""
        self._seconds_left = self._stopper.deadline - trio.current_time()
        self._stopper.deadline = math.inf
