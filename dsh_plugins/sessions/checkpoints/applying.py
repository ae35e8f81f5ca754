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
from dsh_plugins.sessions.checkpoints import journal, packs
from dsh_plugins.sessions.checkpoints.branches import heads_of
from dsh_plugins.sessions.checkpoints.journal import AGENTS, OTHERS, UNSURE
from dsh_plugins.sessions.checkpoints.plan import Changes
from dsh_plugins.sessions.checkpoints.present import Present
from dsh_plugins.sessions.checkpoints.restore import Restorer
from dsh_plugins.sessions.checkpoints.rewind import carry_out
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
from dsh_plugins.sessions.checkpoints.turn import keep
from dsh_plugins.sessions.checkpoints.workspace import Workspace
from dsh_plugins.sessions.reports import some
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
        names = well_formed(", ".join(some(conflicts)))
        problem = f"nothing was applied, since these have been changed meanwhile: {names}."
        raise SessionError(problem, "APPLY_CONFLICT")
    replaced = present.copy({path: now for path, (now, _) in changes.items() if content_of(now)})
    return {path: (replaced.get(path, now), wanted) for path, (now, wanted) in changes.items()}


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
    seq = next(event.seq for event in reversed(session.events) if event.read(TurnStarted))
    keep(session.info, workspace, {AGENTS: changes, "heads": heads_of(workspace, ())}, seq)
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
