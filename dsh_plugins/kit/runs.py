"""Sums up a run of an agent. For a user's conversation, `Conversation.run` does this.

    run = Run(ctx, agent)
    summary = await run.finish(await agent.run(task))

The agent's choices `verify` and `output_schema` show in the summary as `verification` and `value`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from dsh_hookspecs import Json, events
from dsh_hookspecs.agents import Agent, TurnEnd
from dsh_hookspecs.conversations import Summary
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.jobs import Jobs
from dsh_hookspecs.messages import Message
from dsh_hookspecs.metering import Meter, Spend
from dsh_hookspecs.models import Usage
from dsh_hookspecs.session_query import Checkpoints
from dsh_hookspecs.tools import ToolCall, ToolResult
from dsh_plugins.kit.lineage import ancestry

if TYPE_CHECKING:
    from dsh_core import Context

__all__ = ["Run", "Summary", "remind_of_jobs"]

_Check = TypeVar("_Check", events.Verified, events.OutputGiven, events.AttemptsEnded)
_DENIALS = ("TOOL_DENIED", "FS_SANDBOX_DENIED")


class Run:
    """Watches an agent and its subagents from now until `finish`."""

    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx, self._agent = ctx, agent
        self._first_turn = agent.session.turn + 1
        self._spent_before = self._spent()
        self._written: set[str] = set()
        self._first_changes: dict[str, str] = {}
        """For each path that checkpoints saw change, the kind of its first change."""
        self._denied: list[Json] = []
        # At the root, where subagents are heard too, and for no longer than the agent lives.
        self._stop_watching = agent.ctx.within(ctx.root).on("tools_result", self._note)

    async def finish(self, end: TurnEnd, *, files: bool = True) -> Summary:
        """Sum the run up, before the agent is closed. Without `files`, changes are not listed."""
        self._stop_watching()
        agent = self._agent
        verified = self._of_last_turn(events.Verified)
        output = self._of_last_turn(events.OutputGiven)
        choices = agent.options.choices
        # A plugin may end a turn before the checks have had their say.
        if end.kind == "completed" and choices.get("verify") and not (verified and verified.passed):
            end = TurnEnd("blocked", "the turn ended before it was verified.", "VERIFY_FAILED")
        if end.kind == "completed" and choices.get("output_schema") is not None and not output:
            end = TurnEnd("error", "the turn ended without a structured answer.", "INVALID_OUTPUT")
        changed = await self._changed_files() if files or choices.get("verify") else []
        attempts = self._of_last_turn(events.AttemptsEnded)
        return Summary(
            agent.id,
            end,
            agent.answer if agent.session.turn >= self._first_turn else "",
            output.value if output and end.kind == "completed" else None,
            verified.to_json() if verified else None,
            _since(self._spent_before, self._spent()),
            changed if files else [],
            self._denied,
            changed_tests=self._changed_tests(verified) if changed else (),
            attempts=attempts.attempts if attempts else (),
            running_jobs=_running_jobs(agent),
        )

    def _changed_tests(self, verified: events.Verified | None) -> list[str]:
        from dsh_plugins.kit.project_tests import belongs_to_tests

        existing = {path for path, kind in self._first_changes.items() if kind != "added"}
        return sorted(
            filter(belongs_to_tests, existing - {*(verified.replaced if verified else ())})
        )

    def _of_last_turn(self, kind: type[_Check]) -> _Check | None:
        session = self._agent.session
        latest = session.last(kind)
        return latest if latest and latest.turn == session.turn >= self._first_turn else None

    def _spent(self) -> Spend:
        meter = self._ctx.get(Meter)
        return meter.run(self._agent) if meter else Spend(cost=None)

    async def _changed_files(self) -> list[str]:
        """List what the file tools wrote anywhere, and what checkpoints saw commands change."""
        session, checkpoints = self._agent.session, self._ctx.get(Checkpoints)
        paths = {path.removeprefix(f"{session.info.cwd}/") for path in self._written}
        if checkpoints is None or self._agent.options.choices.get("checkpoints") is False:
            return sorted(paths)
        for turn in range(self._first_turn, session.turn + 1):
            try:
                for change in await checkpoints.changes(session.id, turn):
                    paths.add(change.path)
                    self._first_changes.setdefault(change.path, change.kind)
            except SessionError as error:
                self._ctx.notice(f"the list of changed files may lack some: {error}")
        return sorted(paths)

    def _note(self, call: ToolCall, result: ToolResult) -> None:
        if self._agent not in ancestry(call.agent):
            return
        if result.error in _DENIALS:
            reason = result.text.removeprefix("Error: ").removeprefix("denied: ")
            what = {"callId": call.id, "tool": call.name, "input": call.arguments}
            self._denied.append({**what, "reason": reason, "sessionId": call.agent.id})
        elif (change := (result.meta or {}).get("change")) and not _works_in_a_copy(call.agent):
            self._written.add(change["path"])


def _running_jobs(agent: Agent) -> list[str]:
    """Name the background jobs that would be killed if the agent were closed now."""
    jobs = agent.ctx.get(Jobs)
    running = (j for j in (jobs.list(agent) if jobs else ()) if j.status == "running")
    return [f"{job.id} ({job.label})" for job in running if not job.holds]


def remind_of_jobs(agent: Agent) -> None:
    """Tell an unattended agent, once, if it is about to end its run while jobs are running."""

    async def remind() -> None:
        if not agent.inbox.pending("next-step") and (jobs := _running_jobs(agent)):
            stop_listening()
            text = (
                "This run ends with your answer, and that kills these jobs, which are still"
                f" running: {', '.join(jobs)}. If you need"
                " a job's result, wait for it with job_output and wait=true. Otherwise stop it"
                " with job_kill. Then give your final answer again."
            )
            agent.steer(Message.user(text, "jobs"))

    stop_listening = agent.ctx.on("agent/turn-stopping", remind, tryfirst=True)


def _works_in_a_copy(agent: Agent) -> bool:
    """Say whether an agent's writes reach the workspace only if its attempt is applied."""
    return any(each.options.choices.get("attempt") for each in ancestry(agent))


def _since(before: Spend, now: Spend) -> Spend:
    usage = Usage(*(new - old for new, old in zip(now.usage, before.usage, strict=True)))
    cost = None if now.cost is None else now.cost - (before.cost or 0)
    return Spend(usage, cost, now.requests - before.requests)
