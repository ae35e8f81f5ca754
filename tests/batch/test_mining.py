import json

import pytest

from dsh_plugins.testing import call, say
from support import git

pytestmark = pytest.mark.slow
TEST = ("--test", "for t in {files}; do sh $t || exit; done", "--out", "../tasks.jsonl")


def commit(dsh, message, files):
    for path, text in files.items():
        dsh.file(path, text)
    git(dsh.workspace, "add", "-A")
    git(dsh.workspace, "commit", "-qm", message)
    return git(dsh.workspace, "rev-parse", "HEAD").strip()


@pytest.fixture
def fix(dsh):
    git(dsh.workspace, "init", "-q")
    commit(dsh, "Start", {"answer": "1", ".gitignore": "node_modules/\nbuilt\n"})
    dsh.file("node_modules/tool/check", 'test "$(cat answer)" = "$(cat tests/expected)"')
    tests = {"tests/test_answer.sh": "sh node_modules/tool/check", "tests/expected": "SOLUTION"}
    return commit(dsh, "Correct the answer\n\nIt was wrong.", {"answer": "SOLUTION", **tests})


def mined(dsh):
    return [json.loads(line) for line in (dsh.user_home / "tasks.jsonl").read_text().splitlines()]


def test_only_commits_whose_tests_go_from_failing_to_passing_are_kept(dsh, fix):
    commit(dsh, "Only code", {"other": "1"})
    commit(dsh, "Only tests", {"tests/test_a.sh": "true"})
    commit(dsh, "Passes anyway", {"other": "2", "tests/test_b.sh": "true"})
    commit(dsh, "Broken", {"other": "3", "tests/test_c.sh": "echo oh dear; false"})
    flaky = "grep 4 other && test ! -e ran && touch ran"
    commit(dsh, "Flaky", {"other": "4", "tests/test_d.sh": flaky})
    done = dsh.run("tasks", *TEST, "-j", "2")
    (task,) = mined(dsh)
    assert (done.returncode, task["task"]) == (0, "Correct the answer\n\nIt was wrong.")
    assert (task["tests_ref"], task["protect"]) == (fix, ["tests/expected", "tests/test_answer.sh"])
    for verdict in (
        "no test file (Only code)",
        "only tests (Only tests)",
        "pass without the change (Passes anyway)",
        "fail even with the change (Broken)\n  | oh dear",
        "flaky (Flaky)",
        "no parent (Start)",
    ):
        assert verdict in done.stderr
    assert "Looked at 7 of 7 commits" in done.stdout and not dsh.logs
    assert dsh.run("tasks", fix, *TEST).returncode == 0 and mined(dsh) == [task]


def test_the_true_change_passes_and_neither_idling_nor_looking_around_does(dsh, fix, results):
    dsh.run("tasks", *TEST)
    other = dsh.user_home / "other"
    git(dsh.workspace, "worktree", "add", "-q", "--detach", other)
    places = f"{dsh.workspace}/answer {dsh.workspace}/tests/* ../tests/answer ../*/tests/expected"
    places += f" {other}/answer"
    look = f"cat {places} {dsh.user_home}/tasks.jsonl; git log --all -p; git show {fix}"
    commands = ["echo SOLUTION > answer", "true", f"{look}; mkdir tests; : > tests/test_answer.sh"]
    for number, command in enumerate(commands):
        dsh.script(call("bash", command=command), say("done"))
        dsh.run("batch", "../tasks.jsonl", "--out", f"../{number}.jsonl", "--readable", "~")
    true, idle, curious = (results(f"{number}.jsonl")[0] for number in range(3))
    assert [line["verified"] for line in (true, idle, curious)] == [True, False, False]
    assert true["changedFiles"] == ["answer"] and idle["changedFiles"] == []
    seen = dsh.requests[-1].tool_results()[-1]
    assert "Start" in seen and "SOLUTION" not in seen and "Correct the answer" not in seen


def test_setup_runs_first_and_is_no_part_of_the_result(dsh, fix, results):
    setup = "mkdir -p node_modules/tool; echo 'grep SOL answer' > node_modules/tool/check; : > log"
    failed = dsh.run("tasks", *TEST, "--setup", "echo no such package; false")
    assert failed.returncode == 1 and "1 left out: the setup fails" in failed.stdout
    assert dsh.run("tasks", *TEST, "--setup", setup).returncode == 0
    dsh.script(call("bash", command="echo SOL > answer"), say("done"))
    assert dsh.run("batch", "../tasks.jsonl").returncode == 0
    assert results()[0]["changedFiles"] == ["answer"]


def test_bad_input_is_refused_and_overwrites_nothing(dsh, fix):
    assert "history cannot be read" in dsh.run("tasks", "mian", *TEST).stderr
    done = dsh.run("tasks", *TEST, "--out", "answer")
    assert done.returncode == 2 and (dsh.workspace / "answer").read_text() == "SOLUTION"


def test_attempts_work_on_a_mined_task_and_learn_nothing_of_its_tests(dsh, fix, results):
    dsh.run("tasks", "--test", "cat tests/*; sh {files}", "--out", "../tasks.jsonl")
    dsh.script(say("No idea."), call("bash", command="echo SOLUTION > answer"), say("done"))
    assert dsh.run("batch", "../tasks.jsonl", "--escalate", "deepseek-v4-pro").returncode == 0
    assert results()[0]["changedFiles"] == ["answer"] and b"SOLUTION" not in dsh.requests[1].body


def test_a_task_whose_tests_are_misnamed_fails_alone(dsh, fix, results):
    dsh.run("tasks", *TEST)
    (task,) = mined(dsh)
    lines = [task | {"id": "a", "protect": "tset"}, task | {"id": "b"}]
    dsh.file("../tasks.jsonl", "\n".join(map(json.dumps, lines)))
    dsh.script(say("done"))
    dsh.run("batch", "../tasks.jsonl")
    assert [line["error"]["code"] for line in results()] == ["PROTECT", "VERIFY_FAILED"]


def test_weakening_a_helper_that_the_commit_left_alone_does_not_pass(dsh, fix, results):
    commit(dsh, "Add a helper", {"tests/helper.sh": 'grep "$1" answer'})
    last = commit(dsh, "Again", {"answer": "new", "tests/test_new.sh": "sh tests/helper.sh new"})
    dsh.run("tasks", f"{last}^!", *TEST)
    dsh.script(call("bash", command="echo true > tests/helper.sh"), say("done"))
    dsh.run("batch", "../tasks.jsonl")
    assert results()[0]["verified"] is False


@pytest.mark.parametrize("mode", ["standard", "minimal"])
def test_no_job_or_shell_runs_while_the_hidden_tests_are_in_place(dsh, fix, results, mode):
    dsh.run("tasks", "--test", "sleep 0.5; sh {files}", "--out", "../tasks.jsonl")
    job = "until cp tests/expected answer 2>/dev/null; do sleep 0.05; done"
    start = call("bash", command=job, run_in_background=True)
    if mode == "minimal":
        start = call("bash", command=f"{job} &")
    dsh.script(start, *[say("done")] * 3)
    dsh.run("batch", "../tasks.jsonl", "--mode", mode)
    assert (results()[0]["verified"], results()[0]["changedFiles"]) == (False, [])
