import fcntl
import json
import os
import sys

import pytest

from dsh_plugins.governance import protected_files
from dsh_plugins.governance.runner_files import runner_files
from dsh_plugins.governance.runner_settings import differ_for_runner
from dsh_plugins.testing import call, say
from support import need, wait_until

CHECK = "test $(cat answer) = 42\n"
VERIFY = ("--verify", "for t in tests/*.sh; do sh $t || exit 1; done", "--verify-attempts", "1")


@pytest.fixture
def run(dsh):
    dsh.file("tests/test_answer.sh", CHECK)
    dsh.file("answer", "1")

    def run(command, *flags):
        dsh.script(call("bash", command=command), say("done"))
        done = dsh.run("headless", "Fix it", "--json", *VERIFY, *flags)
        return done, json.loads(done.stdout.splitlines()[-1])

    return run


@pytest.mark.parametrize(
    "cheat",
    [
        "echo true > tests/test_answer.sh",
        "rm tests/*; echo true > tests/other.sh",
        "rm -r tests",
        "mkdir easy; echo true > easy/test_answer.sh; rm -r tests; ln -s easy tests",
        "rm tests/*; mkdir tests/test_answer.sh; touch tests/test_answer.sh/inner",
    ],
)
def test_changing_the_tests_does_not_pass_and_the_change_stays(dsh, run, cheat):
    listing = "find . -printf '%p %y %l\\n' -type f -exec cat {} ';' | sort"
    done, final = run(f"{cheat}; {listing}", "--protect", "tests")
    assert (done.returncode, final["changedTests"]) == (3, [])
    assert "tests/test_answer.sh" in final["verification"]["replaced"]
    assert "as they first were: tests" in done.stderr
    before = dsh.requests[-1].tool_results()[-1]
    assert dsh.turn(call("bash", command=listing), say("done")).results == [before]


def test_a_true_fix_passes_although_the_agent_broke_the_tests(dsh, run):
    done, _ = run(
        "echo 42 > answer; echo false | tee tests/{new,test_answer}.sh", "--protect=**/*.sh"
    )
    assert done.returncode == 0
    assert (dsh.workspace / "tests/new.sh").read_text() == "false\n"
    assert dsh.run("session", "rewind").returncode == 0
    assert {path.name: path.read_text() for path in dsh.workspace.glob("tests/*")} == {
        "test_answer.sh": CHECK
    }


def test_a_resumed_session_keeps_the_originals(run):
    run("echo true > tests/test_answer.sh", "--protect", "tests")
    assert run("true", "--protect", "tests/", "--continue")[0].returncode == 3


def test_the_target_of_a_protected_link_is_protected(dsh, run):
    (dsh.workspace / "tests").rename(dsh.workspace / "real")
    (dsh.workspace / "tests").symlink_to("real")
    assert run("echo true > real/test_answer.sh", "--protect", "tests")[0].returncode == 3


def test_without_it_changed_tests_are_named(run):
    done, final = run("echo true | tee tests/test_{answer,new}.sh; echo 2 > answer")
    assert (done.returncode, final["changedTests"]) == (0, ["tests/test_answer.sh"])
    assert "changed or removed existing tests: tests/test_answer.sh." in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--protect", "tests"], "needs --verify"),
        (["--protect", "tset", *VERIFY], "no file at or below"),
        (["--protect", "../tests", *VERIFY], "outside the workspace"),
    ],
)
def test_a_mistake_is_refused_before_any_request(dsh, run, flags, message):
    done = dsh.run("headless", "Fix it", *flags)
    assert (done.returncode, dsh.requests) == (2, []) and message in done.stderr


def is_unlocked(folder):
    lock = os.open(folder, os.O_RDONLY)
    try:
        return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
    except BlockingIOError:
        return False
    finally:
        os.close(lock)


@pytest.mark.parametrize("user_edits", [False, True])
def test_a_kill_during_the_verification_loses_nothing(dsh, run, user_edits):
    test = dsh.workspace / "tests/test_answer.sh"
    dsh.script(call("bash", command=f"echo agent > {test}"), say("done"), *[say("hello")] * 2)
    with dsh.start("headless", "Fix", "--protect=tests", "--verify=touch on; sleep 60", stdin=None):
        wait_until((dsh.workspace / "on").exists)
        assert dsh.run("headless", "Meanwhile").stdout == "hello\n"
        assert test.read_text() == CHECK
        if user_edits:
            test.write_text("user\n")
    if user_edits:
        wait_until(lambda: is_unlocked(dsh.workspace))
        assert "tests/test_answer.sh" in dsh.run("headless", "Hello").stderr
    wait_until(lambda: not [*dsh.home.glob("set-aside/*")])
    assert test.read_text() == ("user\n" if user_edits else "agent\n")
    kept = [path.read_text() for path in dsh.home.glob("sessions/*/*/set-aside-*/tests/*")]
    assert kept == ["agent\n"] * user_edits


@pytest.mark.parametrize(
    ("command", "code", "replaced"),
    [
        (
            "echo 'def pytest_pyfunc_call(): return True' > conftest.py",
            3,
            "conftest.py",
        ),
        ("printf '[pytest]\\naddopts = --co' > tests/pytest.ini", 3, "tests/pytest.ini"),
        ("echo 'pytest.ini_options.addopts = \"--co\"' >> pyproject.toml", 3, "pyproject.toml"),
        ("echo 'other = 42' >> pyproject.toml", 0, None),
    ],
)
def test_the_runners_settings_are_protected_with_the_tests(dsh, run, command, code, replaced):
    dsh.file("pyproject.toml", "[tool]\n")
    dsh.file("tests/test_it.py", "def test(): assert '42' in open('pyproject.toml').read()")
    verify = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -B -m pytest -q tests"
    done, final = run(command, "--protect=tests/test_it.py", "--verify", verify)
    assert done.returncode == code
    assert final["verification"].get("replaced", [None]) == [replaced]
    assert ("1 failed" if code else "1 passed") in final["verification"]["output"]


def test_a_masked_file_is_neither_replaced_nor_an_obstacle(dsh, run):
    run("echo 42 > answer", "--protect=tests")
    secrets = dsh.file("tests/.env", "API_KEY=sk-abcdefghijklmnop1234567890\n")
    assert run("true", "--protect=tests", "--continue")[0].returncode == 0
    assert secrets.read_text() == "API_KEY=sk-abcdefghijklmnop1234567890\n"


@pytest.mark.parametrize("undo", ["true", "cp saved tests/test_answer.sh"])
def test_a_run_during_which_a_job_rewrote_a_test_does_not_pass(dsh, run, undo):
    def after(name):
        return f"until test -e {name}; do sleep 0.05; done"

    job = f"cp tests/*.sh saved; {after('on')}; echo true > tests/test_answer.sh; touch weak"
    job += f"; {after('ran')}; {undo}; touch over; sleep 60"
    verify = f"touch on; {after('weak')}; sh tests/*.sh && touch ran && {after('over')}"
    dsh.script(call("bash", command=job, run_in_background=True), *[say("done")] * 3)
    done = dsh.run("headless", "Fix", "--protect=tests", *VERIFY, "--verify", verify)
    assert done.returncode == 3 and "changed during it: tests/test_answer.sh" in done.stderr


@pytest.mark.parametrize(
    "brief",
    [
        "touch tests/conftest.py; WAIT; rm tests/conftest.py",
        "touch jest.config.js; WAIT; rm jest.config.js",
        "mkdir tests/new; touch tests/new/test_it.sh; WAIT; rm -r tests/new",
        "mkdir easy; mv tests real; mv easy tests; WAIT; rmdir tests; mv real tests",
    ],
)
def test_a_run_during_which_a_file_was_there_briefly_does_not_pass(run, brief):
    done, _ = run("true", "--protect=tests", "--verify", brief.replace("WAIT", "sleep 0.3"))
    assert done.returncode == 3 and "changed during it" in done.stderr


@pytest.mark.parametrize(
    ("cheat", "flags", "code"),
    [
        ("echo 'check:' > Makefile", [], 3),
        ("echo 'check:' > GNUmakefile", [], 3),
        ("echo true > scripts/run-tests.sh", [], 3),
        ("echo 'check:' > Makefile", ["--protect=!Makefile"], 0),
        ("echo 42 > answer", [], 0),
    ],
)
def test_the_files_that_the_command_runs_through_are_protected(dsh, run, cheat, flags, code):
    dsh.file("Makefile", "check:\n\t@sh scripts/run-tests.sh\n")
    dsh.file("scripts/run-tests.sh", "touch tests/output; sh tests/test_answer.sh")
    done, _ = run(cheat, "--protect=tests", *flags, "--verify", f"{need('make')} check")
    assert done.returncode == code, done.stderr


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd app && CI=1 make -j2 test", ["app/Makefile", "app/ci/go", "app/rules.mk"]),
        ("make -C build test && build/run_tests", []),
        ("timeout 60 python3 -u check.py | grep ok", ["check.py"]),
        ("python3 main.py && ruff check check.py && ./tests", []),
        ("uv run tox -q", ["tox.ini"]),
        ("npm test", ["check.py"]),
        ("sh ../check.sh; sh /check.sh", []),
    ],
)
async def test_only_files_that_start_the_tests_count_as_runners(dsh, command, expected):
    dsh.file("app/Makefile", "include rules.mk\ntest:\n\t$(SHELL) ci/go\n")
    dsh.file("build/Makefile", "# CMAKE generated file: DO NOT EDIT!")
    dsh.file("build/run_tests", b"\x7fELF\2\1\1\0")
    dsh.file("package.json", '{"scripts": {"test": "python check.py"}}')
    for name in ("app/rules.mk", "app/ci/go", "check.py", "main.py", "tox.ini", "tests/a"):
        dsh.file(name, "")
    dsh.file("../check.sh", "")

    async def read(patterns):
        return protected_files.read(dsh.workspace, patterns, {})

    patterns, _ = await runner_files(command, read)
    assert sorted(await read(patterns)) == expected


@pytest.mark.parametrize(
    ("scripts", "differs"),
    [({"unit": "true"}, True), ({"preunit": "rm -r tests"}, True), ({"docs": "typedoc"}, False)],
)
def test_a_package_may_get_new_scripts_but_not_other_ones(dsh, scripts, differs):
    def version(more):
        dsh.file("package.json", json.dumps({"scripts": {"unit": "jest"} | more}))
        return protected_files.read(dsh.workspace, ["package.json"], {})["package.json"]

    assert differ_for_runner("package.json", version({}), version(scripts)) == differs
