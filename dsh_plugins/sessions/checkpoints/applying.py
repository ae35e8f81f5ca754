"""Changes a folder outside of an agent's calls: to a result from elsewhere, or for a replay."""

import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import Event, StepStarted, TurnStarted
from dsh_hookspecs.messages import Message, TextBlock
from dsh_hookspecs.sessions import Session, SessionInfo
from dsh_plugins.kit.ignoring import VERSION_CONTROL
from dsh_plugins.kit.json import well_formed
from dsh_plugins.kit.listing import listed
from dsh_plugins.sessions.checkpoints import journal, packs
from dsh_plugins.sessions.checkpoints.branches import heads_of
from dsh_plugins.sessions.checkpoints.journal import AGENTS, OTHERS, UNSURE
from dsh_plugins.sessions.checkpoints.plan import Changes, Plan
from dsh_plugins.sessions.checkpoints.present import Present
from dsh_plugins.sessions.checkpoints.restore import Restorer
from dsh_plugins.sessions.checkpoints.rewind import carry_out, with_copies
from dsh_plugins.sessions.checkpoints.states import (
    MAX_COPY_BYTES,
    State,
    content_of,
    has_copy,
    is_direct,
    is_folder,
    key_of,
    parents,
    read_content,
    same,
)
from dsh_plugins.sessions.checkpoints.workspace import Workspace
from dsh_plugins.sessions.reading import latest_turn_seq
from dsh_plugins.sessions.store import folder_name


def changes_towards(
    workspace: Workspace, origin: Path, result: Path, paths: Iterable[str]
) -> Changes:
    """Work out and copy what `Checkpoints.apply_changes` needs. Raises OSError or SessionError."""
    named = set(paths)
    for path in named:
        parts = path.split("/")
        if {"", ".", "..", *VERSION_CONTROL} & {*parts} or workspace.is_secret(path):
            raise SessionError(f"{path!r} is not a path that may be changed.", "INVALID_ARGS")
    present, changes, conflicts = Present(workspace, ()), Changes(), []
    with workspace.packs.writing() as pack:
        for path in sorted(named.union(*map(parents, named))):
            now, wanted = present.state(path), _state_in(result, path, pack)
            if same(now, wanted) or (is_folder(now) and is_folder(wanted)):
                continue
            is_new_folder = now is None and is_folder(wanted)
            if not is_new_folder and not same(now, _state_in(origin, path, None)):
                conflicts.append(path)
            changes[path] = now, wanted
    for path, (now, wanted) in reversed(list(changes.items())):
        if is_folder(now) and present.names_in(path) - changes.keys():
            conflicts += [path] if wanted else []
            del changes[path]  # it holds more than the result knows of
    if conflicts := [path for path in conflicts if path in changes or path in named]:
        names = well_formed(listed(conflicts, 30))
        problem = f"nothing was applied, since these have been changed meanwhile: {names}."
        raise SessionError(problem, "APPLY_CONFLICT")
    replaced = present.copy({path: now for path, (now, _) in changes.items() if content_of(now)})
    return {path: (replaced.get(path, now), wanted) for path, (now, wanted) in changes.items()}


def changes_to_revert(
    workspace: Workspace, session: Session, path: str, turn: int | None
) -> Changes:
    """Work out and copy what `Checkpoints.revert` needs. Raises OSError or SessionError."""
    everything = journal.read(session.info)
    records = journal.in_force(everything, session.events, turn)
    known = journal.paths_in(records)
    present = Present(workspace, everything)
    named = {name for name in known if well_formed(name) == path}
    moves = [move for record in records for move in record.get("moved", {}).items()]
    both_ends = named.union(*(move for move in moves if named.intersection(move)))
    for chosen in (named, both_ends):  # a file without a copy can only be moved back
        plan = Plan(records, present, set(), keep=known - chosen.union(*map(parents, chosen)))
        if named & plan.changes.keys():
            break
    else:
        why = next(filter(None, map(plan.reason_for, named)), "the agent has not changed it")
        raise SessionError(f"{path} cannot be reverted: {well_formed(why)}.", "CANNOT_REVERT")
    if chosen.intersection(plan.conflicts):
        problem = f"{path} has been edited since the agent changed it, so it was not reverted."
        raise SessionError(f"{problem} Change it by hand, or rewind the turn.", "APPLY_CONFLICT")
    changes = {name: pair for name, pair in plan.changes.items() if not all(map(is_folder, pair))}
    return with_copies(changes, present)


def _state_in(folder: Path, path: str, pack: packs.PackWriter | None) -> State:
    place = os.path.join(os.path.realpath(folder), path)
    if not (os.path.lexists(place) and is_direct(place)):
        return None
    if stat.S_ISDIR(mode := os.lstat(place).st_mode):
        return mode, ""
    if (content := read_content(place, mode, MAX_COPY_BYTES)) is None:
        problem = f"{place} is over {MAX_COPY_BYTES >> 20} MiB, so nothing was applied."
        raise SessionError(f"{well_formed(problem)} Copy it by hand.", "SESSION_IO")
    digest = packs.digest_of(content)
    return mode, pack.add(content, digest) if pack else digest


def apply_in_turn(session: Session, workspace: Workspace, changes: Changes) -> None:
    """Record the changes as the open turn's, and then make them. Raises OSError."""
    record = {AGENTS: changes, "heads": heads_of(workspace)}
    journal.add(session.info, workspace.packs, record, latest_turn_seq(session.events))
    carry_out(workspace, changes)


def apply_as_turn(
    session: Session, workspace: Workspace, changes: Changes, prompt: str, answer: str
) -> None:
    """Log a turn with two messages, in which the changes are made. Raises OSError."""
    session.log(TurnStarted(turn=session.turn + 1))
    end = TurnEnd("error", "the changes could not all be applied.", "SESSION_IO")
    try:
        session.log(StepStarted(turn=session.turn, step=1))
        session.append_message(Message.user(prompt or "Apply the changes."))
        apply_in_turn(session, workspace, changes)
        text = TextBlock(answer or "The changes have been applied.")
        session.append_message(Message("assistant", (text,), "checkpoints"))
        end = TurnEnd("completed")
    finally:
        session.end_turn(end)


def set_back_copy(info: SessionInfo, events: Sequence[Event], home: Path, copy: str) -> None:
    """Make a copy of the workspace as it was before the session's first turn."""
    stored = packs.Packs(packs.folder_for(home, folder_name(info.cwd)))
    records = journal.records_of_turns(journal.read(info), events)
    changes: Changes = {}
    for path, (first, *_) in sorted(journal.net_changes(records, AGENTS, UNSURE, OTHERS).items()):
        place = os.path.join(copy, path)
        if not key_of(first) or (has_copy(first) and stored.read(content_of(first)) is not None):
            exists = os.path.lexists(place) and is_direct(place)
            changes[path] = (os.lstat(place).st_mode, "") if exists else None, first
    for path, (now, first) in reversed(list(changes.items())):
        if is_folder(now) and not is_folder(first):
            inside = {f"{path}/{name}" for name in os.listdir(os.path.join(copy, path))}
            if inside - changes.keys():
                del changes[path]
    Restorer(copy, stored).carry_out(changes)
