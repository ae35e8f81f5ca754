"""The `goals` service, `/goal` and the goal tools. The work is in `driver`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from dsh_hookspecs import Json, events
from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.commands import Commands
from dsh_plugins.kit import Agent, Context, Service, ToolCall, inject, plugin, tool
from dsh_plugins.kit.per_agent import PerAgent

if TYPE_CHECKING:
    from dsh_hookspecs.orchestration import Goal
    from dsh_plugins.orchestration.goals.driver import GoalDriver

Action = Literal["edit", "pause", "resume", "complete", "blocked"]


@plugin
class SessionGoals(Service):
    name = "goals"
    commands: Commands = inject()
    default_max_goal_rounds: PositiveInt = 256

    def apply(self, ctx: Context) -> None:
        self._drivers = PerAgent(ctx, _new_driver)
        actions = "edit | pause | resume | complete | clear"
        hint = f"[OBJECTIVE [--rounds N] [--check COMMAND] | {actions}]"
        self.commands.register("goal", self._command, "Keep working until a goal is met", hint)

    def get(self, agent: Agent) -> "Goal | None":
        return self._drivers[agent].goal if agent.session.last(events.GoalChanged) else None

    def armed(self, agent: Agent) -> bool:
        return agent in self._drivers and self._drivers[agent].armed

    def create(
        self, agent: Agent, objective: str, *, max_rounds: int | None = None, check: str = ""
    ) -> "Goal":
        rounds = self.default_max_goal_rounds if max_rounds is None else max_rounds
        return self._drivers[agent].create(objective, rounds, check)

    def update(self, agent: Agent, action: Action, **changes: Any) -> "Goal":
        return self._drivers[agent].update(action, **changes)

    def clear(self, agent: Agent) -> None:
        self._drivers[agent].clear()

    @tool(on_demand=True, replayable=False)
    async def create_goal(
        self,
        call: ToolCall,
        objective: str,
        max_rounds: int = 0,
        check: Annotated[str, "Command that exits 0 once it is met"] = "",
    ) -> Json:
        """For a long task that the user wants finished: you get new turns until it is complete."""
        driver = self._drivers[call.agent]
        driver.require_user()
        self.create(call.agent, objective, max_rounds=max_rounds or None, check=check)
        return driver.as_json()

    @tool(read_only=True, on_demand=True, replayable=False)
    async def get_goal(self, call: ToolCall) -> Json:
        """Show the goal, with its id and revision."""
        return self._drivers[call.agent].as_json()

    @tool(on_demand=True, replayable=False)
    async def update_goal(
        self,
        call: ToolCall,
        goal_id: str,
        revision: int,
        action: Action,
        objective: str = "",
        max_rounds: int = 0,
        blocked_reason: str = "",
    ) -> Json:
        """Mark the goal complete or blocked. Edit, pause or resume it only at the user's word."""
        driver = self._drivers[call.agent]
        await driver.check_change(call, goal_id, revision, action)
        may_edit = action in ("edit", "resume")
        driver.update(
            action,
            objective=objective if may_edit and objective else None,
            max_rounds=max_rounds if may_edit and max_rounds else None,
            reason=blocked_reason,
        )
        return driver.as_json()

    async def _command(self, agent: Agent, text: str) -> str:
        from dsh_plugins.orchestration.goals.command import run_command

        return run_command(self, agent, text)


def _new_driver(ctx: Context, agent: Agent) -> "GoalDriver":
    from dsh_plugins.orchestration.goals.driver import GoalDriver

    return GoalDriver(ctx, agent)
