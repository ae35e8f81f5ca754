"""The harness's end of a sandbox helper."""

from __future__ import annotations

import contextlib
import itertools
import marshal
import os
import select
import signal
import socket
import struct
import subprocess
from collections.abc import Callable, Sequence
from typing import NamedTuple

import trio

from dsh_core.tasks import Signal
from dsh_hookspecs.execution import Command
from dsh_plugins.execution import helper as protocol
from dsh_plugins.execution.helper_guards import TOO_MUCH_MEMORY
from dsh_plugins.execution.workspace_search import bare_python

_REPLY_SIZE = struct.calcsize(protocol.REPLY)


class HelperFailed(Exception):
    """This way of confining does not work here."""


class Confinement(NamedTuple):
    wrapper: Sequence[str] = ()
    ruleset: int | None = None
    keep_dac: bool = False
    carves_out: bool = False
    """It keeps the protected paths that exist from being changed."""
    seccomp: bytes = b""
    binds: Sequence[str] = ()
    """The paths that are mounted onto themselves."""
    covers: Sequence[tuple[str, str]] = ()
    """Each source that the helper keeps mounted over a target, if the system lets it."""
    has_private_tmp: bool = False
    is_offline_for_secrets: bool = False
    """The network is off because commands can read a secret."""
    limits: tuple[int, int] | None = None
    """The most bytes of memory and the most processes that its commands may have together."""


class Child:
    pid: int | None = None
    code: int | None = None


class Helper:
    def __init__(self, confinement: Confinement, channel: socket.socket, process: trio.Process):
        self.confinement = confinement
        self.alive, self.keeps_covers = True, False
        self.changes = Signal()
        self._channel, self._process = trio.socket.from_stdlib_socket(channel), process
        self._children: dict[int, Child] = {}
        self._covered: dict[int, bool] = {}
        self._has_descendants = False
        self._numbers = itertools.count(1)
        self._sending = trio.Lock()
        self.mount_table: int | None = None
        self._mount_events, self._has_lost_a_mount = select.poll(), False

    @classmethod
    async def start(
        cls, confinement: Confinement, meanwhile: Callable[[], object] = lambda: None
    ) -> Helper:
        """Start a helper, and call `meanwhile` while its interpreter comes up."""
        ours, theirs = socket.socketpair()
        ruleset = -1 if confinement.ruleset is None else confinement.ruleset
        with theirs, contextlib.ExitStack() as cleanup, trio.CancelScope(shield=True):
            if ruleset >= 0:
                cleanup.callback(os.close, ruleset)
            program = bare_python("helper", str(theirs.fileno()))
            process = await trio.lowlevel.open_process(
                [*confinement.wrapper, *program],
                env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[fd for fd in (theirs.fileno(), ruleset) if fd >= 0],
                start_new_session=True,
            )
            theirs.close()
            helper = cls(confinement, ours, process)
            is_confined = bool(confinement.wrapper) or ruleset >= 0
            covers = [(str(source), str(target)) for source, target in confinement.covers]
            settings = is_confined, ruleset, confinement.keep_dac, confinement.seccomp
            await helper._send((*settings, covers, confinement.limits), ())
            meanwhile()
            assert process.stderr
            async with process.stderr as complaints:
                if not await helper._is_ready():
                    await helper.aclose()
                    raise HelperFailed(
                        (await complaints.receive_some()).decode(errors="replace").strip()
                    )
        return helper

    @property
    def busy(self) -> bool:
        """Something still runs in it, if only in the background."""
        return self.alive and bool(self._children or self._has_descendants)

    @property
    def has_lost_a_mount(self) -> bool:
        """That happens when its file is replaced from outside, as `git config` does."""
        self._has_lost_a_mount |= bool(self._mount_events.poll(0))
        return self._has_lost_a_mount

    async def listen(self, on_exit: Callable[[], None], on_limit: Callable[[str], None]) -> None:
        try:
            while reply := await self._receive():
                kind, number, value, self._has_descendants = reply
                if kind == protocol.STARTED and number in self._children:
                    self._children[number].pid = value
                elif kind == protocol.EXITED:
                    self._children.pop(number, Child()).code = value
                    on_exit()
                elif kind == protocol.COVERED:
                    self._covered[number] = bool(value)
                elif kind == protocol.LIMITED:
                    on_limit(self._limit_notice(value))
                self.changes.notify()
        finally:
            await self.aclose()
            on_exit()
            while self._children:
                child = self._children.popitem()[1]
                child.pid, child.code = 0, -signal.SIGKILL
            self.changes.notify()

    async def spawn(self, command: Command, env: dict[str, str], fds: Sequence[int]) -> Child:
        number, child = next(self._numbers), Child()
        # marshal takes plain strings only, and config values may be of a subclass.
        argv, env = list(map(str, command.argv)), {k: str(v) for k, v in env.items()}
        self._children[number] = child
        await self._send(
            ("start", number, argv, str(command.cwd), env, bool(command.terminal)), fds
        )
        return child

    async def signal(self, child: Child, number: int) -> None:
        await self.changes.until(lambda: child.pid is not None)
        if child.pid and self.alive:
            await self._send(("signal", child.pid, int(number)), ())

    async def cover(self, source: str, target: str) -> bool:
        """Mount a file over another for all that runs here, and say whether that worked."""
        await self._send(("cover", number := next(self._numbers), str(source), str(target)), ())
        await self.changes.until(lambda: number in self._covered or not self.alive)
        return self._covered.pop(number, False)

    async def end_session(self, child: Child) -> None:
        if child.pid and self.alive:
            await self._send(("end session", child.pid), ())

    async def aclose(self) -> None:
        """Hang up, and wait until all that ran in it is gone."""
        self.alive = False
        self._channel.close()
        if self.mount_table is not None:
            self._mount_events.unregister(self.mount_table)
            os.close(self.mount_table)
            self.mount_table = None
        with trio.move_on_after(3, shield=True):
            await self._process.wait()

    def _limit_notice(self, excess: int) -> str:
        memory, processes = self.confinement.limits or (0, 0)
        if excess == TOO_MUCH_MEMORY:
            problem = f"commands used over {memory >> 20:,} MB, so the largest process was killed"
            return f"{problem}. The user can raise `sandbox.maxMemoryMb`."
        problem = f"commands had over {processes:,} processes, so all were killed"
        return f"{problem}. The user can raise `sandbox.maxProcesses`."

    async def _send(self, request: tuple[object, ...], fds: Sequence[int]) -> None:
        body = marshal.dumps(request)  # type: ignore[arg-type]
        data = len(body).to_bytes(4, "little") + body
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds))]
        # Half a request would garble the next. If the helper is gone, `listen` tells the waiters.
        with trio.CancelScope(shield=True), contextlib.suppress(OSError, trio.ClosedResourceError):
            async with self._sending:
                sent = await self._channel.sendmsg([data], rights if fds else [])
                while sent < len(data):
                    sent += await self._channel.send(data[sent:])

    async def _is_ready(self) -> bool:
        with contextlib.suppress(OSError):
            reply, extras, _, _ = await self._channel.recvmsg(_REPLY_SIZE, socket.CMSG_SPACE(4))
            for _, _, data in extras:
                self.mount_table = fd = struct.unpack("i", data)[0]
                os.set_inheritable(fd, False)
                self._mount_events.register(fd, select.POLLPRI)
            self.keeps_covers = bool(reply and struct.unpack(protocol.REPLY, reply)[2])
            return bool(reply)
        return False

    async def _receive(self) -> tuple[int, int, int, bool] | None:
        data = b""
        with contextlib.suppress(OSError, trio.ClosedResourceError):
            while part := await self._channel.recv(_REPLY_SIZE - len(data)):
                if len(data := data + part) == _REPLY_SIZE:
                    return struct.unpack(protocol.REPLY, data)
        return None
