"""Keeps a sandbox's masks and read-only mounts in place."""

import _struct as struct
import _thread
import ctypes
import os
import select

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CLONE_NEWNS, _AT_FDCWD, _AT_EMPTY_PATH = 0x20000, -100, 0x1000
_AT_RECURSIVE, _AT_SYMLINK_NOFOLLOW, _OPEN_TREE_CLONE = 0x8000, 0x100, 1
_MOVE_MOUNT_F_EMPTY_PATH, _MOUNT_ATTR_RDONLY = 4, 1
_RECHECK_MS, _RETRY_MS = 500, 50
_libc = ctypes.CDLL(None, use_errno=True)


class Covers:
    """Mounts each source read-only over its target, and again when the user replaces the target.

    Capabilities belong to a thread. The one started here keeps the right to mount, which the
    thread that starts commands then gives up.
    """

    def __init__(self, covers: list[tuple[str, str]]) -> None:
        self.sources = {target: source for source, target in covers}
        self.replaced: set[str] = set()
        """The targets that have been without their mount at some time."""
        # bubblewrap's mounts belong to an outer user namespace, so work on a copy of them.
        may_mount = bool(covers) and _libc.unshare(_CLONE_NEWNS) == 0
        self.are_kept = may_mount and all(_cover(*cover) for cover in covers)
        if self.are_kept:
            (requests, self._ask), (self._answers, answer) = os.pipe(), os.pipe()
            table = os.open("/proc/self/mountinfo", os.O_RDONLY)
            _thread.start_new_thread(self._keep, (table, requests, answer))

    def add(self, source: str, target: str) -> bool:
        """Cover one more target, and say whether that worked."""
        if self.are_kept:
            self.sources = {**self.sources, target: source}  # the thread may be reading the old one
            self.renew()
        return self.are_kept and self.is_in_place(target)

    def renew(self) -> None:
        """Wait until the thread has put back each mount that is missing."""
        if self.are_kept:
            os.write(self._ask, b"?")
            os.read(self._answers, 1)

    def is_in_place(self, target: str) -> bool:
        return _is_covered(self.sources[target], target)

    def _keep(self, table: int, requests: int, answer: int) -> None:
        changes = select.poll()
        changes.register(table, select.POLLPRI)
        changes.register(requests, select.POLLIN)
        is_whole = True
        while True:  # a target that is moved away takes its mount along, which is no event
            events = dict(changes.poll(_RECHECK_MS if is_whole else _RETRY_MS))
            bare = {t: source for t, source in self.sources.items() if not _is_covered(source, t)}
            self.replaced.update(bare)
            is_whole = not [target for target, source in bare.items() if not _cover(source, target)]
            if requests in events:
                os.write(answer, os.read(requests, 1))


def _is_covered(source: str, target: str) -> bool:
    try:
        is_same = os.path.samestat(os.lstat(source), os.lstat(target))
        return is_same and bool(source != target or os.statvfs(target).f_flag & os.ST_RDONLY)
    except OSError:
        return False


def _cover(source: str, target: str) -> bool:
    if _is_covered(source, target):
        return True
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE | _AT_SYMLINK_NOFOLLOW | os.O_CLOEXEC
    if (tree := _libc.syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(source), flags)) < 0:
        return False
    change, size = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0), ctypes.c_size_t(32)
    place = _AT_FDCWD, os.fsencode(target), _MOVE_MOUNT_F_EMPTY_PATH
    failed = _libc.syscall(_MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH, change, size)
    failed = failed or _libc.syscall(_MOVE_MOUNT, tree, b"", *place)
    os.close(tree)
    return not failed
