"""Background jobs: their number in the status line, `/jobs`, and Ctrl-B, which makes one."""

from functools import partial
from weakref import WeakSet

import trio

from dsh_core.wording import counted
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import CallItem, MessageItem, Update
from dsh_hookspecs.jobs import Job, Jobs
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
        self._movable: dict[trio.Event, tuple[ToolCall, float]] = {}
        """For each command that can be moved, the event that moves it, its call and its start."""
        self._commands = WeakSet[CallItem]()
        """The running commands, also those that cannot be moved."""
        self.terminal.key("c-b", self._move, "Move the running command to the background")
        self.terminal.panel("jobs", self._hint, order=20)
        self.terminal.watch("jobs", self._follow)
        self.terminal.status_item("jobs", _count, order=55)
        self.terminal.completions("jobs", _complete)
        about = "List, read and stop background jobs"
        self.commands.register("jobs", self._command, about, "[ID | stop ID]", fallback=True)

    @hookimpl(trylast=True)
    async def tools_background(self, call: ToolCall) -> bool | None:
        self._movable[asked := trio.Event()] = call, trio.current_time()
        try:
            await asked.wait()
        finally:
            del self._movable[asked]
        return True

    def _follow(self, agent: Agent, update: Update) -> None:
        match update.item:
            case CallItem() as call if call.action.kind == "execute":
                (self._commands.add if call.end is None else self._commands.discard)(call)
            case MessageItem(message=message) if message.source == "jobs":
                if not agent.options.parent:  # or the turn that this starts would have no cause
                    first_line = message.text.partition("\n")[0].removesuffix(" It printed:")
                    self.terminal.show([[("dim", first_line)]])

    def _move(self, agent: Agent) -> None:
        """Move the agent's own commands or, if it has none, those of its subagents."""
        own = [asked for asked, (call, _) in self._movable.items() if call.agent is agent]
        if not self._movable:
            self.terminal.show([[("warn", self._why_nothing_moves())]])
        elif not own:
            moved = counted(len(self._movable), "command")
            note = f"Moving {moved} to the background. A subagent answers when its jobs have ended."
            self.terminal.show([[("dim", note)]])
        for asked in own or self._movable:
            asked.set()

    def _why_nothing_moves(self) -> str:
        if self.ctx.get(Jobs) is None:
            return "Background jobs are turned off."
        running = [call for call in self._commands if call.end is None and call.approval != "asked"]
        if not running:
            return "The agent is running no command that could move to the background."
        if any(call.action.language == "python" for call in running):
            why = "A script cannot move to the background, since it needs its commands' results."
        else:
            why = "This command cannot move to the background: its shell is kept for the next ones."
        return f"{why} Esc stops it."

    def _hint(self, agent: Agent) -> list[Text]:
        now = trio.current_time()
        starts = [start for call, start in self._movable.values() if call.agent is agent]
        if now - min(starts, default=now) < _SECONDS_BEFORE_HINT:
            return []
        keys = "Ctrl-B twice" if self.ctx.launch.env.get("TMUX") else "Ctrl-B"  # tmux takes one
        return [[("dim", f"    {keys} moves it to the background")]]

    async def _command(self, agent: Agent, arguments: str) -> str | None:
        jobs = sorted(all_jobs(agent), key=lambda job: job.status == "running")[::-1]
        if not jobs:
            return "There are no jobs."
        if not arguments:
            return await self._pick(agent, jobs)
        id = arguments.removeprefix("stop ").strip()
        if not (named := [job for job in jobs if job.id == id]):
            raise DshError(f"There is no job {id!r}. /jobs lists them.")
        if len(named) > 1:  # each subagent numbers its own
            return await self._pick(agent, named)
        return await (self._read(named[0]) if id == arguments else _stop(agent, named[0]))

    async def _pick(self, agent: Agent, jobs: list[Job]) -> str | None:
        options = [
            Option(f"{job.id} {_state(job)}", job.label, preview=partial(self._preview, job))
            for job in jobs
        ]
        if (choice := await self.terminal.choose("Which job?", options)) is None:
            return None
        if (job := jobs[choice]).status != "running":
            return await self._read(job)
        actions = [Option("Read its output"), Option("Stop it")]
        if (action := await self.terminal.choose(f"{job.id}: {job.label}", actions)) is None:
            return None
        return await (_stop(agent, job) if action else self._read(job))

    async def _preview(self, job: Job) -> list[str]:
        return text.last_lines(redacted(self.ctx, job.tail()), _PREVIEW_ROWS)

    async def _read(self, job: Job) -> str | None:
        output = redacted(self.ctx, job.tail()).rstrip() or "It has printed nothing."
        await self.terminal.page(f"{job.id} {_state(job)}", [output], from_end=True)
        return None


def _count(agent: Agent) -> Text | None:
    running = len(running_jobs(agent))
    return [("accent", counted(running, "job"))] if running else None


def _complete(agent: Agent, earlier: str) -> list[Option]:
    jobs = {"": all_jobs(agent), "stop": running_jobs(agent)}.get(earlier, [])
    options = [Option(job.id, job.label) for job in jobs]
    return options if earlier else [*options, Option("stop", "Stop a job")]


def _state(job: Job) -> str:
    return f"({job.status}, {job.outcome})" if job.outcome else f"({job.status})"


async def _stop(agent: Agent, job: Job) -> str:
    if job.status != "running":
        return f"{job.id} has already ended {_state(job)}."
    note = Message.user(f"The user stopped the job {job.id} ({job.label}).", "jobs")
    all_jobs(agent)[job].inject(note)
    await job.kill()
    return f"Stopped {job.id}: {job.label}"
