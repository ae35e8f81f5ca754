"""The services `fs` and `subprocess`, as requests to the server on the remote machine."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Literal, Unpack

from dsh_hookspecs.execution import (
    Command,
    Completed,
    FileInfo,
    FileReader,
    FileWriter,
    Mode,
    Output,
    Policy,
    Process,
    RunOptions,
)
from dsh_plugin_remote.connection import Connection, Connector, Request
from dsh_plugin_remote.wire import Frame
from dsh_plugins.execution.providers import Inspection, RedactedFile
from dsh_plugins.kit import ToolError
from dsh_plugins.kit.processes import collect


class _Held:
    """A file or a process that a request keeps open on the remote machine."""

    request: Request

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    async def _use(self, method: str, *arguments: int, data: bytes = b"") -> Any:
        return await self.connection.call(
            "use", data, held=self.request.id, method=method, arguments=arguments
        )


class _File(_Held):
    info: FileInfo
    path: str

    async def read(self, size: int) -> bytes:
        return await self._use("read", size) or b""

    async def write(self, data: bytes) -> None:
        await self._use("write", data=data)


class RemoteFs:
    def __init__(self, connector: Connector, redact: Callable[[str], str]) -> None:
        self._connect, self._redact = connector.connection, redact

    async def resolve(self, path: str, cwd: str) -> str:
        return str(await (await self._connect()).call("resolve", path=path, cwd=cwd))

    async def stat(self, path: str, policy: Policy) -> FileInfo | None:
        found = await (await self._connect()).call("stat", path=path, policy=policy)
        return FileInfo(*found) if found else None

    async def write(self, path: str, data: bytes, policy: Policy, version: str | None) -> FileInfo:
        connection = await self._connect()
        info = await connection.call("write", data, path=path, policy=policy, version=version)
        return FileInfo(*info)

    @contextlib.asynccontextmanager
    async def open(self, path: str, policy: Policy) -> AsyncIterator[FileReader]:
        file = _File(await self._connect())
        async with file.connection.hold("open", path=path, policy=policy) as (file.request, info):
            file.info = FileInfo(*info)
            yield file

    @contextlib.asynccontextmanager
    async def scratch_file(self, prefix: str) -> AsyncIterator[FileWriter]:
        file = _File(await self._connect())
        async with (
            file.connection.hold("scratch_file", prefix=prefix) as (file.request, file.path),
            contextlib.aclosing(RedactedFile(file, self._redact)) as clean,
        ):
            yield clean


class _Output:
    def __init__(self, process: _Held, number: int) -> None:
        self._process, self._number = process, number
        self.waiting, self.ended = bytearray(), False

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        request = self._process.request
        await request.until(lambda: self.waiting or self.ended or request.done)
        data = bytes(self.waiting[:max_bytes])
        del self.waiting[:max_bytes]
        if data and not request.done:
            receipt = {"id": request.id, "stream": self._number, "size": len(data)}
            self._process.connection.wire.post({"op": "consumed", **receipt})
        return data


class _Process(_Held):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.notices: Sequence[str] = ()
        self._streams = _Output(self, 0), _Output(self, 1)
        self._code: int | None = None

    def take(self, frame: Frame) -> None:
        fields, data = frame
        if "stream" in fields:
            self._streams[fields["stream"]].waiting += data
            self._streams[fields["stream"]].ended = not data
        elif "exit" in fields:
            self._code, self.notices = fields["exit"], fields["notices"]

    @property
    def stdout(self) -> Output:
        return self._streams[0]

    @property
    def stderr(self) -> Output:
        return self._streams[1]

    async def send(self, data: bytes) -> None:
        try:
            await self._use("send", data=data)
        except ToolError as error:
            raise BrokenPipeError(str(error)) from error

    async def close_stdin(self) -> None:
        await self._tell("close_stdin")

    async def signal(self, number: int) -> None:
        await self._tell("signal", number)

    async def signal_foreground(self, number: int) -> None:
        await self._tell("signal_foreground", number)

    async def wait(self) -> int:
        await self.request.until(lambda: self._code is not None or self.request.done)
        if self._code is None:  # the server kills it when the connection ends
            self._code, self.notices = -9, [str(self.request.error or "it was stopped")]
        return self._code

    async def _tell(self, method: str, *arguments: int) -> None:
        with contextlib.suppress(BrokenPipeError, ToolError):  # it is gone already
            await self._use(method, *arguments)


class RemoteSubprocess:
    def __init__(self, connector: Connector, fs: RemoteFs) -> None:
        self._connector, self._fs = connector, fs

    async def run(
        self, command: Command, policy: Policy, **options: Unpack[RunOptions]
    ) -> Completed:
        return await collect(self, self._fs, command, policy, **options)

    def program(self, name: Literal["python", "rg"]) -> str:
        return self._connector.facts[name] or name

    @contextlib.asynccontextmanager
    async def spawn(self, command: Command, policy: Policy) -> AsyncIterator[Process]:
        process = _Process(await self._connector.connection())
        command = command._replace(argv=list(command.argv), env=dict(command.env))
        request = process.connection.hold(
            "spawn", b"", process.take, command=command, policy=policy
        )
        async with request as (process.request, _):
            yield process

    def has_run(self) -> bool:
        return True

    async def inspect(self, kind: Inspection) -> Sequence[str]:
        return await self._tell("inspect", kind=kind) or ()

    async def explain(self, output: str, cwd: str, policy: Policy) -> Sequence[str]:
        return await self._tell("explain", output=output, cwd=cwd, policy=policy) or ()

    async def narrow(self, session: str, mode: Mode) -> None:
        await self._tell("narrow", session=session, mode=mode)

    async def _tell(self, op: str, **fields: Any) -> Any:
        with contextlib.suppress(ToolError):  # nothing runs there once the connection is lost
            if connection := self._connector.current:
                return await connection.call(op, **fields)
        return None
