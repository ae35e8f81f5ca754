"""Sessions that come from others: forking one, finding its subagents, deleting it with them."""

import contextlib
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import SubagentEnded, SubagentStarted, TurnEnded, UploadsSaved
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_plugins.sessions import log_file
from dsh_plugins.sessions.checkpoints import journal, packs
from dsh_plugins.sessions.reading import start_of_turn
from dsh_plugins.sessions.store import SessionStore

UPLOADS = "uploads"


def fork(sessions: Sessions, id: str, turn: int | None) -> SessionInfo:
    info = sessions.find(id)
    events = list(sessions.read(info))
    _, start = start_of_turn(events, turn)
    later = (e.seq + 1 for e in events[start:] if e.read(TurnEnded))
    if (end := next(later, None)) is None and sessions.in_use(info):
        if turn is not None:
            raise SessionError(f"turn {turn} is still running. Wait for it.", "NO_SUCH_TURN")
        end = start
    elif turn is None:
        end = None
    with contextlib.closing(
        sessions.create(info.cwd, parent=id, origin="fork", seed=events[:end])
    ) as copy:
        journal.copy(info, copy.info)
    return copy.info


class Family:
    """The subagents of a session, and theirs."""

    def __init__(self, store: SessionStore, root: SessionInfo) -> None:
        self._children: defaultdict[str | None, list[SessionInfo]] = defaultdict(list)
        for path, status in store.logs():
            if status.st_mtime_ns // 1_000_000 < root.created_at - 60_000:
                break
            with contextlib.suppress(SessionError):
                if (info := log_file.read_info(Path(path))).origin == "subagent":
                    self._children[info.parent].append(info)

    def children(self, parent: SessionInfo) -> list[SessionInfo]:
        return sorted(self._children[parent.id], key=lambda info: info.created_at)

    def with_descendants(self, info: SessionInfo) -> Iterator[SessionInfo]:
        yield info
        for child in self.children(info):
            yield from self.with_descendants(child)


def delete(store: SessionStore, id: str) -> list[Path]:
    """Delete a session with its subagents and uploads, but for those that a fork still uses.

    What an earlier deletion left for this session goes too. Returns the logs that were deleted.
    """
    paths = [store.path_of(id)]
    uploads = {paths[0].with_name(UPLOADS)}
    with contextlib.suppress(SessionError):  # one whose first line is lost can be deleted too
        paths, uploads = _unshared_parts(store, store.find(id))
    with contextlib.ExitStack() as locks:
        for path in paths:
            locks.callback(log_file.LogWriter(path, create=False).close)
        for path in paths:
            for item in sorted(path.parent.iterdir(), key=path.__eq__):  # the log goes last
                if item.name != UPLOADS:
                    (shutil.rmtree if item.is_dir() else os.unlink)(item)
    for folder in uploads:
        shutil.rmtree(folder, ignore_errors=True)
    for item in (*paths, *uploads):
        with contextlib.suppress(OSError):
            item.parent.rmdir()
    for folder in {path.parents[1] for path in paths}:
        remove_unused_copies(store, folder)
    return paths


def remove_unused_copies(store: SessionStore, folder: Path) -> None:
    """Delete a workspace's checkpoints if the folder for its logs has none any more."""
    if not any(folder.glob(f"*/{log_file.LOG_NAME}")):
        shutil.rmtree(packs.folder_for(store.ctx.launch.home, folder.name), ignore_errors=True)


def _unshared_parts(store: SessionStore, info: SessionInfo) -> tuple[list[Path], set[Path]]:
    """List the logs and the folders of uploads that only this session needs, its own log first."""
    children = Family(store, info).children(info)
    ids, uploads = _used_by(store, info)
    for id in ids - {child.id for child in children}:
        with contextlib.suppress(SessionError):
            inherited = store.find(id)
            if inherited.origin == "subagent" and not _exists(store, inherited.parent):
                children.append(inherited)
    uploads = {path for path in uploads if not path.with_name(log_file.LOG_NAME).exists()}
    uploads = {path for path in (*uploads, info.path.with_name(UPLOADS)) if path.is_dir()}
    names = [*(child.id for child in children), *(path.parent.name for path in uploads)]
    for other in _mentioning(store, names, info):
        ids, shared = _used_by(store, other)
        children, uploads = [child for child in children if child.id not in ids], uploads - shared
    family = Family(store, min([info, *children], key=lambda member: member.created_at))
    members = [member for child in children for member in family.with_descendants(child)]
    return [info.path, *(member.path for member in members)], uploads


def _exists(store: SessionStore, id: str | None) -> bool:
    try:
        return bool(id and store.path_of(id))
    except SessionError:
        return False


def _mentioning(
    store: SessionStore, names: Collection[str], but: SessionInfo
) -> Iterator[SessionInfo]:
    """Yield the forks, and the other sessions of the folder, whose logs hold one of some names."""
    for path, _ in store.logs() if names else ():
        with contextlib.suppress(SessionError, OSError):
            info = log_file.read_info(Path(path))
            is_near = info.origin == "fork" or (info.origin is None and info.cwd == but.cwd)
            if (is_near or info.id == but.parent) and info.id != but.id:
                data = info.path.read_bytes()
                if any(name.encode() in data for name in names):
                    yield info


def _used_by(store: SessionStore, info: SessionInfo) -> tuple[set[str], set[Path]]:
    """Return the ids of the subagents that a log names, and the folders of its uploads."""
    ids, uploads = set[str](), set[Path]()
    with contextlib.suppress(SessionError, *log_file.MALFORMED):
        for event in store.read(info):
            subagent = event.read(SubagentStarted) or event.read(SubagentEnded)
            if subagent and subagent.session_id:
                ids.add(subagent.session_id)
            elif saved := event.read(UploadsSaved):
                uploads.update(map(Path, saved.folders))
    return ids, {p for p in uploads if p.name == UPLOADS and p.parent.parent.parent == store.root}
