"""Lists the files and folders of a workspace, and decides which folders to look into."""

import errno
import os
import stat
from collections.abc import Callable, Collection

from dsh_plugins.kit.ignoring import GENERATED, RULES_FILE, VERSION_CONTROL, Rules
from dsh_plugins.sessions.checkpoints.states import (
    IGNORED,
    SECRET,
    TOOLS_OWN,
    UNLISTED,
    UNREADABLE,
    Entry,
    Tree,
    identity,
)

MAX_ENTRIES = 2_000_000
_MAX_ENTRIES_OF_IGNORED_FOLDER = 2000
"""A smaller one is listed, though never copied, so that a move out of it can be undone."""
Inner = list[tuple[str, os.stat_result]]
_TOOLS_OWN_NAMES = GENERATED | VERSION_CONTROL


class TooLarge(Exception):
    """The workspace has too many files even to be listed."""


def entry_of(status: os.stat_result, content: str = "") -> Entry:
    return status.st_ctime_ns, status.st_ino, status.st_size, status.st_mode, content


class Lister:
    """Holds the ignore rules as they were read. After a change to those, make a new one."""

    def __init__(self, root: str, secrets: Collection[str], check: Callable[[], None]) -> None:
        self._root, self._secrets, self._check = root, secrets, check
        self._rules: dict[str, Rules | None] = {}
        """Those for the inside of each listed folder, or None if the folder is ignored."""
        self.repositories: set[str] = set()
        """The folders that have a `.git`."""

    def ignores(self, path: str, slash: str = "") -> bool:
        rules = self._rules.get(path.rpartition("/")[0])
        return rules is None or rules.ignores(f"{self._root}/{path}{slash}")

    def list(self, top: str, skip: Collection[str] = ()) -> tuple[Tree, Tree]:
        """Return the folders and the files from a folder down, without the paths in `skip`.

        The entries of files have no content yet. Raises OSError or TooLarge.
        """
        folders: Tree = {}
        files: Tree = {}
        try:
            waiting = [(top, os.lstat(f"{self._root}/{top}"))]
        except (FileNotFoundError, NotADirectoryError):
            if not top:
                raise
            return folders, files  # a job has just deleted it, which the next scan will see
        while waiting:
            self._check()
            folder, status = waiting.pop()
            why = self._why_no_copy(folder)
            if why in ("", IGNORED):
                try:
                    waiting += self._list_one(folder, bool(why), skip, files)
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError as error:
                    if not folder or error.errno == errno.EFBIG:  # the latter is from its rules
                        raise
                    why = UNREADABLE
            folders[folder] = entry_of(status, why and f"{identity(status)} {why}")
            if len(files) + len(folders) > MAX_ENTRIES:
                raise TooLarge(f"it holds more than {MAX_ENTRIES:,} files")
        return folders, files

    def _why_no_copy(self, folder: str) -> str:
        if folder in self._rules:
            return IGNORED if self._rules[folder] is None else ""
        if not folder:
            return ""
        parent, _, name = folder.rpartition("/")
        if folder in self._secrets:
            return SECRET
        if name in _TOOLS_OWN_NAMES:
            return TOOLS_OWN
        if not self.ignores(folder, "/"):
            return ""
        is_inside_one = self._rules[parent] is None
        return IGNORED if is_inside_one or _is_small(f"{self._root}/{folder}") else UNLISTED

    def _list_one(self, folder: str, is_ignored: bool, skip: Collection[str], files: Tree) -> Inner:
        prefix, inner = folder and f"{folder}/", []
        fd = os.open(f"{self._root}/{folder}", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for item in os.scandir(fd):  # this loop takes most of a scan's time
                if (path := prefix + item.name) in skip:
                    continue
                try:
                    status = item.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                mode = status.st_mode
                if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                    files[path] = status.st_ctime_ns, status.st_ino, status.st_size, mode, ""
                elif stat.S_ISDIR(mode):
                    inner.append((path, status))
        finally:
            os.close(fd)
        if folder not in self._rules:
            rules = self._rules[folder.rpartition("/")[0]] if folder else Rules.above(self._root)
            if rules and not is_ignored and prefix + RULES_FILE in files:
                rules = rules.plus(f"{self._root}/{folder}")
            self._rules[folder] = None if is_ignored else rules
        if f"{prefix}.git" in files or any(path == f"{prefix}.git" for path, _ in inner):
            self.repositories.add(folder)
        return inner


def _is_small(place: str) -> bool:
    count, waiting = 0, [place]
    while waiting:
        try:
            with os.scandir(waiting.pop()) as items:
                for item in items:
                    if (count := count + 1) > _MAX_ENTRIES_OF_IGNORED_FOLDER:
                        return False
                    if item.is_dir(follow_symlinks=False) and item.name not in _TOOLS_OWN_NAMES:
                        waiting.append(item.path)
        except OSError:
            continue
    return True
