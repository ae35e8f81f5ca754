"""The program that starts commands inside a sandbox.

A sandbox is slow to set up and this is quick to ask, so one serves all commands of a policy.
When the harness hangs up, however it died, every descendant is killed.

It runs in a bare interpreter and keeps to the modules that cost nothing to import.
A request is a length and a marshalled tuple; a reply is four integers. The first request holds
the settings.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import _struct as struct
import marshal
import os
import select
import sys
import time

if __package__:
    from dsh_plugins.execution import helper_guards as guards
else:  # the bare interpreter has only this folder on its path
    import helper_guards as guards  # type: ignore[import-not-found, no-redef]

REPLY = "iiii"
_PARENT, _SESSION = 1, 3
READY, STARTED, EXITED, LIMITED, COVERED = range(5)
_CHECK_SECONDS = 0.25
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 36, 38
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2
_CAPABILITY_VERSION_3, _CAP_DAC_OVERRIDE = 0x20080522, 1 << 1
_LANDLOCK_RESTRICT_SELF = 446


def libc(function: str, *arguments: object) -> None:
    import ctypes

    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        sys.exit(f"{function} failed: {os.strerror(ctypes.get_errno())}")


def confine(ruleset: int, keep_dac: bool, seccomp: bytes) -> None:
    import ctypes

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
        for pid in processes_with(_PARENT, os.getpid()):
            os.kill(pid, signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            break
    os._exit(0)


def processes_with(field: int, value: int) -> list[int]:
    """By a field of /proc/PID/stat, counted from the one after the name."""
    return [pid for pid, row in guards.process_table().items() if int(row[field]) == value]


def reap() -> tuple[list[tuple[int, int]], bool]:
    """The children that have ended, each with its exit code, and whether any still runs."""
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
    """A pipe that becomes readable when a child ends."""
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


def serve(
    channel: socket.socket, groups: set[int], covers: guards.Covers, limits: tuple[int, int] | None
) -> None:
    def reply(kind: int, number: int, value: int) -> None:
        channel.sendall(struct.pack(REPLY, kind, number, value, busy))

    ended, busy = wakeups(), False
    running: dict[int, int] = {}
    # From its table of mounts, the harness learns whether they are as planned, and stay so.
    table = [os.open("/proc/self/mountinfo", os.O_RDONLY)] if os.getpid() == 1 else []
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd)) for fd in table]
    channel.sendmsg([struct.pack(REPLY, READY, 0, covers.are_kept, busy)], rights)
    next_check = 0.0
    while True:
        now = time.monotonic()
        if limits and busy and now >= next_check:
            if excess := guards.stop_runaways(*limits):
                reply(LIMITED, 0, excess)
            # Where there are many processes to look at, look less often.
            next_check = now + min(max(_CHECK_SECONDS, 50 * (time.monotonic() - now)), 1)
        seconds = max(0, next_check - now) if limits and busy else None
        if not (ready := select.select([channel.fileno(), ended], [], [], seconds)[0]):
            continue
        if ended in ready:
            os.read(ended, 4096)
            exits, busy = reap()
            if sys.platform != "linux":  # orphans are not ours there, so go by their groups
                groups -= {group for group in groups if not signal_group(group, 0)}
                busy = busy or bool(groups)
            for pid, code in exits:
                reply(EXITED, running.pop(pid, 0), code)
            continue
        body, fds = receive(channel)
        if not body:
            return
        match marshal.loads(body):
            case "start", number, argv, cwd, env, terminal:
                pid = start(argv, cwd, env, terminal, fds)
                if not busy:
                    busy, next_check = bool(pid), time.monotonic() + _CHECK_SECONDS
                reply(STARTED, number, pid)
                if pid:
                    if sys.platform != "linux":
                        groups.add(pid)
                    running[pid] = number
                else:
                    reply(EXITED, number, 127)
            case "cover", number, source, target:
                reply(COVERED, number, covers.add(source, target))
            case "signal", group, number:
                signal_group(group, number)
            case "end session", leader if sys.platform == "linux":
                for pid in processes_with(_SESSION, leader):
                    signal_group(pid, signal.SIGKILL)  # each of a shell's jobs leads a group


def main(descriptor: str) -> None:
    channel = socket.socket(fileno=int(descriptor))
    os.set_inheritable(channel.fileno(), False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    is_confined, ruleset, keep_dac, seccomp, mounts, limits = marshal.loads(receive(channel)[0])
    if sys.platform == "linux":
        if limits:
            guards.limit_growth(limits[1])
        libc("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)
        if os.getpid() != 1:
            libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            supervise(channel.fileno())
            libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    covers = guards.Covers(mounts)
    if is_confined and sys.platform == "linux":
        confine(ruleset, keep_dac, seccomp)
    groups: set[int] = set()
    try:
        serve(channel, groups, covers, limits)
    finally:
        for group in groups:
            signal_group(group, signal.SIGKILL)
        os._exit(0)
