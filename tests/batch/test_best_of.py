import json
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from dsh_plugins.sdk import Dsh
from dsh_plugins.testing import call, fail, say
from support import git, need, wait_until

DEAR = "deepseek/deepseek-v4-pro"
VERIFY = ("--verify", "grep -q right answer", "--verify-attempts", "1")


@pytest.fixture
def attempts(dsh):
    """Has each new agent run the next of these commands, and then end."""
    dsh.file("answer", "old\n")

    def script(*commands):
        waiting = iter(commands)

        def reply(request):
            results = request.tool_results()
            reply = say(results[-1]) if results else call("bash", command=next(waiting))
            reply.usage = (1000, 10, 0)
            return reply

        dsh.script(*[reply] * 50)

    return script


def headless(dsh, *flags):
    done = dsh.run("headless", "Fix it", "--json", *flags)
    return done, json.loads(done.stdout.splitlines()[-1])


def files(dsh):
    found = (path for path in dsh.workspace.rglob("*") if path.is_file())
    return {str(path.relative_to(dsh.workspace)): path.read_text() for path in found}


def test_the_first_to_pass_is_applied_as_one_turn_and_the_others_stop(dsh, attempts, backend):
    dsh.file("gone", "x")
    right = "sleep 0.5; echo right > answer; rm gone; mkdir d; echo new > d/new"
    attempts(f"touch wrong {dsh.workspace}/stray", "touch slow; sleep 600", right)
    done, final = headless(dsh, *VERIFY, "--best-of", "3")
    assert (done.returncode, done.stderr) == (0, "")
    assert files(dsh) == {"answer": "right\n", "d/new": "new\n"}
    assert final["changedFiles"] == ["answer", "d/new", "gone"] and final["verification"]["passed"]
    assert [a["outcome"] for a in final["attempts"] if a["applied"]] == ["completed"]
    assert final["cost"] == pytest.approx(sum(attempt["cost"] for attempt in final["attempts"]))
    assert dsh.run("session", "rewind").returncode == 0
    assert files(dsh) == {"answer": "old\n", "gone": "x"}
    assert not [*dsh.user_home.glob("tmp/dsh-scratch*")]


def test_if_none_passes_the_workspace_is_untouched_and_each_diff_is_kept(dsh, attempts):
    attempts("echo one > answer", "echo two > answer")
    done, final = headless(dsh, *VERIFY, "--best-of", "2")
    assert (done.returncode, files(dsh), final["changedFiles"]) == (3, {"answer": "old\n"}, [])
    diffs = [Path(attempt["diff"]) for attempt in final["attempts"]]
    assert {diff.read_text().splitlines()[-1] for diff in diffs} == {"+one", "+two"}
    assert str(diffs[0].parents[1]) in done.stderr
    git(dsh.workspace, "apply", diffs[0])


@pytest.mark.parametrize("edited", ["answer", "other"])
def test_what_the_user_changed_meanwhile_is_never_overwritten(dsh, edited):
    dsh.file("answer", "old")

    def user_edits(request):
        dsh.file(edited, "mine")
        return say("done")

    dsh.script(call("bash", command="printf right > answer; touch new"), user_edits)
    done, final = headless(dsh, *VERIFY, "--best-of", "1")
    if edited == "other":
        assert (done.returncode, files(dsh)) == (0, {"answer": "right", "new": "", "other": "mine"})
    else:
        assert (done.returncode, files(dsh)) == (1, {"answer": "mine"})
        assert "+right" in Path(final["attempts"][0]["diff"]).read_text()


def test_what_the_user_writes_during_a_command_is_no_part_of_the_turn(dsh, attempts):
    attempts("touch on; while test -e on; do sleep 0.1; done; echo right > answer")
    with dsh.start("headless", "Fix", "--json", *VERIFY, "--best-of=1", stdin=None) as process:
        (on,) = wait_until(lambda: [*dsh.user_home.glob("tmp/*/output/attempts-*/attempt-1/on")])
        dsh.file("mine", "mine")
        on.unlink()
        final = json.loads(process.communicate()[0].splitlines()[-1])
    assert final["changedFiles"] == ["answer"]


def test_the_next_model_starts_clean_with_an_account_of_the_failure(dsh, attempts):
    attempts("echo wrong > answer; echo I tried hard", "cat answer; echo right > answer")
    done, final = headless(dsh, *VERIFY, "--escalate", DEAR, "--escalate", DEAR)
    assert (done.returncode, final["text"].split()[0]) == (0, "old")
    assert [request.json["model"] for request in dsh.requests][1:] == [
        "deepseek-flash",
        *["deepseek-v4-pro"] * 2,
    ]
    told = dsh.requests[2].body.decode()
    assert all(text in told for text in ("changed answer", "I tried hard", "exit code 1"))


def test_all_attempts_share_one_budget(dsh, attempts):
    attempts(*["true"] * 4)
    done, _ = headless(dsh, *VERIFY, "--best-of", "2", "--escalate", DEAR, "--max-steps", "3")
    assert (done.returncode, len(dsh.requests)) == (4, 3)


def test_a_provider_failure_is_reported_and_not_escalated(dsh):
    dsh.script(fail(401), fail(401))
    done, final = headless(dsh, *VERIFY, "--best-of", "2", "--escalate", DEAR)
    assert (done.returncode, final["error"]["code"], len(dsh.requests)) == (1, "AUTH", 2)


def test_an_interrupt_keeps_the_work_so_far(dsh, attempts):
    attempts("echo half > answer; sleep 600")
    with dsh.start("headless", "Fix", "--json", *VERIFY, "--best-of=1", stdin=None) as process:
        copies = "tmp/*/output/attempts-*/attempt-1/answer"
        wait_until(lambda: any("half" in p.read_text() for p in dsh.user_home.glob(copies)))
        process.send_signal(signal.SIGINT)
        final = json.loads(process.communicate()[0].splitlines()[-1])
    assert "+half" in Path(final["attempts"][0]["diff"]).read_text()
    assert files(dsh) == {"answer": "old\n"}


def test_an_attempt_cannot_pass_by_editing_protected_tests(dsh, attempts):
    dsh.file("check.sh", "grep -q right answer")
    attempts("echo true > check.sh")
    flags = ("--verify", "sh check.sh", "--verify-attempts=1", "--protect", "check.sh")
    assert headless(dsh, *flags, "--best-of", "1")[0].returncode == 3


def test_an_attempt_cannot_change_what_the_sandbox_protects(dsh, attempts):
    dsh.file("own.py", "def apply(ctx): pass\n")
    dsh.patch(f"- insert: [{{id: own, name: {dsh.workspace}/own.py}}]")
    attempts("echo right > answer; echo 'bad = 1' >> own.py")
    assert headless(dsh, *VERIFY, "--best-of", "1")[0].returncode == 0
    assert "bad" not in files(dsh)["own.py"]


def test_an_attempt_sees_only_its_own_copy(dsh, attempts, backend):
    attempts("cat ../origin/answer; echo right > answer")
    assert headless(dsh, *VERIFY, "--best-of", "1")[1]["text"].startswith("cat: ")


def test_the_users_rules_hold_in_a_copy(dsh):
    dsh.file("answer", "right")
    dsh.settings(f"permission: {{deny: ['edit(one/**)', 'edit({dsh.workspace}/two/**)']}}")
    writes = [call("write", file_path=f"{name}/file", content="x") for name in ("one", "two", "ok")]
    dsh.script(*writes, say("done"))
    _, final = headless(dsh, *VERIFY, "--best-of", "1")
    assert final["changedFiles"] == ["ok/file"]


def test_installed_dependencies_are_usable_and_run_the_code_of_the_copy(dsh, attempts, backend):
    venv = dsh.workspace / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    dsh.file(packages / "library.py", "")
    dsh.file(packages / "project.pth", f"{dsh.workspace}/src\n")
    dsh.file("src/project.py", "works = False")
    dsh.file("node_modules/library/index.js", "")
    dsh.file("packages/own/index.js", "exports.works = false")
    (dsh.workspace / "node_modules/@us").mkdir()
    (dsh.workspace / "node_modules/@us/own").symlink_to("../../packages/own")
    check = "env/bin/python -c 'import library, project; assert project.works' &&"
    check += f""" {need("node")} -e 'require("library"); assert(require("@us/own").works)'"""
    fix = "sed -i s/False/1/ src/*.py; sed -i s/false/1/ packages/own/*"
    attempts(f"{fix}; echo bad > node_modules/library/index.js")
    _, final = headless(dsh, "--verify", check, "--verify-attempts=1", "--best-of=1")
    assert final["changedFiles"] == ["packages/own/index.js", "src/project.py"], final
    assert (dsh.workspace / "node_modules/library/index.js").read_text() == ""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--best-of", "2"], "needs --verify"),
        ([*VERIFY, "--best-of", "1000"], "too many"),
        ([*VERIFY, "--escalate", "nobody/model"], "--escalate nobody/model"),
        ([*VERIFY, "--escalate", "openai/gpt-5"], "no key for openai"),
    ],
)
def test_a_mistake_is_refused_before_any_request(dsh, flags, message):
    done = dsh.run("headless", "Fix it", *flags)
    assert (done.returncode, dsh.requests) == (2, []) and message in done.stderr


def test_the_sdk_has_both_with_its_tools_instructions_and_earlier_turns(dsh):
    def oracle() -> str:
        """Tell the answer."""
        return "right"

    write = call("write", file_path="answer", content="right")
    dsh.script(say("No idea."), call("oracle"), write, say("Solved."), say("Still."))
    options = {"verify": VERIFY[1], "verify_attempts": 1, "instructions": "Be terse."}
    with Dsh(cwd=dsh.workspace, env=dsh.env) as client:
        session = client.session(best_of=1, escalate=[DEAR], tools=[oracle], **options)
        result = session.run("Fix it")
        assert (result.text, [a["applied"] for a in result.attempts]) == ("Solved.", [False, True])
        assert session.run("Again").text == "Still."
    assert dsh.requests[2].tool_results() == ["right"] and files(dsh) == {"answer": "right"}
    assert b"Be terse." in dsh.requests[-1].body and b"Solved." in dsh.requests[-1].body


def test_they_are_variants_of_a_comparison(dsh, attempts, results):
    attempts("echo a > answer", "echo right > answer", "echo b > answer")
    dsh.file("../tasks.jsonl", '{"id": "a", "task": "Fix it"}')
    variants = ("--variant", "plain", "--variant", f"more --best-of 1 --escalate {DEAR}")
    done = dsh.run("compare", "../tasks.jsonl", *variants, *VERIFY, "--repeats=1", "-j1")
    more, plain = results("tasks.compare.jsonl")
    assert (done.returncode, more["verified"], plain["verified"]) == (0, True, False)
    assert (more["steps"], more["changedFiles"]) == (4, ["answer"])
    folder = (dsh.user_home / more["log"]).parent
    assert "+right" in (dsh.user_home / more["diff"]).read_text()
    assert "+a" in (folder / more["attempts"][0]["diff"]).read_text()
    assert len([*folder.glob("subagents/*")]) == 2 and files(dsh) == {"answer": "old\n"}


def test_a_large_file_that_was_moved_to_an_ignored_folder_arrives(dsh, attempts):
    git(dsh.workspace, "init")
    dsh.file(".gitignore", "data/\n")
    dsh.file("table.csv", "x" * 9_000_000)
    attempts("mkdir data; mv table.csv data; echo right > answer")
    assert headless(dsh, *VERIFY, "--escalate", DEAR)[0].returncode == 0
    assert (dsh.workspace / "data/table.csv").stat().st_size == 9_000_000


def test_large_copies_are_deleted_in_the_background(dsh, attempts):
    for number in range(1001):
        dsh.file(f"many/{number}", "")
    attempts("echo right > answer")
    assert headless(dsh, *VERIFY, "--escalate", DEAR)[0].returncode == 0
    wait_until(lambda: not [*dsh.user_home.glob("tmp/dsh-scratch*")])


@pytest.mark.parametrize(
    ("users_branch", "command", "code"),
    [
        ("release", "true", 1),
        ("main", "git switch release", 1),
        ("main", "git switch -c new", 0),
        ("main", "git switch --detach release", 1),
        ("main", "git switch -c new release", 1),
        (
            "main",
            "git switch -d && git -c user.name=a -c user.email=a@b commit --allow-empty -ma",
            0,
        ),
    ],
)
def test_one_branchs_files_are_never_applied_to_another(dsh, users_branch, command, code):
    git(dsh.workspace, "init", "-qb", "main")
    for name in ("answer", "extra"):
        git(dsh.workspace, "add", dsh.file(name, "old"))
        git(dsh.workspace, "commit", "-qm", name)
    git(dsh.workspace, "branch", "release", "HEAD~")

    def work(request):
        git(dsh.workspace, "switch", "-q", users_branch)
        return call("bash", command=f"{command} && echo right > answer")

    dsh.script(work, say("done"))
    done, final = headless(dsh, *VERIFY, "--escalate", DEAR)
    assert (done.returncode, final["changedFiles"]) == (code, [] if code else ["answer"])
    assert ("is checked out here" in done.stderr) == bool(code)


def test_a_build_folder_builds_the_copy_and_stays_as_it_is_in_the_workspace(dsh, attempts):
    dsh.file("build/CMakeCache.txt", f"SOURCE={dsh.workspace}\n")
    dsh.file("build/program", f"\0{dsh.workspace}/build/library")
    dsh.file(".gitignore", "*.log")
    before = files(dsh)
    attempts("echo right > answer; pwd > run.log")
    build = ". build/CMakeCache.txt; test ! -e build/program && cp $SOURCE/answer build/program"
    done, _ = headless(dsh, "--verify", f"{build} && grep right build/program", "--best-of=1")
    assert (done.returncode, files(dsh)) == (0, before | {"answer": "right\n"})
    assert "not applied: run.log" in done.stderr


def test_sources_are_applied_although_a_build_was_made_among_them(dsh, attempts):
    dsh.file("src/old.c", "old\n")
    build = "mkdir out; pwd | tee out/CMakeCache.txt > src/CMakeCache.txt"
    attempts(f"{build}; echo right | tee answer src/old.c src/new.c")
    changed = headless(dsh, *VERIFY, "--best-of=1")[1]["changedFiles"]
    assert {"src/new.c", "src/old.c"} <= {*changed} and "out/CMakeCache.txt" not in changed


def test_a_link_to_the_copy_leads_to_the_workspace_afterwards(dsh, attempts):
    attempts("echo right > real; ln -sf $PWD/real answer")
    assert headless(dsh, *VERIFY, "--best-of=1")[0].returncode == 0
    assert (dsh.workspace / "answer").readlink() == Path("real")


@pytest.mark.parametrize(
    ("edited", "code", "expected"),
    [
        ("other", 0, {"answer": "right", "moved/notes": "old"}),
        ("folder/new", 0, {"answer": "right", "moved/notes": "old"}),
        ("folder/notes", 1, {}),
    ],
)
def test_a_folder_can_be_moved_and_the_users_edits_in_it_stay(dsh, edited, code, expected):
    dsh.file("folder/notes", "old")

    def user_edits(request):
        dsh.file(edited, "new")
        return say("done")

    dsh.script(call("bash", command="mv folder moved; printf right > answer"), user_edits)
    done, _ = headless(dsh, *VERIFY, "--best-of=1")
    assert (done.returncode, files(dsh)) == (code, {edited: "new", **expected}), done.stderr
