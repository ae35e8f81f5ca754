"""`dsh session`, `dsh models` and `dsh key`, checkpoints and streams, on usual and large inputs."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_plugins.testing import Harness, Reply, call, say
from growth import FACTOR, report, seconds
from race import commit_and_pack
from sessions import OUTPUT, command, write_turn

Times = dict[str, float]


def timed(dsh: Harness, *lines: str) -> Times:
    """Each runs once, since some change what the next would find."""
    return {line: seconds(lambda line=line: command(dsh, *line.split()), 1) for line in lines}


def long_session(dsh: Harness, steps: int) -> Times:
    async def record() -> None:
        async with dsh.boot(profile="headless") as ctx:
            agent = await ctx.agents.start(AgentOptions())
            await agent.run("Work.")

    dsh.file("notes", OUTPUT)
    reads = (call("read", file_path="notes", limit=100 + step) for step in range(steps))
    dsh.model.answer = lambda request: next(reads, say("done"))
    trio.run(record)
    actions = ["list", "search handler", "show", f"show --request 1.{steps}", "cost", "check"]
    actions += [f"export --format {name}" for name in ("markdown", "html", "jsonl")]
    actions += ["replay", "rename Long", "fork", "rewind", "delete --yes"]
    return timed(dsh, *(f"session {action}" for action in actions), "headless --continue Hi")


def many_sessions(dsh: Harness, count: int) -> Times:
    async def write() -> None:
        async with dsh.boot() as ctx:
            for number in range(count):
                session = ctx.sessions.create(str(dsh.workspace), id=f"task-{number}-here")
                write_turn(session, f"Fix ticket{number}", 3)
                session.close()

    trio.run(write)
    first = timed(dsh, "session search ticket0")
    actions = ["list", "search handler", "search handler --in task-0-here", "show k-0-here"]
    actions += ["cost task-0-here", "delete task-0-here"]
    later = timed(dsh, *(f"session {action}" for action in actions))
    return {f"{line}, with no index": took for line, took in first.items()} | later


def many_files(dsh: Harness, count: int) -> Times:
    dsh.file(".gitignore", "".join(f"*.kind{n}\n/build{n}/**/out\n" for n in range(100)))
    for number in range(count):
        dsh.file(f"{number // 25}/{number}.py", OUTPUT)
    for _ in range(2):
        dsh.script(call("bash", command="date +%N | tee -a */*0.py"), say("done"))
    lines = "headless First-checkpoint", "headless Later-checkpoint"
    return timed(dsh, *lines, "session show --diff", "session rewind")


def many_tracked_files(dsh: Harness, count: int) -> Times:
    dsh.file(".gitignore", "*.o\n")
    for number in range(count):
        dsh.file(f"{number // 25}/{number}.py", f"# {number}\n{OUTPUT}")
        dsh.file(f"{number // 25}/{number // 10}.o", OUTPUT)
    commit_and_pack(dsh.workspace, dsh.env)
    time.sleep(2)  # a checkpoint reads the files that are newer than this
    dsh.script(call("bash", command="date +%N | tee -a */*0.py; rm */*0.o"), say("done"))
    return timed(dsh, "headless Checkpoint-with-git", "session rewind", "session rewind --undo")


def many_models(dsh: Harness, count: int) -> Times:
    models = ", ".join(f"m{number}" for number in range(count))
    own = f"{{baseURL: '{dsh.model.url}', models: [{models}]}}"
    dsh.settings(f"llm-pi-ai: {{providers: {{own: {own}}}}}")
    dsh.file(".env", "".join(f"NAME_{number}=value\n" for number in range(count)))
    return timed(dsh, "models", "key")


def long_stream(dsh: Harness, events: int) -> Times:
    dsh.script(Reply(text="word " * events, pieces=events))
    return timed(dsh, "headless Stream")


def compare_all(scene: Callable[[Harness, int], Times], unit: str, usual: int) -> None:
    def measure(size: int) -> Times:
        with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
            return scene(dsh, size)

    small, large = measure(usual), measure(usual * FACTOR)
    for (line, took), took_large in zip(small.items(), large.values(), strict=True):
        report(f"`dsh {line}`", unit, usual, took, took_large)


if __name__ == "__main__":
    compare_all(long_session, "steps", 150)
    compare_all(many_sessions, "sessions", 300)
    compare_all(many_files, "files", 1500)
    compare_all(many_tracked_files, "tracked files", 1500)
    compare_all(many_models, "models", 100)
    compare_all(long_stream, "events", 5000)
