"""Keeps a tree up to date with a workspace, and copies each file that git does not hold.

The tree has every folder and every untracked file. A tracked file joins it only once git reports
it as touched, and then starts out with what the index says of it.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable

from dsh_plugins.kit.git import find_repository
from dsh_plugins.kit.ignoring import VERSION_CONTROL
from dsh_plugins.sessions.checkpoints import packs
from dsh_plugins.sessions.checkpoints.baseline import Baseline, Index, blob_id
from dsh_plugins.sessions.checkpoints.file_times import FileClock, clock_slack
from dsh_plugins.sessions.checkpoints.listing import Listing
from dsh_plugins.sessions.checkpoints.states import (
    MAX_COPY_BYTES,
    Entry,
    NoCopy,
    Tree,
    identity,
    is_blob,
    is_stored,
    read_content,
    why_no_copy,
)
from dsh_plugins.sessions.checkpoints.workspace import Workspace

Before = dict[str, Entry | None]
"""The earlier entries of the paths that a scan found changed, with None for the new paths."""


class Scanner:
    """Takes one turn's scans. Its methods raise OSError, and `check` may raise to stop one."""

    def __init__(self, workspace: Workspace, check: Callable[[], None] = lambda: None) -> None:
        self.workspace, self._check = workspace, check
        self.clock = FileClock(workspace.root)
        self.tree: Tree = {}
        self.baseline: Baseline | None = None
        self.named: set[str] = set()
        """The paths that each scan looks at by name, and copies even if git ignores them."""
        self.edited: set[str] = set()
        """Those of them that were named only because an editing tool was about to change them."""
        self.scanned_at = 0
        """When the last scan began, by the clock of the files."""
        self.over_limit = 0
        """How many files got no copy because of `max_files` or `max_bytes`."""

    @property
    def size(self) -> int:
        """Return about how many paths a scan looks at, together with git."""
        return len(self.tree) + (self.baseline.index.file_count if self.baseline else 0)

    def start(self, cache: Tree) -> None:
        """Scan for the first time. A file that is as `cache` has it is not read again."""
        self.scanned_at = self.clock.now()
        stored = self.workspace.packs.names()
        listing = self._listing = Listing(self.workspace, self._check)
        known = self._list_with_git(listing)
        if self.baseline is None:
            listing.add_everything()
        for path in listing.files.keys() & cache.keys():
            cached, blob = cache[path], known[path].content if path in known else None
            is_usable = packs.pack_of(cached.content) in stored or cached.content == blob
            is_better = not blob or listing.files[path].is_untouched_since(cached)
            if is_usable and is_better and not self._why_never_copied(path, None):
                known[path] = cached
        self.tree = self._tree_of(listing, known)
        # Another run's cleanup must not take the older copies that this turn relies on.
        self.workspace.packs.keep(entry.content for entry in self.tree.values())

    def rescan(self) -> Before:
        """Bring the tree up to date. A file that has had a copy goes on having one."""
        self.scanned_at = self.clock.now()
        listing = self._listing = Listing(self.workspace, self._check)
        old = self.tree
        if self.baseline:
            with self.baseline.comparing() as touched:
                listing.add_tracked_folders(self.baseline.index.folders)
                folders = listing.folders
                # Only a folder with a new change time can hold new names.
                paths = self.baseline.untracked([f for f in folders if folders[f] != old.get(f)])
                paths += [p for p in old.keys() - folders.keys() if os.path.dirname(p) in folders]
                listing.add(paths)
                old = old | self.baseline.entries(self._newly_named(touched()))
        else:
            listing.add_everything()
        listing.add(self.named)
        missing = old.keys() - listing.files.keys() - listing.folders.keys()
        listing.add(path for path in missing if is_stored(old[path].content))
        new = self._tree_of(listing, old)
        self.tree = new = new | {path: old[path] for path in listing.denied & old.keys()}
        before: Before = {path: old[path] for path in old.keys() - new.keys()}
        return before | {path: was for path, now in new.items() if (was := old.get(path)) != now}

    def lacks_copy(self, path: str) -> bool:
        """Say whether a file has no copy, or would get none if it were made, but could have one."""
        is_off_limits = self.workspace.is_secret(path) or VERSION_CONTROL & {*path.split("/")}
        if is_off_limits or path in self.edited:
            return False
        if entry := self.tree.get(path):
            return bool(why_no_copy(entry.content)) and not stat.S_ISDIR(entry.mode)
        return self._listing.ignores(path)

    def cover(self, paths: Collection[str]) -> Tree:
        """Copy files that an editing tool is about to change, and return their entries."""
        self.edited.update(paths)
        self.named.update(paths)
        listing = Listing(self.workspace, self._check)
        listing.add(paths)
        entries = self._with_contents(listing.files, {})
        self.tree = self.tree | entries
        return entries

    def repositories(self) -> list[str]:
        """List the folders below the workspace that have a `.git`."""
        return [path.removesuffix("/.git") for path in self.tree if path.endswith("/.git")]

    def _list_with_git(self, listing: Listing) -> Tree:
        """List what git does not hold, if it can tell. Return the blobs that files may equal."""
        repository = find_repository(self.workspace.root)
        if repository is None or not (repository.git_folder / "index").is_file():
            return {}
        name = f"{packs.GIT_PREFIX}{os.urandom(6).hex()}"
        self.baseline = baseline = Baseline(self.workspace, name, Index(), self._check)
        try:
            in_doubt, untracked = baseline.take(repository, self.scanned_at)
        except OSError:  # git is missing or cannot read the repository
            baseline.index = Index()
        if not baseline.index.file_count:
            baseline.remove()
            self.baseline = None
            return {}
        self._newly_named(in_doubt)
        self.named |= {".git", *self.workspace.secrets}
        listing.add_tracked_folders(baseline.index.folders)
        listing.add([*untracked, *self.named])
        sizes = {path: listing.files[path].size for path in in_doubt.keys() & listing.files.keys()}
        return {p: Entry(0, 0, size, 0, in_doubt[p]) for p, size in sizes.items() if in_doubt[p]}

    def _newly_named(self, paths: Iterable[str]) -> set[str]:
        new = {path for path in set(paths) - self.named if not self.workspace.is_secret(path)}
        self.named |= new
        return new

    def _tree_of(self, listing: Listing, known: Tree) -> Tree:
        tree = listing.folders | self._with_contents(listing.files, known)
        settled = self.scanned_at - clock_slack(0)
        recent = {path: entry for path, entry in listing.folders.items() if entry.changed > settled}
        return tree | {path: self._completed(e, e.content) for path, e in recent.items()}

    def _with_contents(self, files: Tree, known: Tree) -> Tree:
        """Give files their contents: as they are known, from git, as new copies, or none."""
        limits, done, unread = self.workspace.limits, {}, []
        for path, entry in files.items():
            if (old := known.get(path)) and self._still_holds(path, old, entry):
                done[path] = old
            elif why := self._why_never_copied(path, old):
                done[path] = self._without_copy(path, entry, why)
            else:
                unread.append(path)
        files_left, bytes_left = limits.max_files, limits.max_bytes
        if len(unread) > files_left or sum(files[path].size for path in unread) > bytes_left:
            unread.sort(key=lambda path: files[path].size)  # so that the most files get a copy
        with self.workspace.packs.writing() as pack:
            for path in unread:
                self._check()
                has_room = files_left > 0 and files[path].size <= bytes_left - pack.size
                done[path] = self._copied(path, files[path], known, pack if has_room else None)
                files_left -= packs.pack_of(done[path].content) == pack.name
        return done

    def _still_holds(self, path: str, old: Entry, entry: Entry) -> bool:
        """Say whether a file keeps its copy, or its reason for having none."""
        if not entry.is_untouched_since(old):
            return False
        if is_stored(old.content):
            return True
        why, why_before = self._why_never_copied(path, old), why_no_copy(old.content)
        return why == why_before if why else why_before != NoCopy.IGNORED

    def _why_never_copied(self, path: str, old: Entry | None) -> str:
        content = old.content if old else ""
        if path in self.workspace.secrets or why_no_copy(content) == NoCopy.SECRET:
            return NoCopy.SECRET
        if path.rpartition("/")[2] in VERSION_CONTROL:
            return NoCopy.TOOLS_OWN
        is_covered = path in self.named or is_stored(content)
        return NoCopy.IGNORED if not is_covered and self._listing.ignores(path) else ""

    def _copied(self, path: str, entry: Entry, known: Tree, pack: packs.PackWriter | None) -> Entry:
        size, mode = entry.size, entry.mode
        before = known[path].content if path in known else ""
        blob = before if is_blob(before) and known[path].size == size else ""
        limit = self.workspace.limits.max_file_bytes
        limit = max(limit, MAX_COPY_BYTES) if path in self.edited else limit
        content = None
        try:
            if blob or pack:
                place = self.workspace.place(path)
                content = read_content(place, mode, MAX_COPY_BYTES if blob else limit)
        except OSError:
            return self._without_copy(path, entry, NoCopy.UNREADABLE)
        if content is not None and blob and blob_id(content, blob) == blob:
            name = blob
        elif pack is None and size <= limit:
            self.over_limit += 1
            return self._without_copy(path, entry, NoCopy.OVER_LIMIT)
        elif pack is None or content is None or len(content) > limit:
            return self._without_copy(path, entry, NoCopy.TOO_LARGE)
        else:
            digest = packs.digest_of(content)
            name = before if before.startswith(f"{digest} ") else pack.add(content, digest)
        return self._completed(entry, name)

    def _without_copy(self, path: str, entry: Entry, why: str) -> Entry:
        try:
            name = identity(os.lstat(self.workspace.place(path)))
        except OSError:
            name = "!"
        return self._completed(entry, f"{name} {why}")

    def _completed(self, entry: Entry, content: str) -> Entry:
        changed, inode, size, mode, _ = entry
        is_recent = changed > self.scanned_at - clock_slack(changed)
        return Entry(-changed if is_recent else changed, inode, size, mode, content)
