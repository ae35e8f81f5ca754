"""The sandbox, rules and trust on wide inputs: `python benchmarks/wide_sandbox.py`."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import trio

from dsh_plugins.governance.project_files import examine
from dsh_plugins.kit import shell
from dsh_plugins.testing import Harness, execute
from growth import FACTOR, compare, report, seconds

Scene = Callable[[Harness, int], None]
LATER_COMMANDS = 7


def repository(dsh: Harness, folder: str, config: str = "") -> None:
    for name in ("HEAD", "objects/pack/keep", "hooks/pre-commit"):
        dsh.file(f"{folder}/{name}", "")
    dsh.file(f"{folder}/config", f"[core]\n\tbare = false\n{config}")


def folders(dsh: Harness, count: int) -> None:
    for n in range(count):
        dsh.file(f"src/{n % 50}/{n}/a.py", "")


def nested(dsh: Harness, count: int) -> None:
    for n in range(count):
        repository(dsh, f"clones/{n}/.git")


def submodules(dsh: Harness, count: int) -> None:
    for n in range(count):
        repository(dsh, f".git/modules/{n}", f"\tworktree = ../../../{n}\n")
        dsh.file(f"{n}/.git", f"gitdir: ../.git/modules/{n}\n")


def worktrees(dsh: Harness, count: int) -> None:
    for n in range(count):
        dsh.file(f".git/worktrees/{n}/commondir", "../..\n")


def protected_files(dsh: Harness, count: int) -> None:
    for n in range(count):
        dsh.file(f".git/hooks/library/{n % 50}/{n}.py", "#" * 10_000)


def secrets(dsh: Harness, count: int) -> None:
    paths = [str(dsh.file(dsh.user_home / f"private/{n}", "")) for n in range(count)]
    dsh.settings(json.dumps({"sandbox-policy": {"secrets": paths}}))


def rules(dsh: Harness, count: int) -> None:
    verdicts = ("allow", "ask", "deny")
    known = {f"bash(tool{n} * --flag *)": verdicts[n % 3] for n in range(count)}
    dsh.file(dsh.home / "permissions.json", json.dumps({str(dsh.workspace): known}))


def long_command(size: int) -> str:
    return "; ".join(f"A={n} true 'some words' $A" for n in range(size))


async def times(backend: str, scene: Scene, size: int, command: str = "true") -> list[float]:
    """Of the first command, and of a later one."""
    with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
        repository(dsh, ".git")
        scene(dsh, size)
        dsh.patch(f"- {{id: sandbox, merge: {{backend: {backend}}}}}")
        taken = []
        async with dsh.agent() as agent:
            for _ in range(1 + LATER_COMMANDS):
                began = time.perf_counter()
                result = await execute(agent, "bash", command=command)
                taken.append(time.perf_counter() - began)
                assert not result.error, result.text
    return [taken[0], statistics.median(taken[1:])]


def commands(backend: str, scene: Scene, unit: str, usual: int) -> None:
    small, large = (trio.run(times, backend, scene, size) for size in (usual, usual * FACTOR))
    for which, *pair in zip(("first", "later"), small, large, strict=True):
        report(f"{which} command, {backend}", unit, usual, *pair)


async def beside_a_job(size: int) -> list[float]:
    """Time a command beside a job, and one that follows a new secret file."""
    with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
        folders(dsh, size)
        async with dsh.agent() as agent:
            for command in ("sleep 600 >/dev/null 2>&1 &", "true"):
                await execute(agent, "bash", command=command)
            began = time.perf_counter()
            await execute(agent, "bash", command="true")
            taken, began = time.perf_counter() - began, time.perf_counter()
            dsh.file("src/1/.env", "API_KEY=made-up-value")
            await execute(agent, "bash", command="true")
            return [taken, time.perf_counter() - began]


def jobs(usual: int) -> None:
    small, large = (trio.run(beside_a_job, size) for size in (usual, usual * FACTOR))
    names = "a command beside a job", "masking a new secret file for a job"
    for name, *pair in zip(names, small, large, strict=True):
        report(name, "folders", usual, *pair)


def judging(size: int) -> float:
    return trio.run(times, "auto", rules, 100, long_command(size))[0]


def trusting(count: int) -> float:
    with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
        names = [f".claude/hooks/{n}.sh" for n in range(count)]
        for name in names:
            dsh.file(name, "true\n" * 100)
        hooks = [{"type": "command", "command": f"sh {name}"} for name in names]
        dsh.file(".claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": hooks}]}}))
        return seconds(partial(examine, str(dsh.workspace), ".claude/settings.json"))


def matching(size: int) -> float:
    return seconds(partial(shell.wildcard_match, "*a" * 20 + "*b", "a" * size))


if __name__ == "__main__":
    commands("auto", folders, "folders", 1000)
    jobs(1000)
    commands("auto", nested, "nested repositories", 10)
    commands("auto", worktrees, "worktrees", 10)
    commands("auto", rules, "rules", 200)
    for name in ("bubblewrap", "landlock"):
        commands(name, submodules, "submodules", 10)
        commands(name, secrets, "secret paths", 20)
    commands("landlock", protected_files, "protected files of 10 kB", 500)
    compare("a long command under 100 rules", "parts", 300, judging)
    compare("a pattern with many stars", "characters", 100_000, matching)
    compare("checking trust", "hook scripts", 50, trusting)
