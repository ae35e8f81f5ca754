"""Drives the real harness in a scratch home: in this process, or as the `dsh` command."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import textwrap
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import trio

from dsh_core import Context, boot, launch_from
from dsh_core.profiles import Profile
from dsh_hookspecs.agents import Agent, AgentOptions, Choices, TurnEnd
from dsh_hookspecs.commands import CommandResult, Commands
from dsh_hookspecs.events import Event
from dsh_hookspecs.tools import ToolCall, ToolResult, Tools
from dsh_plugins.sessions.log_file import read_events
from dsh_plugins.testing.leaks import assert_released, held_now
from dsh_plugins.testing.model_server import Reply, Request, ScriptedModel, fail

API_KEY = "sk-scripted-0123456789abcdef"
Step = Reply | Callable[[Request], Reply]


class Turn(NamedTuple):
    """What came of `Harness.turn`."""

    end: TurnEnd
    answer: str
    results: list[str]
    """The text of each tool result."""
    events: Sequence[Event]


class Harness:
    """The fixture `dsh`. It has `home`, `user_home`, `workspace`, `env` and a scripted `model`."""

    def __init__(self, folder: Path) -> None:
        self.user_home = folder.resolve()
        self.home, self.workspace = self.user_home / ".dsh", self.user_home / "workspace"
        for path in (self.home, self.workspace, self.user_home / "tmp"):
            path.mkdir(parents=True, exist_ok=True)
        self._script: deque[Step] = deque()
        self.model = ScriptedModel(self._next_reply)
        self.model.refuses_probes = True
        self.patches: list[Path] = []
        self.check_leaks = True
        """Fail when a tree that has unloaded leaves a thread, file, process or task behind."""
        self.env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(self.user_home),
            "TMPDIR": str(self.user_home / "tmp"),
            "DSH_HOME": str(self.home),
            "DEEPSEEK_API_KEY": API_KEY,
            "DEEPSEEK_BASE_URL": self.model.url,
        }
        if "PYTHONPATH" in os.environ:
            self.env["PYTHONPATH"] = os.environ["PYTHONPATH"]

    def __enter__(self) -> Harness:
        self.model.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.model.__exit__()

    # Setting the scene

    def script(self, *steps: Step) -> None:
        """Queue the model's next replies. A function is given the request."""
        self._script.extend(steps)

    def file(self, path: str | Path, content: str | bytes) -> Path:
        """Write a file. A relative path starts at the workspace."""
        target = self.workspace / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        return target

    def patch(self, text: str) -> Path:
        """Add a patch file, in `user_home`, to every later start."""
        path = self.user_home / f"{len(self.patches) + 1}.patch.yml"
        self.patches.append(self.file(path, textwrap.dedent(text)))
        return path

    def settings(self, text: str) -> Path:
        """Write `settings.yaml`, where each section goes to the row of that id."""
        return self.file(self.home / "settings.yaml", textwrap.dedent(text))

    # In this process

    @contextlib.asynccontextmanager
    async def boot(
        self, *plugins: object, profile: str | Sequence[str] = ("base",)
    ) -> AsyncIterator[Context]:
        """Load a profile or a list of bundles, and `plugins`. Each may be `(plugin, config)`."""
        chosen = profile if isinstance(profile, str) else Profile("test", profile)
        before = held_now()
        async with boot(chosen, self.patches, launch=launch_from(self.env, self.workspace)) as ctx:
            for entry in plugins:
                fiber = await (
                    ctx.plugin(*entry) if isinstance(entry, tuple) else ctx.plugin(entry)
                )
                await ctx.settled()
                assert fiber.active, fiber.explain()
            acquired = held_now() - before  # later, the test itself may open things
            yield ctx
        if self.check_leaks:
            assert_released(acquired, ctx.kernel.unclean)

    @contextlib.asynccontextmanager
    async def agent(
        self, *plugins: object, resume: bool = False, **choices: Any
    ) -> AsyncIterator[Agent]:
        """Load the bundle `base` and `plugins`, and start an idle agent with these `Choices`."""
        async with self.boot(*plugins) as ctx:
            yield await ctx.agents.start(
                AgentOptions(resume=resume, choices=cast(Choices, choices))
            )

    def turn(
        self,
        *steps: Step,
        task: str = "Do the work.",
        plugins: Sequence[object] = (),
        **options: Any,
    ) -> Turn:
        """Script the replies and run one turn, from a test that is not async."""

        async def run() -> Turn:
            async with self.agent(*plugins, **options) as agent:
                end = await agent.run(task)
                results = [m.text for m in agent.session.history if m.role == "tool"]
                return Turn(end, agent.answer, results, agent.session.events)

        self.script(*steps)
        before = held_now()
        turn = trio.run(run)
        if self.check_leaks:
            assert_released(held_now() - before)
        return turn

    # As a command

    @contextlib.contextmanager
    def start(self, *arguments: str, **options: Any) -> Iterator[subprocess.Popen[str]]:
        """Start the real `dsh` command, and kill it when the block ends. `options` go to Popen."""
        patches = [f"--patch={path}" for path in self.patches]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        if "headless" in arguments and "-" not in arguments:  # it would wait for a silent pipe
            pipes["stdin"] = subprocess.DEVNULL
        settings = {"cwd": self.workspace, "env": self.env, "encoding": "utf-8", **pipes, **options}
        program = Path(sys.executable).with_name("dsh")
        with subprocess.Popen([program, *patches, *arguments], **settings) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(
        self, *arguments: str, input: str = "", **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run the real `dsh` command to its end."""
        with self.start(*arguments, **{"stdin": subprocess.PIPE, **options}) as process:
            stdout, stderr = process.communicate(input)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    # What happened

    @property
    def requests(self) -> list[Request]:
        """The requests that offered tools. All others are in `model.side_requests`."""
        return self.model.requests

    @property
    def logs(self) -> list[Path]:
        """The paths of the session logs, the most recently written last."""
        return sorted(self.home.glob("sessions/*/*/session.jsonl"), key=os.path.getmtime)

    def events(self, type: str = "") -> list[Event]:
        """Return the events of the newest log whose type starts with `type`."""
        with self.logs[-1].open("rb") as file:
            return [
                event for event in read_events(file, self.logs[-1]) if event.type.startswith(type)
            ]

    def _next_reply(self, request: Request) -> Reply:
        if fault := request.history_fault():
            return fail(400, fault)
        step = self._script.popleft() if self._script else fail(400, "the script has ended")
        return step(request) if callable(step) else step


async def execute(agent: Agent, tool: str, /, **arguments: Any) -> ToolResult:
    """Make one call through the agent's guards and hooks, with no model."""
    return await agent.ctx.require(Tools).execute(ToolCall("test", tool, arguments, agent))


async def run_command(agent: Agent, line: str) -> CommandResult:
    """Run a slash command, such as `/plan off`, and wait for any turn that it starts."""
    result = await agent.ctx.require(Commands).run(agent, line)
    assert result is not None, f"{line!r} is not a slash command"
    await agent.idle()
    return result
