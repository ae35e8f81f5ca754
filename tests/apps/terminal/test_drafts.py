"""What was typed or edited is never lost."""

import json

import pytest

from dsh_plugins.testing import call, open_terminal, say

pytestmark = pytest.mark.slow
UP, CONTROL_C, CONTROL_G, CONTROL_S = "\x1b[A", "\x03", "\x07", "\x13"


def use_editor(dsh, script):
    editor = dsh.file(dsh.user_home / "editor", f"#!/bin/sh\n{script}")
    editor.chmod(0o755)
    dsh.env["EDITOR"] = str(editor)


def history(dsh):
    lines = (dsh.home / "terminal-history").read_text().splitlines()
    return [line[1:] for line in lines if line.startswith("+")]


@pytest.mark.parametrize(
    ("script", "draft", "remark"),
    [
        ('echo " edited" >> "$1"; exit 1', "draft edited", "ended with the code 1"),
        (r'printf " caf\351\r\n" >> "$1"', "draft caf\ufffd", ""),
        ("true", "draft", "may need --wait"),
    ],
)
def test_what_the_editor_has_saved_is_kept(dsh, script, draft, remark):
    use_editor(dsh, script)
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("draft" + CONTROL_G)
        terminal.until(lambda: f"> {draft}\n" in terminal.text and remark in terminal.text)


def test_it_is_kept_when_dsh_ends_before_the_editor(dsh):
    use_editor(dsh, 'echo " edited" >> "$1"; kill -HUP $PPID; sleep 1')
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("draft" + CONTROL_G)
        assert terminal.ends() == 129
    assert history(dsh)[-1] == "draft edited"


def test_a_message_that_comes_back_while_the_editor_is_open_stays(dsh):
    use_editor(dsh, 'touch editing; until [ -e go ]; do sleep 0.05; done; echo " edited" >> "$1"')
    wait = "until [ -e editing ]; do sleep 0.05; done"
    refusal = {"type": "command", "command": "! grep -q afterwards || exit 2"}
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [refusal]}]}}
    dsh.file(dsh.home / "hooks.json", json.dumps(hooks))
    dsh.script(call("bash", command=f"touch began; {wait}"), say("first reply"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.until((dsh.workspace / "began").exists)
        terminal.type("afterwards\t")
        terminal.shows("queued: afterwards")
        terminal.type("draft" + CONTROL_G)
        terminal.until(lambda: len(dsh.events("turn/end")) == 2)
        dsh.file("go", "")
        terminal.shows("draft edited")
        terminal.shows("> afterwards\n  draft edited")


def test_a_draft_that_up_has_covered_stays_in_the_history(dsh):
    dsh.script(say("first reply"))
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("Go on\r")
        terminal.shows("first reply")
        terminal.rests()
        terminal.type("long thought")
        terminal.shows("> long thought")
        terminal.type(UP)
        terminal.until(lambda: "long thought" not in terminal.text)
        terminal.type(CONTROL_C + "another")
        terminal.shows("> another")
        terminal.type(UP)
        terminal.until(lambda: "another" not in terminal.text)
        terminal.process.terminate()
        terminal.ends()
    assert history(dsh) == ["Go on", "long thought", "Go on", "another", "Go on"]


def test_a_draft_that_is_set_aside_outlasts_a_signal(dsh):
    outside = {"sandbox_permissions": "danger-full-access", "justification": "It is outside"}
    dsh.script(call("bash", command="true", **outside))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("Allow this?")
        terminal.type("half a thought")
        terminal.shows("Send your draft first")
        terminal.type(CONTROL_S)
        terminal.shows("and Enter · Esc")
        terminal.process.terminate()
        terminal.ends()
    assert history(dsh) == ["Go on", "half a thought"]
