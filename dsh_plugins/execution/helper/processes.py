"""What the helper does to a sandbox's processes on Linux: it bounds, pauses and observes them."""

import _signal as signal  # type: ignore[import-not-found]
import os
import time
from stat import S_IRUSR, S_IWUSR

STATE, PARENT, SESSION, _TERMINAL, _RESIDENT_PAGES = 0, 1, 3, 4, 21
"""Fields of /proc/PID/stat, counted from the one after the name."""
_STOPPED_OR_ENDED = b"TtZX"
_MAX_PAUSE_ROUNDS, _STOP_SECONDS = 20, 0.5
_TICKS_NS = 20_000_000
"""The time that a process has run, and a file's change time, can each lag by a clock tick."""

Table = dict[int, list[bytes]]


class Sleep:
    """Finds the periods in which no process ran at all, so that none can have changed a file."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._times: dict[int, int | None] = {}
        self._since = 0

    def period(self, table: Table | None = None) -> tuple[int, int] | None:
        """Return the period that lasts until now, if any. One can only begin with a new table."""
        now = time.time_ns()
        times = {pid: _time_run(pid) for pid in (self._times if table is None else table)}
        if times != self._times or None in times.values():
            self._times, self._since = times, 0
        elif table and not self._since:
            self._since = time.time_ns()
        return (self._since, now - _TICKS_NS) if self._since else None


def _time_run(pid: int) -> int | None:
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # what `clock_getcpuclockid` would return
    except OSError:
        return None


def pause() -> list[int]:
    """Stop every process that is not stopped yet, parents first, and list them."""
    stopped: list[int] = []
    for _ in range(_MAX_PAUSE_ROUNDS):  # one may have forked just before it was stopped
        table, known = descendants(), set(stopped)
        new = [p for p in table if table[p][STATE] not in _STOPPED_OR_ENDED and p not in known]
        if not new:
            break
        parents = {int(fields[PARENT]) for fields in table.values()}
        for pid in new:
            _signal_all([pid], signal.SIGSTOP)
            # A shell that sees its command stop would put it in the background.
            is_shell = pid in parents and int(table[pid][_TERMINAL])
            deadline = time.monotonic() + _STOP_SECONDS
            while is_shell and _has_a_running_thread(pid) and time.monotonic() < deadline:
                time.sleep(0.0001)
        stopped += new
    deadline = time.monotonic() + _STOP_SECONDS
    for pid in stopped:  # a system call that is under way is finished first
        while _has_a_running_thread(pid) and time.monotonic() < deadline:
            time.sleep(0.0001)
    return stopped


def resume(stopped: list[int]) -> None:
    _signal_all(stopped[::-1], signal.SIGCONT)


def in_sessions(leaders: list[int]) -> set[int]:
    return {pid for pid, fields in process_table().items() if int(fields[SESSION]) in leaders}


def open_files(paths: set[str]) -> list[tuple[str, int, bool, bool]]:
    """List those that a process has open: each with its inode, and whether it reads and writes."""
    found = []
    for pid in descendants() if paths else ():
        try:
            for link in (f"/proc/{pid}/fd/{name}" for name in os.listdir(f"/proc/{pid}/fd")):
                if (path := os.readlink(link)) in paths:
                    mode, inode = os.lstat(link).st_mode, os.stat(link).st_ino
                    found.append((path, inode, bool(mode & S_IRUSR), bool(mode & S_IWUSR)))
            with open(f"/proc/{pid}/maps", "rb") as file:
                rows = [os.fsdecode(line).rstrip("\n").split(None, 5) for line in file]
        except OSError:
            continue
        found += [(r[-1], int(r[4]), True, r[1].endswith("s")) for r in rows if r[-1] in paths]
    return found


def limit_growth(max_processes: int) -> None:
    """Set the limits that the kernel keeps even when no check can keep up."""
    import resource

    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"900")  # when memory runs out, commands go before the user's programs
        with open("/proc/loadavg", "rb") as file:
            threads_now = int(file.read().split()[3].partition(b"/")[2])
        # This limit counts the threads of all the user's programs, and does not bind root.
        soft, _ = resource.getrlimit(resource.RLIMIT_NPROC)
        if not 0 <= soft <= (limit := threads_now + 4 * max_processes):
            resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))
    except (OSError, ValueError):
        pass


def stop_runaways(table: Table, max_bytes: int, max_processes: int) -> str:
    """Kill all if there are too many, or the largest if all use too much memory. Say what died."""
    if len(table) > max_processes:
        stopped: set[int] = set()
        while new := descendants().keys() - stopped:  # a stopped one cannot fork
            _signal_all(new, signal.SIGSTOP)
            stopped |= new
        _signal_all(stopped, signal.SIGKILL)
        problem = f"commands had over {max_processes:,} processes, so all were killed"
        return f"{problem}. The user can raise `sandbox.maxProcesses`."
    page = os.sysconf("SC_PAGE_SIZE")
    sizes = {pid: int(fields[_RESIDENT_PAGES]) * page for pid, fields in table.items()}
    # Forked workers share pages, so a high sum is checked with the slower, proportional figure.
    if sum(sizes.values()) > max_bytes and sum(map(_own_share, sizes.items())) > max_bytes:
        _signal_all([max(sizes, key=sizes.__getitem__)], signal.SIGKILL)
        problem = f"commands used over {max_bytes >> 20:,} MB, so the largest process was killed"
        return f"{problem}. The user can raise `sandbox.maxMemoryMb`."
    return ""


def process_table() -> Table:
    pids = map(int, filter(str.isdigit, os.listdir("/proc")))
    return {pid: fields for pid in pids if (fields := _fields_of(pid))}


def descendants() -> Table:
    """List the processes below this one, parents first."""
    table, children = process_table(), dict[int, list[int]]()
    for pid, fields in table.items():
        children.setdefault(int(fields[PARENT]), []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, ())
    return {pid: table[pid] for pid in found}


def _fields_of(pid: int) -> list[bytes]:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return file.read(1024).rpartition(b")")[2].split()
    except OSError:
        return []


def _has_a_running_thread(pid: int) -> bool:
    try:  # a signal has woken those that were asleep
        threads = map(int, os.listdir(f"/proc/{pid}/task"))
    except OSError:
        return False
    return any(_fields_of(thread)[:1] == [b"R"] for thread in threads)


def _own_share(process: tuple[int, int]) -> int:
    try:
        with open(f"/proc/{process[0]}/smaps_rollup", "rb") as file:
            lines = [line for line in file if line.startswith((b"Pss_Anon:", b"Pss_Shmem:"))]
    except OSError:
        lines = []
    return sum(int(line.split()[1]) * 1024 for line in lines) if lines else process[1]


def _signal_all(pids: list[int] | set[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue
