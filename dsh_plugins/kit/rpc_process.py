"""Starts a program that speaks JSON-RPC on its standard input and output."""

import contextlib
from collections.abc import AsyncIterator, Mapping

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs.execution import Command, Policy, Subprocess
from dsh_plugins.kit.jsonrpc import Framing, Method, Peer, RpcClosed

NOT_FOUND = 127
_STDERR_BYTES = 600
_STDERR_SECONDS = 1
_EXIT_SECONDS = 1


class ProgramEnded(RpcClosed):
    """The program exited. The message has its exit code and the end of its stderr."""

    def __init__(self, code: int, stderr: str) -> None:
        words = " ".join(stderr.split())
        ending = f"it ended with exit code {code}"
        super().__init__(f"{ending}: {words}" if words else ending)
        self.status = code


@contextlib.asynccontextmanager
async def open_program(
    subprocess: Subprocess,
    command: Command,
    policy: Policy,
    methods: Mapping[str, Method],
    framing: Framing | None = None,
) -> AsyncIterator[Peer]:
    """Run a program and yield its peer. If it exits, `peer.closed` holds a `ProgramEnded`."""
    stderr = bytearray()
    stderr_closed = trio.Event()

    async def keep_stderr() -> None:
        while chunk := await process.stderr.receive_some():
            stderr[:] = (stderr + chunk)[-_STDERR_BYTES:]
        stderr_closed.set()

    async def receive() -> bytes:
        if chunk := await process.stdout.receive_some():
            return chunk
        with trio.move_on_after(_STDERR_SECONDS):
            await stderr_closed.wait()
        with trio.move_on_after(_STDERR_SECONDS):
            raise ProgramEnded(await process.wait(), stderr.decode(errors="replace"))
        return b""

    async def send(data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` will find a better reason
            await process.send(data)

    async with subprocess.spawn(command._replace(stdin=True), policy) as process:
        peer = Peer(receive, send, methods, framing=framing, strict=False)
        try:
            async with open_nursery() as nursery:
                nursery.start_soon(keep_stderr)
                nursery.start_soon(peer.serve)
                yield peer
                nursery.cancel_scope.cancel()
        finally:  # closing its input asks it to exit
            with trio.move_on_after(_EXIT_SECONDS, shield=True):
                await process.close_stdin()
                if peer.heard:
                    await process.wait()
