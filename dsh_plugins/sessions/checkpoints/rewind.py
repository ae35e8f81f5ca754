"""Takes a session's files and conversation back together, and forward again."""

import os
from collections.abc import Sequence
from pathlib import Path

import trio

from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import Event, TodosWritten, TurnStarted
from dsh_hookspecs.events import Rewound as RewindEvent
from dsh_hookspecs.session_query import Rewound
from dsh_hookspecs.sessions import Session, SessionInfo
from dsh_plugins.kit.rewinds import standing
from dsh_plugins.sessions.checkpoints import journal
from dsh_plugins.sessions.checkpoints.journal import Record, State, copy_of, same
from dsh_plugins.sessions.checkpoints.packs import Packs, folder_for
from dsh_plugins.sessions.checkpoints.restore import Plan, Restorer
from dsh_plugins.sessions.checkpoints.scan import TooLarge, Tree, Workspace, load_tree
from dsh_plugins.sessions.checkpoints.watch import record_crashed_turns
from dsh_plugins.sessions.reading import first_prompt, start_of_turn
from dsh_plugins.sessions.reports import some
from dsh_plugins.sessions.store import folder_name


def records_of_turns(records: Sequence[Record], events: Sequence[Event]) -> list[Record]:
    starts = {event.seq for event in events if event.read(TurnStarted)}
    return [record for record in records if record["seq"] in starts and "rewind" not in record]


def set_back_copy(info: SessionInfo, events: Sequence[Event], home: Path, copy: str) -> None:
    """Make a copy of the workspace as it was before the session's first turn."""
    packs = Packs(folder_for(home, folder_name(info.cwd)))
    plan: Plan = {}
    records = records_of_turns(journal.read(info), events)
    for path, (first, *_) in sorted(journal.net_changes(records, "changes", "others").items()):
        place = os.path.join(copy, path)
        if not _is_lost(first, packs):
            plan[path] = (os.lstat(place).st_mode, "") if os.path.lexists(place) else None, first
    Restorer(copy, packs).carry_out(plan)


def _is_lost(state: State, packs: Packs) -> bool:
    return bool(copy_of(state)) and packs.read(copy_of(state)) is None


class Rewinder:
    def __init__(self, session: Session, workspace: Workspace, force: bool) -> None:
        self._session, self._workspace, self._force = session, workspace, force
        self._left: list[str] = []
        self._aside = session.info.path.with_name(f"rewound-{os.urandom(4).hex()}")
        self._require_idle()

    def _require_idle(self) -> None:
        if self._session.in_turn:
            raise SessionError("a turn is running. Stop it, then rewind.", "SESSION_IN_USE")

    async def rewind(self, turn: int | None) -> Rewound:
        turn, start = start_of_turn(self._session.events, turn)
        since = [event for event in standing(self._session.events) if event.seq >= start]
        if crashed := journal.open_turn_files(self._session.info):
            self._workspace.tree = load_tree(crashed[0])
            tree = await trio.to_thread.run_sync(self._scan)
            record_crashed_turns(self._session, self._workspace, tree)
        records = records_of_turns(journal.read(self._session.info), since)
        restored = await self._go_back(records, RewindEvent(before=start, turn=turn))
        self._carry_over_todos(since)
        return Rewound(turn, first_prompt(since), restored, self._left, self._kept_in())

    async def undo(self) -> Rewound:
        events = standing(self._session.events)
        rewinds = [(e.seq, r.turn) for e in events if (r := e.read(RewindEvent)) and not r.undo]
        if not rewinds:
            raise SessionError("there is no rewind to take back.", "NO_SUCH_TURN")
        seq, turn = rewinds[-1]
        if any(event.read(TurnStarted) and event.seq > seq for event in events):
            problem = "a turn has been taken since the rewind, and would be lost with it."
            problem += f" The files that it replaced are in {self._aside.parent}/rewound-*."
            raise SessionError(problem, "REWIND_CONFLICT")
        records = journal.read(self._session.info)
        records = [record for record in records if "rewind" in record and record["seq"] == seq]
        restored = await self._go_back(records, RewindEvent(before=seq, turn=turn, undo=True))
        self._carry_over_todos([event for event in events if event.seq > seq])
        return Rewound(turn, "", restored, self._left, self._kept_in())

    def _kept_in(self) -> str:
        return str(self._aside) if self._aside.exists() else ""

    def _carry_over_todos(self, taken_back: Sequence[Event]) -> None:
        """Apps show the latest list, which has to go back with the conversation."""
        if any(event.read(TodosWritten) for event in taken_back):
            lists = (event.read(TodosWritten) for event in reversed(standing(self._session.events)))
            self._session.log(next(filter(None, lists), TodosWritten(todos=[])))

    async def _go_back(self, records: Sequence[Record], event: RewindEvent) -> list[str]:
        self._left += dict.fromkeys(why for r in records for why in r.get("uncovered", ()))
        plan = await trio.to_thread.run_sync(self._plan, records)
        # From here on nothing is awaited, so that no turn starts and no signal ends it half-way.
        self._require_idle()
        restorer = Restorer(self._workspace.root, self._workspace.packs)
        try:
            record = {"seq": self._session.events[-1].seq + 1, "rewind": True, "changes": plan}
            self._workspace.packs.keep(journal.copies_in(record))
            restorer.set_aside(plan, self._aside)
            journal.append(self._session.info, record)
            restored = restorer.carry_out(plan)
        except OSError as error:
            problem = f"the rewind stopped at {error.filename}: {error.strerror}."
            problem += " Fix that, and run it again."
            raise SessionError(problem, "SESSION_IO") from error
        self._left += restorer.left
        self._session.log(event)
        await self._session.flush()
        return restored

    def _scan(self) -> Tree:
        """This also copies the present state, for an undo."""
        try:
            return self._workspace.scan()
        except (OSError, TooLarge) as error:
            why = error.strerror if isinstance(error, OSError) else error
            problem = f"{self._workspace.root} cannot be scanned: {why}. Nothing was rewound."
            raise SessionError(problem, "SESSION_IO") from error

    def _plan(self, records: Sequence[Record]) -> Plan:
        kinds = ("changes", "others") if self._force else ("changes",)
        courses = journal.net_changes(records, *kinds)
        self._left += [
            f"{path}: changed outside the agent's finished calls (--force takes it back too)"
            for path in sorted(journal.net_changes(records, "others").keys() - courses.keys())
        ]
        tree = self._scan() if courses else {}
        plan: Plan = {}
        edited = []
        for path, states in sorted(courses.items()):
            now, wanted = journal.state_of(tree.get(path)), states[0]
            if why := journal.why_uncovered(tree, path):
                self._left.append(f"{path}: {why} by now")
            elif same(now, wanted):
                continue
            elif _is_lost(wanted, self._workspace.packs):
                self._left.append(f"{path}: its copy has been cleaned up")
            else:
                plan[path] = now, wanted
                as_left, as_found_next = states[1::2], [*states[2::2], now]
                if not all(map(same, as_left, as_found_next)):
                    edited.append(path)
        if edited and not self._force:
            raise SessionError(
                f"nothing was rewound, since these were edited after the agent changed them:"
                f" {', '.join(some(edited))}. With --force they go back too, and --undo returns"
                " the edits.",
                "REWIND_CONFLICT",
            )
        return plan
