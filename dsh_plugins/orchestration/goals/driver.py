"""One agent's goal: who may change it, and the rounds that it starts."""

import os
from typing import cast

from dsh_core.wording import counted
from dsh_hookspecs import Json, events
from dsh_hookspecs.events import Event
from dsh_hookspecs.orchestration import Goal, Plan
from dsh_hookspecs.subagents import Subagents
from dsh_plugins.kit import Agent, Context, Message, ToolCall, ToolError, TurnEnd
from dsh_plugins.orchestration.goals.check import check_failure

FIRST_ROUND_TO_GIVE_UP = 3
_KEYS = ("id", "revision", "objective", "phase", "maxGoalRounds", "rounds", "check", "reason")
_PHASES = {"pause": "paused", "resume": "active", "complete": "complete", "blocked": "blocked"}
_ROUND = """\
Round {goal.rounds} of {goal.max_rounds} of the goal {goal.id} (revision {goal.revision}):
{goal.objective}

Go on from where things stand. {ending}"""
_ENDING_WITHOUT_CHECK = (
    "Once you have verified that all of it is met, mark it complete with update_goal."
)


class GoalDriver:
    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx, self._agent = ctx, agent
        self.armed = False
        """Whether rounds start. It is not logged, so a resumed session does nothing by itself."""
        self._blocked_in: int | None = None
        """The turn in which the goal was blocked. It must not end as if the work were done."""
        ctx.on("agent/turn-stopping", self._turn_stopping, trylast=True)
        ctx.on("session/event", self._pause_after_a_failure)

    @property
    def goal(self) -> Goal | None:
        data = self.as_json()["goal"]
        return Goal(*(data[key] for key in _KEYS)) if data else None

    def as_json(self) -> Json:
        change = self._agent.session.last(events.GoalChanged)
        return {"goal": change and change.goal, "armed": self.armed}

    def create(self, objective: str, max_rounds: int, check: str) -> Goal:
        if (old := self.goal) and old.phase != "complete":
            problem = f"there is an unfinished goal: {old.objective}. Edit, complete or clear it."
            raise ToolError(problem, "GOAL_EXISTS")
        id = f"goal-{os.urandom(3).hex()}"
        return self._change("create", Goal(id, 1, objective, "active", max_rounds, check=check))

    def update(self, action: str, *, reason: str = "", **changes: str | int | None) -> Goal:
        goal = self._existing()
        if goal.phase == "complete":
            raise ToolError("the goal is complete. Set a new one.", "GOAL_COMPLETE")
        if action == "blocked" and not reason.strip():
            raise ToolError("say what blocks the goal.", "INVALID_ARGS")
        fields: Json = {key: value for key, value in changes.items() if value is not None}
        if action != "edit":
            fields["phase"] = _PHASES[action]
            fields["reason"] = reason if action in ("pause", "blocked") else ""
        goal = goal._replace(revision=goal.revision + 1, **fields)
        if action == "resume" and goal.rounds >= goal.max_rounds:
            problem = f"the goal has no round left. Resume it with a limit above {goal.rounds}."
            raise ToolError(problem, "GOAL_ROUNDS")
        return self._change(action, goal)

    def clear(self) -> None:
        self._disarm()
        if self.goal:
            self._agent.session.log(events.GoalChanged(operation="clear"))

    def require_user(self) -> None:
        if not self._user_wrote_this_turn():
            raise ToolError("only the user can ask for that, in this turn.", "GOAL_NEEDS_USER")

    async def check_change(self, call: ToolCall, goal_id: str, revision: int, action: str) -> None:
        """Raise unless the model may make this change."""
        goal = self._existing()
        if (goal_id, revision) != (goal.id, goal.revision):
            raise ToolError(f"the goal is {goal.id}, at revision {goal.revision}.", "GOAL_STALE")
        if action not in ("complete", "blocked"):
            self.require_user()
        too_early = goal.rounds < FIRST_ROUND_TO_GIVE_UP and not self._user_wrote_this_turn()
        if action == "blocked" and too_early:
            problem = f"try other ways first. You may give up from round {FIRST_ROUND_TO_GIVE_UP}."
            raise ToolError(problem, "GOAL_TOO_EARLY")
        if action == "complete" and goal.check:
            if failure := await check_failure(self._agent, call.id, goal.check):
                raise ToolError(f"it is not complete. {failure}", "CHECK_FAILED")
            if self.goal != goal:
                raise ToolError("the goal was changed while its check ran.", "GOAL_STALE")

    def _existing(self) -> Goal:
        if (goal := self.goal) is None:
            raise ToolError("there is no goal.", "NO_GOAL")
        return goal

    def _change(self, operation: str, goal: Goal) -> Goal:
        if not goal.objective.strip():
            raise ToolError("the objective is empty.", "INVALID_ARGS")
        if goal.max_rounds < 1:
            raise ToolError("a goal needs at least one round.", "INVALID_ARGS")
        self._log(operation, goal)
        self._blocked_in = self._agent.session.turn if operation == "blocked" else None
        if goal.phase != "active":
            self._disarm()
        elif operation != "edit":
            self.armed = True
            if self._agent.status == "idle" and not self._has_other_work():
                self._start_round(goal)
        return self._existing()

    def _log(self, operation: str, goal: Goal) -> None:
        data = cast(events.GoalData, dict(zip(_KEYS, goal, strict=True)))
        self._agent.session.log(events.GoalChanged(operation=operation, goal=data))

    def _disarm(self) -> None:
        self.armed = False
        for message in self._agent.inbox.pending("next-turn"):
            if message.source == "goal":
                self._agent.inbox.discard(message.id)

    def _start_round(self, goal: Goal, failure: str | None = None) -> None:
        goal = goal._replace(rounds=goal.rounds + 1)
        self._log("round", goal)
        ending = (
            f"It is complete once `{goal.check}` passes." if goal.check else _ENDING_WITHOUT_CHECK
        )
        text = _ROUND.format(goal=goal, ending=ending) + (f"\n\n{failure}" if failure else "")
        self._agent.followup(Message.user(text, "goal"))

    def _has_other_work(self) -> bool:
        """Say whether a message or a subagent will start a turn, after which the goal goes on."""
        inbox, subagents = self._agent.inbox, self._ctx.get(Subagents)
        children = subagents.children(self._agent) if subagents else ()
        return bool(inbox.pending("next-turn")) or any(c.status == "running" for c in children)

    async def _turn_stopping(self) -> TurnEnd | None:
        if self._agent.inbox.pending("next-step"):
            return None
        if self._blocked_in == self._agent.session.turn and (blocked := self.goal):
            return TurnEnd("blocked", f"the agent gave up: {blocked.reason}", "GOAL_BLOCKED")
        if not self.armed or self._has_other_work():
            return None
        if (plan := self._ctx.get(Plan)) and plan.active(self._agent):
            self.update("pause", reason="plan mode is on, so no round could change anything.")
            return None
        goal = self._existing()
        try:
            failure = await check_failure(self._agent, goal.id, goal.check) if goal.check else None
        except ToolError as error:
            return self._block(TurnEnd("blocked", str(error), error.code))
        if not self.armed:  # the user has stepped in while the check ran
            return None
        checked, goal = goal, self._existing()
        if (goal.id, goal.revision) != (checked.id, checked.revision):  # it judged another goal
            return await self._turn_stopping()
        if goal.check and not failure:
            self.update("complete")
        elif goal.rounds < goal.max_rounds:
            self._start_round(goal, failure)
        else:
            problem = f"the goal is not met after {counted(goal.rounds, 'round')}."
            return self._block(TurnEnd("limit", problem, "GOAL_ROUNDS"))
        return None

    def _block(self, end: TurnEnd) -> TurnEnd:
        if self.armed:
            self.update("blocked", reason=end.message)
        return end

    def _pause_after_a_failure(self, event: Event) -> None:
        ended = event.read(events.TurnEnded)
        if self.armed and ended and ended.reason.kind != "completed":
            self.update("pause", reason=ended.reason.message or ended.reason.kind)

    def _user_wrote_this_turn(self) -> bool:
        for event in () if self._agent.options.parent else reversed(self._agent.session.events):
            if event.type == events.TurnStarted.type:
                break
            if (said := event.read(events.UserMessage)) and said.message.source == "user":
                return True
        return False
