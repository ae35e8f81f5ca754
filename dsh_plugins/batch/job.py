"""One run of one task. The same code serves this machine and a cluster's workers.

Each run has a tree of plugins of its own. So it shares no temporary folder, no background process
and no plugin's state with another, and may have patches of its own.
"""

import contextlib
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_core import Context, Loader, open_kernel
from dsh_core.profiles import Installed, Profile
from dsh_core.wording import describe
from dsh_hookspecs import Json
from dsh_hookspecs.agents import AgentOptions, Choices
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.events import Event
from dsh_hookspecs.execution import Policy
from dsh_hookspecs.launch import Launch
from dsh_hookspecs.metering import Budget, Spend
from dsh_hookspecs.session_query import Checkpoints
from dsh_plugins.batch import workspaces
from dsh_plugins.batch.changes import saved_changes
from dsh_plugins.batch.sandbox_limit import SandboxLimit
from dsh_plugins.kit import Agent, ConfigError, TurnEnd
from dsh_plugins.kit.flags import choices_of
from dsh_plugins.kit.runs import Run, Summary

_STOPS_ALL = ("AUTH", "MISSING_CREDENTIAL", "QUOTA", "UNKNOWN_MODEL", "UNKNOWN_PRICE")


class Job(NamedTuple):
    text: str
    source: workspaces.Source
    profile: Profile
    patches: Sequence[Path]
    choices: Json
    hidden: Sequence[str] = ()
    """What the agent must not read, such as the results of other runs."""


class Result(NamedTuple):
    fields: Json
    files: dict[str, bytes]
    """By relative path: logs, the diff, and the changed files that the diff cannot show."""


class Host(NamedTuple):
    """Where a job runs."""

    launch: Launch
    on_notice: Callable[[str], object]
    installed: Installed | None = None
    budget: Budget | None = None
    on_spend: Callable[[Spend], object] | None = None
    starting: trio.Lock | None = None
    """Held while a job loads its plugins, since a hundred at once would all be slow."""
    sandboxes: trio.Semaphore | None = None
    """The sandbox slots that jobs share, if there are too many jobs for one each."""


async def run_job(job: Job, host: Host) -> Result:
    """Raises DshError for a failure that every other task would meet too."""
    started, spent = trio.current_time(), Spend()

    def count(event: Event) -> None:
        nonlocal spent
        for _, _, spend in ctx.meter.charges([event]):
            spent = spent.plus(spend)
            if host.on_spend:
                host.on_spend(spend)

    try:
        async with open_tree(job, host) as (ctx, choices):
            started = trio.current_time()  # without the wait for its turn to load
            ctx.on("session/event", count)
            summary, files = await _work(ctx, job, host, choices)
    except ConfigError:
        raise
    except OSError as error:  # a full disk, or too many open files
        raise DshError(f"{error}. Free what has run out, or lower --jobs.") from error
    except Exception as error:
        summary = failure(describe(error), getattr(error, "code", "ERROR"))._replace(spend=spent)
        files = {}
    if summary.end.code in _STOPS_ALL:
        raise DshError(f"{summary.end.code}: {summary.end.message}", summary.end.code)
    return result_of(job, summary, trio.current_time() - started, files)


def failure(message: str, code: str) -> Summary:
    return Summary("", TurnEnd("error", message, code), "", None, None, Spend(), [], [])


def result_of(job: Job, summary: Summary, seconds: float, files: dict[str, bytes]) -> Result:
    fields = {
        "outcome": summary.outcome,
        "verified": summary.outcome == "completed" if job.choices.get("verify") else None,
        "tokens": summary.spend.tokens,
        "cost": summary.spend.cost,
        "steps": summary.spend.requests,
        "time": round(seconds, 3),
    }
    return Result(fields | summary.as_json(), files)


@contextlib.asynccontextmanager
async def open_tree(job: Job, host: Host) -> AsyncIterator[tuple[Context, Choices]]:
    """Load the job's plugins. Yield them with its choices, plus the defaults of their flags."""
    temp = str(workspaces.common_folder(host.launch.env))
    launch = host.launch._replace(env={**host.launch.env, "TMPDIR": temp})
    trust = ["--trust"] if job.choices.get("trust") else []
    installed = host.installed or Installed.for_profile(job.profile.name, launch)
    async with contextlib.AsyncExitStack() as stack:
        async with host.starting or contextlib.nullcontext():
            kernel = await stack.enter_async_context(open_kernel(launch))
            ctx = kernel.ctx
            ctx.on("notice", lambda text: host.on_notice(text) or True)
            await Loader(kernel, job.profile, job.patches, installed).load(trust)
        parser = ArgumentParser(add_help=False)
        ctx.hooks.cli_options(parser=parser)
        args = ctx.loader.args = parser.parse_args([], Namespace(**job.choices))
        await ctx.hooks.cli_parsed(args=args)
        yield ctx, choices_of(args)


async def _work(
    ctx: Context, job: Job, host: Host, choices: Choices
) -> tuple[Summary, dict[str, bytes]]:
    # The scratch folder goes with the tree or, after a kill, at the next start.
    own = ctx.scratch.output
    workspace, hidden = Path(own, "workspace"), (ctx.launch.env["TMPDIR"], *job.hidden)

    def keep_apart(agent: Agent, policy: Policy) -> Policy:
        return policy._replace(secrets=(*policy.secrets, *hidden), readable=(*policy.readable, own))

    ctx.sandbox_policy.adjust(keep_apart)
    sandbox_limit = SandboxLimit(ctx, host.sandboxes) if host.sandboxes else None
    try:
        await workspaces.fill(workspace, job.source, host.launch.env)
        options = AgentOptions(str(workspace), choices={**choices, "budget": host.budget})
        agent = await ctx.agents.start(options)
        run = Run(ctx, agent)
        end = await agent.run(job.text)
        if sandbox_limit:
            await sandbox_limit.stop_sandbox()  # or it would outlast its slot
        summary = await run.finish(end)
        files = await saved_changes(ctx, agent, summary.changed_files)
        await agent.close()
        for log in ctx.sessions.list(str(workspace)):
            name = "session.jsonl" if log.id == agent.id else f"subagents/{log.id}.jsonl"
            files[name] = log.path.read_bytes()
        return summary, files
    finally:
        with trio.CancelScope(shield=True):
            if checkpoints := ctx.get(Checkpoints):
                await checkpoints.forget(str(workspace))
            await trio.to_thread.run_sync(shutil.rmtree, workspace, True)
