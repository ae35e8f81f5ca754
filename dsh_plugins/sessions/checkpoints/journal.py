"""What changed between two scans and who changed it, kept beside the session's log."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dsh_core.files import replace_file
from dsh_hookspecs import Json
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.kit.json import loads
from dsh_plugins.sessions.checkpoints.scan import (
    CHANGED,
    CONTENT,
    MODE,
    UNCOVERED,
    Entry,
    Tree,
    clock_slack,
)
from dsh_plugins.sessions.log_file import private

State = Sequence[Any] | None
"""A path's mode and the name of its copy (empty for a folder), or None if it does not exist."""
Window = Sequence[float]
"""From when to when a call ran, in nanoseconds since the epoch."""
Record = Json
"""`seq` (of a turn's start, or with `rewind` of that event), `changes` by the agent and `others`
(each {path: [state before, after]}), and `uncovered` (in words)."""


def copy_of(state: State) -> str:
    """Empty for a folder, and for what does not exist."""
    return state[1] if state else ""


def is_folder(state: State) -> bool:
    return bool(state and stat.S_ISDIR(state[0]))


def same(one: State, other: State) -> bool:
    if one is None or other is None:
        return one is other
    (mode, copy), (other_mode, other_copy) = one, other
    return bool(mode == other_mode and copy.partition(" ")[0] == other_copy.partition(" ")[0])


def state_of(entry: Entry | None) -> State:
    return entry and (entry[MODE], "" if stat.S_ISDIR(entry[MODE]) else entry[CONTENT])


def why_uncovered(tree: Tree, path: str) -> str | None:
    while path and path not in tree:
        path = os.path.dirname(path)
    return tree[path][CONTENT] if tree[path][CONTENT] in UNCOVERED else None


def compare(old: Tree, new: Tree, since: int, windows: Sequence[Window]) -> Record:
    """A change is the agent's if it was made while one of its calls ran."""
    record: Record = {"changes": {}, "others": {}, "uncovered": []}
    differing = [path for path, entry in new.items() if old.get(path) != entry]
    for path in sorted([*differing, *old.keys() - new.keys()]):
        before, after = state_of(old.get(path)), state_of(new.get(path))
        why = why_uncovered(old, path) or why_uncovered(new, path)
        if not path or (same(before, after) and not (why and copy_of(before))):
            continue
        is_agents = _was_in(windows, _change_time(new, path, since))
        if not why:
            record["changes" if is_agents else "others"][path] = before, after
        elif is_agents and not why_uncovered(old, os.path.dirname(path)):
            # One that only began or ceased to be ignored has not changed.
            is_untouched = before and after and abs(new[path][CHANGED]) == abs(old[path][CHANGED])
            if not is_untouched:
                record["uncovered"].append(f"{path}: {why}")
    return record


def _change_time(tree: Tree, path: str, since: int) -> int | None:
    """A deletion leaves no time. A file that came with its folder has that folder's."""
    if path not in tree:
        return None
    while True:
        changed = abs(tree[path][CHANGED])
        if not path or changed >= since - clock_slack(changed):
            return changed
        path = os.path.dirname(path)


def _was_in(windows: Sequence[Window], moment: int | None) -> bool:
    if moment is None:
        return bool(windows)
    return any(start - clock_slack(moment) <= moment <= end for start, end in windows)


def copies_in(record: Record) -> Iterator[str]:
    pairs = [*record.get("changes", {}).values(), *record.get("others", {}).values()]
    return filter(None, (copy_of(state) for pair in pairs for state in pair))


def net_changes(records: Iterable[Record], *kinds: str) -> dict[str, list[State]]:
    """For each path, its states in order: before and after the first change, the second, ..."""
    states: dict[str, list[State]] = {}
    for record in records:
        for kind in kinds:
            for path, pair in record.get(kind, {}).items():
                states.setdefault(path, []).extend(pair)
    return states


def _file(info: SessionInfo) -> Path:
    return info.path.with_name("changes.ndjson")


def open_turn_file(info: SessionInfo, seq: int) -> Path:
    """Holds the last scan while a turn runs. One that is left over is from a crash."""
    return info.path.with_name(f"turn-{seq}.tree")


def open_turn_files(info: SessionInfo) -> list[Path]:
    return [path for path in info.path.parent.iterdir() if path.suffix == ".tree"]


def read(info: SessionInfo) -> list[Record]:
    records = []
    with contextlib.suppress(FileNotFoundError):
        for line in _file(info).read_bytes().split(b"\n"):
            # It may be empty, or torn by a crash.
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                if _is_sound(record := loads(line)):
                    records.append(record)
    return records


def _is_sound(record: Record) -> bool:
    """A rewind writes where a record says, outside any sandbox."""
    for kind in ("changes", "others"):
        for path, (before, after) in record.get(kind, {}).items():
            if "\0" in path or {"", ".", ".."} & {*path.split("/")}:
                return False
            if not (_is_state(before) and _is_state(after)):
                return False
    return type(record["seq"]) is int and all(type(s) is str for s in record.get("uncovered", ()))


def _is_state(state: object) -> bool:
    match state:
        case [int(mode), str(copy)]:
            return 0 <= mode < 1 << 16 and bool(copy) != stat.S_ISDIR(mode)
    return state is None


def _lines(records: Iterable[Record]) -> bytes:
    import json  # unlike orjson, it keeps file names that are not UTF-8

    return "".join(f"\n{json.dumps(record)}" for record in records).encode()


def append(info: SessionInfo, *records: Record) -> None:
    with open(_file(info), "ab", opener=private) as file:
        file.write(_lines(records))
        file.flush()
        os.fsync(file.fileno())


def copy(source: SessionInfo, fork: SessionInfo) -> None:
    if records := [record for record in read(source) if record["seq"] < fork.seed_length]:
        append(fork, *records)


def renumber(info: SessionInfo, new_seq: Callable[[int], int]) -> None:
    if records := [record | {"seq": new_seq(record["seq"])} for record in read(info)]:
        replace_file(_file(info), _lines(records))
