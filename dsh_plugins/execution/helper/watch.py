"""Notices a secret file or a git config that is new, and so has no mount over it yet.

inotify does not say who has used a file. But it says what happened to the file between its
making and the moment when the helper paused the sandbox's processes, which is usually nothing.
"""

import _struct as struct
import ctypes
import os

from . import HELD, READ, REWRITTEN, folder_walk, processes
from .mounts import Covers

MAX_WATCHED_FOLDERS = 4000
"""The user's editor and dev server need watches too, and some systems allow only 8,192."""
_ACCESS, _MODIFY, _CLOSE_WRITE, _CLOSE_NOWRITE = 0x1, 0x2, 0x8, 0x10
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _IS_FOLDER, _ONLY_REAL_FOLDERS = 0x4000, 0x40000000, 0x3000000
_EVENTS = (
    _ACCESS | _MODIFY | _CLOSE_WRITE | _CLOSE_NOWRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
)
_HEADER, _HEADER_BYTES, _BUFFER_BYTES = "iIII", 16, 1 << 19
_MAX_HISTORIES = 20_000
_libc = ctypes.CDLL(None, use_errno=True)


class _History:
    """What has happened to a file since it got new content, perhaps under a draft's name."""

    def __init__(self, writers: int = 0, was_read: bool = False) -> None:
        self.writers, self.was_read, self.is_being_written = writers, was_read, True


class Watch:
    def __init__(self, covers: Covers) -> None:
        self.fd = -1
        self.stopped: list[int] | None = None
        """The processes that are paused until the harness has dealt with the report."""
        self._covers, self._folders = covers, dict[int, str]()
        self._secret_names: tuple[str, ...] = ()
        self._histories: dict[str, _History] = {}
        self._moving: tuple[int, _History | None] = (0, None)
        self._changed: set[str] = set()
        self._has_unreported = False

    def start(self) -> None:
        """Watch the masked files, since a command is about to start where nothing runs."""
        if self.stopped is None:
            self._histories.clear()
            self._changed.clear()
            self._has_unreported = False
        masked = [path for path, source in self._covers.sources.items() if path != source]
        self._add([os.path.dirname(path) for path in masked])
        if not all(map(self._covers.is_in_place, masked)):
            self._covers.renew()

    def widen(self, folders: list[str], secret_names: tuple[str, ...]) -> None:
        """Also watch for new secret files in these folders."""
        self._secret_names = secret_names
        self._add(folders)

    def stop(self) -> None:
        """End all watches now. Left until the helper exits, that would delay the exit by 10 ms."""
        while self._folders:
            _libc.inotify_rm_watch(self.fd, self._folders.popitem()[0])
        self._secret_names = ()

    def needs_a_pause(self) -> bool:
        if self.stopped is None:
            self._take_events()
        return self.stopped is None and self._has_unreported

    def pause(self) -> dict[str, int]:
        """Pause all processes, and report each changed file with what may have happened to it."""
        stopped = processes.pause()
        self._take_events()
        self.stopped, self._has_unreported = [*(self.stopped or ()), *stopped], False
        return self._report()

    def release(self, sessions: list[int]) -> None:
        """Let only the processes of these sessions go on."""
        chosen, stopped = processes.in_sessions(sessions), self.stopped or []
        processes.resume([pid for pid in stopped if pid in chosen])
        self.stopped = [pid for pid in stopped if pid not in chosen]

    def resume(self) -> bool:
        """Take the report as dealt with. Let the processes go on, unless more has changed."""
        for path in self._changed:
            self._histories.pop(path, None)
        self._changed.clear()
        self._covers.replaced.clear()
        self._take_events()
        if not self._has_unreported:
            processes.resume(self.stopped or [])
            self.stopped = None
        return self.stopped is None

    def _take_events(self) -> None:
        while self.fd >= 0:
            try:
                data = os.read(self.fd, _BUFFER_BYTES)
            except BlockingIOError:
                return
            start = 0
            while start < len(data):
                number, event, cookie, size = struct.unpack_from(_HEADER, data, start)
                start += _HEADER_BYTES + size
                if event & _OVERFLOW or len(self._histories) > _MAX_HISTORIES:
                    self._histories.clear()  # a file without a history counts as read
                    self._assume_the_worst([*self._covers.replaced.copy(), *self._changed])
                elif size and number in self._folders:
                    name = os.fsdecode(data[start - size : start].rstrip(b"\0"))
                    self._take(f"{self._folders[number]}/{name}", event, cookie)
            if len(data) < _BUFFER_BYTES // 2:  # a busy job must not keep this from returning
                return

    def _take(self, path: str, event: int, cookie: int) -> None:
        history, could_run = self._histories.get(path), self.stopped is None
        if event & _IS_FOLDER:
            if event & (_CREATE | _MOVED_TO) and self._secret_names:
                self._add_tree(path)
        elif event & (_ACCESS | _CLOSE_NOWRITE):
            if history and could_run:
                history.was_read = True
        elif event & _CLOSE_WRITE:
            if history and (could_run or path not in self._covers.sources):
                history.was_read |= could_run and not history.is_being_written  # perhaps by `mmap`
                history.writers, history.is_being_written = history.writers + 1, False
        elif event & _MOVED_FROM:
            self._moving = cookie, self._histories.pop(path, None)
        elif event & _DELETE:
            if history and history.writers:
                del self._histories[path]
        else:
            self._take_change(path, event, cookie)

    def _take_change(self, path: str, event: int, cookie: int) -> None:
        is_masked = self._covers.sources.get(path, path) != path
        # A write in place stays under the mount.
        if not (is_masked and event & _MODIFY) or path in self._histories:
            history = self._histories.setdefault(path, _History())
            history.is_being_written = True
            if event & _MOVED_TO and self.stopped is None:
                draft = self._moving[1] if self._moving[0] == cookie else None
                history.writers += draft.writers if draft else 2  # an older one is anybody's
                history.was_read |= bool(draft and draft.was_read)
                history.is_being_written = bool(draft and draft.is_being_written)
        if is_masked or self._may_be_secret(path):
            self._changed.add(path)
            self._has_unreported = True

    def _may_be_secret(self, path: str) -> bool:
        name = path.rpartition("/")[2].lower()
        is_env = name.startswith(".env") or name.endswith(".env")
        return bool(self._secret_names) and (is_env or name in self._secret_names)

    def _assume_the_worst(self, paths: list[str]) -> None:
        for path in paths:
            self._histories[path] = _History(writers=2, was_read=self.stopped is None)
            self._changed.add(path)
            self._has_unreported = True

    def _add_tree(self, root: str) -> None:
        """Watch a new folder. What it holds already was made unobserved."""
        room = MAX_WATCHED_FOLDERS - len(self._folders)
        if room > 0 and not folder_walk.holds_packages(root) and not root.endswith("/.git"):
            self._add([root])
            folders, _ = folder_walk.walk(root, {}, room)
            self._add([folder for folder in folders if not folder_walk.holds_packages(folder)])
            files = (f"{folder}/{name}" for folder, entry in folders.items() for name in entry[3])
            self._assume_the_worst([*filter(self._may_be_secret, files)])

    def _add(self, folders: list[str]) -> None:
        if folders and self.fd < 0:
            self.fd = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for folder in folders:
            mask = _EVENTS | _ONLY_REAL_FOLDERS
            if (number := _libc.inotify_add_watch(self.fd, os.fsencode(folder), mask)) >= 0:
                self._folders[number] = folder

    def _report(self) -> dict[str, int]:
        report = dict.fromkeys(self._changed, 0)
        for path in self._changed & self._histories.keys():
            history = self._histories[path]
            report[path] = READ * history.was_read | REWRITTEN * (history.writers > 1)
        for path, inode, reads, writes in processes.open_files(self._changed):
            mask = self._covers.sources.get(path)
            if not (mask and os.path.lexists(mask) and os.lstat(mask).st_ino == inode):
                report[path] |= READ * reads | (REWRITTEN | HELD) * writes
        return report
