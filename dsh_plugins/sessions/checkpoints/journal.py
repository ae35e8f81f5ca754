"""What changed between two scans and who changed it, kept beside the session's log."""

import contextlib
import json  # unlike orjson, it keeps file names that are not UTF-8
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from dsh_core.files import replace_file
from dsh_hookspecs import Json
from dsh_hookspecs.events import Event, TurnStarted
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.kit.rewinds import standing
from dsh_plugins.sessions.checkpoints.packs import Packs
from dsh_plugins.sessions.checkpoints.states import State, content_of, has_copy, same
from dsh_plugins.sessions.log_file import MALFORMED, private
from dsh_plugins.sessions.reading import start_of_turn

Record = Json
"""`seq` (of a turn's start, or with `rewind` of that event), and any of these:

    changes, unsure, others, ignored    {path: [state before, state after]}, of the kinds below
    by          {path: the subagents that changed it}
    written     the paths that a file tool changed, and no command
    assumed     the files that count as the agent's only because one of its commands was running
    moved       {path: where it was before, or "" if that is outside of what is scanned}
    aliases     {the identity of a file without a copy: a copy of the same content}
    heads       the branches before these changes
    uncovered   what is missing from the record, in words
"""
AGENTS = "changes"
UNSURE = "unsure"
"""Changes that the agent may have made, alone or together with someone else."""
OTHERS = "others"
IGNORED_PATHS = "ignored"
"""The agent's changes to paths that scans do not copy. An alias may give one a copy."""
KINDS = (AGENTS, UNSURE, OTHERS, IGNORED_PATHS)


def copies_in(record: Record) -> Iterator[str]:
    pairs = (pair for kind in KINDS for pair in record.get(kind, {}).values())
    yield from (content_of(state) for pair in pairs for state in pair if has_copy(state))
    yield from record.get("aliases", {}).values()


def records_of_turns(records: Iterable[Record], events: Iterable[Event]) -> list[Record]:
    starts = {event.seq for event in events if event.read(TurnStarted)}
    return [record for record in records if record["seq"] in starts and "rewind" not in record]


def in_force(records: Iterable[Record], log: Sequence[Event], turn: int | None) -> list[Record]:
    """Return the records of one turn, or of all, unless they were rewound."""
    start = None if turn is None else start_of_turn(log, turn)[1]
    return [r for r in records_of_turns(records, standing(log)) if start in (None, r["seq"])]


def aliases_in(records: Iterable[Record]) -> dict[str, str]:
    return {key: copy for record in records for key, copy in record.get("aliases", {}).items()}


def paths_in(records: Iterable[Record]) -> set[str]:
    return {path for record in records for kind in KINDS for path in record.get(kind, ())}


def assumed_in(records: Iterable[Record]) -> set[str]:
    """Return the paths that count as the agent's only because a command was running."""
    return {path for record in records for path in record.get("assumed", ())}


def net_changes(records: Iterable[Record], *kinds: str) -> dict[str, list[State]]:
    """List each path's states in order: before and after the first change, the second, ..."""
    states: dict[str, list[State]] = {}
    for record in records:
        for kind in kinds:
            for path, pair in record.get(kind, {}).items():
                history = states.setdefault(path, [])
                # A run that is killed just after a scan leaves that scan to be recorded again.
                if not (history and all(map(same, pair, history[-2:]))):
                    history += pair
    return states


def was_edited_between(states: Sequence[State]) -> bool:
    """Say whether a path, given its `net_changes`, was ever not found as it had been left."""
    return not all(map(same, states[1:-1:2], states[2::2]))


def _file(info: SessionInfo) -> Path:
    return info.path.with_name("changes.ndjson")


def read(info: SessionInfo) -> list[Record]:
    records = []
    with contextlib.suppress(FileNotFoundError):
        for line in _file(info).read_bytes().split(b"\n"):
            with contextlib.suppress(*MALFORMED, RecursionError):  # empty, or torn by a crash
                if _is_sound(record := json.loads(line)):
                    records.append(record)
    return records


def _is_sound(record: Record) -> bool:
    """Check a record closely, since a rewind writes where it says, outside any sandbox."""
    for kind in KINDS:
        for path, (before, after) in record.get(kind, {}).items():
            if "\0" in path or {"", ".", ".."} & {*path.split("/")}:
                return False
            if not (_is_state(before) and _is_state(after)):
                return False
    texts = [*record.get("uncovered", ()), *record.get("written", ()), *record.get("assumed", ())]
    texts += [*record.get("moved", {}).values(), *record.get("aliases", {}).values()]
    texts += [
        text for branch, commit in record.get("heads", {}).values() for text in (branch, commit)
    ]
    texts += [agent for agents in record.get("by", {}).values() for agent in agents]
    return type(record["seq"]) is int and all(type(text) is str for text in texts)


def _is_state(state: object) -> bool:
    match state:
        case [int(mode), str(copy)]:
            return 0 <= mode < 1 << 16 and (copy[:1] == "!" or bool(copy) != stat.S_ISDIR(mode))
    return state is None


def _lines(records: Iterable[Record]) -> bytes:
    return "".join(f"\n{json.dumps(record)}" for record in records).encode()


def append(info: SessionInfo, *records: Record) -> None:
    with open(_file(info), "ab", opener=private) as file:
        file.write(_lines(records))
        file.flush()
        os.fsync(file.fileno())


def add(info: SessionInfo, packs: Packs, record: Record, seq: int) -> None:
    """Append a record, unless it is empty, and keep the copies that it names."""
    if record:
        packs.keep(copies_in(record))
        append(info, record | {"seq": seq})


def copy(source: SessionInfo, fork: SessionInfo) -> None:
    if records := [record for record in read(source) if record["seq"] < fork.seed_length]:
        append(fork, *records)


def renumber(info: SessionInfo, new_seq: Callable[[int], int]) -> None:
    if records := [record | {"seq": new_seq(record["seq"])} for record in read(info)]:
        replace_file(_file(info), _lines(records))
