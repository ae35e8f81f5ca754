"""Keys that were meant for the composer never answer a question."""

import time

import pytest

from dsh_hookspecs.terminal import Option
from dsh_plugins.apps.terminal.dialog import Question
from dsh_plugins.testing import Reply, call, open_terminal, say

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
        terminal.shows("Send your draft first")
        terminal.type("y")
        pause(terminal, 1.2)
        terminal.type("\r\r\r")
        terminal.shows("steering: please do not y")
        terminal.shows("Press Tab to answer")
        terminal.type("\t")
        terminal.shows("and Enter · Esc")
        terminal.type("you heard me\r")  # begun after the question has taken the keys
        terminal.shows("steering: you heard me")
        terminal.type("!echo other$((6*7))\r")
        terminal.shows("other42\n\n? bash")  # what is to be approved stays by the question
        terminal.type("half a thought")
        terminal.shows("Send your draft first")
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
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("Go on\r")
        terminal.shows("and Enter · Esc")  # the message that began the turn calls for no Tab
        terminal.answer("y")
        terminal.shows("4. Something else")
        terminal.answer("1,3\r")
        terminal.shows("Why?")
        terminal.answer("no reason\r")
        terminal.shows("finished")
    answers = dsh.requests[-1].tool_results()[1]
    assert (dsh.user_home / "approved").exists() and terminal.raw.count(b"\a") >= 3
    assert "Green" in answers and "Blue" not in answers and "no reason" in answers


@pytest.mark.slow
def test_after_typing_no_key_answers_until_tab_and_each_approval_needs_its_own_answer(dsh):
    commands = [call("bash", command=f"touch ../{name}", **OUTSIDE) for name in ("one", "two")]
    dsh.script(WAIT, *commands, say("finished"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.until((dsh.workspace / "began").exists)
        terminal.type("use tabs\r")
        terminal.shows("steering: use tabs")
        dsh.file("go", "")
        terminal.shows("Press Tab to answer")
        terminal.type("y")
        pause(terminal, 1.3)
        terminal.type("es, and also the docs\t\t\r")
        terminal.shows("queued: yes, and also the docs")
        terminal.answer("\x1b[200~y\x1b[201~")
        pause(terminal, 0.7)
        assert "Send your draft first" in terminal.text
        assert not (dsh.user_home / "one").exists()
        terminal.type("\x15")
        terminal.answer("y\r\r")
        terminal.shows("touch ../two")
        terminal.shows("and Enter · Esc")  # after an answer, the next question needs no Tab
        terminal.type("\r\rn")
        terminal.shows("finished")
    assert (dsh.user_home / "one").exists() and not (dsh.user_home / "two").exists()


TAB = object()


@pytest.mark.parametrize(
    ("was_typing", "steps", "chosen"),
    [
        (False, [0.6, "y", 1.1], [0]),
        (False, [0.6, "N", 1.1], [1]),
        (False, [0.2, "y", 9], []),  # pressed before the question could be seen
        (False, [0.6, "y", 0.9, "yo", 9], []),  # a slow typist
        (False, [0.6, "y", "yy", "yyy", 9], []),  # a held key
        (False, [0.6, "y", "ye", "y", 9], []),
        (False, [0.6, "x", "", 9, "y", 9], []),
        (False, [0.6, "1", 9], []),
        (False, [0.6, "a", 9], []),
        (True, [9, "y", 9], []),
        (True, [9, TAB, "y", 0.5], [0]),
        (True, [9, TAB, "y", 0.3, "yo", 9], []),
    ],
)
def test_only_a_lone_letter_from_a_user_who_is_not_typing_answers(
    monkeypatch, was_typing, steps, chosen
):
    """A step is a pause in seconds, the draft after a key, or Tab."""
    options = [Option("Yes", key="y"), Option("No", key="n"), Option("Always", key="a")]
    question, draft, typed_at, now = Question("Allow?", options, lasting=options[2]), "", 0, 100
    monkeypatch.setattr(time, "monotonic", lambda: now)
    for step in [0, *steps]:
        if step is TAB:
            question.focus()
        elif isinstance(step, str):
            question.note_draft(draft, step)
            draft, typed_at, was_typing = step, now, True
        else:
            now += step
        question.tick(draft, typed_at, was_typing=was_typing)
    assert question.chosen == chosen
    assert chosen or not question.accept("")  # nor does a bare Enter


@pytest.mark.slow
def test_always_opens_a_folder_for_later_commands_too(dsh):
    folder = dsh.file(dsh.user_home / "data/keep", "").parent
    wanted = {"sandbox_permissions": "writable", "sandbox_path": str(folder), "justification": "x"}
    first, second = (call("bash", command=f"touch {folder}/{name}", **wanted) for name in "ab")
    dsh.script(first, second, say("finished"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("always in this project (a, Enter)")
        assert '"Always" adds the rule ' in terminal.text
        terminal.shows("and Enter · Esc")
        terminal.type("a")  # perhaps the start of "also", typed slowly
        pause(terminal, 1.3)
        assert not (folder / "a").exists()
        terminal.answer("\r")
        terminal.shows("finished")
    assert sorted(path.name for path in folder.iterdir()) == ["a", "b", "keep"]


@pytest.mark.slow
def test_escape_refuses_and_ends_the_turn(dsh):
    dsh.script(call("bash", command="touch ../approved" + "\n:" * 200, **OUTSIDE))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("Allow this? Its start is out of view")
        terminal.type("\x1b[5~")
        terminal.shows("touch ../approved")
        terminal.type(" \r")
        terminal.answer("\x1b")
        terminal.shows("Interrupted.")
        terminal.rests()
    assert len(dsh.requests) == 1 and not (dsh.user_home / "approved").exists()


@pytest.mark.slow
def test_the_reason_for_a_refusal_is_asked_before_another_subagents_approval(dsh):
    def child(request):
        return say("gave up") if request.tool_results() else ESCALATE

    children = [("subagent", {"prompt": "Ask.", "description": name}) for name in ("Ann", "Bob")]
    dsh.script(Reply(calls=children), *[child] * 4, say("finished"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows('? Subagent "')
        terminal.until(lambda: len(dsh.requests) == 3)
        terminal.answer("w")
        terminal.shows("What should the agent do instead?")
        terminal.type("use tabs\r")
        terminal.shows("No: use tabs")
        terminal.answer("n")
        terminal.shows("finished")
        assert '"Ann", bash' in terminal.text and '"Bob", bash' in terminal.text
    assert sum("use tabs" in "".join(request.tool_results()) for request in dsh.requests) == 1


@pytest.mark.slow
def test_a_message_that_comes_back_does_not_split_the_draft(dsh):
    dsh.script(WAIT)
    with open_terminal(dsh, "Go on") as terminal:
        terminal.until((dsh.workspace / "began").exists)
        terminal.type("use tabs\rplease do ")
        terminal.shows("steering: use tabs")
        terminal.type("\x1b")
        terminal.shows("> use tabs")
        terminal.type("not hurry")
        terminal.shows("> use tabs\n  please do not hurry")
