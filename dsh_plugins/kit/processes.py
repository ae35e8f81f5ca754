"""Runs a command to its end, and keeps what it prints within bounds."""

import signal
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Unpack

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.execution import (
    Command,
    Completed,
    FileWriter,
    Fs,
    Output,
    Policy,
    Process,
    RunOptions,
    Subprocess,
)
from dsh_plugins.kit.time_limits import running_time_limit

Sink = Callable[[bytes], Awaitable[None]]
GRACE_SECONDS = 3
MAX_SAVED_BYTES = 64 * 1024 * 1024
_CHUNK_BYTES = 128 * 1024
"""With larger pieces, the allocator returns and fetches memory for each piece of a flood."""
_QUIET_SECONDS = 0.05
_BRIEF_SECONDS = 0.25
_MAX_LATE_BYTES = 4 * 1024 * 1024
_MAX_LATE_SECONDS = 1
_KEY_CHARACTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
_MAX_WORD_BYTES = 256


async def collect(
    subprocess: Subprocess,
    fs: Fs,
    command: Command,
    policy: Policy,
    **options: Unpack[RunOptions],
) -> Completed:
    """Implement `Subprocess.run` on top of a provider's `spawn`."""
    limit, on_output = options.get("max_bytes", 30_000), options.get("on_output")
    seconds, text = options.get("timeout", 120), options.get("input")
    async with (
        Capture(fs, limit, "stdout", on_output) as out,
        Capture(fs, limit // 2, "stderr", on_output) as err,
    ):
        done = await run(subprocess, command, policy, out.add, err.add, seconds, text)
    return done._replace(stdout=out.text(), stderr=err.text())


async def run(
    subprocess: Subprocess,
    command: Command,
    policy: Policy,
    stdout: Sink,
    stderr: Sink,
    seconds: float,
    input: str | None = None,
) -> Completed:
    """Run a command to its end, and hand its output to two sinks in place of the result."""
    command = command._replace(stdin=input is not None)
    async with subprocess.spawn(command, policy) as process:
        if input is None:
            return await follow(process, stdout, stderr, seconds)
        async with open_nursery() as nursery:
            nursery.start_soon(_send_input, process, input)
            done = await follow(process, stdout, stderr, seconds)
            nursery.cancel_scope.cancel()
        return done


async def _send_input(process: Process, text: str) -> None:
    with suppress(BrokenPipeError):  # a command need not read all of its input
        await process.send(text.encode())
    await process.close_stdin()


async def follow(process: Process, stdout: Sink, stderr: Sink, seconds: float) -> Completed:
    """Pass on a process's output until it exits, even if a background child keeps its pipes."""
    pumps = [_Pump(process.stdout, stdout), _Pump(process.stderr, stderr)]
    async with open_nursery() as nursery:
        for pump in pumps:
            nursery.start_soon(pump.run)
        if timed_out := (code := await _wait(process, seconds)) is None:
            await terminate(process)
        code = await process.wait() if code is None else code
        for pump in pumps:
            pump.wind_down()
    return Completed(code, timed_out, process.notices)


async def _wait(process: Process, seconds: float) -> int | None:
    """Return a process's exit code, or None if the time runs out."""
    first = min(seconds / 2, _BRIEF_SECONDS)  # most commands end before a timer's task is needed
    with trio.move_on_after(first):
        return await process.wait()
    async with running_time_limit(seconds - first):
        return await process.wait()
    return None


async def terminate(process: Process, grace: float = GRACE_SECONDS) -> None:
    """End a process's group with SIGTERM and, after `grace` seconds, with SIGKILL."""
    await process.signal(signal.SIGTERM)
    with trio.move_on_after(grace):
        await process.wait()
    await process.signal(signal.SIGKILL)


class _Pump:
    def __init__(self, output: Output, sink: Sink) -> None:
        self._output, self._sink = output, sink
        self._waiting = trio.CancelScope()
        self._ended_at: float | None = None

    def wind_down(self) -> None:
        self._ended_at = trio.current_time()
        self._waiting.deadline = self._ended_at + _QUIET_SECONDS

    async def run(self) -> None:
        late_bytes = 0
        while late_bytes < _MAX_LATE_BYTES:
            chunk = b""
            with trio.CancelScope() as self._waiting:
                if self._ended_at is not None:
                    self._waiting.deadline = trio.current_time() + _QUIET_SECONDS
                chunk = await self._output.receive_some(_CHUNK_BYTES)
            if self._waiting.cancelled_caught:
                # On a busy machine the time can be up although output is waiting.
                with trio.move_on_after(_QUIET_SECONDS):
                    chunk = await self._output.receive_some(_CHUNK_BYTES)
            if not chunk:
                return
            await self._sink(chunk)
            if self._ended_at is not None:
                late_bytes += len(chunk)
                overdue = trio.current_time() > self._ended_at + _MAX_LATE_SECONDS
                if overdue and len(chunk) < _CHUNK_BYTES:
                    return


class Capture:
    """Keeps the start of a stream, and more of its end. If that is not all, a file gets all."""

    def __init__(
        self,
        fs: Fs,
        limit: int,
        name: str = "output",
        on_output: Callable[[bytes], None] | None = None,
    ) -> None:
        self._fs, self._name, self._on_output = fs, name, on_output
        self._head_limit, self._tail_limit = limit // 5, limit - limit // 5
        self._head, self._tail = bytearray(), b""
        self.size = 0
        self._saving = trio.StrictFIFOLock()  # two streams may add at once
        self._file: FileWriter | None = None
        self._stack = AsyncExitStack()
        self._failure = ""
        """Why the file does not have it all, as when the disk is full."""

    async def __aenter__(self) -> "Capture":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        try:
            await self._stack.aclose()
        except (OSError, ToolError) as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or (getattr(error, "strerror", "") or str(error)).rstrip(".")

    async def _save(self, data: bytes) -> None:
        async with self._saving:
            try:
                if self._file is None:
                    file = self._fs.scratch_file(self._name)
                    self._file = await self._stack.enter_async_context(file)
                await self._file.write(data)
            except (OSError, ToolError) as error:
                self._fail(error)

    async def add(self, chunk: bytes) -> None:
        if self._on_output:
            self._on_output(chunk)
        limit, start = self._head_limit + self._tail_limit, self.size
        unsaved = bytes(self._head) + self._tail if start <= limit < start + len(chunk) else b""
        self.size += len(chunk)
        room = self._head_limit - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:][-self._tail_limit :])[-self._tail_limit :]
        if self.size > limit and start < MAX_SAVED_BYTES and not self._failure:
            await self._save(unsaved + chunk[: MAX_SAVED_BYTES - start])

    def text(self) -> str:
        if self.size <= self._head_limit + self._tail_limit:
            return as_text(bytes(self._head) + self._tail)
        head, tail = _without_cut_word(bytes(self._head)), _without_cut_word(self._tail[::-1])[::-1]
        cut = self.size - len(head) - len(tail)
        saved = "All" if self.size <= MAX_SAVED_BYTES else f"The first {MAX_SAVED_BYTES >> 20} MiB"
        if self._file and not self._failure:
            marker = f"[{cut:,} bytes cut. {saved} of it is in {self._file.path}]"
        else:
            marker = f"[{cut:,} bytes cut. They could not be saved: {self._failure}]"
        return "\n".join([as_text(head).rstrip("\ufffd"), marker, as_text(tail).lstrip("\ufffd")])


def _without_cut_word(data: bytes) -> bytes:
    """Drop the word that a cut has split, since part of an API key would escape redaction."""
    rest = data.rstrip(_KEY_CHARACTERS)
    return rest if rest and len(data) - len(rest) <= _MAX_WORD_BYTES else data


def as_text(data: bytes) -> str:
    """Decode output as UTF-8, replacing NUL and invalid bytes."""
    return data.decode(errors="replace").replace("\0", "\ufffd")
