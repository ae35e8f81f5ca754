"""Headless runs, the SDK, ACP and batches, on a usual input and on ten times that."""

import contextlib
import json
import tempfile
from pathlib import Path

from dsh_plugins.batch.compare.significance import p_value
from dsh_plugins.sdk import Dsh
from dsh_plugins.testing import Harness, call, say
from dsh_plugins.testing.model_server import ScriptedModel
from growth import compare, seconds


def once(job):
    return seconds(job, runs=1)


def in_new_home(measure):
    def run(size):
        with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
            return measure(dsh, size)

    return run


def succeed(dsh, *arguments, **options):
    done = dsh.run(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def reading(dsh, steps):
    """Replies that read a file each, and then end."""
    files = [dsh.file(f"{number}.txt", "text\n" * 20) for number in range(steps)]
    return [*(call("read", file_path=file.name) for file in files), say("THE-END")]


@contextlib.contextmanager
def quick_model(dsh, steps):
    """The harness's own model checks each request's history, which would take most of the time."""
    with ScriptedModel(reading(dsh, steps), keep_bodies=False) as model:
        dsh.env["DEEPSEEK_BASE_URL"] = model.url
        yield


def json_lines(dsh, steps):
    with quick_model(dsh, steps):
        return once(lambda: succeed(dsh, "headless", "--json", "Go."))


def piped_task(dsh, kilobytes):
    dsh.script(say("Done."))
    return once(lambda: succeed(dsh, "headless", "-", input="some words" * 100 * kilobytes))


def sdk_sessions(dsh, sessions):
    dsh.script(*[say("Hi")] * sessions)
    with Dsh(dsh.workspace, env=dsh.env) as sdk:
        sdk.sessions()
        return once(lambda: [sdk.session().run("Hello") for _ in range(sessions)])


def sdk_events(dsh, steps):
    with quick_model(dsh, steps), Dsh(dsh.workspace, env=dsh.env) as sdk, sdk.session() as session:
        return once(lambda: session.run("Go."))


def acp_load(dsh, steps):
    json_lines(dsh, steps)
    params = {"sessionId": dsh.logs[0].parent.name, "cwd": str(dsh.workspace)}
    request = json.dumps({"id": 1, "method": "session/load", "params": params})
    with dsh.start("acp") as process:
        print(request, file=process.stdin, flush=True)
        return once(lambda: next(line for line in process.stdout if "result" in json.loads(line)))


def task_file(dsh, tasks):
    lines = [json.dumps({"id": number, "task": "Go."}) for number in range(tasks)]
    return str(dsh.file("../tasks.jsonl", "\n".join(lines)))


def batch(dsh, tasks):
    dsh.script(*[say("Done.")] * tasks)
    return once(lambda: succeed(dsh, "batch", task_file(dsh, tasks)))


def batch_copy(dsh, files):
    for number in range(files):
        dsh.file(f"src/{number // 100}/{number}.py", "pass\n")
    return batch(dsh, 1)


def batch_resume(dsh, tasks):
    batch(dsh, 1)
    out = dsh.user_home / "tasks.results.jsonl"
    line = json.loads(out.read_text())
    out.write_text("".join(json.dumps(line | {"id": str(id)}) + "\n" for id in range(tasks)))
    file = task_file(dsh, tasks)
    return once(lambda: succeed(dsh, "batch", file))


def main():
    for what, unit, usual, measure in [
        ("`headless --json`", "steps", 30, json_lines),
        ("`headless -`", "KB", 50, piped_task),
        ("SDK: open and ask", "sessions", 10, sdk_sessions),
        ("SDK: a turn's events", "steps", 30, sdk_events),
        ("ACP: `session/load`", "steps", 30, acp_load),
        ("`batch`", "tasks", 5, batch),
        ("`batch`: a workspace's copy", "files", 300, batch_copy),
        ("`batch` that has nothing left", "tasks", 2000, batch_resume),
    ]:
        compare(what, unit, usual, in_new_home(measure))
    compare(
        "`compare`: its test", "pairs", 2000, lambda n: once(lambda: p_value([1, -1] * (n // 2)))
    )


if __name__ == "__main__":
    main()
