"""`dsh batch TASKS.jsonl`: each task once, with a line of results for each."""

from argparse import Namespace
from collections import Counter

from dsh_plugins.batch.flags import add_batch_flags, results_path
from dsh_plugins.batch.results import dollars, total_cost
from dsh_plugins.batch.runner import Batch, PlannedRun
from dsh_plugins.batch.tasks import read_tasks
from dsh_plugins.batch.variants import Variant
from dsh_plugins.kit import Context

inject = ("loader", "meter", "sandbox_policy", "scratch")
provides = ("app",)
_SUFFIX = ".results.jsonl"


def apply(ctx: Context) -> None:
    ctx.on("cli/options", lambda parser: add_batch_flags(parser, _SUFFIX))
    ctx.provide("app", BatchApp(ctx))


class BatchApp:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def main(self, args: Namespace) -> int:
        tasks = read_tasks(args.tasks, self._ctx.launch.cwd)
        out = results_path(args, _SUFFIX)
        batch = Batch(self._ctx, args, out, [PlannedRun(task, Variant()) for task in tasks])
        stopped = await batch.run()
        scores = list(batch.scores.values())
        outcomes = Counter(score.outcome for score in scores)
        if scores:
            counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
            print(f"{counts}. Cost: {dollars(total_cost(scores))}. Results: {out}")
        if batch.recalled:
            print(f"{batch.recalled} of them are from an earlier start, and were not run again.")
        return stopped or int(outcomes["completed"] < len(tasks))
