"""Runs a command so that the user can turn it into a background job while its call waits."""

import math
from collections.abc import Callable

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs.execution import Command, Completed, Policy, Process, Subprocess
from dsh_hookspecs.jobs import Job, Jobs
from dsh_plugins.kit import Context, ToolCall, ToolError, processes
from dsh_plugins.kit.time_limits import running_time_limit


class MovableCommand:
    """The process lives in a task of the agent's, since it may have to outlast the call."""

    def __init__(self, ctx: Context, call: ToolCall, label: str, sink: processes.Sink) -> None:
        self._ctx, self._call, self._label, self._sink = ctx, call, label, sink
        self._writing = trio.StrictFIFOLock()
        self._process_scope, self._time_limit = trio.CancelScope(), trio.CancelScope()
        self._ended = trio.Event()
        self._timed_out = False
        self._outcome: Completed | Exception = ToolError("the command was stopped.", "ABORTED")

    async def run(
        self, command: Command, policy: Policy, seconds: float, ending: Callable[[Completed], str]
    ) -> Completed | str:
        """Return how the command ended, or the id of its job. `ending` words a job's outcome."""
        self._ctx.within(self._call.agent.ctx).spawn(self._run_process, command, policy, seconds)
        job: Job | None = None

        async def work(job: Job) -> str:
            return ending(await self._wait())

        async def move_when_asked() -> None:
            nonlocal job
            jobs, agent = self._ctx.require(Jobs), self._call.agent
            if not await agent.ctx.hooks.tools_background(call=self._call):
                return
            async with self._writing:
                try:
                    if not (self._timed_out or self._ended.is_set()):
                        # A subagent's jobs end when it answers, so its answer waits for this one.
                        hold = agent.options.parent is not None
                        job = jobs.start(agent, self._call.name, self._label, work, hold=hold)
                        self._sink = job.write
                        self._time_limit.cancel()
                        nursery.cancel_scope.cancel()
                except ToolError as error:  # too many jobs
                    agent.ctx.notice(f"The command stays in the foreground: {error}")

        try:
            async with open_nursery() as nursery:
                nursery.start_soon(move_when_asked)
                await self._ended.wait()
                nursery.cancel_scope.cancel()
        finally:
            if job is None:
                await self._stop()
        return job.id if job else await self._wait()

    async def _wait(self) -> Completed:
        try:
            await self._ended.wait()
        finally:
            await self._stop()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    async def _stop(self) -> None:
        self._process_scope.cancel()
        with trio.CancelScope(shield=True):
            await self._ended.wait()

    async def _run_process(self, command: Command, policy: Policy, seconds: float) -> None:
        try:
            with self._process_scope:
                spawning = self._ctx.require(Subprocess).spawn(command, policy)
                async with spawning as process, open_nursery() as nursery:
                    nursery.start_soon(self._limit_time, process, seconds)
                    done = await processes.follow(process, self._write, self._write, math.inf)
                    self._outcome = done._replace(timed_out=self._timed_out)
                    if not self._timed_out:
                        self._time_limit.cancel()
        except Exception as error:
            self._outcome = error
        finally:
            self._ended.set()

    async def _limit_time(self, process: Process, seconds: float) -> None:
        with self._time_limit:
            async with running_time_limit(seconds) as limit:
                await process.wait()
            if limit.cancelled_caught:
                self._timed_out = True
                await processes.terminate(process)

    async def _write(self, chunk: bytes) -> None:
        async with self._writing:
            await self._sink(chunk)
