"""Takes a session's files and conversation back together, and forward again."""

import os
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import trio

from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import Event, TodosWritten, TurnStarted
from dsh_hookspecs.events import Rewound as RewindEvent
from dsh_hookspecs.session_query import PlannedChange, RewindPreview, Rewound
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit.json import well_formed
from dsh_plugins.kit.listing import listed
from dsh_plugins.kit.rewinds import standing
from dsh_plugins.sessions.checkpoints import journal, pending
from dsh_plugins.sessions.checkpoints.calls import CallLog
from dsh_plugins.sessions.checkpoints.file_times import FileClock
from dsh_plugins.sessions.checkpoints.journal import AGENTS, Record
from dsh_plugins.sessions.checkpoints.pending import Pending
from dsh_plugins.sessions.checkpoints.plan import Changes, Plan, moves_in
from dsh_plugins.sessions.checkpoints.present import Present
from dsh_plugins.sessions.checkpoints.restore import STAGING_FOLDER, Restorer
from dsh_plugins.sessions.checkpoints.states import content_of, has_copy, key_of, same
from dsh_plugins.sessions.checkpoints.unfinished import record_crashed_turns
from dsh_plugins.sessions.checkpoints.workspace import Workspace
from dsh_plugins.sessions.reading import first_prompt, start_of_turn


class Request(NamedTuple):
    turn: int | None
    undo: bool
    force: Collection[str] | bool
    keep: Collection[str]


class _Goal(NamedTuple):
    """Where the conversation is to be. There is no event if a killed rewind is only reverted."""

    turn: int
    event: RewindEvent | None
    taken_back: Sequence[Event]


class Rewinder:
    """One rewind or undo. Its methods raise SessionError."""

    def __init__(self, session: Session, workspace: Workspace, request: Request) -> None:
        self._session, self._workspace, self._request = session, workspace, request
        self._info = session.info
        self._restorer = Restorer(workspace.root, workspace.packs)
        self._aside = session.info.path.with_name(f"rewound-{os.urandom(4).hex()}")
        self._require_idle()
        self._killed = pending.load(self._info, session.events)
        self._goal = self._find_goal()

    async def preview(self) -> RewindPreview:
        await trio.to_thread.run_sync(self._prepare)
        moves = moves_in(self._steps)
        moved_back = set(moves.values())
        changes = []
        for path, (now, wanted) in self._steps.items():
            if path in moves:
                changes.append(PlannedChange(well_formed(path), "move", well_formed(moves[path])))
            if wanted and path not in moved_back:
                changes.append(PlannedChange(well_formed(path), "restore" if now else "recreate"))
            elif not wanted and path not in moves:
                changes.append(PlannedChange(well_formed(path), "remove"))
        conflicts, left = _shown(self._plan.conflicts), _shown(self._plan.left)
        return RewindPreview(
            self._goal.turn, self._prompt, changes, conflicts, left, _shown(self._plan.assumed)
        )

    async def run(self) -> Rewound:
        await trio.to_thread.run_sync(self._prepare)
        unforced = [path for path in self._plan.conflicts if path not in self._force]
        if unforced and self._request.force is not True:
            raise SessionError(
                f"nothing was rewound, since these were edited after the agent changed them:"
                f" {listed(_shown(unforced), 30)}. With --force they go back too, and --undo"
                " returns the edits. With --keep PATH, one stays as it is.",
                "REWIND_CONFLICT",
            )
        # From here on nothing is awaited, so that no turn starts and no signal ends it half-way.
        self._require_idle()
        try:
            self._change_files()
        except OSError as error:
            problem = f"the rewind stopped at {error.filename}: {error.strerror}."
            problem += " Fix that, and run it again to finish it."
            raise SessionError(well_formed(problem), "SESSION_IO") from error
        if self._goal.event:
            self._session.log(self._goal.event)
            self._carry_over_todos()
            await self._session.flush()
        pending.clear(self._info)
        restored = [path for path in self._steps if not path.startswith(STAGING_FOLDER)]
        kept_in = str(self._aside) if self._aside.exists() else ""
        left, assumed = _shown(self._plan.left), _shown(self._plan.assumed)
        return Rewound(self._goal.turn, self._prompt, _shown(restored), left, kept_in, assumed)

    @property
    def _prompt(self) -> str:
        return "" if self._request.undo else first_prompt(self._goal.taken_back)

    def _require_idle(self) -> None:
        if self._session.in_turn:
            raise SessionError("a turn is running. Stop it, then rewind.", "SESSION_IN_USE")

    def _find_goal(self) -> _Goal:
        turn, undo, *_ = self._request
        events, killed = standing(self._session.events), self._killed
        if killed and turn is None and killed.is_undo != undo:
            return _Goal(killed.turn, None, ())
        if not undo:
            turn, start = start_of_turn(events, turn or (killed and killed.turn))
            taken_back = [event for event in events if event.seq >= start]
            return _Goal(turn, RewindEvent(before=start, turn=turn), taken_back)
        rewinds = [(e.seq, r.turn) for e in events if (r := e.read(RewindEvent)) and not r.undo]
        if not rewinds:
            raise SessionError("there is no rewind to take back.", "NO_SUCH_TURN")
        seq, turn = rewinds[-1]
        taken_back = [event for event in events if event.seq > seq]
        if any(event.read(TurnStarted) for event in taken_back):
            problem = "a turn has been taken since the rewind, and would be lost with it."
            problem += f" The files that it replaced are in {self._aside.parent}/rewound-*."
            raise SessionError(problem, "REWIND_CONFLICT")
        return _Goal(turn, RewindEvent(before=seq, turn=turn, undo=True), taken_back)

    def _records_to_undo(self, records: Sequence[Record]) -> list[Record]:
        if (event := self._goal.event) and event.undo:
            return [r for r in records if "rewind" in r and r["seq"] == event.before][-1:]
        return journal.records_of_turns(records, self._goal.taken_back)

    def _prepare(self) -> None:
        workspace, killed = self._workspace, self._killed
        try:
            if not os.path.isdir(workspace.root) and journal.read(self._info):
                advice = "If it was moved, resume the session in its new place, and rewind there"
                raise OSError(0, f"it is gone. {advice}")
            # A run that was killed as it applied changes has recorded them last.
            self._restorer.remove_drafts(journal.paths_in(journal.read(self._info)[-1:]))
            record_crashed_turns(self._session, workspace)
            everything = journal.read(self._info)
            if killed:
                self._restorer.set_modes(killed.folder_modes)
                self._restorer.remove_drafts(killed.states)
            self._make_plan(everything)
        except OSError as error:
            problem = f"{workspace.root} cannot be scanned: {error.strerror}. Nothing was rewound."
            raise SessionError(problem, "SESSION_IO") from error
        if branch := self._plan.first_branch:
            now, _ = self._plan.heads[""]
            problem = f"the files belong to {branch}, but {now} is checked out now."
            problem += f" Nothing was rewound. Run `git checkout {branch}` first."
            problem += f" Keep {now}: if it has work of yours that was uncommitted before the turn,"
            problem += " a rewind does not bring that back."
            raise SessionError(problem, "REWIND_BRANCH")

    def _make_plan(self, everything: Sequence[Record]) -> None:
        records, killed = self._records_to_undo(everything), self._killed
        present = self._present = Present(self._workspace, everything)
        named = () if isinstance(self._request.force, bool) else self._request.force
        known = journal.paths_in(records)
        self._force, self._keep = _matching(named, known), _matching(self._request.keep, known)
        if killed:
            killed.assume_undone(present)
            if killed.is_undo == self._request.undo:
                self._force |= set(killed.force) & present.assumed.keys()
                self._keep |= set(killed.keep)
        self._plan = Plan(records, present, self._force, self._keep)
        wanted = present.assumed | {path: pair[1] for path, pair in self._plan.changes.items()}
        pairs = {path: (present.real_state(path), state) for path, state in wanted.items()}
        for path in present.names_in(STAGING_FOLDER) if killed else ():  # what it was moving
            pairs[path] = present.real_state(path), None
        self._steps: Changes = {
            path: pair for path, pair in sorted(pairs.items()) if not same(*pair)
        }

    def _change_files(self) -> None:
        present, steps, killed = self._present, self._steps, self._killed
        steps |= with_copies(steps, present)
        changes = {
            path: (present.assumed[path] if path in present.assumed else steps[path][0], wanted)
            for path, (_, wanted) in self._plan.changes.items()
        }
        seq = self._session.events[-1].seq + 1
        record = {"rewind": True, AGENTS: changes, "aliases": present.aliases}
        self._restorer.set_aside(steps, self._aside)
        journal.add(self._info, self._workspace.packs, record | {"heads": self._plan.heads}, seq)
        if not steps:
            return
        states = {path: [*killed.states[path]] for path in present.assumed} if killed else {}
        for path, (now, wanted) in steps.items():
            if not path.startswith(STAGING_FOLDER):
                states.setdefault(path, [now]).append(wanted)
        is_undo = killed.is_undo if killed and not self._goal.event else self._request.undo
        choices = sorted(self._force.union(self._plan.conflicts)), sorted(self._keep)
        modes = self._restorer.read_only_folders(steps)
        Pending(seq, self._goal.turn, is_undo, *choices, states, modes).save(self._info)
        carry_out(self._workspace, steps)
        self._restorer.set_times(self._plan.times)

    def _carry_over_todos(self) -> None:
        """Log the earlier to-do list again, since apps show the latest one."""
        if any(event.read(TodosWritten) for event in self._goal.taken_back):
            lists = (event.read(TodosWritten) for event in reversed(standing(self._session.events)))
            self._session.log(next(filter(None, lists), TodosWritten(todos=[])))


def with_copies(changes: Changes, present: Present) -> Changes:
    """Copy each file that the changes replace or remove, so that they can be undone."""
    moves = moves_in(changes)
    replaced = {
        path: now
        for path, (now, wanted) in changes.items()
        if content_of(now)
        and key_of(now) != key_of(wanted)
        and (has_copy(now) or path not in moves)
    }
    return changes | {path: (now, changes[path][1]) for path, now in present.copy(replaced).items()}


def carry_out(workspace: Workspace, changes: Changes) -> None:
    """Change files, and let the other runs in the workspace know that it was not their doing."""
    calls = CallLog(workspace, FileClock(workspace.root))
    number = calls.begin(paths=[workspace.place(path) for path in changes])
    try:
        Restorer(workspace.root, workspace.packs).carry_out(changes)
    finally:
        calls.end(number)
        calls.close()


def _shown(texts: Iterable[str]) -> list[str]:
    return [*map(well_formed, texts)]


def _matching(named: Collection[str], known: Iterable[str]) -> set[str]:
    """Find the paths that the user named. Bytes that are not UTF-8 were shown replaced."""
    names = {os.path.normpath(name) for name in named}
    return {path for path in known if names & {path, well_formed(path)}}
