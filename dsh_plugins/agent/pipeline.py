"""Takes one tool call through policy hooks, guards, approval, the tool and the result hooks."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from dsh_core import Entry
from dsh_core.tasks import unchanged
from dsh_core.wording import describe
from dsh_hookspecs.errors import DshError, ToolError
from dsh_hookspecs.tools import Allow, Ask, Decision, Deny, Tool, ToolCall, ToolResult
from dsh_plugins.kit import json
from dsh_plugins.kit.time_limits import running_time_limit

if TYPE_CHECKING:
    from dsh_plugins.kit.schemas import Schema

Lookup = Callable[[ToolCall], Entry[Tool]]


async def execute(call: ToolCall, lookup: Lookup) -> ToolResult:
    hooks = call.agent.ctx.hooks

    async def run_body(call: ToolCall) -> ToolResult:
        tool, owner, _ = lookup(call)
        with owner.calls:
            async with running_time_limit(tool.timeout or math.inf):
                return await tool.run(call)
        raise ToolError(f"{call.name} did not finish in {tool.timeout:g} s.", "TOOL_TIMEOUT")

    parts: list[ToolCall] = []
    try:
        call = await admit(call, lookup)
        parts = _parts(call, lookup)
    except Exception as error:
        result = failure(error, "TOOL_DENIED")
    else:
        try:
            result = await hooks.tools_execute(call=call, call_next=run_body)
        except Exception as error:
            result = failure(error, "TOOL_FAILED")
        try:
            result = await (_review_parts(parts, result) if parts else _review(call, result))
        except Exception as error:
            result = ToolResult.failure(
                f"the call ran, but its result is withheld: {describe(error)}", "RESULT_WITHHELD"
            )
    if parts and not result.error:
        for part, outcome in _with_results(parts, result):
            hooks.tools_result(call=part, result=outcome)
    else:
        hooks.tools_result(call=call, result=result)
    return result


async def _review(call: ToolCall, result: ToolResult) -> ToolResult:
    return await call.agent.ctx.hooks.tools_post_execute(
        call=call, result=result, call_next=unchanged("result")
    )


async def _review_parts(parts: list[ToolCall], result: ToolResult) -> ToolResult:
    """Let listeners change the text for each part. What several of them add is kept once."""
    if result.error:
        return await _review(parts[0], result)
    additions: dict[str, None] = {}
    for part, outcome in _with_results(parts, result):
        if (outcome.meta or {}).get("change", {}).get("removed"):
            continue  # a formatter or a linter would only complain that the file is missing
        reviewed = await _review(part, outcome._replace(text=result.text))
        if reviewed.text.startswith(result.text):
            additions[reviewed.text.removeprefix(result.text)] = None
        else:
            result = result._replace(text=reviewed.text)
        result = result._replace(
            error=result.error or reviewed.error,
            contexts=(*result.contexts, *reviewed.contexts[len(outcome.contexts) :]),
            concludes_turn=result.concludes_turn or reviewed.concludes_turn,
        )
    return result._replace(text="".join([result.text, *additions]))


def _with_results(parts: list[ToolCall], result: ToolResult) -> list[tuple[ToolCall, ToolResult]]:
    outcomes = result.parts if len(result.parts) == len(parts) else [result] * len(parts)
    return [
        (part, each._replace(text=result.text)) for part, each in zip(parts, outcomes, strict=True)
    ]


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
        if parts := _parts(call, lookup):
            decision = await _decide_parts(call, parts)
        else:
            decision = await _decide(call)
            if decision.call and decision.call is not call:
                call = _checked(_normalized(decision.call, lookup), lookup)
        await _pass_guards(call, lookup)
        consent = await ctx.hooks.tools_authorize(
            call=call, decision=decision, call_next=_unattended
        )
        if isinstance(consent, Ask):
            consent = await _unattended(call, consent)
        replaced = _unless_denied(consent).call
        if replaced and replaced.arguments != call.arguments:
            replaced = _checked(_normalized(replaced, lookup), lookup)
            await _pass_guards(replaced, lookup)
        if version == await ctx.ready():
            return replaced or call


def _unless_denied(decision: Decision) -> Allow | Ask:
    if isinstance(decision, Allow | Ask):
        return decision
    raise ToolError(f"denied: {decision.reason}", "TOOL_DENIED")


def _parts(call: ToolCall, lookup: Lookup) -> list[ToolCall]:
    """Return the simple calls that a call amounts to. The agent must have the tool of each."""
    split = getattr(lookup(call).value, "split", None)
    return [
        _checked(call._replace(name=name, arguments=arguments), lookup)
        for name, arguments in (split(call.arguments) if split else ())
    ]


async def _decide(call: ToolCall) -> Allow | Ask:
    return _unless_denied(await call.agent.ctx.hooks.tools_pre_execute(call=call, call_next=_allow))


async def _decide_parts(call: ToolCall, parts: list[ToolCall]) -> Allow | Ask:
    """Join the decisions about a call's parts into one, so that the user is asked only once."""
    decisions = []
    for part in parts:
        decisions.append(decision := await _decide(part))
        if decision.call and decision.call.arguments != part.arguments:
            problem = "a hook would rewrite a part of this call. Make each change in its own call"
            raise ToolError(f"{problem} of {part.name}.", "TOOL_DENIED")
    if reasons := dict.fromkeys(each.reason for each in decisions if isinstance(each, Ask)):
        return Ask("; ".join(reasons), call)
    return Allow(call, all(isinstance(each, Allow) and each.approved for each in decisions))


async def _pass_guards(call: ToolCall, lookup: Lookup) -> None:
    parts = _parts(call, lookup)
    # A guard that knows a tool's simple form is never shown the combined one under that name.
    for each in parts if any(part.name == call.name for part in parts) else [call, *parts]:
        if (denial := await call.agent.ctx.hooks.tools_guard(call=each)) is not None:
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
