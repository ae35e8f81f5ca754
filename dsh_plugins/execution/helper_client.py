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
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import trio

from dsh_core.tasks import Signal
from dsh_hookspecs.execution import Command
from dsh_plugins.execution.helper import REWRITTEN
from dsh_plugins.execution.helper.folder_walk import CLOCK_TICK_NS
from dsh_plugins.execution.workspace_search import bare_python

_RUN_BEGAN = time.time_ns()
_MAX_SLEEPS = 1000
_ANSWER_SECONDS = 20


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
        self.report: Mapping[str, int] | None = None
        """While its processes are paused, the files that have changed, with what happened."""
        self.is_watching = False
        """Whether it watches for new secret files. That ends when nothing runs any more."""
        self._answers: dict[int, Any] = {}
        self._received = bytearray()
        self._sleeps = deque[tuple[int, int]](maxlen=_MAX_SLEEPS)
        self._idle_since: int | None = _RUN_BEGAN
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
            program = bare_python("server", str(theirs.fileno()))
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
        """Say whether something still runs in it, if only in the background."""
        return self.alive and bool(self._children or self._has_descendants)

    @property
    def has_lost_a_mount(self) -> bool:
        """Say whether its mounts have changed, as they do when the user replaces a masked file."""
        self._has_lost_a_mount |= bool(self._mount_events.poll(0))
        return self._has_lost_a_mount

    def was_rewritten(self, path: str) -> bool:
        """Say whether one of its processes may have written a file that had just lost its mount."""
        return bool(self.report and self.report.get(path, 0) & REWRITTEN)

    def slept(self, since_ns: int, until_ns: int) -> bool:
        """Say whether none of its processes can have run between two times."""
        first, last = sorted((since_ns, until_ns))
        is_idle = self._idle_since is not None and first > self._idle_since
        return is_idle or any(start < first and last < end for start, end in self._sleeps)

    async def listen(
        self,
        on_rest: Callable[[], None],
        on_limit: Callable[[str], None],
        on_pause: Callable[[], None],
    ) -> None:
        """Take its messages. `on_rest` is called when a command ends, or all have gone to sleep."""
        try:
            while reply := await self._receive():
                kind, number, value, self._has_descendants = reply
                self.is_watching &= self._has_descendants
                if kind == "started" and number in self._children:
                    self._children[number].pid = value
                elif kind == "exited":
                    self._children.pop(number, Child()).code = value
                    if not self.busy:
                        self._idle_since = time.time_ns()
                    on_rest()
                elif kind == "answer":
                    self._answers[number] = value
                elif kind == "slept":
                    if self._sleeps and self._sleeps[-1][0] == value[0]:
                        self._sleeps[-1] = value
                    else:
                        self._sleeps.append(value)
                        on_rest()
                elif kind == "paused":
                    self.report = value
                    on_pause()
                elif kind == "limited":
                    on_limit(value)
                self.changes.notify()
        finally:
            await self.aclose()
            self._idle_since = self._idle_since or time.time_ns()
            on_rest()
            while self._children:
                child = self._children.popitem()[1]
                child.pid, child.code = 0, -signal.SIGKILL
            self.changes.notify()

    async def spawn(self, command: Command, env: dict[str, str], fds: Sequence[int]) -> Child:
        number, child = next(self._numbers), Child()
        # marshal takes plain strings only, and config values may be of a subclass.
        argv, env = list(map(str, command.argv)), {k: str(v) for k, v in env.items()}
        self._children[number] = child
        if self._idle_since and self._idle_since < (end := time.time_ns() - CLOCK_TICK_NS):
            self._sleeps.append((self._idle_since, end))
        self._idle_since = None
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
        return bool(await self._ask("cover", str(source), str(target)))

    async def watch(self, folders: Sequence[str], secret_names: Sequence[str]) -> None:
        """Have it pause its processes when a file that may hold secrets is written."""
        self.is_watching = True
        await self._ask("watch", [*map(str, folders)], tuple(secret_names))

    async def pause(self) -> Mapping[str, int]:
        self.report = report = await self._ask("pause") or dict[str, int]()
        return report

    async def release(self, children: Sequence[Child]) -> None:
        """Let these commands go on while all else stays paused."""
        await self._send(("release", [child.pid for child in children]), ())

    async def resume(self) -> bool:
        """Let the processes go on. Say no if they stay paused, since more files have changed."""
        self.report = None
        return await self._ask("resume") is not False

    async def report_sleep(self) -> None:
        """Bring `slept` up to date."""
        await self._ask("report sleep")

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

    async def _ask(self, kind: str, *arguments: object) -> Any:
        """Send a request and return its answer, or None if the helper is gone."""
        await self._send((kind, number := next(self._numbers), *arguments), ())
        with trio.move_on_after(_ANSWER_SECONDS) as wait:
            await self.changes.until(lambda: number in self._answers or not self.alive)
        if wait.cancelled_caught:  # on Landlock a command can stop it, and so end its watch
            await self.aclose()
        return self._answers.pop(number, None)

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
            reply, extras, _, _ = await self._channel.recvmsg(1, socket.CMSG_SPACE(4))
            for _, _, data in extras:
                self.mount_table = fd = struct.unpack("i", data)[0]
                os.set_inheritable(fd, False)
                self._mount_events.register(fd, select.POLLPRI)
            self.keeps_covers = any(reply)
            return bool(reply)
        return False

    async def _receive(self) -> tuple[str, int, Any, bool] | None:
        data = self._received
        while len(data) < (end := 4 + int.from_bytes(data[:4], "little")):
            try:
                if not (part := await self._channel.recv(65536)):
                    return None
            except (OSError, trio.ClosedResourceError):
                return None
            data += part
        reply: tuple[str, int, Any, bool] = marshal.loads(data[4:end])
        del data[:end]
        return reply
