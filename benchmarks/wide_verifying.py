"""Verification, attempts, reviews and mined tasks, on a usual input and on ten times that."""

import json
import subprocess
import tempfile
from pathlib import Path

from dsh_plugins.sdk import Dsh
from dsh_plugins.testing import Harness, call, say
from growth import compare, seconds

VERIFY = ("--verify", "test -e done")


def timed(dsh, *arguments):
    def run():
        done = dsh.run(*arguments)
        assert done.returncode == 0, done.stderr

    return seconds(run, runs=1)


def in_new_home(measure):
    def reply(request):
        if b"structured_output" in request.body:
            return call("structured_output", findings=[])
        return say("Done.") if request.tool_results() else call("bash", command="touch done")

    def run(size):
        with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
            dsh.script(*[reply] * 500)
            return measure(dsh, size)

    return run


def fill(dsh, files, folder="src", text="value = 1\n"):
    for number in range(files):
        dsh.file(f"{folder}/{number // 100}/{number}.py", text)


def commit(dsh):
    script = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm Change"
    subprocess.run(script, shell=True, check=True, cwd=dsh.workspace, env=dsh.env)


def protect(dsh, files):
    fill(dsh, files, "tests")
    return timed(dsh, "headless", "Go", *VERIFY, "--protect=tests")


def best_of_files(dsh, files):
    fill(dsh, files)
    commit(dsh)
    return timed(dsh, "headless", "Go", *VERIFY, "--best-of=2")


def best_of_uncommitted(dsh, files):
    dsh.file("first", "")
    commit(dsh)
    fill(dsh, files)
    return timed(dsh, "headless", "Go", *VERIFY, "--best-of=2")


def best_of_reformatting(dsh, files):
    change(dsh, files)
    return timed(dsh, "headless", "Go", "--verify", "sed -i '$aend' src/*/*", "--best-of=1")


def best_of_attempts(dsh, attempts):
    return timed(dsh, "headless", "Go", *VERIFY, f"--best-of={attempts}")


def best_of_in_sdk(dsh, files):
    fill(dsh, files)
    with Dsh(dsh.workspace, env=dsh.env) as sdk:
        return seconds(lambda: sdk.run("Go", verify=VERIFY[1], best_of=2, protect=["src"]), runs=1)


def best_of_in_batch(dsh, files):
    fill(dsh, files)
    task = {"id": "a", "task": "Go", "verify": VERIFY[1], "best_of": 2, "setup": "true"}
    return timed(dsh, "batch", dsh.file("../tasks.jsonl", json.dumps(task)))


def change(dsh, files):
    fill(dsh, files, text="old\n" * 50)
    commit(dsh)
    fill(dsh, files, text="new\n" * 50)


def review(dsh, files):
    change(dsh, files)
    return timed(dsh, "review")


def review_command(dsh, files):
    change(dsh, files)
    with Dsh(dsh.workspace, env=dsh.env) as sdk, sdk.session() as session:
        return seconds(lambda: session.command("/review"), runs=1)


def review_in_repository(dsh, files):
    fill(dsh, files, "other")
    return review(dsh, 1)


def mine(dsh, commits):
    for number in range(commits + 1):
        dsh.file(f"code/{number}", "")
        dsh.file(f"tests/test_{number}.sh", f"test -e code/{number}")
        commit(dsh)
    return timed(dsh, "tasks", "--test", "sh {files}", "--out", "../tasks.jsonl", "--jobs=2")


def main():
    for what, unit, usual, measure in [
        ("`--protect`", "files", 200, protect),
        ("`--best-of 2`", "files", 1000, best_of_files),
        ("`--best-of 2`, with uncommitted work", "files", 200, best_of_uncommitted),
        ("`--best-of 1`, rewriting uncommitted work", "files", 30, best_of_reformatting),
        ("`--best-of`", "attempts", 2, best_of_attempts),
        ("SDK: `best_of` and `protect`", "files", 200, best_of_in_sdk),
        ("`batch`: `best_of` and `setup`", "files", 300, best_of_in_batch),
        ("`review`", "changed files", 30, review),
        ("`/review`", "changed files", 30, review_command),
        ("`review` of one file", "files", 1000, review_in_repository),
        ("`tasks`", "commits", 1, mine),
    ]:
        compare(what, unit, usual, in_new_home(measure))


if __name__ == "__main__":
    main()
