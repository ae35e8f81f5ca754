"""Runs one agent's background jobs, and tells the agent when each has ended."""

import codecs
import contextlib
import itertools
from collections.abc import Awaitable, Callable

import trio

from dsh_core.wording import describe
from dsh_hookspecs import events
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.events import Event
from dsh_hookspecs.execution import Fs
from dsh_hookspecs.jobs import Job, JobStatus
from dsh_plugins.kit import Agent, Context, Message, ToolError
from dsh_plugins.kit.plain_output import PlainOutput, plain_text
from dsh_plugins.kit.processes import Capture
from dsh_plugins.kit.redaction import redacted

MAX_LIVE_JOBS = 10
MAX_WAKES = 3
"""How many turns jobs may start before the user writes again, so that no run goes on for ever."""
_MAX_UNREAD_BYTES = 30_000
_MAX_TAIL_CHARS = 16_000
_MAX_LABEL_CHARS = 120
_NOTICE_LINES, _NOTICE_CHARS = 20, 2000
Work = Callable[[Job], Awaitable[str | None]]


class BackgroundJob:
    def __init__(self, id: str, label: str, agent: Agent, fs: Fs) -> None:
        self.id, self.label = id, " ".join(label.split())[:_MAX_LABEL_CHARS]
        self.status: JobStatus = "running"
        self.outcome, self.holds = "", False
        self.ended = trio.Event()
        self.readers = 0
        self.notice: Message | None = None
        self._agent, self._fs = agent, fs
        self._unread = Capture(fs, _MAX_UNREAD_BYTES, id)
        self._plain = PlainOutput()  # or the frames of a progress bar would use up the room
        self._tail = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._output_lock = trio.Lock()
        self._limit = trio.CancelScope()

    async def write(self, data: bytes) -> None:
        async with self._output_lock:  # keep whole characters, since a read may come next
            text = self._decoder.decode(data)
            self._tail = (self._tail + text[-_MAX_TAIL_CHARS:])[-_MAX_TAIL_CHARS:]
            await self._keep(self._plain.feed(text.encode()))

    async def _keep(self, output: bytes) -> None:
        if output:
            await self._unread.add(output)

    def tail(self) -> str:
        return self._tail

    async def read(self, wait: float = 0) -> str:
        self.readers += 1
        try:
            with trio.move_on_after(wait):
                await self.ended.wait()
            async with self._output_lock, self._unread as unread:
                await self._keep(self._plain.finish())
                self._unread = Capture(self._fs, _MAX_UNREAD_BYTES, self.id)
        finally:
            self.readers -= 1
        if self.notice:
            self._agent.inbox.discard(self.notice.id)
        return unread.text()

    async def kill(self) -> None:
        if self.status == "running":
            self.status = "stopping"
            self._limit.cancel()
        await self.ended.wait()

    async def run(self, work: Work) -> None:
        status: JobStatus = "killed"
        try:
            with self._limit:
                self.outcome = await work(self) or ""
                status = "completed"
        except Exception as error:
            status, self.outcome = "failed", describe(error)
        finally:
            with trio.CancelScope(shield=True):
                async with self._output_lock, self._unread:  # so no read misses the last lines
                    await self._keep(self._plain.finish())
            self.status = status
            self.ended.set()


class AgentJobs:
    def __init__(self, ctx: Context, agent: Agent) -> None:
        self.jobs: list[BackgroundJob] = []
        self._agent, self._fs = agent, ctx.fs
        self._wakes = 0
        # After a resume, an id from the history must not come to mean another job.
        self._numbers = itertools.count(1 + sum(map(_started_a_job, agent.session.events)))
        ctx.on("session/event", self._note_user)

    def start(self, owner: Context, kind: str, label: str, work: Work, *, hold: bool) -> Job:
        if sum(not job.ended.is_set() for job in self.jobs) >= MAX_LIVE_JOBS:
            problem = f"{MAX_LIVE_JOBS} jobs are running. Wait for one, or kill it."
            raise ToolError(problem, "TOO_MANY_JOBS")
        job = BackgroundJob(f"{kind}-{next(self._numbers)}", label, self._agent, self._fs)

        async def run() -> None:
            try:
                await job.run(work)
                if job.status != "killed" and not job.readers:
                    self._announce(job, must_wake=hold)
            finally:
                release()

        job.holds = hold
        owner.spawn(run)
        release = self._agent.hold() if hold else lambda: None
        self.jobs.append(job)
        return job

    def _announce(self, job: BackgroundJob, *, must_wake: bool) -> None:
        outcome = f", {job.outcome}" if job.outcome else ""
        text = f"Job {job.id} ({job.label}) has {job.status}{outcome}."
        text += _last_lines(redacted(self._agent.ctx, plain_text(job.tail())))
        self._wakes += self._agent.status == "idle" and not must_wake
        wake = must_wake or self._agent.status == "running" or self._wakes <= MAX_WAKES
        deliver = self._agent.steer if wake else self._agent.inject
        with contextlib.suppress(DshError):  # the agent is closing
            job.notice = deliver(Message.user(text, "jobs"))

    def _note_user(self, event: Event) -> None:
        if (said := event.read(events.UserMessage)) and said.message.source == "user":
            self._wakes = 0


def _last_lines(output: str) -> str:
    """Quote the end of a job's output, which is often all that the model needs of it."""
    if not (output := output.rstrip()):
        return " It printed nothing."
    end = "\n".join(output.split("\n")[-_NOTICE_LINES:])[-_NOTICE_CHARS:]
    heading = "It printed" if end == output else "See job_output for all that it printed. The end"
    return f" {heading}:\n" + "\n".join(f"> {line}" for line in end.split("\n"))


def _started_a_job(event: Event) -> bool:
    return bool((result := event.read(events.ToolMessage)) and "jobId" in (result.meta or ()))
