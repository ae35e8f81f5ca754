"""Runs a `command` hook. It is the user's own code: on this machine, outside the sandbox."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json
from dsh_plugins.bridges.documents import parse_object
from dsh_plugins.bridges.hooks.config import Hook
from dsh_plugins.bridges.hooks.verdicts import Output
from dsh_plugins.kit import processes
from dsh_plugins.kit.scripts import has_inline_python, scripts_in

MAX_OUTPUT_BYTES = 8 * 1024 * 1024
_MAX_ASYNC_LINE_BYTES = 1000
_PLACEHOLDER = re.compile(r"\$\{((?:CLAUDE_)?PLUGIN_(?:ROOT|DATA)|CLAUDE_(?:PROJECT|SKILL)_DIR)\}")
_SETTING = re.compile(r"\$\{user_config\.([\w-]+)\}")


def command_line(hook: Hook, env: Mapping[str, str]) -> list[str]:
    command = hook.handler["command"]
    if "args" in hook.handler:
        words = (str(word) for word in [command, *hook.handler["args"]])
        words = (_SETTING.sub(lambda match: _setting(match[1], env), word) for word in words)
        return [_PLACEHOLDER.sub(lambda match: env.get(match[1], match[0]), word) for word in words]

    # An odd path is left to the shell, which expands the variable without running what is in it.
    def fill(match: re.Match[str]) -> str:
        value = env.get(match[1], "")
        return value if re.fullmatch(r"[\w./@+-]+", value) else match[0]

    command = _PLACEHOLDER.sub(fill, command)
    if hook.handler.get("shell") == "powershell":
        return ["pwsh", "-Command", command]
    if hook.dialect.login_shell:
        return [env.get("SHELL") or "bash", "-lc", command]
    if hook.handler.get("shell"):
        return ["bash", "-c", command]
    # Many hooks were written on a Mac, where sh is bash.
    return ["bash", "--posix", "-c", command]


def _setting(key: str, env: Mapping[str, str]) -> str:
    return env.get(f"CLAUDE_PLUGIN_OPTION_{key.replace('-', '_').upper()}", "")


def scripts_of(hook: Hook, env: Mapping[str, str], cwd: str) -> list[str]:
    """List the scripts that a hook runs outside the sandbox, which an agent must not change."""
    if hook.type != "command":
        return []
    argv = command_line(hook, env)
    line = shlex.join(argv) if "args" in hook.handler else argv[-1]
    paths = list(scripts_in(line, env, cwd))
    # A script loads what lies beside it.
    folders = [re.match(r".*/\.(claude|codex|dsh)/(hooks|scripts)(?=/)", path) for path in paths]
    return [*paths, *(folder[0] for folder in folders if folder and not cwd.startswith(folder[0]))]


async def run_command(hook: Hook, payload: bytes, env: Mapping[str, str], cwd: str) -> Output:
    if has_inline_python(hook.label):
        env = {"PYTHONSAFEPATH": "1", **env}  # or `import json` would run an agent's json.py
    if data := hook.origin.env.get("CLAUDE_PLUGIN_DATA"):
        os.makedirs(data, exist_ok=True)
    pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    child = await trio.lowlevel.open_process(
        command_line(hook, env), cwd=cwd, env={**env, "PWD": cwd}, start_new_session=True, **pipes
    )
    process, stdout, stderr = _Process(child), _Collector(), _Collector()
    async_line: Json = {}

    async def watch_first_line(chunk: bytes) -> None:
        is_first = b"\n" not in stdout[:_MAX_ASYNC_LINE_BYTES]
        await stdout.add(chunk)
        if is_first and hook.dialect.lenient:
            async_line.update(_take_async_line(stdout))
            if async_line:
                await input_sent.wait()
                nursery.cancel_scope.cancel()

    async def send_input() -> None:
        with contextlib.suppress(trio.BrokenResourceError):  # it need not read its input
            await process.send(payload)
        await process.close_stdin()
        input_sent.set()

    async def follow(on_stdout: processes.Sink, seconds: float) -> Output:
        exit = await processes.follow(process, on_stdout, stderr.add, seconds)
        if exit.timed_out:
            return Output(None, stdout.text, stderr.text, f"timed out after {seconds:g} s")
        return Output(exit.code, stdout.text, stderr.text)

    async def rest() -> Output:
        limit = async_line.get("asyncTimeout")
        seconds = limit / 1000 if isinstance(limit, int) and 0 < limit < 10**9 else hook.seconds
        async with contextlib.aclosing(process):
            return await follow(stdout.add, seconds)

    input_sent = trio.Event()
    async with contextlib.AsyncExitStack() as cleanup:
        cleanup.push_async_callback(process.aclose)
        async with open_nursery() as nursery:
            nursery.start_soon(send_input)
            output = await follow(watch_first_line, hook.seconds)
            nursery.cancel_scope.cancel()
        if async_line:
            cleanup.pop_all()  # the process goes on, and `rest` ends it
            return Output(rest=rest)
    return output


def _take_async_line(stdout: bytearray) -> Json:
    """Remove and return a first line of `{"async": true}`, which asks not to be awaited."""
    line, newline, _ = stdout[:_MAX_ASYNC_LINE_BYTES].partition(b"\n")
    if not newline or (found := parse_object(bytes(line))).get("async") is not True:
        return {}
    del stdout[: len(line) + 1]
    return found


class _Collector(bytearray):
    async def add(self, chunk: bytes) -> None:
        self.extend(chunk[: MAX_OUTPUT_BYTES - len(self)])

    @property
    def text(self) -> str:
        return processes.as_text(bytes(self))


class _Process:
    """A child of the harness, in the shape that `processes.follow` takes."""

    notices: Sequence[str] = ()

    def __init__(self, child: Any) -> None:
        self._child, self.stdout, self.stderr = child, child.stdout, child.stderr
        self.send, self.close_stdin, self.wait = (
            child.stdin.send_all,
            child.stdin.aclose,
            child.wait,
        )

    async def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

    signal_foreground = signal

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            if self._child.returncode is None:
                await self.signal(signal.SIGKILL)
                await self.wait()
            for stream in (self._child.stdin, self.stdout, self.stderr):
                await stream.aclose()
