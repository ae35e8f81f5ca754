"""Runs some calls of a reply side by side, and logs their results in the model's order."""

from collections.abc import Awaitable, Callable, Sequence

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json, events
from dsh_hookspecs.messages import CallBlock, ResultBlock
from dsh_plugins.kit import Agent, Message, ToolCall, ToolResult
from dsh_plugins.kit.calls import parse_arguments

Execute = Callable[[ToolCall], Awaitable[ToolResult]]


async def run_batch(agent: Agent, batch: Sequence[CallBlock], execute: Execute) -> list[ToolResult]:
    session = agent.session
    await trio.lowlevel.checkpoint_if_cancelled()
    for block in batch:
        call: Json = {"call_id": block.id, "name": block.name, "arguments": block.arguments}
        session.log(events.ToolStarted(turn=session.turn, step=session.step, **call))
    await session.flush()
    results: dict[str, ToolResult] = {}
    unlogged = list(batch)

    async def run(block: CallBlock) -> None:
        results[block.id] = await _run_block(agent, block, execute)
        if block is not unlogged[0]:
            session.log(events.ToolFinishedEarly(call_id=block.id))
        while unlogged and unlogged[0].id in results:
            first = unlogged.pop(0)
            _log_result(agent, first, results[first.id])

    try:
        if len(batch) == 1:  # the usual case, which needs no task
            await run(batch[0])
            await trio.lowlevel.checkpoint_if_cancelled()
        else:
            async with open_nursery() as nursery:
                for block in batch:
                    nursery.start_soon(run, block)
    finally:  # when cancelled, what did finish is kept
        for block in unlogged:
            if block.id in results:
                _log_result(agent, block, results[block.id])
    return [results[block.id] for block in batch]


async def _run_block(agent: Agent, block: CallBlock, execute: Execute) -> ToolResult:
    try:
        arguments = parse_arguments(block.arguments)
    except (ValueError, RecursionError) as error:
        problem = f"the arguments must be one JSON object ({error}): {block.arguments[:200]}"
        result = ToolResult.failure(problem, "INVALID_ARGS")
        agent.ctx.hooks.tools_result(call=ToolCall(block.id, block.name, {}, agent), result=result)
        return result
    return await execute(ToolCall(block.id, block.name, arguments, agent))


def _log_result(agent: Agent, call: CallBlock, result: ToolResult) -> None:
    block = ResultBlock(call.id, result.text or "(no output)", bool(result.error), result.images)
    extra: Json = {"error": result.error and {"code": result.error}, "meta": result.meta}
    message = Message("tool", (block,), call.name)
    agent.session.append_message(message, **{key: value for key, value in extra.items() if value})
    for context in result.contexts:
        agent.inbox.put("next-step", context)
