"""One run of one task. The same code serves this machine and a cluster's workers.

Each run loads all plugins anew. So it shares no temporary folder, no background process and no
plugin's state with another, and may have patches of its own.
"""

import contextlib
import os
import shutil
import tempfile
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
from dsh_hookspecs.conversations import Conversation, Conversations, Summary
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.events import Event
from dsh_hookspecs.execution import Policy
from dsh_hookspecs.launch import Launch
from dsh_hookspecs.metering import Budget, Spend
from dsh_plugins.batch import preparation
from dsh_plugins.batch.copies import git_folders, snapshots
from dsh_plugins.batch.copies.changes import bundle_commits, keep_copy, save_changes
from dsh_plugins.batch.copies.trees import remove_folder, size_of
from dsh_plugins.batch.copies.workspace_copy import Difference, WorkspaceCopy, discard
from dsh_plugins.batch.sandbox_limit import SandboxLimit
from dsh_plugins.batch.tasks import Repository
from dsh_plugins.kit import Agent, ConfigError, Message, TurnEnd
from dsh_plugins.kit.flags import choices_of
from dsh_plugins.kit.json import well_formed
from dsh_plugins.kit.listing import listed
from dsh_plugins.kit.project_tests import belongs_to_tests

PARTIAL_PREFIX = ".partial-"
_STOPS_ALL = ("AUTH", "MISSING_CREDENTIAL", "QUOTA", "UNKNOWN_MODEL", "UNKNOWN_PRICE")


class Plugins(NamedTuple):
    """The configuration from which a job loads its plugins."""

    profile: Profile
    patches: Sequence[Path]

    @classmethod
    def like(cls, ctx: Context, patches: Sequence[Path] = ()) -> "Plugins":
        """Take that of the running command, without its app, and add some patches."""
        profile = ctx.loader.profile
        bundles = [name for name in profile.bundles if name not in ("batch", "compare", "tasks")]
        paths = [(ctx.launch.cwd / path).resolve() for path in (*ctx.loader.patches, *patches)]
        return cls(profile._replace(bundles=bundles), paths)


class Job(NamedTuple):
    """All that is needed to run a task, here or on another machine."""

    text: str
    source: preparation.Source
    plugins: Plugins
    choices: Json
    hidden: Sequence[str] = ()
    """What the agent must not read, such as the results of other runs."""
    original: Path | None = None
    """The workspace of which `source` is a snapshot."""


class Result(NamedTuple):
    """What a job hands back: the fields of its line in the results file, and its files."""

    fields: Json
    folder: Path | None = None
    """A new folder in `Host.results` with the logs, the diff and the files beside it."""


class Host(NamedTuple):
    """The machine on which a job runs, and what it shares with the other jobs there."""

    launch: Launch
    on_notice: Callable[[str], object]
    results: Path
    """Each job saves its files in a new folder in here, before its copy is deleted."""
    installed: Installed | None = None
    budget_for: Callable[[Context], Budget] | None = None
    """Gives the budget that a job with these plugins shares with the rest of its batch."""
    starting: trio.Lock | None = None
    """Held while a job loads its plugins, since a hundred at once would all be slow."""
    sandboxes: trio.Semaphore | None = None
    """The sandbox slots that jobs share, if there are too many jobs for one each."""
    max_result_bytes: int | None = None
    """The most that a job may hand back, if that has to be sent to another machine."""


async def run_job(job: Job, host: Host) -> Result:
    """Run a job to its end. A failure that every other task would meet too raises DshError."""
    started, spent = trio.current_time(), Spend()

    def count(event: Event) -> None:
        nonlocal spent
        for _, _, spend in ctx.meter.charges([event]):
            spent = spent.plus(spend)

    folder, kept = None, None
    try:
        folder = new_partial_folder(host.results)
        async with load_plugins(job.plugins, job.choices, host) as (ctx, choices):
            started = trio.current_time()  # without the wait for its turn to load
            ctx.on("session/event", count)
            summary, kept = await _work(ctx, job, host, choices, folder)
    except ConfigError:
        raise
    except OSError as error:  # a full disk, or too many open files
        raise DshError(f"{error}. Free what has run out, or lower --jobs.") from error
    except Exception as error:
        summary = failure(describe(error), getattr(error, "code", "ERROR"))._replace(spend=spent)
    if summary.end.code in _STOPS_ALL:
        raise DshError(f"{summary.end.code}: {summary.end.message}", summary.end.code)
    return result_of(job, summary, trio.current_time() - started, folder, kept)


def new_partial_folder(results: Path) -> Path:
    """Make a folder for a run's files. It gets its real name once the run is stored."""
    results.mkdir(0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=results))


def failure(message: str, code: str) -> Summary:
    """Make the summary of a run that got no answer."""
    return Summary("", TurnEnd("error", message, code), "", None, None, Spend(), [], [])


def result_of(
    job: Job, summary: Summary, seconds: float, folder: Path | None = None, kept: Path | None = None
) -> Result:
    fields = {
        "outcome": summary.outcome,
        "verified": summary.outcome == "completed" if job.choices.get("verify") else None,
        "tokens": summary.spend.tokens,
        "cost": summary.spend.cost,
        "steps": summary.spend.requests,
        "time": round(seconds, 3),
        "keptCopy": kept and str(kept),
    }
    return Result(fields | summary.as_json(), folder)


@contextlib.asynccontextmanager
async def load_plugins(
    plugins: Plugins, choices: Json, host: Host
) -> AsyncIterator[tuple[Context, Choices]]:
    """Yield the loaded plugins, and the choices together with the defaults of their flags."""
    temp = str(snapshots.common_folder(host.launch.env))
    launch = host.launch._replace(env={**host.launch.env, "TMPDIR": temp})
    trust = ["--trust"] if choices.get("trust") else []
    installed = host.installed or Installed.for_profile(plugins.profile.name, launch)
    async with contextlib.AsyncExitStack() as stack:
        async with host.starting or contextlib.nullcontext():
            kernel = await stack.enter_async_context(open_kernel(launch))
            ctx = kernel.ctx
            ctx.on("notice", lambda text: host.on_notice(text) or True)
            await Loader(kernel, plugins.profile, plugins.patches, installed).load(trust)
        parser = ArgumentParser(add_help=False)
        ctx.hooks.cli_options(parser=parser)
        args = ctx.loader.args = parser.parse_args([], Namespace(**choices))
        await ctx.hooks.cli_parsed(args=args)
        yield ctx, choices_of(args)


@contextlib.asynccontextmanager
async def open_task(
    ctx: Context, job: Job, choices: Choices
) -> AsyncIterator[tuple[Conversation, WorkspaceCopy]]:
    """Prepare a job's copy, and start an idle agent in it. The copy ends with the block."""
    # The scratch folder is deleted when the plugins unload or, after a kill, at the next start.
    own = ctx.scratch.output
    origins = Path(tempfile.mkdtemp(prefix="origins-", dir=own))
    origin = await preparation.as_origin(job.source, origins / "first", ctx.launch.env)
    copy = await WorkspaceCopy.make(origin, Path(own, "workspace"))
    workspace, hidden = copy.folder, (ctx.launch.env["TMPDIR"], *job.hidden)
    readable = (own, *git_folders.borrowed_objects(copy.top))

    def keep_apart(agent: Agent, policy: Policy) -> Policy:
        return policy._replace(
            secrets=(*policy.secrets, *hidden),
            readable=(*policy.readable, *readable),
            originals=tuple(str(path) for path in (job.original, ctx.launch.cwd) if path),
        )

    ctx.sandbox_policy.adjust(keep_apart)
    setup, original, is_linked = job.choices.get("setup"), job.original, False
    try:
        if isinstance(job.source, Repository) and (tests_ref := job.choices.get("tests_ref")):
            choices = choices | await preparation.hide_tests(ctx, job.source, tests_ref)
            original, is_linked = Path(job.source.url), not setup
        if original and original.is_dir():
            await preparation.borrow_dependencies(ctx, original, workspace, link=is_linked)
        choices = choices | {"checkpoints": False, "unattended": True}
        try:
            options = AgentOptions(str(workspace), choices=choices)
            conversation = await ctx.require(Conversations).open(options)
        except ConfigError as error:
            if error.code != "PROTECT":
                raise
            raise DshError(str(error), error.code) from error  # the other tasks can still run
        if setup:
            await preparation.set_up(ctx, conversation.agent, setup)
        if setup or is_linked:
            copy = await copy.as_it_is_now(origins / "prepared")
        yield conversation, copy
    finally:
        await discard(ctx, copy.top, len(copy.listing))
        await discard(ctx, origins, len(copy.listing))


async def _work(
    ctx: Context, job: Job, host: Host, choices: Choices, folder: Path
) -> tuple[Summary, Path | None]:
    """Run the task and save its files in `folder`. Return also where its copy is kept, if it is."""
    sandbox_limit = SandboxLimit(ctx, host.sandboxes) if host.sandboxes else None
    choices = choices | {"budget": host.budget_for(ctx) if host.budget_for else None}
    async with open_task(ctx, job, choices) as (conversation, copy):
        agent = conversation.agent
        summary = await conversation.run(Message.user(job.text), files=True)
        policy = ctx.sandbox_policy.for_agent(agent)
        await agent.close()  # this ends its background jobs, so that the copy holds still
        lacking = [*await bundle_commits(ctx, copy, policy)]
        if sandbox_limit:
            await sandbox_limit.stop_sandbox()  # or it would outlast its slot
        saved = await save_changes(ctx, copy, folder)
        attempts = _save_attempts(summary, agent, folder)
        lacking += saved.lacking
        if (limit := host.max_result_bytes) and size_of(folder) > limit:
            remove_folder(folder)
            folder.mkdir(0o700)
            lacking.append(f"its changes (they take more than {limit >> 20} MiB)")
        lacking += _save_logs(ctx, agent, folder)
        changed = {well_formed(difference.path) for difference in saved.differences}
        elsewhere = {path for path in summary.changed_files if Path(path).is_absolute()}
        summary = summary._replace(
            changed_files=sorted(changed | elsewhere),
            changed_tests=_changed_tests(summary, saved.differences),
            attempts=attempts,
        )
        if not lacking:
            return summary, None
        kept = keep_copy(copy, host.launch)
        problem = f"the result lacks {listed(lacking)}. The task's whole copy is kept in {kept}."
        end = TurnEnd("error", well_formed(problem), "RESULT_INCOMPLETE")
        return summary._replace(end=end), kept


def _changed_tests(summary: Summary, differences: Sequence[Difference]) -> list[str]:
    existing = {well_formed(d.path) for d in differences if d.kind != "added"}
    protected = (summary.verification or {}).get("replaced", ())
    return sorted(filter(belongs_to_tests, existing - {*protected}))


def _save_attempts(summary: Summary, agent: Agent, folder: Path) -> list[Json]:
    """Move the attempts' changes beside the log, and name their diffs relative to it."""
    session_folder = agent.session.info.path.parent
    if (session_folder / "attempts").is_dir():
        shutil.move(session_folder / "attempts", folder / "attempts")
    return [
        attempt | {"diff": attempt["diff"] and os.path.relpath(attempt["diff"], session_folder)}
        for attempt in summary.attempts
    ]


def _save_logs(ctx: Context, agent: Agent, folder: Path) -> list[str]:
    try:
        for log in ctx.sessions.list(agent.session.info.cwd):
            name = "session.jsonl" if log.id == agent.id else f"subagents/{log.id}.jsonl"
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(log.path.read_bytes())
    except OSError as error:
        return [f"its log ({error.strerror})"]
    return []
