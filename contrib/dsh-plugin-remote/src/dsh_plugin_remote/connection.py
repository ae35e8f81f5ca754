"""Starts the server on the remote machine, and sends it requests."""

import contextlib
import itertools
import platform
import shlex
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any

import trio

from dsh_core.tasks import Signal, open_nursery
from dsh_plugin_remote import payload
from dsh_plugin_remote.wire import Frame, Wire
from dsh_plugins.execution.providers import own_ripgrep
from dsh_plugins.kit import Context, ToolError

_CLOSING_SECONDS = 4
_KEPT_STDERR_BYTES = 1000


class Request:
    """What has come back for one request."""

    def __init__(self, id: int, on_frame: Callable[[Frame], None] | None) -> None:
        self.id, self.changes, self._on_frame = id, Signal(), on_frame
        self.first: Frame | None = None
        self.error: Exception | None = None
        self.done = False

    def take(self, fields: dict[str, Any], data: bytes) -> None:
        self.done = fields.get("done", False)
        if "error" in fields:
            text, code = fields["error"], fields["code"]
            self.error = BrokenPipeError(text) if code == "BROKEN_PIPE" else ToolError(text, code)
        elif self.first is None:
            self.first = fields, data
        elif self._on_frame:
            self._on_frame((fields, data))
        self.changes.notify()

    async def until(self, condition: Callable[[], object]) -> None:
        await trio.lowlevel.checkpoint()
        await self.changes.until(lambda: condition() or self.done)
        if not condition():
            raise self.error or BrokenPipeError("it has been closed")


class Connection:
    def __init__(self, wire: Wire, notice: Callable[[str], None]) -> None:
        self.wire, self._notice = wire, notice
        self.lost = ""
        """Why it has ended, if it has."""
        self._requests: dict[int, Request] = {}
        self._ids = itertools.count()

    async def listen(self) -> None:
        async for fields, data in self.wire:
            if "notice" in fields:
                self._notice(fields["notice"])
            elif request := self._requests.get(fields["id"]):
                request.take(fields, data)

    def end(self, why: str) -> None:
        self.lost = why
        for request in self._requests.values():
            if not request.done:
                request.take({"done": True, "error": why, "code": "REMOTE_LOST"}, b"")

    @contextlib.asynccontextmanager
    async def hold(
        self,
        op: str,
        data: bytes = b"",
        on_frame: Callable[[Frame], None] | None = None,
        **fields: object,
    ) -> AsyncIterator[tuple[Request, Any]]:
        """Send a request, and yield it with its first answer. Leaving the block cancels it."""
        if self.lost:
            raise ToolError(self.lost, "REMOTE_LOST")
        request = Request(next(self._ids), on_frame)
        self._requests[request.id] = request
        try:
            self.wire.post({"op": op, "id": request.id, **fields}, data)
            await request.until(lambda: request.first)
            assert request.first
            yield request, request.first[1] or request.first[0]["value"]
        finally:
            if not request.done:
                self.wire.post({"op": "cancel", "id": request.id})
                with trio.move_on_after(_CLOSING_SECONDS, shield=True):
                    await request.changes.until(lambda: request.done)
            del self._requests[request.id]

    async def call(self, op: str, data: bytes = b"", **fields: Any) -> Any:
        async with self.hold(op, data, **fields) as (_, value):
            return value


class Connector:
    """Keeps one connection, and makes a new one when that is lost."""

    def __init__(
        self,
        ctx: Context,
        carrier: Sequence[str],
        python: str,
        cache: str,
        settings: dict[str, str],
        seconds: float,
    ) -> None:
        self._ctx, self._carrier, self._settings, self._seconds = ctx, carrier, settings, seconds
        source = Path(__file__).with_name("bootstrap.py").read_text()
        line = shlex.join([python, "-ISc", f"exec({source!r})", cache, payload.version()])
        self._first_line = f"exec {line}\n".encode()
        self._connecting = trio.Lock()
        self.current: Connection | None = None
        self.facts: dict[str, Any] = {}

    async def connection(self) -> Connection:
        async with self._connecting:
            if self.current is None or self.current.lost:
                self.current = await self._connect()
            return self.current

    async def _connect(self) -> Connection:
        opened, pipe = trio.Event(), subprocess.PIPE
        try:
            with trio.CancelScope(shield=True):
                process = await trio.lowlevel.open_process(
                    self._carrier,
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    cwd=self._ctx.launch.cwd,
                    env=self._ctx.launch.env,
                    start_new_session=True,  # or Ctrl+C would end the connection
                )
        except OSError as error:
            problem = f"{self._carrier[0]} cannot be started: {error.strerror}. Is it installed?"
            raise ToolError(problem, "REMOTE_LOST") from error
        assert process.stdin and process.stdout
        connection = Connection(Wire(process.stdout, process.stdin), self._ctx.notice)
        disconnect = self._ctx.spawn(self._carry, process, connection, opened)
        try:
            with trio.move_on_after(self._seconds):
                await opened.wait()
                await self._greet(connection)
                return connection
            raise ToolError(f"{self._name} did not answer in {self._seconds:g} s.", "REMOTE_LOST")
        except BaseException:
            if closing := disconnect():
                with trio.CancelScope(shield=True):
                    await closing
            raise

    @property
    def _name(self) -> str:
        return f"`{shlex.join(self._carrier)}`"

    async def _greet(self, connection: Connection) -> None:
        facts = await connection.call("hello", b"", **self._settings)
        alike = facts["platform"] == [sys.platform, platform.machine(), platform.libc_ver()[0]]
        if not facts["rg"] and alike and (ripgrep := own_ripgrep()):
            facts["rg"] = await connection.call("install_ripgrep", Path(ripgrep).read_bytes())
        self.facts = facts

    async def _carry(
        self, process: trio.Process, connection: Connection, opened: trio.Event
    ) -> None:
        stderr = bytearray()

        async def read_stderr() -> None:
            assert process.stderr
            async for data in process.stderr:
                stderr[:] = (stderr + data)[-_KEPT_STDERR_BYTES:]

        try:
            async with open_nursery() as nursery:
                nursery.start_soon(connection.wire.write_forever)
                nursery.start_soon(read_stderr)
                with contextlib.suppress(EOFError, ValueError):
                    await self._shake_hands(connection.wire)
                    opened.set()
                    await connection.listen()
                nursery.cancel_scope.deadline = trio.current_time() + 0.2  # to read its last errors
        finally:
            await _close(process)
            said = " ".join(stderr.decode(errors="replace").split())
            connection.end(f"the connection through {self._name} has ended. {said}".strip())
            opened.set()

    async def _shake_hands(self, wire: Wire) -> None:
        """Start the server, and send its code if it asks. Lines that a login prints are skipped."""
        wire.post_raw(self._first_line)
        while (line := await wire.line()) != b"dsh-remote: ready\n":
            if line == b"dsh-remote: send\n":
                archive = payload.archive()
                wire.post_raw(b"%d\n%b" % (len(archive), archive))


async def _close(process: trio.Process) -> None:
    """Close the server's input, upon which it stops all that it has started."""
    with trio.CancelScope(shield=True):
        for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
            await stream.aclose()
        with trio.move_on_after(_CLOSING_SECONDS):
            await process.wait()
        process.kill()
        await process.wait()
