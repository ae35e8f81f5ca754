"""Background jobs: their number in the status line, `/jobs`, and Ctrl-B, which makes one."""

from functools import partial

import trio

from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import MessageItem, Update
from dsh_hookspecs.jobs import Job
from dsh_hookspecs.terminal import Option, Terminal, Text
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.family import all_jobs, running_jobs
from dsh_plugins.kit import Agent, Context, Message, ToolCall, hookimpl, inject, plugin
from dsh_plugins.kit.redaction import redacted

_PREVIEW_ROWS = 8
_SECONDS_BEFORE_HINT = 3


@plugin
class JobControls:
    ctx: Context = inject()
    terminal: Terminal = inject()
    commands: Commands = inject()

    def apply(self, ctx: Context) -> None:
        self._movable: dict[trio.Event, float] = {}
        """For each running command, the event that moves it, and when it started."""
        self.terminal.key("c-b", self._move, "Move the running command to the background")
        self.terminal.panel("jobs", self._hint, order=20)
        self.terminal.watch("jobs", self._announce_end)
        self.terminal.status_item("jobs", _count, order=55)
        self.terminal.completions("jobs", _complete)
        about = "List, read and stop background jobs"
        self.commands.register("jobs", self._command, about, "[ID | stop ID]", fallback=True)

    @hookimpl(trylast=True)
    async def tools_background(self, call: ToolCall) -> bool | None:
        if call.agent.options.parent:  # a subagent's jobs would end with its work
            return None
        self._movable[asked := trio.Event()] = trio.current_time()
        try:
            await asked.wait()
        finally:
            del self._movable[asked]
        return True

    def _announce_end(self, agent: Agent, update: Update) -> None:
        """Show the notice of a job's end, or the turn that it starts would come out of nowhere."""
        match update.item:
            case MessageItem(message=message) if message.source == "jobs":
                if not agent.options.parent:
                    first_line = message.text.partition("\n")[0].removesuffix(" It printed:")
                    self.terminal.show([text.fit([("dim", first_line)], self.terminal.width)])

    def _move(self, agent: Agent) -> None:
        for asked in self._movable:
            asked.set()

    def _hint(self, agent: Agent) -> list[Text]:
        now = trio.current_time()
        if now - min(self._movable.values(), default=now) < _SECONDS_BEFORE_HINT:
            return []
        keys = "Ctrl-B twice" if self.ctx.launch.env.get("TMUX") else "Ctrl-B"  # tmux takes one
        return [[("dim", f"    {keys} moves it to the background")]]

    async def _command(self, agent: Agent, arguments: str) -> str | None:
        if not (jobs := all_jobs(agent)):
            return "There are no jobs."
        if not arguments:
            return await self._pick(agent, jobs)
        id = arguments.removeprefix("stop ").strip()
        if (job := next((job for job in jobs if job.id == id), None)) is None:
            raise DshError(f"There is no job {id!r}. /jobs lists them.")
        return await (self._read(job) if id == arguments else _stop(agent, job))

    async def _pick(self, agent: Agent, jobs: list[Job]) -> str | None:
        jobs = sorted(jobs, key=lambda job: job.status == "running")[::-1]
        options = [
            Option(f"{job.id} {_state(job)}", job.label, preview=partial(self._preview, job))
            for job in jobs
        ]
        if (choice := await self.terminal.choose("Which job?", options)) is None:
            return None
        job, action = jobs[choice], 0
        if job.status == "running":
            actions = [Option("Read its output"), Option("Stop it")]
            if (chosen := await self.terminal.choose(f"{job.id}: {job.label}", actions)) is None:
                return None
            action = chosen
        return await (_stop(agent, job) if action else self._read(job))

    async def _preview(self, job: Job) -> list[str]:
        return text.last_lines(redacted(self.ctx, job.tail()), _PREVIEW_ROWS)

    async def _read(self, job: Job) -> str | None:
        output = redacted(self.ctx, job.tail()).rstrip() or "It has printed nothing."
        await self.terminal.page(f"{job.id} {_state(job)}", [output], from_end=True)
        return None


def _count(agent: Agent) -> Text | None:
    running = len(running_jobs(agent))
    return [("accent", text.counted(running, "job"))] if running else None


def _complete(agent: Agent, earlier: str) -> list[Option]:
    jobs = {"": all_jobs(agent), "stop": running_jobs(agent)}.get(earlier, [])
    options = [Option(job.id, job.label) for job in jobs]
    return options if earlier else [*options, Option("stop", "Stop a job")]


def _state(job: Job) -> str:
    return f"({job.status}, {job.outcome})" if job.outcome else f"({job.status})"


async def _stop(agent: Agent, job: Job) -> str:
    if job.status != "running":
        return f"{job.id} has already ended {_state(job)}."
    await job.kill()
    agent.inject(Message.user(f"The user stopped the job {job.id} ({job.label}).", "jobs"))
    return f"Stopped {job.id}: {job.label}"
