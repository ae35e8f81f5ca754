import signal
from pathlib import Path

import pytest

from dsh_plugins.testing import fail
from support import git, wait_until


def test_each_task_works_in_its_own_copy_and_its_changes_come_back(dsh, tasks, results, backend):
    dsh.file("a.txt", "old\n")
    dsh.file("earlier.compare.jsonl.d/changes.diff", "+one")
    own_temp = "ls $TMPDIR | grep -c mark; touch $TMPDIR/mark"
    file = tasks(
        f"echo one >> a.txt; printf '\\0\\1' > b.bin; {own_temp}",
        f"echo two >> a.txt; {own_temp}; cat {dsh.user_home}/*.d/*/*.diff */*.diff",
        "true",
        verify="test $(wc -l < a.txt) = 2",
        verifyAttempts=1,
    )
    done = dsh.run("batch", file, "--jobs", "1")
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.startswith("2 completed, 1 unverified. Cost: $")
    one, two, idle = results()
    assert [line["verified"] for line in results()] == [True, True, False]
    assert (one["tokens"], one["steps"], one["changedFiles"]) == (2020, 2, ["a.txt", "b.bin"])
    assert two["text"].startswith("0\n") and "+one" not in two["text"]
    assert idle["diff"] is None and "verify/result" in (dsh.user_home / idle["log"]).read_text()
    assert (dsh.user_home / one["diff"]).with_name("files").joinpath(
        "b.bin"
    ).read_bytes() == b"\0\1"
    assert (dsh.workspace / "a.txt").read_text() == "old\n"
    git(dsh.workspace, "apply", dsh.user_home / two["diff"])
    assert (dsh.workspace / "a.txt").read_text() == "old\ntwo\n"
    assert not [*dsh.user_home.glob("tmp/*/*"), *dsh.home.glob("checkpoints/*/*")]


def test_a_repository_is_fetched_at_its_ref_without_later_commits(dsh, tasks, results):
    git(dsh.workspace, "init")
    for version in ("v1", "v2"):
        dsh.file("version", version)
        git(dsh.workspace, "add", ".")
        git(dsh.workspace, "commit", "-m", version)
    first = git(dsh.workspace, "rev-parse", "HEAD~").strip()
    file = Path(tasks("git log --all --format=%s", git="workspace", ref=first))
    file.write_text(file.read_text() + '{"id": "x", "task": "a", "git": "workspace", "ref": "no"}')
    assert dsh.run("batch", str(file)).returncode == 1
    fetched, missing = results()
    assert fetched["text"].strip() == "v1"
    assert (missing["outcome"], missing["error"]["code"]) == ("error", "GIT")


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_after_an_interruption_only_what_is_left_runs(dsh, tasks, results, stop):
    file = tasks("true", "test -e go || sleep 100", "true")
    with dsh.start("batch", file, "--jobs", "1") as process:
        wait_until(lambda: len(dsh.requests) == 3)
        assert "another batch is writing" in dsh.run("batch", file).stderr
        process.send_signal(stop)
        told = process.communicate()[1]
    assert stop == signal.SIGKILL or "2 of 3 runs are left" in told
    with (dsh.user_home / "tasks.results.jsonl").open("a") as out:
        out.write('{"id":"t1","outc')
    dsh.file("go", "")
    assert "its workspace has changed" in dsh.run("batch", file).stderr
    assert dsh.run("batch", file, "--allow-changes").returncode == 0
    assert [line["id"] for line in results()] == ["t0", "t1", "t2"]
    assert len(dsh.requests) == 7
    assert not list(dsh.user_home.glob("tmp/*/*"))


def test_the_budget_stops_the_whole_and_a_task_that_it_cut_is_left(dsh, tasks, results):
    done = dsh.run("batch", tasks("true", "true", "true"), "-j1", "--total-tokens", "3000")
    assert done.returncode == 4 and "--total-tokens is reached. 2 of 3" in done.stderr
    assert (len(results()), len(dsh.requests)) == (1, 3)


def test_a_task_has_limits_of_its_own_and_a_stale_result_is_refused(dsh, tasks, results):
    assert dsh.run("batch", tasks("true", "true", max_steps=1)).returncode == 1
    assert [line["outcome"] for line in results()] == ["limit", "limit"]
    done = dsh.run("batch", tasks("true", "changed"))
    assert done.returncode == 2 and "'t1' from another task" in done.stderr


def test_a_result_from_another_workspace_or_default_model_is_refused(dsh, tasks):
    dsh.file("inner/a", "")
    assert dsh.run("batch", tasks("true", workspace="workspace")).returncode == 0
    assert (
        "from another task" in dsh.run("batch", tasks("true", workspace="workspace/inner")).stderr
    )
    dsh.settings("agent-default-model: {model: deepseek-v4-pro}")
    assert "from another task" in dsh.run("batch", tasks("true", workspace="workspace")).stderr


def test_a_provider_that_is_down_uses_up_no_task(dsh, results, request):
    dsh.patch("- {id: llm-retry, merge: {maxRetries: 0}}")
    dsh.script(fail(503))
    file = request.getfixturevalue("tasks")("true", "true")
    done = dsh.run("batch", file, "--jobs", "1")
    assert done.returncode == 1 and "SERVER" in done.stderr and "1 of 2 runs" in done.stderr
    assert "1 of them are from an earlier start" in dsh.run("batch", file).stdout
    assert [line["outcome"] for line in results()] == ["completed"] * 2


def test_a_missing_key_uses_up_no_task(dsh, tasks, results):
    del dsh.env["DEEPSEEK_API_KEY"]
    done = dsh.run("batch", tasks("true", "true"))
    assert done.returncode and done.stderr.count("MISSING_CREDENTIAL") == 1
    assert results() == []


def test_bad_input_is_named_before_anything_runs(dsh, tasks):
    file = Path(tasks("true"))
    good = file.read_text()
    done = dsh.run("batch", str(file), "--out", str(file))
    assert "tasks.jsonl:1 is not a result" in done.stderr and file.read_text() == good
    assert "contains your home folder" in dsh.run("batch", str(file), cwd=dsh.user_home).stderr
    file.write_text(f"{good}\n{{oops\n")
    done = dsh.run("batch", str(file))
    assert done.returncode == 2 and "tasks.jsonl:3: " in done.stderr
    assert not dsh.requests


@pytest.mark.slow
def test_a_wide_batch_runs_long_commands_all_at_once(dsh, tasks, results):
    meeting = dsh.file("../meeting/.keep", "").parent.resolve()
    wait = f"until test $(ls {meeting} | wc -l) = 17; do sleep 0.5; done"
    file = tasks(*(f"touch {meeting}/{n}; {wait}; echo met" for n in range(17)), verify="true")
    assert dsh.run("batch", file, "--jobs", "17", "--writable", str(meeting)).returncode == 0
    assert {line["text"].strip() for line in results()} == {"met"}


def test_secrets_in_a_workspace_are_not_copied(dsh, tasks, results):
    dsh.file("../.config/gh/hosts.yml", "token")
    dsh.file("../.config/editor.toml", "")
    assert dsh.run("batch", tasks("ls", workspace=".config")).returncode == 0
    assert results()[0]["text"].strip() == "editor.toml"
