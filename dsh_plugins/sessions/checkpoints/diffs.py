"""What a session's turns did to its files, as unified diffs."""

import io
from collections.abc import Iterable
from typing import Literal

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.events import Event
from dsh_hookspecs.session_query import FileChange
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.kit import json
from dsh_plugins.kit.diffs import hunks
from dsh_plugins.kit.rewinds import standing
from dsh_plugins.sessions.checkpoints import journal
from dsh_plugins.sessions.checkpoints.journal import State, copy_of
from dsh_plugins.sessions.checkpoints.packs import Packs
from dsh_plugins.sessions.checkpoints.rewind import records_of_turns
from dsh_plugins.sessions.reading import start_of_turn

MAX_DIFF_LINES = 20_000


def changes(
    info: SessionInfo, log: Iterable[Event], turn: int | None, packs: Packs
) -> list[FileChange]:
    events = list(log)
    turns = standing(events) if turn is None else [events[start_of_turn(events, turn)[1]]]
    records = records_of_turns(journal.read(info), turns)
    found = []
    for path, states in sorted(journal.net_changes(records, "changes").items()):
        before, after = (state if copy_of(state) else None for state in (states[0], states[-1]))
        if journal.same(before, after):
            continue
        kind: Literal["added", "changed", "deleted"]
        kind = "added" if not before else "changed" if after else "deleted"
        name = json.well_formed(path)
        # An old copy may hold a key that is no longer known, and so would not be redacted.
        diff = "" if is_secret_file(path) else _diff(name, before, after, packs)
        found.append(FileChange(name, kind, diff))
    return found


def _diff(name: str, before: State, after: State, packs: Packs) -> str:
    old, new = _lines(before, packs), _lines(after, packs)
    if old is None or new is None or old == new:
        return ""
    lines = [f"--- a/{name}\n" if before else "--- /dev/null\n"]
    lines.append(f"+++ b/{name}\n" if after else "+++ /dev/null\n")
    for line in hunks(old, new):
        if not line.endswith("\n"):
            line += "\n" if line.startswith("@@") else "\n\\ No newline at end of file\n"
        lines.append(line)
    return "".join(lines)


def _lines(state: State, packs: Packs) -> list[str] | None:
    """None for what is lost, too long or no text. As in git, only a newline ends a line."""
    content = packs.read(copy_of(state)) if state else b""
    if content is None or b"\0" in content or content.count(b"\n") > MAX_DIFF_LINES:
        return None
    return [line.decode(errors="replace") for line in io.BytesIO(content)]
