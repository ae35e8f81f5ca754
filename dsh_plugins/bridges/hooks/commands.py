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
from dsh_plugins.bridges.hooks.config import Hook
from dsh_plugins.bridges.hooks.verdicts import Output
from dsh_plugins.kit import json, processes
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

    async def follow(seconds: float, unsent: bytes | None) -> Output:
        """Wait for the end. The call that sends the input also returns if the hook goes async."""
        async_line: Json | None = None

        async def keep(chunk: bytes) -> None:
            nonlocal async_line
            had_a_line = b"\n" in stdout[:_MAX_ASYNC_LINE_BYTES]
            await stdout.add(chunk)
            if (
                unsent
                and not had_a_line
                and hook.dialect.lenient
                and (async_line := _take_async_line(stdout))
            ):
                await fed.wait()
                nursery.cancel_scope.cancel()

        async def feed() -> None:
            if unsent:
                await process.feed(unsent)
            fed.set()

        fed, is_detached = trio.Event(), False
        try:
            async with open_nursery() as nursery:
                nursery.start_soon(feed)
                exit = await processes.follow(process, keep, stderr.add, seconds)
                nursery.cancel_scope.cancel()
            is_detached = async_line is not None
        finally:
            if not is_detached:
                with trio.CancelScope(shield=True):
                    await process.release()
        if async_line:
            limit = async_line.get("asyncTimeout")
            later = limit / 1000 if isinstance(limit, int) and 0 < limit < 10**9 else seconds
            return Output(rest=lambda: follow(later, None))
        if exit.timed_out:
            return Output(None, stdout.text, stderr.text, f"timed out after {seconds:g} s")
        return Output(exit.code, stdout.text, stderr.text)

    return await follow(hook.seconds, payload)


def _take_async_line(stdout: bytearray) -> Json | None:
    """Remove and return a first line of `{"async": true}`, which asks not to be awaited."""
    line, newline, _ = stdout[:_MAX_ASYNC_LINE_BYTES].partition(b"\n")
    with contextlib.suppress(ValueError):
        async_line = json.loads(bytes(line)) if newline else None
        if isinstance(async_line, dict) and async_line.get("async") is True:
            del stdout[: len(line) + 1]
            return async_line
    return None


class _Collector(bytearray):
    async def add(self, chunk: bytes) -> None:
        self.extend(chunk[: MAX_OUTPUT_BYTES - len(self)])

    @property
    def text(self) -> str:
        return processes.as_text(bytes(self))


class _Process:
    """A child of the harness, in the shape that `processes.follow` takes."""

    notices: Sequence[str] = ()

    def __init__(self, child: trio.Process) -> None:
        assert child.stdin and child.stdout and child.stderr
        self._child = child
        self._streams = child.stdin, child.stdout, child.stderr
        self._stdin = child.stdin
        self.stdout: Any = child.stdout
        self.stderr: Any = child.stderr

    async def feed(self, data: bytes) -> None:
        with contextlib.suppress(trio.BrokenResourceError):  # it need not read its input
            await self.send(data)
        await self.close_stdin()

    async def send(self, data: bytes) -> None:
        await self._stdin.send_all(data)

    async def close_stdin(self) -> None:
        await self._stdin.aclose()

    async def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

    signal_foreground = signal

    async def wait(self) -> int:
        return await self._child.wait()

    async def release(self) -> None:
        if self._child.returncode is None:
            await self.signal(signal.SIGKILL)
            await self.wait()
        for stream in self._streams:
            await stream.aclose()
