"""The flags that `dsh batch` and `dsh compare` share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.flags import amount, count

DEFAULT_JOBS = 4
_TOTALS = ("total_cost", "total_tokens", "total_time")
OWN = ("tasks", "out", "jobs", "scheduler", "cluster_network", "allow_changes", *_TOTALS)
"""These flags apply to the whole batch. Every other flag is a choice for each task's agent."""


def add_batch_flags(parser: ArgumentParser, out_suffix: str) -> None:
    help = "a JSON object on each line: id, task, and optionally workspace, git, ref, verify"
    parser.add_argument("tasks", metavar="TASKS.jsonl", type=Path, help=help)
    group = parser.add_argument_group("the whole batch (other options apply to each task)")
    add = group.add_argument
    help = f"the results file; runs in it are skipped (default: TASKS{out_suffix})"
    add("--out", metavar="FILE", type=Path, help=help)
    help = "go on although the workspace or the plugins have changed since the earlier results"
    add("--allow-changes", action="store_true", help=help)
    help = f"how many run at once (default: {DEFAULT_JOBS}, or as many as the cluster has threads)"
    add("-j", "--jobs", metavar="N", type=count, help=help)
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    help = "on a cluster, let commands use the network, and so reach its scheduler"
    add("--cluster-network", action="store_true", help=help)
    add("--total-cost", metavar="USD", type=amount, help="stop once all have cost this much")
    add("--total-tokens", metavar="N", type=count, help="stop once all have used this many")
    add("--total-time", metavar="SECONDS", type=amount, help="stop after this long")


def results_path(args: Namespace, suffix: str) -> Path:
    if not (args.out or args.tasks.is_file()):
        raise ConfigError(f"{args.tasks} is not a regular file, so name the results with --out.")
    path: Path = args.out or args.tasks.with_suffix(suffix)
    return path
