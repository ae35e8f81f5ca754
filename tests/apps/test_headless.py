import subprocess
import sys

import pytest

from dsh_plugins.testing import call, say
from support import ROOT, git, need


def outcome(done):
    return done.returncode, done.stdout, done.stderr


def test_the_answer_alone_in_utf8_whatever_the_locale(dsh):
    dsh.env |= {"LANG": "C", "PYTHONIOENCODING": "ascii"}
    dsh.script(say("你好"))
    assert outcome(dsh.run("--profile", "headless", "hi")) == (0, "你好\n", "")


@pytest.mark.parametrize("words", [["Review"], ["Review", "-"]])
def test_what_is_piped_in_joins_the_task(dsh, words):
    dsh.script(say("one"), say("two"))
    dsh.run("headless", *words, input="\ufeff+ a line\r\n")
    assert dsh.requests[0].json["messages"][-1]["content"].split()[:3] == ["Review", "+", "a"]
    with dsh.file("change.diff", "from a file").open() as file:
        assert dsh.run("headless", *words, stdin=file).returncode == 0
    assert dsh.requests[1].json["messages"][-1]["content"] == "Review\n\nfrom a file"


@pytest.mark.slow
def test_a_silent_pipe_is_named_and_the_task_starts(dsh):
    dsh.script(say("one"))
    with dsh.start("headless", "hi", stdin=subprocess.PIPE) as process:
        assert process.wait() == 0 and "</dev/null" in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        (["headless"], 2, "there is no task"),
        (["hedless", "hi"], 2, "Did you mean 'headless'"),
        (["headless", "--fast", "hi"], 2, "unrecognized arguments"),
        (["headless", "--patch", "absent.yml", "hi"], 2, "absent.yml cannot be read"),
        (["headless", "--continue", "hi"], 1, "no session to continue"),
        (["headless", "--session-id", "absent", "hi"], 1, "there is no session absent"),
    ],
)
def test_wrong_use(dsh, arguments, code, advice):
    done = dsh.run(*arguments)
    assert (done.returncode, done.stdout) == (code, "")
    assert advice in done.stderr and "Traceback" not in done.stderr


def test_a_session_is_resumed_by_id(dsh):
    dsh.turn(say("first"))
    dsh.script(say("second"))
    assert dsh.run("headless", "--session-id", dsh.logs[0].parent.name, "more").stdout == "second\n"
    assert b"first" in dsh.requests[1].body and len(dsh.logs) == 1


def test_the_demo_needs_no_key(dsh):
    del dsh.env["DEEPSEEK_API_KEY"]
    done = dsh.run("demo")
    assert (done.returncode, done.stderr) == (0, "") and "scripted" in done.stdout
    assert [e.data["meta"].get("exitCode") for e in dsh.events("tool/result")] == [1, None, None, 0]


@pytest.mark.slow
def test_installed_from_a_git_url_it_repairs_a_project(dsh, tmp_path):
    clone, uv = tmp_path / "clone", need("uv")
    git(tmp_path, "init", clone)
    git(clone, f"--work-tree={ROOT}", "add", "-A")
    git(clone, "commit", "-m", "all")
    subprocess.run([uv, "venv", "-q", "-p", sys.executable, tmp_path / "venv"], check=True)
    install = [uv, "pip", "install", "-q", "-p", tmp_path / "venv", f"git+file://{clone}"]
    subprocess.run(install, check=True, cwd=tmp_path)
    dsh.file("add.sh", "echo $(($1 - $2))\n")
    dsh.script(
        call("read", file_path="add.sh"),
        call("edit", file_path="add.sh", old_string="-", new_string="+"),
        call("bash", command="sh add.sh 2 3"),
        lambda request: say(request.tool_results()[-1]),
    )
    assert outcome(dsh.run("headless", "Fix it", executable=tmp_path / "venv/bin/dsh")) == (
        0,
        "5\n",
        "",
    )
