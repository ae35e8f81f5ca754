"""`dsh compare TASKS.jsonl --variant A --variant B`: which does better, and is that noise?"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dsh_plugins.batch.compare import report
from dsh_plugins.batch.compare.comparison import compare
from dsh_plugins.batch.flags import add_batch_flags, results_path
from dsh_plugins.batch.runner import Batch, PlannedRun
from dsh_plugins.batch.tasks import read_tasks
from dsh_plugins.batch.variants import USAGE, parse_variant
from dsh_plugins.kit import ConfigError, Context
from dsh_plugins.kit.flags import count

inject = ("loader", "meter", "sandbox_policy", "scratch")
provides = ("app",)
MAX_RUNS = 1_000_000
_SUFFIX = ".compare.jsonl"


def apply(ctx: Context) -> None:
    ctx.on("cli/options", _add_flags)
    ctx.provide("app", CompareApp(ctx))


def _add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the comparison").add_argument
    help = f"in quotes: '{USAGE}'. Give two or more; the first is the baseline"
    add("--variant", action="append", default=[], type=parse_variant, help=help)
    help = "how often each task runs under each variant (default: 3)"
    add("--repeats", metavar="N", type=count, default=3, help=help)
    add("--html", metavar="FILE", type=Path, help="the page with plots (default: beside --out)")
    add_batch_flags(parser, _SUFFIX)


class CompareApp:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def main(self, args: Namespace) -> int:
        variants, repeats, page = (vars(args).pop(key) for key in ("variant", "repeats", "html"))
        names = [variant.name for variant in variants]
        if len(set(names)) < max(2, len(names)):
            example = "--variant plain --variant 'mine --patch my.yml'"
            raise ConfigError(f"give two or more variants, each with its own name: {example}")
        tasks = read_tasks(args.tasks, self._ctx.launch.cwd)
        if len(tasks) * repeats * len(variants) > MAX_RUNS:
            raise ConfigError(f"that is more than {MAX_RUNS:,} runs. Lower --repeats.")
        out = results_path(args, _SUFFIX)
        page = page or out.with_suffix(".html")
        if page.resolve() in (out.resolve(), args.tasks.resolve()):
            raise ConfigError(f"the page would overwrite {page}. Name another with --html.")
        # Variants take turns to go first, so that a warm cache or a slow hour favours none.
        entries = [
            PlannedRun(task, variants[(place + number + repeat) % len(variants)], repeat)
            for repeat in range(1, repeats + 1)
            for number, task in enumerate(tasks)
            for place in range(len(variants))
        ]
        batch = Batch(self._ctx, args, out, entries, hidden=[page])
        stopped = await batch.run()
        unchecked = sum(not (args.verify or "verify" in task.choices) for task in tasks)
        if comparison := compare(names, batch.scores, unchecked):
            print(report.as_text(comparison), flush=True)
            try:
                page.parent.mkdir(parents=True, exist_ok=True)
                page.write_text(report.as_html(comparison), "utf-8")
            except OSError as error:
                advice = "The results are kept: run it again with another --html."
                problem = f"{page} cannot be written: {error.strerror}."
                raise ConfigError(f"{problem} {advice}") from error
            print(f"\nPlots: {page}\nResults: {out}")
            if batch.recalled:
                print(f"{batch.recalled} runs are from an earlier start, and were not run again.")
        return stopped or 0
