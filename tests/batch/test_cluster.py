import contextlib
import json
import subprocess
import sys

import pytest

from support import git, wait_until

pytestmark = pytest.mark.slow
PLUGIN = """
inject = ["system_prompt"]

def apply(ctx):
    ctx.system_prompt.section("sent", "This plugin came along.")
"""


@pytest.fixture
def cluster(dsh):
    """A scheduler's address and two workers, each with a home of its own. Only they have a key."""
    file = dsh.user_home / "scheduler.json"
    with contextlib.ExitStack() as stack:

        def start(name, *arguments):
            (home := dsh.user_home / name).mkdir()
            env = dsh.env | {"HOME": str(home), "DSH_HOME": f"{home}/.dsh", "TMPDIR": str(home)}
            flags = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
            command = [sys.executable, "-m", "dask", *arguments, *flags, f"--scheduler-file={file}"]
            process = stack.enter_context(subprocess.Popen(command, env=env, cwd=home))
            stack.callback(process.kill)
            return process

        start("scheduler", "scheduler", "--port=0")
        workers = [start(f"w{n}", "worker", "--no-nanny", "--nthreads=1") for n in range(2)]
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), 90)
        del dsh.env["DEEPSEEK_API_KEY"]
        yield json.loads(file.read_text())["address"], workers


def test_a_cluster_outlives_a_worker_and_heeds_the_budget(dsh, tasks, results, cluster):
    address, workers = cluster
    git(dsh.workspace, "init")
    git(dsh.workspace, "add", dsh.file("a.txt", "old\n"))
    git(dsh.workspace, "commit", "-m", "new")
    dsh.file("../sent.py", PLUGIN)
    dsh.patch("- insert: [{id: sent, name: ./sent.py}]")
    flags = "--scheduler", address, "--total-tokens", "500", "--out", "../cut.jsonl"
    done = dsh.run("batch", tasks("sleep 100", "sleep 100"), *flags, "--jobs", "2")
    assert done.returncode == 4 and results("cut.jsonl") == []
    wait_until(lambda: not list(dsh.user_home.glob("w?/dsh-batch-*/*")))  # the agents have stopped
    assert len(dsh.requests) == 1 and dsh.requests.pop().json["max_tokens"] == 500

    go = dsh.file(dsh.user_home / "signals/.keep", "").with_name("go")
    file = tasks(*[f"until test -e {go}; do sleep 0.05; done; git log --format=%s >> a.txt"] * 6)
    with dsh.start(
        "batch",
        file,
        "--scheduler",
        address,
        "--jobs=4",
        "--total-cost=9",
        f"--writable={go.parent}",
    ) as process:
        wait_until(lambda: len(dsh.requests) == 2 or process.poll() is not None, 90)
        workers[0].kill()  # in the middle of a task
        workers[0].wait()
        go.touch()
        stdout, stderr = process.communicate()
    assert process.returncode == 0 and stdout.startswith("6 completed"), stderr
    assert [line["id"] for line in results()] == [f"t{number}" for number in range(6)]
    for line in results():
        assert " old\n+new\n" in (dsh.user_home / line["diff"]).read_text()
        log = (dsh.user_home / line["log"]).read_text()
        assert "This plugin came along." in log and "Commands have no network." in log
    assert len(dsh.requests) == 13 and not dsh.logs
