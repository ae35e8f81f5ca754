"""The remote server. Each request is a task; one with a file or process lasts until cancelled.

A request has an `id` and an `op`. The frames that answer it carry that id, and the last is `done`.
"""

import contextlib
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import trio

from dsh_core.tasks import Signal, open_nursery
from dsh_core.wording import describe
from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.execution import Command, Mode, Output, Policy
from dsh_plugin_remote.wire import CHUNK_BYTES, Wire
from dsh_plugins.execution.providers import (
    Backend,
    Inspection,
    LocalFs,
    LocalSubprocess,
    Sandbox,
    Scratch,
)

_WINDOW_BYTES = 4 * CHUNK_BYTES
"""How far a stream may run ahead of its reader. More than a pipe holds."""
_QUIET_SECONDS = 0.025
_MAX_NAPS, _MAX_QUIET_NAPS = 40, 3


def main(folder: str) -> None:
    async def serve() -> None:
        wire = Wire(trio.lowlevel.FdStream(0), trio.lowlevel.FdStream(1))
        with contextlib.closing(Scratch(os.environ)) as scratch, contextlib.ExitStack() as ending:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(wire.write_forever)
                wire.post_raw(b"\ndsh-remote: ready\n")
                server = Server(wire, nursery, scratch, folder)
                ending.callback(server.close)
                async for fields, data in wire:
                    server.take(fields, data)
                nursery.cancel_scope.cancel()

    trio.run(serve)


class _Feed:
    """One stream of a process, sent no faster than it is read."""

    def __init__(self, output: Output, post: Callable[[bytes], None]) -> None:
        self._output, self._post, self._changes = output, post, Signal()
        self._credit, self.sent, self.ended = _WINDOW_BYTES, 0, False

    def allow(self, size: int) -> None:
        self._credit += size
        self._changes.notify()

    async def run(self) -> None:
        while not self.ended:
            await self._changes.until(lambda: self.sent < self._credit)
            data = await self._output.receive_some(CHUNK_BYTES)
            self._post(data)
            self.sent, self.ended = self.sent + len(data), not data


class Server:
    def __init__(self, wire: Wire, nursery: trio.Nursery, scratch: Scratch, folder: str) -> None:
        self._wire, self._nursery, self._scratch, self._folder = wire, nursery, scratch, folder
        self._fs = LocalFs(scratch, os.environ)
        self._running: dict[int, trio.CancelScope] = {}
        self._held: dict[int, Any] = {}
        self._feeds: dict[int, list[_Feed]] = {}
        self._cleanup = contextlib.ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    def take(self, fields: dict[str, Any], data: bytes) -> None:
        match fields.pop("op"), fields.pop("id"):
            case "cancel", id:
                self._running.get(id, trio.CancelScope()).cancel()
            case "consumed", id:
                if id in self._feeds:
                    self._feeds[id][fields["stream"]].allow(fields["size"])
            case op, id:
                self._running[id] = trio.CancelScope()
                self._nursery.start_soon(self._answer, op, id, fields, data)

    async def _answer(self, op: str, id: int, fields: dict[str, Any], data: bytes) -> None:
        outcome: dict[str, Any] = {}
        value = None
        with self._running[id]:
            try:
                if "policy" in fields:
                    fields["policy"] = self._policy(fields["policy"])
                value = await getattr(self, f"_op_{op}")(id, data, **fields)
            except BrokenPipeError as error:
                outcome = {"error": str(error), "code": "BROKEN_PIPE"}
            except Exception as error:
                outcome = {
                    "error": describe(error),
                    "code": getattr(error, "code", "REMOTE_FAILED"),
                }
        del self._running[id]
        data, value = (value, None) if isinstance(value, bytes) else (b"", value)
        self._wire.post({"id": id, "done": True, "value": value, **outcome}, data)

    def _policy(self, values: list[Any]) -> Policy:
        policy = Policy._make(tuple(v) if isinstance(v, list) else v for v in values)
        own = os.path.dirname(self._folder), sys.executable, os.path.dirname(os.__file__)
        readable = *policy.readable, self._folder  # it holds ripgrep and the sandbox's helper
        return policy._replace(protected=(*policy.protected, *own), readable=readable)

    def _spawn_task(self, task: Callable[[], Awaitable[None]]) -> bool:
        self._nursery.start_soon(task)
        return True

    @contextlib.contextmanager
    def _holding(self, id: int, thing: object, value: object) -> Iterator[None]:
        self._held[id] = thing
        self._wire.post({"id": id, "value": value})
        try:
            yield
        finally:
            del self._held[id]
            self._feeds.pop(id, None)

    async def _op_hello(self, id: int, data: bytes, folder: str, backend: Backend) -> object:
        def notice(text: str) -> None:
            self._wire.post({"notice": text})

        sandbox = Sandbox(backend, os.environ, os.getcwd())
        self._subprocess = LocalSubprocess(
            sandbox,
            self._scratch,
            os.environ,
            self._spawn_task,
            notice,
            lambda _: False,
            lambda: self._fs,
        )
        self._cleanup.callback(self._subprocess.close)
        if not os.path.isdir(folder := await self._fs.resolve(folder, os.path.expanduser("~"))):
            raise ToolError(f"{folder} is no folder there. Make it, or correct `folder`.")
        return {
            "folder": folder,
            "python": sys.executable,
            "rg": shutil.which("rg") or shutil.which("rg", path=self._folder),
            "platform": [sys.platform, platform.machine(), platform.libc_ver()[0]],
        }

    async def _op_install_ripgrep(self, id: int, data: bytes) -> str:
        fd, draft = tempfile.mkstemp(dir=self._folder)
        with open(fd, "wb") as file:
            file.write(data)
        os.chmod(draft, 0o700)
        os.replace(draft, path := f"{self._folder}/rg")
        return path

    async def _op_resolve(self, id: int, data: bytes, path: str, cwd: str) -> object:
        return await self._fs.resolve(path, cwd)

    async def _op_stat(self, id: int, data: bytes, path: str, policy: Policy) -> object:
        return await self._fs.stat(path, policy)

    async def _op_write(
        self, id: int, data: bytes, path: str, policy: Policy, version: str | None
    ) -> object:
        return await self._fs.write(path, data, policy, version)

    async def _op_open(self, id: int, data: bytes, path: str, policy: Policy) -> None:
        async with self._fs.open(path, policy) as file:
            with self._holding(id, file, file.info):
                await trio.sleep_forever()

    async def _op_scratch_file(self, id: int, data: bytes, prefix: str) -> None:
        async with self._fs.scratch_file(prefix) as file:
            with self._holding(id, file, file.path):
                await trio.sleep_forever()

    async def _op_use(
        self, id: int, data: bytes, held: int, method: str, arguments: list[int]
    ) -> object:
        """Call a method of a file or process that another request holds."""
        if held not in self._held:
            raise BrokenPipeError("it has been closed")
        takes_data = method in ("write", "send")
        return await getattr(self._held[held], method)(*([data] if takes_data else arguments))

    async def _op_inspect(self, id: int, data: bytes, kind: Inspection) -> object:
        return await self._subprocess.inspect(kind)

    async def _op_explain(
        self, id: int, data: bytes, output: str, cwd: str, policy: Policy
    ) -> object:
        return await self._subprocess.explain(output, cwd, policy)

    async def _op_narrow(self, id: int, data: bytes, session: str, mode: Mode) -> None:
        await self._subprocess.narrow(session, mode)

    async def _op_spawn(self, id: int, data: bytes, command: list[Any], policy: Policy) -> None:
        def poster(stream: int) -> Callable[[bytes], None]:
            return lambda data: self._wire.post({"id": id, "stream": stream}, data)

        async with self._subprocess.spawn(Command(*command), policy) as process:
            feeds = [_Feed(process.stdout, poster(0)), _Feed(process.stderr, poster(1))]
            self._feeds[id] = feeds
            with self._holding(id, process, None):
                async with open_nursery() as nursery:
                    for feed in feeds:
                        nursery.start_soon(feed.run)
                    code = await process.wait()
                    await _drain(feeds)
                    self._wire.post({"id": id, "exit": code, "notices": process.notices})
                    await trio.sleep_forever()


async def _drain(feeds: list[_Feed]) -> None:
    """Send what a process left in its pipes ahead of its exit, however slow the connection is."""
    for feed in feeds:
        feed.allow(_WINDOW_BYTES)
    quiet_waits = 0  # after a few, it is a child in the background that holds the pipes
    for nap in range(_MAX_NAPS):
        if quiet_waits == _MAX_QUIET_NAPS or all(feed.ended for feed in feeds):
            return
        before = sum(feed.sent for feed in feeds)
        await trio.sleep(_QUIET_SECONDS if nap else 0.001)
        quiet_waits = quiet_waits + 1 if before == sum(feed.sent for feed in feeds) else 0
