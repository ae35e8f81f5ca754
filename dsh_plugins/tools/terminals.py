"""The `terminal_*` tools, for programs that need a terminal or an answer."""

import itertools
import math
from functools import partial
from signal import Signals
from typing import Annotated, Literal

from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.execution import Fs, SandboxPolicy, Subprocess
from dsh_hookspecs.jobs import Job
from dsh_plugins.kit import Agent, Context, ToolCall, ToolError, ToolResult, inject, plugin, tool
from dsh_plugins.kit.calls import guess_action
from dsh_plugins.kit.per_agent import PerAgent
from dsh_plugins.tools.shell import start_job
from dsh_plugins.tools.terminal import Pause, Terminal

MAX_TERMINALS = 10
MAX_SHOWN_LINES = 500
_ENDINGS = {
    "stdin_read": "back at the shell's prompt",
    "inferred_idle": "quiet; a program may still run, or wait for input",
    "timeout": "still running",
    "session_exit": "the terminal has ended",
}


@plugin
class Terminals:
    ctx: Context = inject()
    fs: Fs = inject()
    subprocess: Subprocess = inject()
    sandbox_policy: SandboxPolicy = inject()
    idle_ms: PositiveInt = 3000
    """A send returns after this long without output."""
    timeout_ms: PositiveInt = 30_000

    def apply(self, ctx: Context) -> None:
        self._open = PerAgent[dict[str, Terminal]](ctx, lambda *_: {})
        self._numbers = itertools.count(1)
        ctx.on("agent/close-shells", self._close_all)

    async def _close_all(self, agent: Agent) -> None:
        for terminal in [*self._open.get(agent, {}).values()]:
            await terminal.close()

    @tool
    async def terminal_open(
        self, call: ToolCall, type: Literal["shell"] = "shell", name: str = "", workdir: str = ""
    ) -> Annotated[ToolResult, "{sessionId}"]:
        """Open an interactive bash on a 160x40 terminal, for REPLs, debuggers and prompts."""
        scope, policy = self.ctx.within(call.agent.ctx), self.sandbox_policy.for_call(call)
        terminals = self._open[call.agent]
        if len(terminals) >= MAX_TERMINALS:
            raise ToolError(f"{MAX_TERMINALS} terminals are open. Close one.", "TOO_MANY_TERMINALS")
        folder = await self.fs.resolve(workdir or ".", call.agent.cwd)
        if (info := await self.fs.stat(folder, policy)) is None or info.kind != "folder":
            raise ToolError(f"{folder} is not a folder.", "FS_NOT_FOUND")
        terminal = Terminal(scope, call.agent.id, name, folder, policy)
        await terminal.process()
        id = f"pty-{next(self._numbers)}"
        terminals[id] = terminal
        greeting = _shown(terminal, await terminal.type("", math.inf, self.timeout_ms / 1000))
        return ToolResult(f"Opened {id}.\n{greeting.text}", {"sessionId": id})

    # The text may go to any program, so it has no language, and no pattern of bash allows it.
    @tool(describe=partial(guess_action, kind="execute", subject="text", language=""))
    async def terminal_send(
        self,
        call: ToolCall,
        session_id: str,
        text: str,
        submit: Annotated[bool, "Press Enter after it"] = True,
        run_in_background: Annotated[bool, "As a job, until the shell's prompt is back"] = False,
    ) -> Annotated[ToolResult, "{text, waitReason}"]:
        """Type into a terminal, and get what is new on its screen."""
        terminal, keys = self._find(call, session_id), f"{text}\r" if submit else text
        if terminal.policy != self.sandbox_policy.for_call(call):
            problem = f"{session_id} was opened under other permissions. Open a new terminal."
            raise ToolError(problem, "TERMINAL_STALE")
        if not run_in_background:
            pause = await terminal.type(keys, self.idle_ms / 1000, self.timeout_ms / 1000)
            return _shown(terminal, pause)

        async def work(job: Job) -> None:
            pause = None
            try:
                pause = await terminal.type(keys, math.inf, math.inf)
            finally:
                if pause is None:
                    await terminal.interrupt()
            await job.write(_shown(terminal, pause).text.encode())

        return start_job(self.ctx, call.agent, "pty-send", text, work)

    @tool(read_only=True)
    async def terminal_read(
        self,
        call: ToolCall,
        session_id: str,
        offset: Annotated[int, "Lines to skip, from the newest", {"minimum": 0}] = 0,
        count: Annotated[int, {"minimum": 1}] = MAX_SHOWN_LINES,
    ) -> str:
        """Read a terminal's screen, and the lines that have scrolled off it."""
        screen = self._find(call, session_id).screen
        lines = [*screen.scrollback, *screen.visible()]
        end = max(0, len(lines) - offset)
        start = max(0, end - min(count, MAX_SHOWN_LINES))
        older = [f"[{start} older lines: use offset={len(lines) - start}]"] if start else []
        return "\n".join(older + lines[start:end])

    @tool
    async def terminal_signal(
        self,
        call: ToolCall,
        session_id: str,
        signal: Literal["SIGINT", "SIGTERM", "SIGKILL", "SIGTSTP", "SIGHUP"],
    ) -> ToolResult:
        """Signal the program in the foreground of a terminal."""
        terminal = self._find(call, session_id)
        if signal in ("SIGKILL", "SIGHUP") and terminal.at_prompt:
            raise ToolError("only the shell is running. Use terminal_close.", "INVALID_ARGS")
        await (await terminal.process()).signal_foreground(Signals[signal])
        return _shown(terminal, await terminal.type("", self.idle_ms / 1000, self.idle_ms / 1000))

    @tool(read_only=True)
    async def terminal_close(self, call: ToolCall, session_id: str) -> str:
        """Close a terminal, and end what runs in it."""
        terminal = self._find(call, session_id)
        del self._open[call.agent][session_id]
        await terminal.close()
        return f"Closed {session_id}."

    @tool(concurrent=True, read_only=True)
    async def terminal_list(self, call: ToolCall) -> str:
        """List your terminals."""
        lines = [
            f"{id} [{'ended' if terminal.ended else 'running'}] {terminal.name}".rstrip()
            for id, terminal in self._open[call.agent].items()
        ]
        return "\n".join(lines) or "There are no terminals."

    def _find(self, call: ToolCall, id: str) -> Terminal:
        if (terminal := self._open[call.agent].get(id)) is None:
            raise ToolError(f"there is no terminal {id!r}. Open one.", "TERMINAL_NOT_FOUND")
        return terminal


def _shown(terminal: Terminal, pause: Pause) -> ToolResult:
    lines = terminal.new_lines()
    if len(lines) > MAX_SHOWN_LINES:
        lines = ["[earlier lines: use terminal_read]", *lines[-MAX_SHOWN_LINES:]]
    value = {"text": "\n".join(lines), "waitReason": pause}
    return ToolResult("\n".join([*lines, f"[{_ENDINGS[pause]}]"]), value)
