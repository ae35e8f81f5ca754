"""Checks that a commit makes a fair task, under the very conditions in which a batch runs it."""

import contextlib
import shlex
from pathlib import Path

import trio

from dsh_hookspecs.agents import Verifier
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.session_query import SessionQuery
from dsh_plugins.batch.job import Host, Job, load_plugins, open_task
from dsh_plugins.batch.mining.history import LeftOut
from dsh_plugins.batch.preparation import last_lines, run_script
from dsh_plugins.kit import Agent, Context

RUNS = 2
FAILS_ANYWAY = "its tests fail even with the change"
_APPLY_SECONDS = 120
_REASONS = {
    "SETUP": "the setup fails",
    "GIT": "it cannot be fetched",
    "PROTECT": "its tests cannot be put in place",
}


async def validate(job: Job, host: Host, patch: bytes) -> None:
    """Raise LeftOut unless the task's tests fail without the patch and pass with it, each twice."""
    try:
        async with (
            load_plugins(job.plugins, job.choices, host) as (ctx, choices),
            open_task(ctx, job, choices) as (conversation, _),
        ):
            agent = conversation.agent
            try:
                await _before_and_after(ctx, agent, patch)
            finally:
                await agent.close()
                with trio.CancelScope(shield=True), contextlib.suppress(DshError):
                    await ctx.require(SessionQuery).delete(agent.id)
    except DshError as error:
        if error.code not in _REASONS:
            raise
        raise LeftOut(_REASONS[error.code], f"\n  {error}") from error


async def _before_and_after(ctx: Context, agent: Agent, patch: bytes) -> None:
    verifier, started = agent.ctx.require(Verifier), trio.current_time()
    for run in range(RUNS):
        if (await verifier.check(agent)).passed:
            raise LeftOut("its tests are flaky" if run else "its tests pass without the change")
    # Python would take its cached modules for current, were a source changed in the same second.
    await trio.sleep_until(started + 1)
    file = Path(ctx.scratch.output, "change.patch")
    file.write_bytes(patch)
    script = f"git apply --whitespace=nowarn {shlex.quote(str(file))}"
    if (done := await run_script(ctx, agent, script, _APPLY_SECONDS)).code:
        raise LeftOut("its change cannot be applied", last_lines(done.stdout))
    for run in range(RUNS):
        if not (result := await verifier.check(agent)).passed:
            why = "its tests time out" if result.timed_out else FAILS_ANYWAY
            raise LeftOut("its tests are flaky" if run else why, last_lines(result.output))
