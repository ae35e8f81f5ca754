"""A session log on disk: one JSON object a line, the first of which describes the session."""

import contextlib
import fcntl
import os
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import EVENT_TYPES, FORMAT_VERSION, Event
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.kit import json

LOG_NAME = "session.jsonl"
MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
"""What reading an event raises if it is valid JSON but a part is missing or of the wrong type."""
_EVENT_FIELDS = (str, int, int, dict, bool)
_LAST_TIME = 10**14
_sync_data = getattr(os, "fdatasync", os.fsync)


def first_line(info: SessionInfo) -> bytes:
    data = {"type": "session", "version": FORMAT_VERSION, "id": info.id}
    optional: Json = {"parentSession": info.parent, "origin": info.origin}
    optional |= {"seedLength": info.seed_length, "profile": info.profile}
    data |= {"createdAt": info.created_at, "cwd": info.cwd}
    return json.dumps(data | {key: value for key, value in optional.items() if value}) + b"\n"


def event_line(event: Event) -> bytes:
    data: Json = {"type": event.type, "seq": event.seq, "time": event.time, "data": event.data}
    return json.dumps(data | {"ignorable": True} if event.ignorable else data) + b"\n"


def parse_event(line: bytes) -> Event:
    """Parse one line. Raises ValueError if it is not an event."""
    try:
        data = json.loads(line, mend=True)
        event = Event(data["type"], data["seq"], data["time"], data["data"], "ignorable" in data)
    except (KeyError, TypeError) as error:
        raise ValueError("not an event") from error
    if tuple(map(type, event)) != _EVENT_FIELDS:
        raise ValueError("not an event")
    return event


def private(path: str, flags: int) -> int:
    """An `opener` for files that only the user may read."""
    return os.open(path, flags, 0o600)


def parse_info(data: Json, path: Path) -> SessionInfo:
    lineage = data.get("parentSession"), data.get("origin"), data.get("seedLength", 0)
    info = SessionInfo(
        data["id"], path, data["cwd"], data["createdAt"], *lineage, data.get("profile")
    )
    texts = info.id, info.cwd, info.parent or "", info.origin or "", info.profile or ""
    is_dated = isinstance(info.created_at, int) and 0 <= info.created_at < _LAST_TIME
    if not (is_dated and isinstance(info.seed_length, int) and {*map(type, texts)} == {str}):
        raise ValueError("not the first line of a log")
    return info


def read_info(path: Path) -> SessionInfo:
    try:
        with path.open("rb") as file:
            data = json.loads(file.readline(1 << 20).removeprefix(BOM_UTF8), mend=True)
        if data["version"] > FORMAT_VERSION:
            message = f"{path} was written by a newer dsh. Upgrade to open it."
            raise SessionError(message, "SESSION_TOO_NEW")
        return parse_info(data, path)
    except OSError as error:
        raise _unreadable(path, error) from error
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, 1) from error


def read_events(file: BinaryIO, path: Path, first_seq: int = 0) -> Iterator[Event]:
    """Yield the complete events, and leave the file at its end or at a half-written last line."""
    if not file.tell():
        file.readline()
    seq = first_seq
    for line in file:
        try:
            event = parse_event(line)
        except ValueError:
            if line.isspace() and line.endswith(b"\n"):
                continue
            if line.endswith(b"\n") and file.read(1):
                raise damaged(path, seq + 2) from None
            file.seek(-len(line), os.SEEK_CUR)
            return
        if event.seq != seq:
            raise damaged(path, seq + 2)
        if event.type not in EVENT_TYPES and not event.ignorable:
            message = f"{path}:{seq + 2} is a {event.type!r} event from a newer dsh. Upgrade dsh."
            raise SessionError(message, "SESSION_TOO_NEW")
        seq += 1
        yield event


class Tail:
    """A place in a log that may still grow."""

    def __init__(self, path: Path, offset: int = 0, seq: int = 0) -> None:
        self.path, self.offset, self.seq = path, offset, seq

    def read(self) -> Iterator[Event]:
        try:
            with self.path.open("rb") as file:
                file.seek(self.offset)
                if self.offset:  # the place is kept before a newline, which may be yet to come
                    file.readline()
                for event in read_events(file, self.path, self.seq):
                    self.offset, self.seq = file.tell() - 1, event.seq + 1
                    yield event
        except OSError as error:
            raise _unreadable(self.path, error) from error


def is_locked(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _lock(fd: int) -> None:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:  # perhaps only by `is_locked`, for an instant
        time.sleep(0.02)
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _unreadable(path: Path, error: OSError) -> SessionError:
    return SessionError(f"{path} cannot be read: {error.strerror}.", "SESSION_IO")


def damaged(path: Path, line: int) -> SessionError:
    repair = f"Repair it with `dsh session check {path.parent.name}`."
    way_out = repair if path.name == LOG_NAME else "Export it again with `dsh session export`."
    return SessionError(f"{path}:{line} is damaged. {way_out}", "SESSION_DAMAGED")


class LogWriter:
    """The one writer of a log. Its lock dies with the process."""

    def __init__(self, path: Path, *, create: bool) -> None:
        self.path = path
        self._unsynced_folders = list(path.parents[:3]) if create else []
        self._dirty = False
        self._fd = -1
        try:
            flags = os.O_CREAT | os.O_EXCL if create else 0
            self._fd = os.open(path, os.O_RDWR | os.O_APPEND | flags, 0o600)
            _lock(self._fd)
            self._size = os.fstat(self._fd).st_size
        except BlockingIOError:
            self.close()
            message = f"{path} is in use by another run. Wait for it, or start a new session."
            raise SessionError(message, "SESSION_IN_USE") from None
        except OSError as error:
            self.close()
            raise self._failure(error) from error

    def recover(self) -> Iterator[Event]:
        """Yield the stored events, then mend the tail so that the next line starts cleanly."""
        with self.path.open("rb") as file:
            yield from read_events(file, self.path)
            self._size = file.tell()
        os.ftruncate(self._fd, self._size)
        if os.pread(self._fd, 1, self._size - 1) != b"\n":
            self.write(b"\n")

    def write(self, data: bytes) -> None:
        """Write all of the data or, if that fails as on a full disk, none of it."""
        if self._fd < 0:
            raise SessionError(f"{self.path} has been closed.", "SESSION_CLOSED")
        try:
            written = 0
            while written < len(data):
                written += os.write(self._fd, data[written:])
        except OSError as error:
            with contextlib.suppress(OSError):
                os.ftruncate(self._fd, self._size)
            raise self._failure(error) from error
        self._size += len(data)
        self._dirty = True

    async def sync(self) -> None:
        if self._dirty:
            size = self._size
            try:
                await trio.to_thread.run_sync(self._sync)
            except OSError as error:
                raise self._failure(error) from error
            self._dirty = size != self._size

    def _sync(self) -> None:
        _sync_data(self._fd)
        folders, self._unsynced_folders = self._unsynced_folders, []
        for folder in folders:
            fd = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(fd)
            finally:
                os.close(fd)

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1

    def _failure(self, error: OSError) -> SessionError:
        message = f"{self.path} cannot be written: {error.strerror}. Fix that, then resume."
        return SessionError(message, "SESSION_IO")
