"""Sessions that come from others: forking one, finding its subagents, deleting it with them."""

import contextlib
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import TurnEnded
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_plugins.sessions import log_file
from dsh_plugins.sessions.checkpoints import journal, packs
from dsh_plugins.sessions.reading import start_of_turn
from dsh_plugins.sessions.store import SessionStore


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
    paths = [store.path_of(id)]
    with contextlib.suppress(SessionError):  # one whose first line is lost can be deleted too
        info = store.find(id)
        paths = [member.path for member in Family(store, info).with_descendants(info)]
    with contextlib.ExitStack() as locks:
        for path in paths:
            locks.callback(log_file.LogWriter(path, create=False).close)
        for path in paths:
            shutil.rmtree(path.parent)
    for folder in {path.parents[1] for path in paths}:
        if not any(folder.iterdir()):
            copies = packs.folder_for(store.ctx.launch.home, folder.name)
            shutil.rmtree(copies, ignore_errors=True)
    return paths
