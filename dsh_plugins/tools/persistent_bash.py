"""A `bash` tool whose shell keeps its folder and variables from call to call."""

import os
import shlex
from weakref import WeakKeyDictionary

import trio

from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.execution import Command, Fs, Policy, SandboxPolicy, Subprocess
from dsh_plugins.kit import Agent, Context, ToolCall, ToolResult, inject, plugin, processes, tool
from dsh_plugins.kit.time_limits import running_time_limit
from dsh_plugins.tools import other_forms, shell
from dsh_plugins.tools.persistent_shell import PersistentShell
from dsh_plugins.tools.shell_output import shell_output

# Only an interactive shell survives a mistake such as an unset variable. Its prompts go nowhere.
# Commands print to a copy of the output, so that an `exec >file` cannot swallow the end mark.
_START = "exec bash --noprofile --norc --noediting +H -i 91>&1 >/dev/null 2>&1"
_PRELUDE = b"set +o history; unset HISTFILE TMOUT\n"
# Two lines, since such a mistake drops the rest of its line.
_WRAPPER = (
    "builtin eval {command} </dev/null >&91 2>&91 91>&-\n"
    "builtin printf '\\0%s%03d' {mark} $? >&91\n"
)
_CODE_DIGITS = 3


class _Bash(PersistentShell):
    def __init__(self, ctx: Context, call: ToolCall, policy: Policy) -> None:
        command = Command(
            ["bash", "-c", _START], call.agent.cwd, shell.environment(call), stdin=True
        )
        super().__init__(ctx, command, policy)
        self._mark = os.urandom(12).hex()
        self._unread = b""
        self._prelude = _PRELUDE

    async def receive(self, chunk: bytes) -> None:
        # Between calls nobody reads, and a program in the background then has to wait.
        await self.changes.until(lambda: len(self._unread) < 1 << 20)
        self._unread += chunk
        self.changes.notify()

    async def run(self, command: str, output: processes.Sink) -> int:
        line = _WRAPPER.format(command=shlex.quote(command), mark=self._mark)
        prelude, self._prelude = self._prelude, b""
        await self.send(prelude + line.encode())
        mark = b"\0" + self._mark.encode()
        while True:
            text, found, rest = self._unread.partition(mark)
            if len(rest) >= _CODE_DIGITS:
                self._unread = rest[_CODE_DIGITS:]
                await output(text)
                return int(rest[:_CODE_DIGITS])
            if not found and (start := text.rfind(b"\0")) >= 0 and mark.startswith(text[start:]):
                text = text[:start]
            if text:
                self._unread = self._unread[len(text) :]
                self.changes.notify()
                await output(text)
            elif self.ended:
                return self.exit.code
            else:
                await self._more()

    async def _more(self) -> None:
        size = len(self._unread)
        await self.changes.until(lambda: len(self._unread) > size or self.ended)


@plugin
class PersistentBash:
    ctx: Context = inject()
    fs: Fs = inject()
    subprocess: Subprocess = inject()
    sandbox_policy: SandboxPolicy = inject()
    timeout_ms: PositiveInt = 300_000
    max_output_bytes: PositiveInt = 16_000

    def apply(self, ctx: Context) -> None:
        self._shells: WeakKeyDictionary[Agent, _Bash] = WeakKeyDictionary()
        self._locks: WeakKeyDictionary[Agent, trio.Lock] = WeakKeyDictionary()
        ctx.on("agent/close-shells", self._close)

    async def _close(self, agent: Agent) -> None:
        if bash := self._shells.get(agent):
            await bash.close()

    @tool(kind="execute", sandboxed=True, normalize=other_forms.command)
    async def bash(self, call: ToolCall, command: str) -> shell.ShellResult:
        """Run a command in a bash that keeps its folder and variables. It gets no input. Start
        what runs long in the background, with &."""
        shell.require_command(command)
        async with self._locks.setdefault(call.agent, trio.Lock()):
            return await self._run(call, command)

    async def _run(self, call: ToolCall, command: str) -> ToolResult:
        policy, seconds = self.sandbox_policy.for_call(call), self.timeout_ms / 1000
        bash, notes = self._shells.get(call.agent), []
        if bash and (bash.ended or bash.policy != policy):
            cause = "had ended" if bash.ended else "had other permissions"
            notes.append(f"[this ran in a new shell, since the last one {cause}]")
            await bash.close()
            bash = None
        if bash is None:
            bash = self._shells[call.agent] = _Bash(self.ctx.within(call.agent.ctx), call, policy)
        code = None
        async with shell_output(call, self.fs, self.max_output_bytes) as output:
            try:
                async with running_time_limit(seconds):
                    code = await bash.run(command, output.add)
            finally:
                if code is None:
                    await bash.close()
            text = await output.text()
        if bash.ended:
            del self._shells[call.agent]
            notes.append("[the shell has ended; the next call gets a new one]")
        exit = bash.exit._replace(timed_out=code is None, stdout=text)
        exit = exit if code is None else exit._replace(code=code)
        on_timeout = "If it needs longer or never ends, run it with & and its output in a file"
        result = shell.report(exit, text, seconds, on_timeout)
        return result._replace(text="\n".join(filter(None, [result.text, *notes])))
