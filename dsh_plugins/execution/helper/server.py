"""Confines itself, and then serves the harness's requests.

When the harness hangs up, however it died, every descendant is killed. A message in either
direction is a length and a marshalled tuple. The first request holds the settings.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import _struct as struct
import ctypes
import marshal
import os
import select
import sys
import time

from . import processes
from .mounts import Covers
from .watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IS_LINUX = sys.platform == "linux"
_CHECK_SECONDS = 0.25
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 36, 38
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2
_CAPABILITY_VERSION_3, _CAP_DAC_OVERRIDE = 0x20080522, 1 << 1
_LANDLOCK_RESTRICT_SELF = 446


def libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        sys.exit(f"{function} failed: {os.strerror(ctypes.get_errno())}")


def confine(ruleset: int, keep_dac: bool, seccomp: bytes) -> None:
    kept = _CAP_DAC_OVERRIDE * keep_dac
    libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc(
        "capset",
        struct.pack("Ii", _CAPABILITY_VERSION_3, 0),
        struct.pack("6I", kept, kept, 0, 0, 0, 0),
    )
    if ruleset >= 0:
        libc("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)
    if seccomp:
        code = ctypes.create_string_buffer(seccomp)
        program = struct.pack("HP", len(seccomp) // 8, ctypes.addressof(code))
        libc("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0)


def supervise(channel: int) -> None:
    """Split in two. The child returns; the parent stays outside the sandbox to clean up."""
    if sys.platform != "linux":
        return
    if (server := os.fork()) == 0:
        return
    watched = select.poll()
    watched.register(channel, select.POLLRDHUP)
    watched.register(wakeups(), select.POLLIN)
    while os.waitpid(server, os.WNOHANG)[0] == 0:
        ready, _ = watched.poll()[0]
        if ready == channel:
            break
        os.read(ready, 4096)
    while reap()[1]:
        for pid, fields in processes.process_table().items():
            if int(fields[processes.PARENT]) == os.getpid():
                os.kill(pid, signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            break
    os._exit(0)


def reap() -> tuple[list[tuple[int, int]], bool]:
    """List the children that have ended with their exit codes, and say whether any still runs."""
    ended = []
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended.append((child[0], os.waitstatus_to_exitcode(child[1])))
    except ChildProcessError:
        return ended, False
    return ended, True


def signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True


def wakeups() -> int:
    """Return a pipe that becomes readable when a child ends."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return read_end


def start(argv: list[str], cwd: str, env: dict[str, str], terminal: bool, fds: list[int]) -> int:
    try:
        os.chdir(cwd)
        if not terminal:
            os.environ["PATH"] = env.get("PATH", os.defpath)
            return os.posix_spawnp(
                argv[0],
                argv,
                env,
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(fds)],
                setsid=True,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        if pid := os.fork():
            return pid
        try:
            os.login_tty(fds[0])
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execvpe(argv[0], argv, env)
        finally:
            os._exit(127)
    except (OSError, ValueError) as error:
        os.write(fds[2], f"cannot start {argv[0]}: {error}\n".encode(errors="replace"))
        return 0
    finally:
        os.chdir("/")
        for fd in fds:
            os.close(fd)


def receive(channel: socket.socket) -> tuple[bytes, list[int]]:
    header, extras, _, _ = channel.recvmsg(4, socket.CMSG_SPACE(12), socket.MSG_WAITALL)
    fds = [fd for _, _, data in extras for fd in memoryview(data).cast("i")]
    for fd in fds:
        os.set_inheritable(fd, False)
    body, size = b"", int.from_bytes(header, "little")
    while len(body) < size and (part := channel.recv(size - len(body))):
        body += part
    return body, fds


class Server:
    def __init__(self, channel: socket.socket, covers: Covers, limits: tuple[int, int] | None):
        self.groups: set[int] = set()
        """The commands' process groups. Outside Linux, they are all that finds an orphan."""
        self._channel, self._covers, self._limits = channel, covers, limits
        self._watch, self._sleep = Watch(covers), processes.Sleep()
        self._running: dict[int, int] = {}
        self._is_busy, self._next_check = False, 0.0

    def serve(self) -> None:
        ended, channel = wakeups(), self._channel
        # From its table of mounts, the harness learns whether they are as planned, and stay so.
        table = [os.open("/proc/self/mountinfo", os.O_RDONLY)] if os.getpid() == 1 else []
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd)) for fd in table]
        channel.sendmsg([bytes([self._covers.are_kept])], rights)
        while True:
            waited_for, seconds = [channel.fileno(), ended], None
            if self._limits and self._is_busy:
                seconds = self._check(self._limits)
                if self._watch.fd >= 0 and self._watch.stopped is None:
                    waited_for.append(self._watch.fd)
            ready = select.select(waited_for, [], [], seconds)[0]
            if ended in ready:
                os.read(ended, 4096)
                self._reap()
                continue
            self._pause_if_needed()
            if channel.fileno() in ready:
                body, fds = receive(channel)
                if not body:
                    return
                self._obey(marshal.loads(body), fds)

    def _reply(self, kind: str, number: int, value: object) -> None:
        body = marshal.dumps((kind, number, value, self._is_busy))  # type: ignore[arg-type]
        self._channel.sendall(len(body).to_bytes(4, "little") + body)

    def _check(self, limits: tuple[int, int]) -> float:
        """Look at the processes if it is time to, and return the seconds until the next look."""
        if (now := time.monotonic()) >= self._next_check:
            table = processes.descendants()
            if notice := processes.stop_runaways(table, *limits):
                self._reply("limited", 0, notice)
            self._report_sleep(table)
            # Where there are many processes to look at, look less often.
            self._next_check = now + min(max(_CHECK_SECONDS, 50 * (time.monotonic() - now)), 1)
        return max(0, self._next_check - now)

    def _report_sleep(self, table: processes.Table | None = None) -> None:
        if period := self._sleep.period(table):
            self._reply("slept", 0, period)

    def _pause_if_needed(self) -> None:
        if self._is_busy and self._watch.needs_a_pause():
            self._reply("paused", 0, self._watch.pause())

    def _reap(self) -> None:
        exits, is_busy = reap()
        self._pause_if_needed()  # the harness must know of a changed file before a command's end
        self._is_busy = is_busy
        self._sleep.forget()
        if not _IS_LINUX:
            self.groups -= {group for group in self.groups if not signal_group(group, 0)}
            self._is_busy = self._is_busy or bool(self.groups)
        for pid, code in exits:
            self._reply("exited", self._running.pop(pid, 0), code)
        if not self._is_busy:
            self._watch.stop()

    def _start(self, number: int, command: "list[Any]", fds: list[int]) -> None:
        self._sleep.forget()
        if not self._is_busy:
            self._watch.start()
        argv, cwd, env, terminal = command
        pid = start(argv, cwd, env, terminal, fds)
        if not self._is_busy:
            self._is_busy, self._next_check = bool(pid), time.monotonic() + _CHECK_SECONDS
        self._reply("started", number, pid)
        if not pid:
            self._reply("exited", number, 127)
            return
        self._running[pid] = number
        if not _IS_LINUX:
            self.groups.add(pid)

    def _obey(self, request: "tuple[Any, ...]", fds: list[int]) -> None:
        match request:
            case "start", number, *command:
                self._start(number, command, fds)
            case "cover", number, source, target:
                self._reply("answer", number, self._covers.add(source, target))
            case "watch", number, folders, names:
                if _IS_LINUX and self._is_busy:
                    self._watch.widen(folders, names)
                self._reply("answer", number, None)
            case "pause", number:
                self._reply("answer", number, self._watch.pause() if _IS_LINUX else {})
            case "resume", number:
                self._reply("answer", number, self._watch.resume())
            case "report sleep", number:
                self._report_sleep()
                self._reply("answer", number, None)
            case "release", sessions if _IS_LINUX:
                self._watch.release(sessions)
            case "signal", group, number:
                signal_group(group, number)
            case "end session", leader if _IS_LINUX:
                for pid in processes.in_sessions([leader]):
                    signal_group(pid, signal.SIGKILL)  # each of a shell's jobs leads a group


def main(descriptor: str) -> None:
    channel = socket.socket(fileno=int(descriptor))
    os.set_inheritable(channel.fileno(), False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    is_confined, ruleset, keep_dac, seccomp, mounts, limits = marshal.loads(receive(channel)[0])
    if _IS_LINUX:
        if limits:
            processes.limit_growth(limits[1])
        libc("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)
        if os.getpid() != 1:
            libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            supervise(channel.fileno())
            libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    covers = Covers(mounts)
    if is_confined and _IS_LINUX:
        confine(ruleset, keep_dac, seccomp)
    server = Server(channel, covers, limits)
    try:
        server.serve()
    finally:
        for group in server.groups:
            signal_group(group, signal.SIGKILL)
        os._exit(0)
