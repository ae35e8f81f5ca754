"""Takes one tool call through policy hooks, guards, approval, the tool and the result hooks."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

import trio

from dsh_core import Entry
from dsh_core.tasks import unchanged
from dsh_core.wording import describe
from dsh_hookspecs.errors import DshError, ToolError
from dsh_hookspecs.tools import Allow, Ask, Decision, Deny, Tool, ToolCall, ToolResult
from dsh_plugins.kit import json

if TYPE_CHECKING:
    from dsh_plugins.kit.schemas import Schema

Lookup = Callable[[ToolCall], Entry[Tool]]


async def execute(call: ToolCall, lookup: Lookup) -> ToolResult:
    hooks = call.agent.ctx.hooks

    async def run_body(call: ToolCall) -> ToolResult:
        tool, owner, _ = lookup(call)
        with owner.calls, trio.move_on_after(tool.timeout or math.inf):
            return await tool.run(call)
        raise ToolError(f"{call.name} did not finish in {tool.timeout:g} s.", "TOOL_TIMEOUT")

    try:
        call = await admit(call, lookup)
    except Exception as error:
        result = failure(error, "TOOL_DENIED")
    else:
        try:
            result = await hooks.tools_execute(call=call, call_next=run_body)
        except Exception as error:
            result = failure(error, "TOOL_FAILED")
        try:
            result = await hooks.tools_post_execute(
                call=call, result=result, call_next=unchanged("result")
            )
        except Exception as error:
            result = ToolResult.failure(
                f"the call ran, but its result is withheld: {describe(error)}", "RESULT_WITHHELD"
            )
    hooks.tools_result(call=call, result=result)
    return result


def failure(error: Exception, code: str) -> ToolResult:
    if isinstance(error, DshError) and error.code != "WRONG_HOOK_RESULT":
        code = error.code
    return ToolResult.failure(describe(error), code)


async def admit(original: ToolCall, lookup: Lookup) -> ToolCall:
    """Return the call as it may run. It is checked again if a required row reloaded meanwhile."""
    ctx = original.agent.ctx
    while True:
        version = await ctx.ready()
        call = _checked(original, lookup)
        decision = _unless_denied(await ctx.hooks.tools_pre_execute(call=call, call_next=_allow))
        if decision.call and decision.call is not call:
            call = _checked(_normalized(decision.call, lookup), lookup)
        await _pass_guards(call)
        consent = await ctx.hooks.tools_authorize(
            call=call, decision=decision, call_next=_unattended
        )
        if isinstance(consent, Ask):
            consent = await _unattended(call, consent)
        replaced = _unless_denied(consent).call
        if replaced and replaced.arguments != call.arguments:
            replaced = _checked(_normalized(replaced, lookup), lookup)
            await _pass_guards(replaced)
        if version == await ctx.ready():
            return replaced or call


def _unless_denied(decision: Decision) -> Allow | Ask:
    if isinstance(decision, Allow | Ask):
        return decision
    raise ToolError(f"denied: {decision.reason}", "TOOL_DENIED")


async def _pass_guards(call: ToolCall) -> None:
    if (denial := await call.agent.ctx.hooks.tools_guard(call=call)) is not None:
        raise ToolError(f"denied: {denial.reason}", "TOOL_DENIED")


async def _allow(call: ToolCall) -> Allow:
    return Allow(call)


async def _unattended(call: ToolCall, decision: Allow | Ask) -> Allow | Deny:
    if isinstance(decision, Ask):
        return Deny(f"this needs approval ({decision.reason}), and nobody is there to give it.")
    return Allow(call)


def _normalized(call: ToolCall, lookup: Lookup) -> ToolCall:
    """Normalize a call that a listener has put in place, which may use an older spelling."""
    from dsh_plugins.agent.normalize import normalize_arguments

    return call._replace(arguments=normalize_arguments(call.arguments, lookup(call).value))


def _checked(call: ToolCall, lookup: Lookup) -> ToolCall:
    tool = lookup(call).value
    schema = tool.parameters
    known, required = schema.get("properties", {}), schema.get("required", ())
    # Some models fill in every optional parameter, with null.
    arguments = {
        key: value
        for key, value in call.arguments.items()
        if value is not None or key in required or key not in known
    }
    if problems := _compiled(json.dumps(schema)).problems(arguments):
        if getattr(tool, "on_demand", False):  # the model may not have seen the definition
            problems += f"\n{tool.description}\nParameters: {json.dumps(schema).decode()}"
        raise ToolError(f"wrong arguments for {call.name}: {problems}", "INVALID_ARGS")
    return call._replace(arguments=arguments)


@lru_cache(maxsize=512)
def _compiled(schema: bytes) -> "Schema":
    from dsh_plugins.kit.schemas import Schema

    return Schema(json.loads(schema), "the tool's schema")
