"""The checkpoint of one turn. Its tree is kept beside the log, so that it outlasts a crash."""

from collections.abc import Callable, Collection, Iterable

from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.sessions.checkpoints import calls, frames, ignored_files, journal
from dsh_plugins.sessions.checkpoints.authors import Period
from dsh_plugins.sessions.checkpoints.branches import heads_of
from dsh_plugins.sessions.checkpoints.calls import CallLog
from dsh_plugins.sessions.checkpoints.comparison import Comparison, aliases_for
from dsh_plugins.sessions.checkpoints.journal import Record
from dsh_plugins.sessions.checkpoints.scan import Scanner
from dsh_plugins.sessions.checkpoints.states import Entry, is_stored
from dsh_plugins.sessions.checkpoints.workspace import Workspace


class OpenTurn:
    """Takes the first scan when it is made. Its methods block, and raise OSError."""

    def __init__(
        self, info: SessionInfo, seq: int, workspace: Workspace, check: Callable[[], None]
    ) -> None:
        self._info, self._seq, self._workspace = info, seq, workspace
        self._file = info.path.with_name(f"turn-{seq}.tree")
        self.scanner = scanner = Scanner(workspace, check)
        try:
            saved = frames.read(workspace.cache_file)
            scanner.start({p: Entry._make(entry) for tree in saved for p, entry in tree.items()})
            self.calls = CallLog(workspace, scanner.clock)
        except BaseException:
            if scanner.baseline:
                scanner.baseline.remove()
            raise
        self._start = scanner.scanned_at
        self._heads = heads_of(workspace, scanner.repositories())
        self._ignored_files = ignored_files.read_small_ones(workspace, scanner.tree, {})
        self._saved_names: set[str] = set()
        self._users_paths: set[str] = set()

    def save(self) -> None:
        """Save the first scan. It is not synced, which would hold up the turn."""
        baseline, calls_name = self.scanner.baseline, self.calls.path.name
        git = (baseline.folder.name, tuple(baseline.index)) if baseline else ("",)
        frames.write(self._file, (calls_name, *git), self._scan_to_save(self.scanner.tree))

    def _scan_to_save(self, paths: Iterable[str]) -> tuple[object, ...]:
        names, tree = self.scanner.named - self._saved_names, self.scanner.tree
        self._saved_names |= names
        entries = {path: tuple(tree.get(path, ())) for path in paths}
        return names, self.scanner.scanned_at, self._heads, entries

    def record(self, left_out: Collection[str] = ()) -> None:
        """Scan again, and add what has changed to the journal."""
        scanner, since, heads = self.scanner, self.scanner.scanned_at, self._heads
        before = scanner.rescan()
        own_calls = self.calls.since(since)
        self._heads = heads_of(self._workspace, scanner.repositories())
        if new := {path: entry for path, entry in before.items() if path not in left_out}:
            others = calls.calls_of_other_runs(self.calls.path, since)
            period = Period(self._start, since, own_calls, others, self._users_paths)
            held = self._ignored_files
            record = Comparison(scanner, new, period).record(held)
            self._add(record and record | {"heads": heads})
            self._users_paths.update(record.get(journal.OTHERS, ()))
            self._ignored_files = ignored_files.read_small_ones(self._workspace, scanner.tree, held)
        if before or own_calls:
            frames.append(self._file, self._scan_to_save(before))

    def cover(self, paths: Collection[str]) -> None:
        """Copy files that an editing tool is about to change, although git ignores them."""
        entries = self.scanner.cover(paths)
        frames.append(self._file, self._scan_to_save(entries))
        if aliases := aliases_for(self.scanner, entries):
            self._add({"aliases": aliases})

    def _add(self, record: Record) -> None:
        journal.add(self._info, self._workspace.packs, record, self._seq)

    def close(self) -> None:
        """End the turn, once all its changes have been recorded."""
        workspace, tree = self._workspace, self.scanner.tree
        self.discard()
        reusable = {path: tuple(entry) for path, entry in tree.items() if is_stored(entry.content)}
        frames.write(workspace.cache_file, reusable)
        workspace.packs.sweep(workspace.limits.keep_days, workspace.limits.keep_bytes)

    def discard(self) -> None:
        self._file.unlink(missing_ok=True)
        self.calls.close()
        if self.scanner.baseline:
            self.scanner.baseline.remove()

    def abandon(self) -> None:
        """Leave the turn as a crash would, for a later run to record."""
        if not self._file.exists():
            self.discard()
            return
        self.calls.close(finished=False)
        if self.scanner.baseline:
            self.scanner.baseline.release()
