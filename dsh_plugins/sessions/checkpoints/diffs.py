"""What a session's turns did to its files, as unified diffs."""

import io
import os
import stat
from collections.abc import Sequence
from typing import Literal

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import Event
from dsh_hookspecs.session_query import FileChange
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.kit import json
from dsh_plugins.kit.diffs import hunks
from dsh_plugins.sessions.checkpoints import journal
from dsh_plugins.sessions.checkpoints.journal import AGENTS, OTHERS, UNSURE, Record
from dsh_plugins.sessions.checkpoints.packs import Packs
from dsh_plugins.sessions.checkpoints.present import Present
from dsh_plugins.sessions.checkpoints.states import State, content_of, is_folder, same, why_no_copy
from dsh_plugins.sessions.checkpoints.unfinished import Log, unfinished_turns
from dsh_plugins.sessions.checkpoints.users_edits import with_users_edits
from dsh_plugins.sessions.checkpoints.workspace import Workspace

MAX_DIFF_LINES = 20_000
_MAX_DIFF_BYTES = 8 * 1024 * 1024


def all_records(info: SessionInfo, log: Log, workspace: Workspace) -> list[Record]:
    """Read the journal, and add what a crashed turn or one in another process has done since."""
    records = journal.read(info)
    try:
        for turn in unfinished_turns(info, workspace, log):
            records.append(turn.record() | {"seq": turn.seq})
    except OSError as error:
        problem = f"{workspace.root} cannot be scanned: {error.strerror}."
        raise SessionError(problem, "SESSION_IO") from error
    return records


def changes(
    everything: Sequence[Record],
    events: Sequence[Event],
    workspace: Workspace,
    turn: int | None,
    subagent: str | None,
) -> list[FileChange]:
    """List the files that the agent changed, or else only those that one subagent changed."""
    lasting, records = (journal.in_force(everything, events, which) for which in (None, turn))
    present = Present(workspace, lasting)
    latest = journal.net_changes(lasting, AGENTS, UNSURE)
    shared = journal.net_changes(records, UNSURE, OTHERS)
    assumed = journal.assumed_in(records)
    if subagent:
        records = [_part_of(subagent, record) for record in records]
    moved = {
        path for record in records for move in record.get("moved", {}).items() for path in move
    }
    found = []
    for path, history in sorted(journal.net_changes(records, AGENTS, UNSURE).items()):
        states = [present.resolved(state) for state in history]
        files = [None if is_folder(state) else state for state in states]
        before, after = files[0], files[-1]
        if same(before, after):
            continue
        kind: Literal["added", "changed", "deleted"]
        kind = "added" if not before else "changed" if after else "deleted"
        name = json.well_formed(path)
        is_shared = path in shared or journal.was_edited_between(states)
        if not is_shared and os.path.isdir(workspace.root):
            is_shared = not same(present.state(path), present.resolved(latest[path][-1]))
        # A link's target is no line of text, so it cannot be merged with the user's edits.
        is_shared_link = is_shared and before and stat.S_ISLNK(before[0])
        # An old copy may hold a key that is no longer known, and so would not be redacted.
        diff = "" if is_shared_link or is_secret_file(path) else _diff(name, files, workspace.packs)
        no_copy = ""
        if before and not (diff or path in moved or present.can_read(before)):
            no_copy = why_no_copy(content_of(before)) or "cleaned up"
        is_assumed = path in assumed and path not in moved
        found.append(FileChange(name, kind, diff, is_shared, no_copy, is_assumed))
    return found


def _part_of(subagent: str, record: Record) -> Record:
    paths = [path for path, agents in record.get("by", {}).items() if subagent in agents]
    return {
        kind: {path: record[kind][path] for path in paths if path in record.get(kind, ())}
        for kind in (AGENTS, UNSURE)
    }


def _diff(name: str, states: Sequence[State], packs: Packs) -> str:
    """Compare a file's first and last states, without what others wrote between two changes."""
    before, after = states[0], states[-1]
    old, new = _lines(before, packs), _lines(after, packs)
    for left, found in zip(states[1:-1:2], states[2::2], strict=True):
        if old is not None and not same(left, found):
            agents, users = _lines(left, packs), _lines(found, packs)
            old = users if agents is None or users is None else with_users_edits(old, agents, users)
    if old is None or new is None or old == new:
        return ""
    lines = [f"--- a/{name}\n" if before or old else "--- /dev/null\n"]
    lines.append(f"+++ b/{name}\n" if after else "+++ /dev/null\n")
    for line in hunks(old, new):
        if not line.endswith("\n"):
            line += "\n" if line.startswith("@@") else "\n\\ No newline at end of file\n"
        lines.append(line)
    return "".join(lines)


def _lines(state: State, packs: Packs) -> list[str] | None:
    """Split a copy at its newlines. Return None if it is missing, too long or not text."""
    content = packs.read(content_of(state)) if state else b""
    if content is None or len(content) > _MAX_DIFF_BYTES:
        return None
    if b"\0" in content or content.count(b"\n") > MAX_DIFF_LINES:
        return None
    return [line.decode(errors="replace") for line in io.BytesIO(content)]
