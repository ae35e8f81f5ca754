"""The `ralph` tool: one objective, and a fresh agent for each round."""

from typing import TYPE_CHECKING, Annotated

import trio

from dsh_hookspecs import Json, events
from dsh_hookspecs.checks import PositiveInt
from dsh_plugins.kit import Agent, ToolCall, ToolError, hookimpl, inject, json, plugin, tool

if TYPE_CHECKING:
    from dsh_hookspecs.subagents import Subagents

_PART = {"type": "string", "maxLength": 4096}
REPORT = {
    "type": "object",
    "properties": {
        "status": {"type": "string", "enum": ["continue", "complete", "blocked"]},
        **dict.fromkeys(("summary", "evidence", "next_steps", "blocker"), _PART),
    },
    "required": ["status", "summary"],
    "additionalProperties": False,
}
_ROUND = """\
You are round {number} of at most {limit} in a relay of agents that share this objective:
{objective}

Make real progress and check it. The next agent gets only the files and your report, so say there \
what is done, how you know, and what is next. Report `complete` only if all of it is met, and \
`blocked` only if no later round could get further."""


@plugin
class Ralph:
    subagents: "Subagents" = inject()
    max_rounds: PositiveInt = 64

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        if (ended := agent.session.last(events.TurnEnded)) and ended.reason.kind == "interrupted":
            from dsh_plugins.orchestration.interrupted_work import tell_after_crash

            tell_after_crash(agent, ["ralph"])

    @tool(kind="delegate", on_demand=True)
    async def ralph(
        self,
        call: ToolCall,
        objective: str,
        max_rounds: int = 0,
        check: Annotated[str, "Command that exits 0 once it is met"] = "",
    ) -> Json:
        """Only if the user asks for Ralph: fresh agents take turns at an objective until it is
        met, sharing only files and a report."""
        from dsh_plugins.kit.progress import keep_output_so_far
        from dsh_plugins.orchestration.interrupted_work import finished_work

        if not objective.strip() or not 0 <= max_rounds <= self.max_rounds:
            raise ToolError(
                f"give an objective, and 1 to {self.max_rounds} rounds.", "INVALID_ARGS"
            )
        try:
            return await self._rounds(call, objective, max_rounds or self.max_rounds, check)
        except trio.Cancelled:
            await keep_output_so_far(call, finished_work(call.agent, call.id))
            raise

    async def _rounds(self, call: ToolCall, objective: str, limit: int, check: str) -> Json:
        from dsh_hookspecs.subagents import Role
        from dsh_plugins.orchestration.goals.check import check_failure
        from dsh_plugins.orchestration.interrupted_work import RALPH_LABEL

        role = Role("ralph", disallowed_tools=("ralph",), output_schema=REPORT)
        rule = f"It is met once `{check}` passes." if check else None
        hand_off = failure = None
        for number in range(1, limit + 1):
            opening = _ROUND.format(number=number, limit=limit, objective=objective)
            prompt = "\n\n".join(filter(None, [opening, rule, hand_off, failure]))
            outcome = await self.subagents.run(call.agent, role, f"{RALPH_LABEL}{number}", prompt)
            if outcome.end.kind != "completed":
                problem = f"round {number} failed: {outcome.end.message}\n{hand_off or ''}"
                raise ToolError(problem.strip(), "SUBAGENT_FAILED")
            report, status = outcome.value, outcome.value["status"]
            hand_off = f"The last report:\n{json.dumps(report).decode()}"
            if check and not (failure := await check_failure(call.agent, call.id, check)):
                status = "complete"
            elif check and status == "complete":
                status = "continue"
            if status != "continue":
                break
        status = "budget-limited" if status == "continue" else status
        result = {"status": status, "rounds": number, "report": report}
        return {**result, "check": failure} if failure else result
