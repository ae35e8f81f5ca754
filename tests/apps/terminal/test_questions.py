"""Keys that were meant for the composer never answer a question."""

import time

import pytest

from dsh_hookspecs.terminal import Option
from dsh_plugins.apps.terminal.dialog import Question
from dsh_plugins.testing import call, open_terminal, say

OUTSIDE = {"sandbox_permissions": "danger-full-access", "justification": "It is outside"}
WAIT = call("bash", command="touch began; until [ -e go ]; do sleep 0.05; done")
ESCALATE = call("bash", command="touch ../approved", **OUTSIDE)


def pause(terminal, seconds):
    deadline = time.monotonic() + seconds
    terminal.until(lambda: time.monotonic() > deadline)


@pytest.mark.slow
def test_a_sentence_that_an_approval_cuts_into_is_sent_whole(dsh):
    dsh.script(WAIT, ESCALATE, say("finished"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.until((dsh.workspace / "began").exists)
        terminal.type("please do not ")
        terminal.shows("> please do not")
        dsh.file("go", "")
        terminal.shows("Your draft has the keys")
        terminal.type("y")
        pause(terminal, 1.2)
        terminal.type("\r\r\r")
        terminal.shows("steering: please do not y")
        terminal.shows("and Enter · Esc")
        terminal.type("you heard me\r")  # begun after the question has taken the keys
        terminal.shows("steering: you heard me")
        terminal.type("half a thought")
        terminal.shows("Your draft has the keys")
        terminal.type("\x13")
        terminal.answer("n")
        terminal.shows("finished")
        terminal.shows("> half a thought")
    assert not (dsh.user_home / "approved").exists()
    assert b"please do not y" in dsh.requests[2].body and b"you heard me" in dsh.requests[2].body


@pytest.mark.slow
def test_y_needs_no_enter_and_questions_ring_the_bell(dsh):
    colours = [{"label": "Red"}, {"label": "Blue"}, {"label": "Green"}]
    several = {"id": "a", "question": "Which?", "options": colours, "multi_select": True}
    asking = call("ask_user_question", questions=[several, {"id": "b", "question": "Why?"}])
    dsh.script(ESCALATE, asking, say("finished"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.answer("y")
        terminal.shows("4. Something else")
        terminal.answer("1,3\r")
        terminal.shows("Why?")
        terminal.answer("no reason\r")
        terminal.shows("finished")
    answers = dsh.requests[-1].tool_results()[1]
    assert (dsh.user_home / "approved").exists() and terminal.raw.count(b"\a") >= 3
    assert "Green" in answers and "Blue" not in answers and "no reason" in answers


@pytest.mark.parametrize(
    ("drafts", "chosen"),
    [
        (["y"], [0]),
        (["2"], [1]),
        (["3"], []),
        (["y", "yo"], []),
        (["y", "ye", "y"], []),
        (["x", "", "y"], []),
    ],
)
def test_only_a_lone_first_key_answers(monkeypatch, drafts, chosen):
    question = Question("Allow?", [Option("Yes", key="y"), Option("No", key="n")])
    for now in (100, 101):
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        question.tick("", typed_at=0)
    for before, draft in zip(["", *drafts], drafts, strict=False):
        question.note_draft(before, draft)
        assert not question.tick(draft, typed_at=101)
    monkeypatch.setattr(time, "monotonic", lambda: 110)
    question.tick(drafts[-1], typed_at=101)
    assert question.chosen == chosen


@pytest.mark.slow
def test_always_opens_a_folder_for_later_commands_too(dsh):
    folder = dsh.file(dsh.user_home / "data/keep", "").parent
    wanted = {"sandbox_permissions": "writable", "sandbox_path": str(folder), "justification": "x"}
    first, second = (call("bash", command=f"touch {folder}/{name}", **wanted) for name in "ab")
    dsh.script(first, second, say("finished"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("always in this project (a, Enter)")
        assert "The rule for always: " in terminal.text
        terminal.shows("and Enter · Esc")
        terminal.type("a")  # perhaps the start of "also", typed slowly
        pause(terminal, 0.9)
        assert not (folder / "a").exists()
        terminal.answer("\r")
        terminal.shows("finished")
    assert sorted(path.name for path in folder.iterdir()) == ["a", "b", "keep"]


@pytest.mark.slow
def test_escape_refuses_and_ends_the_turn(dsh):
    dsh.script(ESCALATE)
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("Allow this?")
        terminal.type(" \r")
        terminal.answer("\x1b")
        terminal.shows("Interrupted.")
        terminal.rests()
    assert len(dsh.requests) == 1 and not (dsh.user_home / "approved").exists()
