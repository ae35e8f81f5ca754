"""Finds the files that may be all that is left of another, which the agent moved or packed."""

import os
from collections.abc import Callable, Sequence

from dsh_plugins.sessions.checkpoints.journal import AGENTS, IGNORED_PATHS, KINDS, UNSURE, Record
from dsh_plugins.sessions.checkpoints.states import NoCopy, State, content_of, why_no_copy

_NO_COPY_BY_SIZE = (NoCopy.TOO_LARGE, NoCopy.OVER_LIMIT)


def doubts_about(
    records: Sequence[Record], goes_back: Callable[[str], bool], resolved: Callable[[State], State]
) -> dict[str, str]:
    """Say for each such file why it must stay. `goes_back` tells which paths a rewind restores."""
    doubts: dict[str, str] = {}
    made_by_commands: set[str] = set()
    for record in records:
        pairs = {
            p: pair
            for kind in (AGENTS, UNSURE, IGNORED_PATHS)
            for p, pair in record.get(kind, {}).items()
        }
        moved = record.get("moved", {})
        new = {path for path, (before, after) in pairs.items() if not before and content_of(after)}
        new -= {*record.get("written", ()), *moved}
        made_by_commands |= new
        found = {}
        for path, origin in moved.items():
            if origin in doubts or not goes_back(origin):
                place = origin or "a place without checkpoints"
                found[path] = f"it was moved here from {place}, and cannot go back there"
        made_by_commands |= {path for path, origin in moved.items() if origin in made_by_commands}
        lost = {
            path: why
            for path, (before, after) in pairs.items()
            if content_of(before)
            and not after
            and (path in doubts or not goes_back(path))
            and (why := why_no_copy(content_of(resolved(before)))) != NoCopy.TOOLS_OWN
        }
        for origin in moved.values():
            lost.pop(origin, None)
        for path, gone in _possible_containers(lost, new, made_by_commands).items():
            found[path] = f"it may hold what was in {gone}, which cannot be brought back"
        deleted = (
            p for kind in KINDS for p, (_, after) in record.get(kind, {}).items() if not after
        )
        for path in (*moved.values(), *deleted):
            doubts.pop(path, None)
        doubts |= found
    return doubts


def _possible_containers(lost: dict[str, str], new: set[str], all_new: set[str]) -> dict[str, str]:
    """Pair each file that a command may have made out of a lost one with that lost file."""
    if not lost:
        return {}
    if large := [path for path, why in lost.items() if why in _NO_COPY_BY_SIZE]:
        return dict.fromkeys(all_new, large[0])
    # Ignored files are deleted all the time, so it takes a closer link: the same call or name.
    stems = {_stem(part): path for path in lost for part in path.split("/")}
    named_alike = {p: stems[stem] for p in all_new if (stem := _stem(os.path.basename(p))) in stems}
    return dict.fromkeys(new, min(lost)) | named_alike


def _stem(name: str) -> str:
    return name.lstrip(".").partition(".")[0]
