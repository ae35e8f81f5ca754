#!/usr/bin/env python3
"""Race agent harnesses on the same scripted work, as whole processes, in turn, in one run.

    race.py ours=.venv/bin/dsh original=PEERS/bin/dsh pi=PEERS/pi codex=PEERS/codex
    race.py ours=.venv/bin/dsh --only start,bash-200 --runs 5 --json results.json

The model answers at once, so every figure is the harness's own cost. Each harness runs with its
defaults in a scratch home; Pi has no sandbox, the others run theirs. A run counts only if the
harness exits 0, prints the final answer, and sent every scripted request with the tool's output.
Run it in a network namespace that has loopback only (README.md), so that no peer can call home.
"""

from __future__ import annotations

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from dsh_plugins.testing.model_server import Reply, Request, ScriptedModel, say
from harnesses import HARNESSES, Harness, environment, parse_programs, put

ANSWER = "RACE_FINISHED"
TASK = "Do the scripted work."
TIME_LIMIT = 300


def _bash(steps: int) -> Callable[[Harness], list[Reply] | None]:
    return lambda h: [h.shell(f"cat f{n % 200}.txt # {n}") for n in range(steps)]


def _read(h: Harness) -> list[Reply] | None:
    return [h.read(f"f{n}.txt") for n in range(200)] if h.read else None


def _stream(h: Harness) -> list[Reply] | None:
    reply = h.shell("cat f0.txt")
    reply.text, reply.pieces = "word " * 50_000, 50_000
    return [reply]


def _flood(h: Harness) -> list[Reply] | None:
    return [h.shell("yes a line of build output | head -c 200000000; cat f0.txt")]


def _repair(h: Harness) -> list[Reply] | None:
    return [h.shell(f"echo {n} >> f{n}.txt; cat f{n}.txt") for n in range(5)]


def commit_and_pack(workspace: Path, env: dict[str, str] | None = None) -> None:
    # A commit of many files would start a `git gc` of its own, which collides with the one here.
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "gc.auto=0"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"], ["gc", "-q"]):
        subprocess.run([*git, *command], cwd=workspace, env=env, check=True)


def fresh_checkout(home: Path) -> None:
    """As in CI: a large repository with its dependencies, and a home that has never seen it."""
    workspace = home / "workspace"
    for kept in home.iterdir():
        if kept != workspace and kept.is_dir():
            shutil.rmtree(kept)
    if (workspace / ".git").exists():
        return
    put(workspace / ".gitignore", "node_modules/\n")
    for top in ("src", "node_modules"):
        for n in range(50_000):
            put(workspace / top / f"{n // 500}/{n // 10}/{n}.js", f"// file {n}\n" * 300)
    commit_and_pack(workspace)


WORKLOADS: dict[str, Callable[[Harness], list[Reply] | None]] = {
    "start": lambda h: [],  # one request, one answer
    "bash-20": _bash(20),  # a short CI job; each step prints 1 KB
    "bash-200": _bash(200),
    "bash-1000": _bash(1000),  # shows how a step's cost grows with the history
    "read-200": _read,
    "stream-50k": _stream,  # 50,000 stream events in one reply
    "flood-200mb": _flood,  # one command that prints 200 MB
    "big-repo": _repair,  # five commands that write, among 50,000 tracked and 50,000 ignored files
}


def run_once(name: str, program: str, workload: str, home: Path) -> dict[str, float] | str | None:
    """The run's figures, or why it does not count, or None where the harness lacks the tool."""
    harness = HARNESSES[name]
    steps = WORKLOADS[workload](harness)
    if steps is None:
        return None
    if workload == "big-repo":
        fresh_checkout(home)
    workspace = home / "workspace"
    for n in range(200):
        put(workspace / f"f{n}.txt", "some text in a line of a source file\n" * 27 + "MARK\n")
    replies = iter([*steps, say(ANSWER)])
    last_body = b""

    def script(request: Request) -> Reply:
        nonlocal last_body
        last_body = request.body
        return next(replies, say("unexpected request"))

    with ScriptedModel(script, keep_bodies=False) as model:
        variables = environment(home, model.url)
        usage = home / "usage"
        timed = ["/usr/bin/time", "-o", str(usage), "-f", "%U %S %M", "timeout", str(TIME_LIMIT)]
        command = [*timed, program, *harness.arguments(home, model.url, False), TASK]
        started = time.perf_counter()
        done = subprocess.run(
            command, cwd=workspace, env=variables, stdin=subprocess.DEVNULL, capture_output=True
        )
        wall = time.perf_counter() - started
    requests = model.requests
    if done.returncode or ANSWER.encode() not in done.stdout or len(requests) != len(steps) + 1:
        return f"exit {done.returncode}, {len(requests)} requests: {done.stderr[-200:]!r}"
    if last_body.count(b"MARK") < len(steps):
        return f"only {last_body.count(b'MARK')} of {len(steps)} tool outputs reached the model"
    user, system, peak_kb = usage.read_text().split()[-3:]
    gaps = [after.received - before.replied for before, after in itertools.pairwise(requests)]
    return {
        "wall_s": wall,
        "cpu_s": float(user) + float(system),
        "peak_mb": int(peak_kb) / 1024,
        "first_request_s": requests[0].received - started,
        "first_request_kb": requests[0].size / 1000,
        "step_ms": statistics.median(gaps) * 1000 if gaps else 0.0,
        "late_step_ms": statistics.median(gaps[-20:]) * 1000 if gaps else 0.0,
    }


def race(programs: dict[str, str], workload: str, runs: int) -> dict[str, dict[str, float] | str]:
    """Median figures per harness. One uncounted start comes first, to warm caches."""
    samples: dict[str, list[dict[str, float] | str | None]] = {name: [] for name in programs}
    with tempfile.TemporaryDirectory(prefix="race-", dir="/var/tmp") as scratch:
        for name, program in programs.items():
            run_once(name, program, "start", Path(scratch, name))
        for _ in range(runs):
            for name, program in programs.items():
                samples[name].append(run_once(name, program, workload, Path(scratch, name)))
    results: dict[str, dict[str, float] | str] = {}
    for name, taken in samples.items():
        counted = [sample for sample in taken if isinstance(sample, dict)]
        if failures := [sample for sample in taken if isinstance(sample, str)]:
            results[name] = failures[0]
        elif counted:
            results[name] = {key: statistics.median(s[key] for s in counted) for key in counted[0]}
    return results


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programs", nargs="+", metavar="NAME=PATH", help=", ".join(HARNESSES))
    parser.add_argument("--only", default=",".join(WORKLOADS), help="%(default)s")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    programs = parse_programs(options.programs)
    table = {}
    for workload in options.only.split(","):
        table[workload] = race(programs, workload, options.runs)
        for name, figures in table[workload].items():
            if isinstance(figures, str):
                shown = f"FAILED: {figures}"
            else:
                shown = "  ".join(f"{key}={value:.4g}" for key, value in figures.items() if value)
            print(f"{workload:<12} {name:<9} {shown}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(table, indent=2))
    return int(any(isinstance(row.get("ours"), str) for row in table.values()))


if __name__ == "__main__":
    sys.exit(main())
