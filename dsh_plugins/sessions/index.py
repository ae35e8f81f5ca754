"""An SQLite index of titles and words. It only mirrors the logs, and catches up when asked."""

import contextlib
import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from dsh_hookspecs import events
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.session_query import Hit, Summary
from dsh_plugins.kit import json
from dsh_plugins.kit.calls import arguments_of
from dsh_plugins.sessions import log_file
from dsh_plugins.sessions.reading import arguments_text, retitled
from dsh_plugins.sessions.store import LogFile, SessionStore, folder_name

T = TypeVar("T")
INDEX_NAME = "index-1.sqlite"
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS logs (
    key INTEGER PRIMARY KEY, path BLOB UNIQUE, changed, size, inode, offset, seq,
    first_line, title, turns
);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text);
"""
_SEQ_BITS = 32
"""A row of `words` is numbered by the key of its log, then the seq of its event."""
_BATCH = 200
_EXCERPT_CHARACTERS = 200
_GAP = "\x1f"


class _Row(NamedTuple):
    key: int | None
    path: bytes
    changed: int = 0
    size: int = 0
    inode: int = 0
    offset: int = 0
    seq: int = 0
    first_line: bytes = b""
    title: str = ""
    turns: int = 0


def ask(store: SessionStore, question: Callable[["Index"], T]) -> T:
    """Query the index. It is rebuilt if it is damaged, and in memory if it cannot be written."""

    def ask_at(place: Path | str) -> T:
        with contextlib.closing(
            sqlite3.connect(place, timeout=30, isolation_level=None)
        ) as database:
            database.executescript(_SCHEMA)
            return question(Index(store, database))

    path = store.root / INDEX_NAME
    with contextlib.suppress(OSError, sqlite3.OperationalError):
        for _ in range(2):
            if not path.exists():
                path.touch(0o600)
            try:
                return ask_at(path)
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                path.unlink(missing_ok=True)
    return ask_at(":memory:")


class Index:
    def __init__(self, store: SessionStore, database: sqlite3.Connection) -> None:
        self._store, self._database = store, database

    def summaries(self, cwd: str | None, limit: int | None, subagents: bool) -> list[Summary]:
        logs, found = self._logs(cwd), list[Summary]()
        size = min(limit or _BATCH, _BATCH)
        for start in range(0, len(logs), size):
            batch = logs[start : start + size]
            self._catch_up([log for log in batch if self._is_stale(log)])
            rows = [self._row(path) for path, _ in batch]
            summaries = [_summary(row) for row in rows if row.first_line]
            found += [s for s in summaries if subagents or s.info.origin != "subagent"]
            if limit is not None and len(found) >= limit:
                break
        return found[:limit]

    def search(self, query: str, cwd: str | None, id: str | None, limit: int) -> list[Hit]:
        words = [word for word in query.split() if any(map(str.isalnum, word))]
        if not words or len(query) > 1000:
            problem = "a search needs a word, and takes up to 1,000 characters."
            raise SessionError(problem, "INVALID_ARGS")
        phrases = (_apart(word).replace('"', '""').replace("\0", " ") for word in words)
        match = json.well_formed(" ".join(f'"{phrase}"*' for phrase in phrases))
        numbers = self._matches_in(id, match, limit) if id else self._first_matches(cwd, match)
        return [self._hit(number, words) for number in numbers[:limit]]

    def forget(self, paths: Iterable[Path]) -> None:
        with self._writing():
            for path in paths:
                self._remove(self._row(str(path)).key)
            # Until its segments are merged, the index still holds the words of deleted rows.
            self._database.execute("INSERT INTO words (words) VALUES ('optimize')")
        sql = "SELECT freelist_count * 2 > page_count FROM pragma_freelist_count, pragma_page_count"
        (is_mostly_empty,) = self._database.execute(sql).fetchone()
        if is_mostly_empty:
            self._database.execute("VACUUM")

    def _matches_in(self, id: str, match: str, limit: int) -> list[int]:
        path = str(self._store.path_of(id))
        self._catch_up([(path, os.stat(path))])
        sql = "SELECT rowid FROM words(?) WHERE rowid BETWEEN ? AND ? ORDER BY rowid LIMIT ?"
        rows = self._database.execute(sql, (match, *_span(self._row(path).key), limit))
        return [number for (number,) in rows]

    def _first_matches(self, cwd: str | None, match: str) -> list[int]:
        logs, execute = self._logs(cwd), self._database.execute
        current = set(execute("SELECT path, changed, size, inode FROM logs"))
        self._catch_up([log for log in logs if _version(log) not in current])
        keys = dict(execute("SELECT path, key FROM logs"))
        sql = f"SELECT rowid >> {_SEQ_BITS}, min(rowid) FROM words(?) GROUP BY 1"
        first = dict(execute(sql, (match,)))
        newest_first = (keys.get(os.fsencode(path)) for path, _ in logs)
        return [first[key] for key in newest_first if key in first]

    def _logs(self, cwd: str | None) -> Sequence[LogFile]:
        """List the logs, and drop from the index those that were removed by hand."""
        logs = self._store.logs(cwd)
        below = os.fsencode(self._store.root / folder_name(cwd)) + b"/" if cwd else b""
        sql = "SELECT path FROM logs WHERE path BETWEEN ? AND ?"
        rows = self._database.execute(sql, (below, below + b"\xff"))
        if gone := {os.fsdecode(path) for (path,) in rows} - {path for path, _ in logs}:
            self.forget(map(Path, gone))
        return logs

    def _is_stale(self, log: LogFile) -> bool:
        sql = "SELECT 1 FROM logs WHERE (path, changed, size, inode) = (?, ?, ?, ?)"
        return self._database.execute(sql, _version(log)).fetchone() is None

    def _catch_up(self, logs: Sequence[LogFile]) -> None:
        for start in range(0, len(logs), _BATCH):
            with self._writing():  # another process may have caught up meanwhile
                for log in filter(self._is_stale, logs[start : start + _BATCH]):
                    # A damaged log is indexed up to the damage, which `dsh session check` names.
                    with contextlib.suppress(OSError, SessionError):
                        self._read_on(log)

    def _read_on(self, log: LogFile) -> None:
        name, changed, size, inode = _version(log)
        path = os.fsdecode(name)
        row = self._row(path)
        if row.inode != inode or size <= row.offset:  # new, or written anew
            first_line = log_file.first_line(log_file.read_info(Path(path)))
            self._remove(row.key)
            row = _Row(row.key, row.path, first_line=first_line)
        tail, title, turns = log_file.Tail(Path(path), row.offset, row.seq), row.title, row.turns
        texts = []
        with contextlib.suppress(SessionError, *log_file.MALFORMED):
            for event in tail.read():
                title = retitled(title, event)
                turns += event.type == events.TurnStarted.type
                if text := title if event.read(events.TitleSet) else _searchable_text(event):
                    texts.append((event.seq, text))
        place = tail.offset, tail.seq
        row = _Row(row.key, row.path, changed, size, inode, *place, row.first_line, title, turns)
        marks = ", ".join("?" * len(row))
        key = self._database.execute(f"REPLACE INTO logs VALUES ({marks})", row).lastrowid
        rows = [(_span(key)[0] + seq, _apart(text.replace("\0", " "))) for seq, text in texts]
        self._database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", rows)

    def _hit(self, number: int, words: Sequence[str]) -> Hit:
        key, seq = divmod(number, 1 << _SEQ_BITS)
        execute = self._database.execute
        row = _Row(*execute("SELECT * FROM logs WHERE key = ?", (key,)).fetchone())
        (text,) = execute("SELECT text FROM words WHERE rowid = ?", (number,)).fetchone()
        return Hit(_summary(row), seq, _excerpt(text.replace(_GAP, ""), words))

    def _row(self, path: str) -> _Row:
        name = os.fsencode(path)
        found = self._database.execute("SELECT * FROM logs WHERE path = ?", (name,)).fetchone()
        return _Row(*found) if found else _Row(None, name)

    def _remove(self, key: int | None) -> None:
        self._database.execute("DELETE FROM logs WHERE key = ?", (key,))
        self._database.execute("DELETE FROM words WHERE rowid BETWEEN ? AND ?", _span(key))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield


def _searchable_text(event: events.Event) -> str:
    payload = event.payload if event.type in events.SURFACE_EVENTS else None
    if not isinstance(payload, events.MessageEvent) or payload.replaces:
        return ""
    message = payload.message
    if message.role == "user" and message.source != "user":
        return ""  # instructions and facts are in every session, and would match in all of them
    calls = (
        f"{call.name} {arguments_text(arguments_of(call.arguments)) or call.arguments}"
        for call in message.calls
    )
    return "\n".join(filter(None, [message.text, *calls]))


def _version(log: LogFile) -> tuple[bytes, int, int, int]:
    """Return a log's path, time, size and inode, the last cut to fit SQLite's signed integers."""
    path, status = log
    return os.fsencode(path), status.st_mtime_ns, status.st_size, status.st_ino % (1 << 63)


def _span(key: int | None) -> tuple[int, int]:
    first = (key or 0) << _SEQ_BITS
    return first, first + (1 << _SEQ_BITS) - 1


def _summary(row: _Row) -> Summary:
    info = log_file.parse_info(json.loads(row.first_line), Path(os.fsdecode(row.path)))
    return Summary(info, row.title, row.changed // 1_000_000, row.turns)


@cache
def _unspaced_script() -> re.Pattern[str]:
    thai, kana, han = "\u0e00-\u0e7f", "\u3040-\u30ff", "\u3400-\u9fff\uf900-\ufaff"
    return re.compile(f"[{thai}{kana}{han}\uac00-\ud7af\U00020000-\U0003ffff]+")


def _apart(text: str) -> str:
    """Separate the characters of scripts without spaces, so that a word matches as a phrase."""
    if text.isascii():
        return text
    return _unspaced_script().sub(lambda run: _GAP.join(["", *run[0], ""]), text)


def _excerpt(text: str, words: Sequence[str]) -> str:
    loosely = (r"[\W_]+".join(re.findall(r"[^\W_]+", word)) for word in words)
    found = re.search("|".join(loosely), text, re.IGNORECASE)
    start = max(0, (found.start() if found else 0) - _EXCERPT_CHARACTERS // 4)
    end = start + _EXCERPT_CHARACTERS
    before, after = "…" if start else "", "…" if end < len(text) else ""
    return before + " ".join(text[start:end].split()) + after
