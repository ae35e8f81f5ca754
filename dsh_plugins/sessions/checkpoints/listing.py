"""Lists files and folders of a workspace for one scan, and decides which folders to look into."""

import os
import stat
from collections.abc import Callable, Iterable

from dsh_plugins.kit.ignoring import GENERATED, VERSION_CONTROL, IgnoredPaths
from dsh_plugins.sessions.checkpoints.states import (
    Entry,
    NoCopy,
    Tree,
    identity,
    is_closed,
    is_direct,
    is_file,
    parents,
)
from dsh_plugins.sessions.checkpoints.workspace import Workspace

MAX_ENTRIES = 2_000_000
_MAX_ENTRIES_OF_IGNORED_FOLDER = 2000
"""A smaller one is listed, though never copied, so that a move out of it can be undone."""
_TOOLS_OWN_NAMES = GENERATED | VERSION_CONTROL


class Listing:
    """The paths that one scan has found. It follows no link, and its methods raise OSError."""

    def __init__(self, workspace: Workspace, check: Callable[[], None]) -> None:
        self._root, self._workspace, self._check = f"{workspace.root}/", workspace, check
        self._ignored = IgnoredPaths(workspace.root)
        self._is_small: dict[str, bool] = {}
        self.folders: Tree = {}
        self.files: Tree = {}
        """Their entries have no content yet."""
        self.denied: set[str] = set()
        """The paths that could not be looked at, for lack of permission."""

    def ignores(self, path: str) -> bool:
        """Say whether git ignores a file, or it lies in a folder that a tool fills."""
        return path in self._ignored or not _TOOLS_OWN_NAMES.isdisjoint(path.split("/")[:-1])

    def add_everything(self) -> None:
        self._walk("", os.lstat(self._root))

    def add_tracked_folders(self, folders: Iterable[str]) -> None:
        """Add the workspace and some folders, each after its parent, without what is in them."""
        found, root, secrets = self.folders, self._root, self._workspace.secrets
        found[""] = Entry.of(os.lstat(root))
        for folder in folders:  # in a large repository, this loop is most of a scan's own work
            if folder.rpartition("/")[0] in found and folder not in secrets:
                try:
                    status = os.lstat(root + folder)
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    found[folder] = Entry.of(status)

    def add(self, paths: Iterable[str]) -> None:
        """Add some files, even in folders that are not listed, and folders with all they hold."""
        for path in paths:
            parent = path.rpartition("/")[0]
            if path in self.files or path in self.folders or self._workspace.is_secret(parent):
                continue
            try:
                status = os.lstat(self._root + path)
            except PermissionError:
                self.denied.add(path)
                continue
            except OSError:
                continue
            if stat.S_ISDIR(status.st_mode):
                if parent in self.folders and not is_closed(self.folders[parent]):
                    self._walk(path, status)
            elif is_file(status.st_mode) and (
                parent in self.folders or is_direct(self._root + path)
            ):
                self.files[path] = Entry.of(status)

    def _walk(self, top: str, top_status: os.stat_result) -> None:
        waiting = [(top, top_status)]
        while waiting:
            self._check()
            folder, status = waiting.pop()
            why = self._why_no_copy(folder)
            if why in ("", NoCopy.IGNORED):
                try:
                    waiting += self._list(folder)
                except OSError as error:
                    if not folder:
                        raise
                    if isinstance(error, FileNotFoundError | NotADirectoryError):
                        continue  # a job has just deleted it
                    why = NoCopy.UNREADABLE
            self.folders[folder] = Entry.of(status, why and f"{identity(status)} {why}")
            if len(self.files) + len(self.folders) > MAX_ENTRIES:
                raise TooLarge(0, f"it holds more than {MAX_ENTRIES:,} files")

    def _list(self, folder: str) -> list[tuple[str, os.stat_result]]:
        """Add the files of a folder, and return its subfolders."""
        prefix, inner = folder and f"{folder}/", []
        fd = os.open(self._root + folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for item in os.scandir(fd):
                try:
                    status = item.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                if is_file(status.st_mode):
                    self.files[prefix + item.name] = Entry.of(status)
                elif stat.S_ISDIR(status.st_mode):
                    inner.append((prefix + item.name, status))
        finally:
            os.close(fd)
        return inner

    def _why_no_copy(self, folder: str) -> str:
        if folder in self._workspace.secrets:
            return NoCopy.SECRET
        if not _TOOLS_OWN_NAMES.isdisjoint(folder.split("/")):
            return NoCopy.TOOLS_OWN
        if not folder or f"{folder}/" not in self._ignored:
            return ""
        top = [above for above in (folder, *parents(folder)) if f"{above}/" in self._ignored][-1]
        if top not in self._is_small:
            self._is_small[top] = _is_small(self._root + top)
        return NoCopy.IGNORED if self._is_small[top] else NoCopy.UNLISTED


class TooLarge(OSError):
    """The workspace has too many files even to be listed."""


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
