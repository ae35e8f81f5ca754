"""Shows the user what a tool prints while it is still running."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import trio

from dsh_core.tasks import open_nursery, unchanged
from dsh_hookspecs.tools import ToolCall, ToolResult
from dsh_plugins.kit.processes import as_text
from dsh_plugins.kit.redaction import redacted

_TAIL_BYTES = 8000
_INTERVAL_SECONDS = 0.1
_HOOK_SECONDS = 2
# Part of an API key would escape redaction, so a word that may be incomplete is not shown.
_CUT_WORD = re.compile(r"\A[\w.-]{1,256}")
_UNFINISHED_WORD = re.compile(r"\w[\w.-]{7,255}\Z")


async def keep_output_so_far(call: ToolCall, output: str) -> None:
    """Have the result of a call that is being cancelled show what the call has printed.

    The output passes the same hooks as any result. If one fails or is slow, it is left out.
    """
    if output := output[:-256] + _UNFINISHED_WORD.sub("", output[-256:]):
        with trio.move_on_after(_HOOK_SECONDS, shield=True), suppress(Exception):
            result = await call.agent.ctx.hooks.tools_post_execute(
                call=call,
                result=ToolResult(output, error="TOOL_OUTCOME_UNKNOWN"),
                call_next=unchanged("result"),
            )
            call.agent.session.note_output(call.id, result.text)


@asynccontextmanager
async def live_output(call: ToolCall) -> AsyncIterator[Callable[[bytes], None]]:
    """Yield a function that takes a call's output, piece by piece, for the apps to show.

        async with live_output(call) as show:
            done = await ctx.subprocess.run(command, policy, on_output=show)

    The hook `tools_progress` gets the end of it, redacted, at most ten times a second.
    """
    ctx, tail, arrived = call.agent.ctx, bytearray(), trio.Event()
    if not ctx.has_listeners("tools_progress"):
        yield lambda chunk: None
        return

    from dsh_plugins.kit.plain_output import plain_text

    def add(chunk: bytes) -> None:
        tail.extend(chunk[-_TAIL_BYTES:])
        del tail[:-_TAIL_BYTES]
        arrived.set()

    async def report() -> None:
        nonlocal arrived
        while True:
            await trio.sleep(_INTERVAL_SECONDS)
            await arrived.wait()
            arrived, text = trio.Event(), redacted(ctx, plain_text(as_text(bytes(tail))))
            if len(tail) == _TAIL_BYTES:
                text = _CUT_WORD.sub("", text)
            text = text[:-256] + _UNFINISHED_WORD.sub("", text[-256:])
            ctx.hooks.tools_progress(call=call, output=text)

    async with open_nursery() as nursery:
        nursery.start_soon(report)
        yield add
        nursery.cancel_scope.cancel()
