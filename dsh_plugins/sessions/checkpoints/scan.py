"""Keeps a tree up to date with a workspace, and copies each file that git does not hold."""

import contextlib
import os
import stat
import threading
from collections.abc import Callable, Collection, Iterable

from dsh_plugins.kit.git import find_repository
from dsh_plugins.kit.ignoring import RULES_FILE, VERSION_CONTROL
from dsh_plugins.sessions.checkpoints import packs
from dsh_plugins.sessions.checkpoints.baseline import Baseline, Tracked, blob_id
from dsh_plugins.sessions.checkpoints.file_times import FileClock, clock_slack
from dsh_plugins.sessions.checkpoints.listing import Lister, entry_of
from dsh_plugins.sessions.checkpoints.states import (
    CHANGED,
    CONTENT,
    IGNORED,
    INODE,
    MAX_COPY_BYTES,
    MODE,
    OVER_LIMIT,
    SECRET,
    SIZE,
    TOO_LARGE,
    TOOLS_OWN,
    UNREADABLE,
    Entry,
    Tree,
    identity,
    is_blob,
    is_closed,
    is_direct,
    parents,
    read_content,
    why_no_copy,
)
from dsh_plugins.sessions.checkpoints.workspace import Workspace

Before = dict[str, Entry | None]
"""The earlier entries of the paths that a scan found changed, with None for the new paths."""
_GIT_SLACK = 2_000_000_000
"""git may compare times in whole seconds, and so miss a change that follows another closely."""


class Scanner:
    """Scans raise OSError or TooLarge. `check` is called often, and may raise to stop one."""

    def __init__(self, workspace: Workspace, check: Callable[[], None] = lambda: None) -> None:
        self.workspace, self._check = workspace, check
        self.clock = FileClock(workspace.root)
        self.tree: Tree = {}
        self.scanned_at = 0
        """When the last scan began, by the clock of the files."""
        self.baseline: Baseline | None = None
        self.over_limit = 0
        """How many files got no copy because of `max_files` or `max_bytes`."""
        self._lister = Lister(workspace.root, workspace.secrets, check)
        self._tracked = Tracked({}, {}, frozenset())
        self.edited: set[str] = set()
        """The files that get a copy only because an editing tool has named them."""
        self._unwatched: set[str] = set()
        """The paths whose changes git would not report. Empty until all have been listed."""

    @property
    def repositories(self) -> Collection[str]:
        return self._lister.repositories

    def start(self, cache: Tree) -> None:
        """Scan for the first time. A file that is as `cache` has it is not read again."""
        self.scanned_at = self.clock.now()
        lost = {packs.pack_of(entry[CONTENT]) for entry in cache.values()}
        lost -= self.workspace.packs.names() | {""}
        # git does its part on another core, while this thread lists the files.
        asking_git = threading.Thread(target=self._ask_git)
        asking_git.start()
        try:
            folders, files = self._lister.list("")
        finally:
            asking_git.join()
        blobs, sizes, doubtful = self._tracked
        files |= self._inside_closed_folders(blobs.keys() - files.keys(), folders)
        rest = {path: files[path] for path in files.keys() & {*doubtful, *self.workspace.secrets}}
        settled = self.scanned_at - _GIT_SLACK
        for path, (changed, inode, size, mode, _) in files.items():
            if sizes.get(path) == str(size) and changed < settled and size <= MAX_COPY_BYTES:
                files[path] = changed, inode, size, mode, blobs[path]  # most files end here
            else:
                rest[path] = files[path]
        known = {
            path: entry
            for path in rest.keys() & cache.keys()
            if packs.pack_of((entry := cache[path])[CONTENT]) not in lost
            and not (is_blob(entry[CONTENT]) and entry[CONTENT] != self._blob_for(path, entry))
        }
        self.tree = files
        self.tree |= self._with_contents(rest, known, stay_covered=False)
        self.tree |= self._marked_if_recent(folders)
        self._unwatched = {*folders, *rest}

    def rescan(self) -> Before:
        """Bring the tree up to date. A file that has had a copy goes on having one."""
        self.scanned_at = self.clock.now()
        found = self._changed_since_last_scan() if self._unwatched else None
        folders, files, gone = self._everything() if found is None else found
        files |= self._existing_files(self.edited - self.tree.keys())
        entries = folders | self._with_contents(files, self.tree, stay_covered=True)
        before: Before = {p: old for p, e in entries.items() if (old := self.tree.get(p)) != e}
        before |= {path: self.tree.pop(path) for path in gone}
        self.tree |= entries
        self._unwatched = (self._unwatched | entries.keys()) - gone
        return before

    def lacks_copy(self, path: str) -> bool:
        """Say whether a file has no copy, or would get none if it were made."""
        if path in self.edited or self.workspace.is_secret(path):
            return False
        if not VERSION_CONTROL.isdisjoint(path.split("/")):
            return False
        if entry := self.tree.get(path):
            return bool(why_no_copy(entry[CONTENT])) and not stat.S_ISDIR(entry[MODE])
        return self._lister.ignores(path)

    def cover(self, paths: Collection[str]) -> Tree:
        """Copy files that an editing tool is about to change, and return their entries."""
        self.edited.update(paths)
        files = self._existing_files(paths)
        entries = self._with_contents(files, {}, stay_covered=True)
        self.tree |= entries
        self._unwatched |= entries.keys()
        return entries

    def _existing_files(self, paths: Iterable[str]) -> Tree:
        found: Tree = {}
        for path in paths:
            with contextlib.suppress(OSError):
                status = os.lstat(place := self.workspace.place(path))
                if stat.S_ISREG(status.st_mode) and is_direct(place):
                    found[path] = entry_of(status)
        return found

    def reusable(self) -> Tree:
        """Return the entries that spare a later turn the reading of their files."""
        entries = ((path, self.tree[path]) for path in self._unwatched)
        return {path: entry for path, entry in entries if entry[CONTENT][:1] not in ("", "!")}

    def _ask_git(self) -> None:
        repository = find_repository(self.workspace.root)
        if repository is None or not (repository.git_folder / "index").is_file():
            return
        folder = self.workspace.packs.folder / f"{packs.GIT_PREFIX}{os.urandom(6).hex()}"
        self.baseline = Baseline(folder, self.workspace.root)
        try:
            self._tracked = self.baseline.take(repository)
        except OSError:  # git is missing or cannot read the repository, so every file is copied
            self.baseline.remove()
            self.baseline = None

    def _changed_since_last_scan(self) -> tuple[Tree, Tree, set[str]] | None:
        """Find changes without listing unchanged folders. Return None if that is not enough."""
        if self.baseline:
            with self.baseline.start_check() as check:
                differing = self._differing(self._unwatched)
                try:
                    touched = self.tree.keys() & self.baseline.touched(check)
                except OSError:
                    return None
            differing |= self._differing(touched - self._unwatched)
        else:
            differing = self._differing(self._unwatched)
        folders: Tree = {}
        files: Tree = {}
        gone = set()
        for path, now in differing.items():
            old = self.tree[path]
            if stat.S_ISDIR(old[MODE]):
                if now is None or (now[INODE], now[MODE]) != (old[INODE], old[MODE]):
                    return None
            elif now is None:
                gone.add(path)
            elif stat.S_ISREG(now[MODE]) or stat.S_ISLNK(now[MODE]):
                files[path] = now
            else:
                return None
        for path in [path for path in differing if path not in files and path not in gone]:
            if not is_closed(self.tree[path]):
                more_folders, more_files = self._lister.list(path, skip=self.tree)
                folders |= more_folders
                files |= more_files
        is_about_rules = any(path.endswith(RULES_FILE) for path in (*files, *gone))
        is_behind_a_link = any(
            self._is_in_closed_folder(path, self.tree) and not is_direct(self.workspace.place(path))
            for path in files
        )
        if is_about_rules or is_behind_a_link:
            return None
        return self._marked_if_recent(folders), files, gone

    def _differing(self, paths: Iterable[str]) -> Before:
        """Return the present entries of the paths that are not as the tree has them."""
        found: Before = {}
        tree, root = self.tree, f"{self.workspace.root}/"
        for path in paths:
            try:
                status = os.lstat(root + path)
            except (FileNotFoundError, NotADirectoryError):
                found[path] = None
            except OSError:
                continue
            else:
                old = tree[path]
                if (entry := entry_of(status, old[CONTENT])) != old:
                    found[path] = *entry[:CONTENT], ""
        return found

    def _everything(self) -> tuple[Tree, Tree, set[str]]:
        self._lister = Lister(self.workspace.root, self.workspace.secrets, self._check)
        folders, files = self._lister.list("")
        missing = self.tree.keys() - files.keys() - folders.keys()
        covered = [path for path in missing if self.tree[path][CONTENT][:1] not in ("", "!")]
        files |= self._inside_closed_folders(covered, folders)
        gone = missing - files.keys()
        changed = {
            path: entry
            for path, entry in files.items()
            if (old := self.tree.get(path)) is None
            or old[:CONTENT] != entry[:CONTENT]
            or why_no_copy(old[CONTENT]) == IGNORED
        }
        if not self.baseline:
            self._unwatched = set(files)
        return self._marked_if_recent(folders), changed, gone

    def _marked_if_recent(self, folders: Tree) -> Tree:
        return {path: (self._reliable(e[CHANGED]), *e[INODE:]) for path, e in folders.items()}

    def _reliable(self, changed: int) -> int:
        """Make a change time negative if the path could change again without getting another."""
        return -abs(changed) if changed > self.scanned_at - clock_slack(changed) else changed

    @staticmethod
    def _is_in_closed_folder(path: str, folders: Tree) -> bool:
        return any(is_closed(folders.get(parent)) for parent in parents(path))

    def _inside_closed_folders(self, paths: Iterable[str], folders: Tree) -> Tree:
        """Find files that count although their folder is not listed, such as tracked ones."""
        found: Tree = {}
        for path in paths:
            place = self.workspace.place(path)
            if self._is_in_closed_folder(path, folders) and not self.workspace.is_secret(path):
                try:
                    status = os.lstat(place)
                except PermissionError:
                    found |= {path: self.tree[path]} if path in self.tree else {}
                except OSError:
                    continue
                else:
                    is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
                    found |= {path: entry_of(status)} if is_file and is_direct(place) else {}
        return found

    def _blob_for(self, path: str, entry: Entry) -> str:
        """Return the blob that a file may be equal to, if git has one of its size."""
        blobs, sizes, _ = self._tracked
        return blobs[path] if sizes.get(path) == str(entry[SIZE]) else ""

    def _with_contents(self, files: Tree, known: Tree, *, stay_covered: bool) -> Tree:
        limits, done, unread = self.workspace.limits, {}, []
        for path, entry in files.items():
            old = known.get(path)
            why_before = why_no_copy(old[CONTENT]) if old else ""
            is_covered = path in self._tracked.blobs or (stay_covered and old and not why_before)
            is_covered = is_covered or path in self.edited
            if path in self.workspace.secrets or why_before == SECRET:
                done[path] = self._without_copy(path, entry, SECRET)
            elif path.rpartition("/")[2] in VERSION_CONTROL:
                done[path] = self._without_copy(path, entry, TOOLS_OWN)
            elif not is_covered and self._lister.ignores(path):
                done[path] = self._without_copy(path, entry, IGNORED)
            elif old and old[:CONTENT] == entry[:CONTENT] and why_before != IGNORED:
                done[path] = old
            else:
                unread.append(path)
        files_left, bytes_left = limits.max_files, limits.max_bytes
        if len(unread) > files_left or sum(files[path][SIZE] for path in unread) > bytes_left:
            unread.sort(key=lambda path: files[path][SIZE])  # so that the most files get a copy
        with self.workspace.packs.writing() as pack:
            for path in unread:
                self._check()
                entry, before = files[path], known[path][CONTENT] if path in known else ""
                has_room = files_left > 0 and entry[SIZE] <= bytes_left - pack.size
                done[path] = self._copied(path, entry, before, pack if has_room else None)
                files_left -= packs.pack_of(done[path][CONTENT]) == pack.name
        return done

    def _copied(self, path: str, entry: Entry, before: str, pack: packs.PackWriter | None) -> Entry:
        changed, inode, size, mode, _ = entry
        blob, limit = self._blob_for(path, entry), self.workspace.limits.max_file_bytes
        content, limit = None, max(limit, MAX_COPY_BYTES) if path in self.edited else limit
        try:
            if blob or pack:
                place = self.workspace.place(path)
                content = read_content(place, mode, MAX_COPY_BYTES if blob else limit)
        except OSError:
            return self._without_copy(path, entry, UNREADABLE)
        if content is not None and blob and blob_id(content, blob) == blob:
            name = blob
        elif content is None or len(content) > limit or pack is None:
            self.over_limit += size <= limit and pack is None
            why = OVER_LIMIT if size <= limit and pack is None else TOO_LARGE
            return self._without_copy(path, entry, why)
        else:
            digest = packs.digest_of(content)
            name = before if before.startswith(f"{digest} ") else pack.add(content, digest)
        return self._reliable(changed), inode, size, mode, name

    def _without_copy(self, path: str, entry: Entry, why: str) -> Entry:
        try:
            name = identity(os.lstat(self.workspace.place(path)))
        except OSError:
            name = "!"
        return self._reliable(entry[CHANGED]), *entry[INODE:CONTENT], f"{name} {why}"
