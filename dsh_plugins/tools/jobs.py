"""The `jobs` service, and the three tools with which a model follows its background work."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Annotated

from dsh_plugins.kit import Agent, Context, ToolCall, ToolError, ToolResult, tool, with_caller
from dsh_plugins.kit.per_agent import PerAgent
from dsh_plugins.tools import other_forms

if TYPE_CHECKING:
    from dsh_hookspecs import Json
    from dsh_hookspecs.jobs import Job
    from dsh_plugins.tools.agent_jobs import AgentJobs

inject = ("tools", "fs")
provides = ("jobs",)
MAX_WAIT_MS = 600_000


class Jobs:
    def __init__(self, ctx: Context) -> None:
        self._by_agent = PerAgent(ctx, _new_jobs)

    @with_caller
    def start(
        self,
        caller: Context,
        agent: Agent,
        kind: str,
        label: str,
        work: Callable[[Job], Awaitable[str | None]],
        *,
        hold: bool = False,
    ) -> Job:
        return self._by_agent[agent].start(caller.within(agent.ctx), kind, label, work, hold=hold)

    def list(self, agent: Agent) -> Sequence[Job]:
        return [*self._by_agent[agent].jobs] if agent in self._by_agent else []

    def get(self, agent: Agent, id: str) -> Job:
        for job in self.list(agent):
            if job.id == id:
                return job
        problem = f"there is no job {id!r}. Jobs do not outlast a run; job_list shows the others."
        raise ToolError(problem, "JOB_NOT_FOUND")

    @tool(concurrent=True, read_only=True, normalize=other_forms.job_output)
    async def job_output(
        self, call: ToolCall, job_id: str, wait: bool = False, timeout_ms: float = 30_000
    ) -> Annotated[ToolResult, "{id, label, status, outcome, output}"]:
        """A background job's new output and status. You are told when one ends, so do not poll."""
        job = self.get(call.agent, job_id)
        output = await job.read(max(0, min(timeout_ms, MAX_WAIT_MS)) / 1000 if wait else 0)
        text = output.removesuffix("\n") or "(no new output)"
        return ToolResult(f"{text}\n[{_status(job)}]", {**_value(job), "output": output})

    @tool(concurrent=True, read_only=True, on_demand=True)
    async def job_list(self, call: ToolCall) -> ToolResult:
        """List your background jobs."""
        jobs = self.list(call.agent)
        lines = [f"{job.id} [{_status(job)}] {job.label}" for job in jobs]
        return ToolResult("\n".join(lines) or "There are no jobs.", [*map(_value, jobs)])

    @tool(read_only=True, on_demand=True)
    async def job_kill(self, call: ToolCall, job_id: str, reason: str = "") -> ToolResult:
        """Stop a background job."""
        job = self.get(call.agent, job_id)
        await job.kill()
        return ToolResult(f"{job.id} [{_status(job)}]", _value(job))


def _new_jobs(ctx: Context, agent: Agent) -> AgentJobs:
    from dsh_plugins.tools.agent_jobs import AgentJobs

    return AgentJobs(ctx, agent)


def _status(job: Job) -> str:
    return f"{job.status}, {job.outcome}" if job.outcome else job.status


def _value(job: Job) -> Json:
    return {"id": job.id, "label": job.label, "status": job.status, "outcome": job.outcome}


def apply(ctx: Context) -> None:
    jobs = Jobs(ctx)
    ctx.provide("jobs", jobs)
    for each in (jobs.job_output, jobs.job_list, jobs.job_kill):
        ctx.tools.register(each)
