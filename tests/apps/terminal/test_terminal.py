import json
import re
import signal
import termios

import pytest

from dsh_plugins.testing import Reply, call, open_terminal, say
from dsh_plugins.testing.harness import API_KEY

pytestmark = pytest.mark.slow
ESCAPE, CONTROL_D = "\x1b", "\x04"
OUTSIDE = {"sandbox_permissions": "danger-full-access", "justification": "It is outside"}


def last_words(request):
    return request.json["messages"][-1]["content"]


def test_a_task_with_an_approval_a_steer_an_interrupt_and_a_resume(dsh):
    dsh.file("a.py", "x = 1\n")
    dsh.script(
        call("read", file_path="a.py"),
        call("edit", file_path="a.py", old_string="1", new_string="2"),
        call("bash", command="touch ../approved", **OUTSIDE),
        call("bash", command="touch began; until [ -e go ]; do sleep 0.05; done"),
        call("bash", command="touch again; sleep 600"),
        say("# Done\n\n你好, **all** is `<well>`."),
    )
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("修复 it\r")
        terminal.shows("Allow this?")
        assert "touch ../approved" in terminal.text and "+x = 2" in terminal.text
        terminal.answer("1\r")
        terminal.until((dsh.workspace / "began").exists)
        terminal.type("use tabs\r")
        terminal.shows("steering: use tabs")
        dsh.file("go", "")
        terminal.until((dsh.workspace / "again").exists)
        terminal.type("afterwards\t")
        terminal.shows("queued: afterwards")
        terminal.type(ESCAPE)
        terminal.shows("Interrupted.")
        terminal.shows("> afterwards")
        terminal.type("\x15" + CONTROL_D)
        assert terminal.ends() == 0
        terminal.shows("To resume: dsh --session-id")
        id = terminal.text.split()[-1]
    assert (dsh.user_home / "approved").exists() and last_words(dsh.requests[4]) == "use tabs"
    with open_terminal(dsh, "--session-id", id) as terminal:
        terminal.shows("Interrupted.")
        terminal.type("go on\r")
        terminal.shows("你好, all is <well>.")
    assert "修复 it".encode() in dsh.requests[-1].body


def test_a_refusal_with_a_reason_a_question_and_a_plugins_own_lines(dsh):
    plugin = "def apply(ctx): ctx.on('terminal/tool-lines', lambda name: [f'drawn {name}'])"
    dsh.file(dsh.user_home / "draw.py", plugin)
    dsh.patch("- insert: [{name: ./draw.py}]")
    question = {"id": "q", "question": "Which?", "options": [{"label": "Red"}, {"label": "Blue"}]}
    dsh.script(
        call("bash", command="echo safe\rrm x", **OUTSIDE),
        call("ask_user_question", questions=[question]),
        say("finished"),
    )
    with open_terminal(dsh, "terminal", "go") as terminal:
        terminal.shows(r"echo safe\rrm x")
        terminal.shows("Allow this?")
        terminal.answer("w")
        terminal.shows("do instead?")
        terminal.type("too risky\r")
        terminal.shows("2. Blue")
        terminal.answer("\x1b[B\x1b[B\r")
        terminal.shows("finished")
        assert "drawn bash" in terminal.text
    refusal, answer = dsh.requests[-1].tool_results()
    assert "too risky" in refusal and "Blue" in answer


def test_the_composer(dsh):
    dsh.file("src/needle.py", "sharp")
    editor = dsh.file(dsh.user_home / "editor", '#!/bin/sh\necho "edited" >> "$1"')
    editor.chmod(0o755)
    dsh.env["EDITOR"] = str(editor)
    dsh.script(say("first reply"), say("second reply"))
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("!echo from$((1+1))\r")
        terminal.shows("from2")
        terminal.type("\x1b[200~one\ntwo\x1b[201~\n@nee")
        terminal.shows("src/needle.py")
        terminal.type("\t\x07")
        terminal.shows("edited")
        terminal.type("\r")
        terminal.shows("first reply")
        terminal.rests()
        terminal.type("\x1b[A\r")
        terminal.shows("second reply")
        terminal.type("/perm")
        terminal.shows("/permission")
        terminal.type("\tread-only\r")
        terminal.shows("· read-only ·")
    said = 'one\ntwo\n@src/needle.py edited\n\n<file path="src/needle.py">\nsharp\n</file>'
    assert [last_words(request) for request in dsh.requests] == [said] * 2
    assert b"from2" in dsh.requests[0].body


def test_no_escape_sequence_gets_through_and_a_signal_restores_the_terminal(dsh):
    evil = "\x1b]0;title\x07\x1b[31m\x1b[2J\x9b2J\u202e"
    dsh.env["NO_COLOR"] = "1"
    printing = [("bash", {"command": f"echo '{evil}' | tee '{evil}\nM x'"}), (f"x{evil}", {})]
    dsh.script(Reply(f"{evil} &#27;[2J [a](http://b)", printing), say("字" * 40 + "\n\nover"))
    with open_terminal(dsh, "terminal", "go", columns=30) as terminal:
        terminal.shows("over")
        terminal.resize(60)
        terminal.shows("\\nM x +1")
        terminal.shows("workspace-write")
        assert terminal.text.count("字") == 40
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.ends() == 143
        assert termios.tcgetattr(terminal.their_fd)[3] & termios.ICANON
    assert not re.search(rb"\x1b\]|\x1b\[2J|\xc2\x9b|\x1b\[([\d;]*;)?3[0-8][;m]", terminal.raw)
    assert "\u202e".encode() not in terminal.raw


def test_a_signal_leaves_the_draft_in_the_history(dsh):
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("half a thought")
        terminal.shows("> half a thought")
        terminal.process.terminate()
        assert terminal.ends() == 143
    assert "half a thought" in (dsh.home / "terminal-history").read_text()


def test_a_first_run_offers_the_demo_and_takes_a_key(dsh):
    key = dsh.env.pop("DEEPSEEK_API_KEY")
    dsh.script(say("it works"))
    with open_terminal(dsh) as terminal:
        terminal.shows("DEEPSEEK_API_KEY is not set")
        terminal.type("demo\r")
        terminal.shows("both tests pass")
        terminal.rests()
        terminal.type("/new\r")
        terminal.shows("Which provider")
        terminal.type("\r")
        terminal.shows("Type or paste")
        terminal.type(f"{key}\r")
        terminal.shows("The key is stored")
        terminal.type("hi\r")
        terminal.shows("it works")
    assert key.encode() not in terminal.raw + (dsh.home / "terminal-history").read_bytes()


def test_trust_and_the_session_picker(dsh):
    dsh.turn(say("apples"), task="About fruit")
    dsh.turn(say("oaks"), task="About trees")
    dsh.file(".dsh/mine.py", "def apply(ctx): print('loaded', 'now')")
    dsh.file(".dsh/cordis.patch.yml", "- insert: [{name: ./mine.py}]")
    with open_terminal(dsh, "--resume") as terminal:
        terminal.shows("cordis.patch.yml (new)")
        assert "loaded now" not in terminal.text
        terminal.answer("2\r")
        terminal.shows("loaded now")
        terminal.shows("Which session?")
        terminal.type("fruit\x1b[B\r")
        terminal.shows("apples")
        terminal.type("/new\r")
        terminal.shows("new session")
        terminal.type(CONTROL_D)
        assert terminal.ends() == 0
    assert len(dsh.logs) == 2


def test_without_a_terminal_it_points_to_headless(dsh):
    done = dsh.run()
    assert done.returncode == 2 and "dsh headless" in done.stderr


def hooks(dsh, **commands):
    handlers = {e: [{"hooks": [{"type": "command", "command": c}]}] for e, c in commands.items()}
    dsh.file(dsh.home / "hooks.json", json.dumps({"hooks": handlers}))


def test_a_fork_keeps_what_was_chosen_and_hooks_hear_why_sessions_start_and_end(dsh):
    hooks(dsh, SessionStart="cat >> starts", SessionEnd="cat >> ends")
    dsh.script(say("first reply"), say("second reply"), say("third reply"))
    flags = ["--permission=danger-full-access", "--model=deepseek/deepseek-flash"]
    with open_terminal(dsh, *flags) as terminal:
        terminal.rests()
        terminal.type(f"/permission read-only\r/model deepseek-v4-pro\rone {API_KEY}\r")
        terminal.shows("first reply")
        terminal.rests()
        terminal.type("/fork\rtwo\r")
        terminal.shows("second reply")
        terminal.rests()
        assert "deepseek-v4-pro · read-only" in terminal.text
        terminal.type("/clear\rthree\r")
        terminal.shows("third reply")
        assert "second reply" not in terminal.text
        terminal.type(CONTROL_D)
        assert terminal.ends() == 0
    assert b"first reply" in dsh.requests[1].body and b"first reply" not in dsh.requests[2].body
    starts, ends = ((dsh.workspace / name).read_text().splitlines() for name in ("starts", "ends"))
    assert [json.loads(line)["source"] for line in starts] == ["startup", "fork", "clear"]
    assert [json.loads(line)["reason"] for line in ends] == ["resume", "clear", "prompt_input_exit"]
    assert "one [redacted]" in (dsh.home / "terminal-history").read_text()


@pytest.mark.parametrize("narrowing", ["/plan", "/permission read-only"])
def test_a_new_session_may_do_no_more_than_the_last(dsh, narrowing):
    dsh.script(call("bash", command="touch changed"), say("first reply"))
    with open_terminal(dsh, "--permission=danger-full-access") as terminal:
        terminal.rests()
        terminal.type(f"{narrowing}\r/clear\rGo on\r")
        terminal.shows("first reply")
    assert not (dsh.workspace / "changed").exists()


def test_no_command_ends_a_turn_and_a_long_paste_arrives_whole(dsh):
    waiting = call("bash", command="touch began; until [ -e go ]; do sleep 0.05; done")
    dsh.script(say("first reply"), waiting, say("second reply"))
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("see \x1b[200~" + "line\r" * 500 + "end\x1b[201~")
        terminal.shows("see [paste 1: 2,503 characters]")
        terminal.type("\r")
        terminal.shows("first reply")
        terminal.rests()
        terminal.type("work\r")
        terminal.until((dsh.workspace / "began").exists)
        terminal.type("/fork\r/new\r")
        terminal.shows("To open the copy later: /resume")
        terminal.shows("The agent is working.")
        dsh.file("go", "")
        terminal.shows("second reply")
    assert last_words(dsh.requests[0]) == "see " + "line\n" * 500 + "end"
    assert (dsh.home / "terminal-history").read_text().count("line\n") == 500


def test_an_interrupt_loses_nothing_and_a_typed_yes_approves(dsh):
    hooks(dsh, UserPromptSubmit="[ -e began ] || { touch began; sleep 600; }")
    dsh.script(call("bash", command="touch ../approved", **OUTSIDE), say("finished"))
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("!echo from$((1+1))\r")
        terminal.shows("from2")
        terminal.type("my words\r")
        terminal.until((dsh.workspace / "began").exists)
        terminal.type(ESCAPE)
        terminal.shows("Interrupted.")
        terminal.shows("> my words")
        terminal.type("\r")
        terminal.shows("Allow this?")
        terminal.answer("yes\r")
        terminal.shows("finished")
    assert b"from2" in dsh.requests[0].body and last_words(dsh.requests[0]) == "my words"
    assert (dsh.user_home / "approved").exists()
