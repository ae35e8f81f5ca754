"""Calls that a script or a plugin makes for the model. They are judged and logged like its own."""

import os

from dsh_hookspecs import Json
from dsh_hookspecs.errors import Failure
from dsh_hookspecs.events import ScriptCallEnded, ScriptCallStarted
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import Agent, ToolCall, ToolResult

_MAX_LOGGED_CHARACTERS = 10_000


async def dispatch(agent: Agent, parent_id: str, name: str, arguments: Json) -> ToolResult:
    call = ToolCall(f"{parent_id}:{os.urandom(4).hex()}", name, arguments, agent)
    log = agent.session.log
    log(
        ScriptCallStarted(call_id=call.id, parent_call_id=parent_id, name=name, arguments=arguments)
    )
    result = ToolResult.failure("this call was interrupted.", "TOOL_OUTCOME_UNKNOWN")
    try:
        result = await agent.ctx.require(Tools).execute(call)
    finally:
        log(
            ScriptCallEnded(
                call_id=call.id,
                parent_call_id=parent_id,
                name=name,
                text=result.text[:_MAX_LOGGED_CHARACTERS],
                error=Failure(result.error) if result.error else None,
                meta=result.meta or None,
            )
        )
    return result
