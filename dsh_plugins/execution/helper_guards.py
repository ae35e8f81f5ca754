"""The helper's two guards on Linux: one keeps mounts in place, the other stops runaway commands.

Like the helper, this runs in a bare interpreter and keeps to modules that cost nothing to import.
"""

import _struct as struct
import _thread
import ctypes
import os
import select

TOO_MUCH_MEMORY, TOO_MANY_PROCESSES = 1, 2
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CLONE_NEWNS, _AT_FDCWD, _AT_EMPTY_PATH = 0x20000, -100, 0x1000
_AT_RECURSIVE, _AT_SYMLINK_NOFOLLOW, _OPEN_TREE_CLONE = 0x8000, 0x100, 1
_MOVE_MOUNT_F_EMPTY_PATH, _MOUNT_ATTR_RDONLY = 4, 1
_RECHECK_MS, _RETRY_MS = 500, 50
_SIGKILL, _SIGSTOP = 9, 19
_PARENT, _RESIDENT_PAGES = 1, 21
_libc = ctypes.CDLL(None, use_errno=True)


class Covers:
    """Mounts each source read-only over its target, and again when the user replaces the target.

    Capabilities belong to a thread. The one started here keeps the right to mount, which the
    thread that starts commands then gives up.
    """

    def __init__(self, covers: list[tuple[str, str]]) -> None:
        self._covers = covers
        # bubblewrap's mounts belong to an outer user namespace, so work on a copy of them.
        may_mount = bool(covers) and _libc.unshare(_CLONE_NEWNS) == 0
        self.are_kept = may_mount and all(_cover(*cover) for cover in covers)
        if self.are_kept:
            (requests, self._ask), (self._answers, answer) = os.pipe(), os.pipe()
            table = os.open("/proc/self/mountinfo", os.O_RDONLY)
            _thread.start_new_thread(self._keep, (table, requests, answer))

    def add(self, source: str, target: str) -> bool:
        """Have the thread cover one more target, and say whether that worked."""
        if not self.are_kept:
            return False
        self._covers.append((source, target))
        os.write(self._ask, b"?")
        return os.read(self._answers, 1) == b"y"

    def _keep(self, table: int, requests: int, answer: int) -> None:
        changes = select.poll()
        changes.register(table, select.POLLPRI)
        changes.register(requests, select.POLLIN)
        while True:  # a target that is moved away takes its mount along, which is no event
            missing = [cover for cover in self._covers if not _cover(*cover)]
            if requests in dict(changes.poll(_RETRY_MS if missing else _RECHECK_MS)):
                os.read(requests, 1)
                os.write(answer, b"y" if _cover(*self._covers[-1]) else b"n")


def _cover(source: str, target: str) -> bool:
    try:
        wanted, shown = os.lstat(source), os.lstat(target)
        is_same = (wanted.st_dev, wanted.st_ino) == (shown.st_dev, shown.st_ino)
        if is_same and (source != target or os.statvfs(target).f_flag & os.ST_RDONLY):
            return True
    except OSError:
        return False
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE | _AT_SYMLINK_NOFOLLOW | os.O_CLOEXEC
    if (tree := _libc.syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(source), flags)) < 0:
        return False
    change, size = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0), ctypes.c_size_t(32)
    place = _AT_FDCWD, os.fsencode(target), _MOVE_MOUNT_F_EMPTY_PATH
    failed = _libc.syscall(_MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH, change, size)
    failed = failed or _libc.syscall(_MOVE_MOUNT, tree, b"", *place)
    os.close(tree)
    return not failed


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


def stop_runaways(max_bytes: int, max_processes: int) -> int:
    """Kill the largest process if all use too much memory, or all if there are too many."""
    sizes = _descendants()
    if len(sizes) > max_processes:
        stopped: set[int] = set()
        while new := _descendants().keys() - stopped:  # a stopped one cannot fork
            _signal_all(new, _SIGSTOP)
            stopped |= new
        _signal_all(stopped, _SIGKILL)
        return TOO_MANY_PROCESSES
    # Forked workers share pages, so a high sum is checked with the slower, proportional figure.
    if sum(sizes.values()) > max_bytes and sum(map(_own_share, sizes.items())) > max_bytes:
        _signal_all({max(sizes, key=lambda pid: sizes[pid])}, _SIGKILL)
        return TOO_MUCH_MEMORY
    return 0


def process_table() -> dict[int, list[bytes]]:
    """Read each /proc/PID/stat, from the field after the name on."""
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                if fields := file.read(1024).rpartition(b")")[2].split():
                    table[int(name)] = fields
        except OSError:
            continue
    return table


def _descendants() -> dict[int, int]:
    """Map each process below this one to the bytes that it has in memory."""
    table, children = process_table(), dict[int, list[int]]()
    for pid, fields in table.items():
        children.setdefault(int(fields[_PARENT]), []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, ())
    return {pid: int(table[pid][_RESIDENT_PAGES]) * os.sysconf("SC_PAGE_SIZE") for pid in found}


def _own_share(process: tuple[int, int]) -> int:
    try:
        with open(f"/proc/{process[0]}/smaps_rollup", "rb") as file:
            lines = [line for line in file if line.startswith((b"Pss_Anon:", b"Pss_Shmem:"))]
    except OSError:
        lines = []
    return sum(int(line.split()[1]) * 1024 for line in lines) if lines else process[1]


def _signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue
