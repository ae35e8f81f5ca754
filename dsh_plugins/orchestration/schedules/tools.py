"""The tools with which the model makes, lists and deletes its session's schedules."""

import time
from typing import Annotated

from dsh_hookspecs.events import ScheduleData
from dsh_hookspecs.schedules import Schedules, Timing
from dsh_plugins.kit import Context, ToolCall, tool
from dsh_plugins.orchestration.schedules.timing import spelled


def add_tools(ctx: Context, schedules: Schedules) -> None:
    @tool(on_demand=True, subject="prompt", replayable=False)
    async def schedule_create(
        call: ToolCall,
        prompt: Annotated[str, "What you are told when it is due. Make it complete in itself."],
        after_seconds: int | None = None,
        at: Annotated[str | None, "Such as 2030-01-31T09:00."] = None,
        every_seconds: int | None = None,
        cron: Annotated[str | None, "Five fields, such as 0 9 * * 1-5."] = None,
        time_zone: Annotated[str | None, "Such as Europe/Paris. Default: the user's."] = None,
    ) -> str:
        """Have a prompt start a turn of this session later, once or repeatedly.

        Give exactly one of after_seconds, at, every_seconds and cron.
        """
        # Some models fill in every parameter, with zero or an empty text.
        given = (after_seconds or None, at or None, every_seconds or None, cron or None)
        schedule = await schedules.create(call.agent, prompt, Timing(*given, time_zone or None))
        return f"{_described(schedule)}\nIt is now {spelled(time.time(), schedule['timeZone'])}."

    @tool(on_demand=True, read_only=True, concurrent=True, replayable=False)
    async def schedule_list(call: ToolCall) -> str:
        """List this session's schedules."""
        return "\n".join(map(_described, schedules.of(call.agent))) or "There are no schedules."

    @tool(on_demand=True, subject="id", replayable=False)
    async def schedule_delete(call: ToolCall, id: str) -> str:
        """Delete one of this session's schedules."""
        await schedules.delete(call.agent, id)
        return f"Deleted {id}."

    for each in (schedule_create, schedule_list, schedule_delete):
        ctx.tools.register(each)


def _described(schedule: ScheduleData) -> str:
    every, zone = schedule["everySeconds"], schedule["timeZone"]
    rule = (
        f"cron {schedule['cron']}" if schedule["cron"] else f"every {every} s" if every else "once"
    )
    state = schedule["stopped"] and f"stopped, since {schedule['stopped']}"
    state = state or f"next at {spelled(schedule['due'], zone)}"
    return f"{schedule['id']} ({rule}, {zone}, {state}): {schedule['prompt']}"
