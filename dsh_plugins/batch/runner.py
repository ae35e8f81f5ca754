"""Does the runs that a results file still lacks, a few at a time and within a budget."""

import contextlib
import math
import re
import resource
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json
from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.errors import DshError
from dsh_plugins.batch import fingerprints, flags
from dsh_plugins.batch.attempts.best_of import further_models
from dsh_plugins.batch.cluster.budget import Claims, Limits
from dsh_plugins.batch.cluster.jobs import Cluster, connect
from dsh_plugins.batch.copies import snapshots
from dsh_plugins.batch.copies.snapshots import Origin
from dsh_plugins.batch.copies.workspace_copy import discard
from dsh_plugins.batch.job import Host, Job, Plugins, Result, load_plugins, run_job
from dsh_plugins.batch.progress import progress_bar
from dsh_plugins.batch.results import Key, Results, Score, dollars, folder_of, open_results
from dsh_plugins.batch.tasks import Repository, Task
from dsh_plugins.batch.variants import Variant, files_of
from dsh_plugins.kit import ConfigError, Context

LIMIT_EXIT_CODE = 4
_MAX_JOBS_WITH_OWN_SANDBOX = 16
_PROVIDER_DOWN = ("RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT")
_MAX_OUTAGES_IN_A_ROW = 10
_TOTALS = {"MAX_COST": "cost", "MAX_TOKENS_SPENT": "tokens", "MAX_TIME": "time"}


class PlannedRun(NamedTuple):
    """One task under one variant. A comparison repeats it."""

    task: Task
    variant: Variant
    repeat: int | None = None

    @property
    def key(self) -> Key:
        return Key(self.task.id, self.variant.name, self.repeat)


class Batch:
    """The runs of one results file. `hidden` names more files that no agent may read."""

    def __init__(
        self,
        ctx: Context,
        args: Namespace,
        out: Path,
        entries: Sequence[PlannedRun],
        hidden: Sequence[Path] = (),
    ) -> None:
        self._ctx, self._args, self._entries = ctx, args, entries
        self._out = (ctx.launch.cwd / out).resolve()
        self._choices = {k: v for k, v in vars(args).items() if k not in flags.OWN}
        if args.scheduler and not args.cluster_network:
            # A command could use the scheduler to leave the sandbox.
            self._choices["no_network"] = True
        self._budget = ctx.meter.budget(
            max_cost=args.total_cost, max_tokens=args.total_tokens, max_time=args.total_time
        )
        variants = {entry.variant.name: entry.variant for entry in entries}
        self._plugins = {name: Plugins.like(ctx, v.patches) for name, v in variants.items()}
        self._files = {name: files_of(ctx, each.patches) for name, each in self._plugins.items()}
        self._versions = {name: fingerprints.digest(*f.values()) for name, f in self._files.items()}
        self._default_model = fingerprints.default_model(ctx)
        self._hidden = [self._out, folder_of(self._out), *(path.resolve() for path in hidden)]
        self._task_file = [args.tasks.resolve()] if args.tasks.is_file() else []
        self._origins: dict[Path, Origin] = {}
        self._plugins_hash = fingerprints.of_plugins(ctx)
        self._source_hashes: dict[Path | Repository, str | None] = {}
        self._shown_notices: set[str] = set()
        self._work = trio.CancelScope()
        self._fault: DshError | None = None
        self._outage: DshError | None = None
        self._outages_in_a_row = self._passed = 0
        self._cluster: Cluster | None = None
        self._host = Host(
            ctx.launch,
            self._notice_once,
            folder_of(self._out),
            ctx.loader.installed,
            lambda _: self._budget,
            starting=trio.Lock(),
        )
        self.scores: dict[Key, Score] = {}
        """The results of this batch's runs, including those from an earlier start."""
        self.recalled = 0
        """How many of them were in the results file already."""

    async def run(self) -> int | None:
        """Run what is missing. Return an exit code if it had to stop before the end."""
        self._check_choices()
        if not self._args.scheduler:
            await self._try_variants()
        with open_results(self._out) as results:
            for source in dict.fromkeys(entry.task.source for entry in self._entries):
                self._source_hashes[source] = await self._fingerprint(source)
            waiting = [entry for entry in self._entries if not self._recall(entry, results)]
            self.recalled = len(self.scores)
            if waiting:
                await self._take_snapshots(waiting)
                try:
                    await self._run_all(waiting, results)
                finally:
                    if left := len(self._entries) - len(self.scores):
                        self._ctx.notice(self._why_left(left))
                    for origin in self._origins.values():
                        await discard(self._ctx, origin.top, len(origin.listing))
        if len(self.scores) == len(self._entries):
            return None
        if self._fault:
            return self._fault.exit_code
        return 1 if self._outage and not self._budget.exceeded() else LIMIT_EXIT_CODE

    # Before the first task

    def _check_choices(self) -> None:
        for entry in self._entries:
            choices = self._choices_for(entry)
            for name in ("protect", "best_of", "escalate"):
                if choices.get(name) and not choices.get("verify"):
                    problem = f'the task {entry.task.id!r} has no "verify", which {name} needs.'
                    raise ConfigError(f"{problem} Add one to it, or give --verify.")

    async def _try_variants(self) -> None:
        """Load each variant, to find a broken patch or a mistyped name before anything is paid."""
        for name, entry in {entry.variant.name: entry for entry in self._entries}.items():
            loading = load_plugins(self._plugins[name], self._choices_for(entry), self._host)
            try:
                async with loading as (ctx, choices):
                    await ctx.hooks.agent_scope(options=AgentOptions(choices=choices))
                    further_models(ctx, choices)
            except ConfigError as error:
                raise ConfigError(f"variant {name}: {error}" if name else str(error)) from error

    def _recall(self, entry: PlannedRun, results: Results) -> bool:
        """Count a run's stored result, if it has one. An outdated one raises ConfigError."""
        if (score := results.scores.get(entry.key)) is None:
            return False
        if score.digest != self._digest(entry):
            raise ConfigError(
                f"{results.path} has a result for {entry.task.id!r} from another task, patch,"
                " place, model or flag. Name a new file with --out, or remove that line."
            )
        for what, fingerprint in self._inputs(entry).items():
            if score.inputs.get(what, fingerprint) != fingerprint and not self._args.allow_changes:
                changed = "the plugins have" if what == "plugins" else "its workspace has"
                raise ConfigError(
                    f"{results.path} has a result for {entry.task.id!r}, but {changed} changed"
                    " since. Name a new file with --out, or go on with --allow-changes."
                )
        self._count(entry, score)
        return True

    def _count(self, entry: PlannedRun, score: Score) -> None:
        self.scores[entry.key] = score
        self._passed += score.passed

    async def _fingerprint(self, source: Path | Repository) -> str | None:
        if isinstance(source, Repository):
            return await fingerprints.of_repository(source, self._ctx.launch)
        # These files change when a task or a variant is added. Each run's digest covers them.
        own = [self._args.tasks.resolve(), *(p for files in self._files.values() for p in files)]
        left_out = [*own, *self._hidden, *snapshots.private_places(self._ctx, source)]
        try:
            return await trio.to_thread.run_sync(fingerprints.of_folder, source, left_out)
        except OSError as error:
            place = error.filename or source
            raise ConfigError(f"{place} cannot be read: {error.strerror}.") from error

    def _inputs(self, entry: PlannedRun) -> dict[str, str]:
        workspace = self._source_hashes[entry.task.source]
        inputs = {"workspace": workspace, "plugins": self._plugins_hash}
        return {what: fingerprint for what, fingerprint in inputs.items() if fingerprint}

    async def _take_snapshots(self, entries: Sequence[PlannedRun]) -> None:
        """Record each workspace, so that all runs start alike whatever happens to it later."""
        for folder in dict.fromkeys(entry.task.source for entry in entries):
            if isinstance(folder, Path):
                target = Path(self._ctx.scratch.output, f"origin-{len(self._origins)}")
                origin = await snapshots.take_snapshot(self._ctx, folder, target, self._hidden)
                self._origins[folder] = origin

    # Running

    async def _run_all(self, entries: Sequence[PlannedRun], results: Results) -> None:
        async with contextlib.AsyncExitStack() as stack:
            if address := self._args.scheduler:
                limits = Limits(self._args.total_tokens, self._args.total_cost)
                claims = Claims(self._budget, limits, self._stop_if_spent)
                connection = connect(address, claims, self._notice_once)
                self._cluster = await stack.enter_async_context(connection)
            threads = self._cluster.threads if self._cluster else 0
            jobs = min(len(entries), self._args.jobs or threads or flags.DEFAULT_JOBS)
            if jobs > _MAX_JOBS_WITH_OWN_SANDBOX:
                self._host = self._host._replace(sandboxes=trio.Semaphore(max(8, jobs // 10)))
            _allow_open_files(256 + 32 * jobs)
            show = stack.enter_context(progress_bar(len(self._entries)))
            show(len(self.scores), "")
            queue = iter(entries)
            self._work.deadline = trio.current_time() + (self._args.total_time or math.inf)
            with self._work:
                async with open_nursery() as nursery:
                    for _ in range(jobs):
                        nursery.start_soon(self._take_from, queue, results, show)

    async def _take_from(
        self, queue: Iterator[PlannedRun], results: Results, show: Callable[[int, str], None]
    ) -> None:
        for entry in queue:
            if self._budget.exceeded() or self._outages_in_a_row >= _MAX_OUTAGES_IN_A_ROW:
                return
            try:
                result = await self._run_one(entry)
                if self._was_cut_short(result):
                    continue
                if result.fields["keptCopy"]:  # first, as a full disk may not take the line either
                    self._ctx.notice(f"{entry.task.id}: {result.fields['error']['message']}")
                result.fields["inputs"] = self._inputs(entry)
                await results.add(entry.key, self._digest(entry), result)
            except DshError as fault:
                self._fault = self._fault or fault
                self._work.cancel()
                return
            self._count(entry, results.scores[entry.key])
            cost = dollars(self._budget.spent.cost)
            show(len(self.scores), f"{self._passed} passed, cost {cost}")

    def _was_cut_short(self, result: Result) -> bool:
        """Say whether the batch stopped this run, which must then not be stored as a failure."""
        end, error = self._budget.exceeded(), result.fields["error"] or {}
        if error.get("code") in _PROVIDER_DOWN:
            self._outage = DshError(f"{error['code']}: {error['message']}")
            self._outages_in_a_row += 1
            return True
        self._outages_in_a_row = 0
        return bool(end and error.get("message") == end.message)

    async def _run_one(self, entry: PlannedRun) -> Result:
        source, variant = entry.task.source, entry.variant.name
        job = Job(
            entry.task.text,
            self._origins[source] if isinstance(source, Path) else source,
            self._plugins[variant],
            self._choices_for(entry),
            # The other tasks of a mined file describe later commits.
            list(map(str, [*self._hidden, *self._task_file])),
            source if isinstance(source, Path) else None,
        )
        if self._cluster:
            return await self._cluster.run(job, self._files[variant], self._host.results)
        return await run_job(job, self._host)

    def _choices_for(self, entry: PlannedRun) -> Json:
        return {**self._choices, **entry.variant.choices, **entry.task.choices}

    def _digest(self, entry: PlannedRun) -> str:
        choices, patches = self._choices_for(entry), self._versions[entry.variant.name]
        return fingerprints.of_run(entry.task, choices, patches, self._default_model)

    def _stop_if_spent(self) -> None:
        if (end := self._budget.exceeded()) and not self._work.cancel_called:
            if end.code not in _TOTALS:
                self._fault = DshError("--total-cost needs a price for each model.")
            self._work.cancel()

    def _notice_once(self, text: str) -> None:
        """Show a notice once, although every task may raise it about its own copy."""
        text = re.sub(r"/\S*/dsh-scratch-\w+/output/workspace\b", "WORKSPACE", text)
        if "WORKSPACE/" in text:  # what was granted to the original does not hold for a copy
            text = text.replace("run `dsh trust`", "pass --trust")
        if text not in self._shown_notices:
            self._shown_notices.add(text)
            self._ctx.notice(text)

    def _why_left(self, left: int) -> str:
        end, why = self._budget.exceeded(), ""
        if self._fault:
            why = f"{self._fault}\n"
        elif end:
            why = f"--total-{_TOTALS.get(end.code, 'cost')} is reached. "
        elif self._outage:
            why = f"{self._outage}\n"
        count = f"{left} of {len(self._entries)} runs are left"
        return f"{why}{count}; run the same command to continue."


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        allowed = min(wanted, hard) if hard > 0 else wanted
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
