import os
import pickle
import sqlite3
import threading
from dataclasses import dataclass
from typing import Literal

import pydantic
import pytest
from PIL import Image

from dsh_plugins.kit import tool
from dsh_plugins.sdk import DshError, TurnFailed, Verdict
from dsh_plugins.testing import call, fail, say
from gates import Gate, endless

WIDER = {"sandbox_permissions": "workspace-write", "justification": "It is the task."}


@dataclass
class Finding:
    line: int
    severity: Literal["low", "high"] = "low"


class Review(pydantic.BaseModel):
    lines: list[int]


def heard(dsh):
    return str(dsh.requests[-1].json["messages"])


def test_a_turn_streams_and_sums_up_and_a_failed_one_raises(dsh, sdk):
    done = say("Wrote\u2028it é", pieces=3, usage=(100, 7, 20))
    dsh.script(call("write", file_path="a.txt", content="x"), done, fail(401, "bad key"), say("Up"))
    session = sdk.session(instructions="Be {{brief}}.")
    with session.stream(["Write", dsh.file("notes.md", "the notes")]) as turn:
        events = list(turn)
    assert "".join(event.text for event in events) == turn.result.text == "Wrote\u2028it é"
    assert [e.type for e in events if e.type.startswith("turn/")] == ["turn/start", "turn/end"]
    assert [c[:2] for c in sdk.changes(session.id, turn.result.turn)] == [("a.txt", "added")]
    assert turn.result.usage[1:] == (17, 20, 2) and turn.result.cost > 0
    assert "Be {{brief}}." in heard(dsh) and "the notes" in heard(dsh)

    with pytest.raises(TurnFailed, match="bad key") as caught:
        session.run("Again")
    failure = pickle.loads(pickle.dumps(caught.value))
    assert (failure.code, failure.result.outcome, failure.result.text) == ("AUTH", "error", "")
    assert session.run("/help").text == "Up"
    assert "/model" in session.command("/help")
    with pytest.raises(TurnFailed, match="is not a command"):
        session.command("hello")


def test_the_callers_functions_are_tools_that_run_in_its_own_thread(dsh, sdk):
    database = sqlite3.connect(":memory:")

    def query(sql: str) -> list:
        """Run SQL."""
        return database.execute(sql).fetchall()

    @tool(name="raise_it", read_only=True)
    def escalate(finding: Finding) -> Finding:
        """Make it high."""
        return Finding(finding.line, "high")

    def odd() -> object:
        """Give what JSON cannot hold."""
        return object()

    dsh.script(
        call("query", sql="select 6 * 7"),
        call("query", sql="nonsense"),
        call("raise_it", finding={"line": 3}),
        call("odd"),
        call("subagent", prompt="Count"),
        call("query", sql="select 'from the child'"),
        lambda request: say(request.tool_results()[0]),
        say("Done"),
    )
    with sdk.session(tools=[query, escalate, odd]).stream("Go") as turn:
        events = list(turn)
    database.close()
    answer, mistake, raised, unsendable, child = dsh.requests[-1].tool_results()
    assert (answer, raised) == ("[[42]]", '{"line":3,"severity":"high"}')
    assert "OperationalError" in mistake and "cannot be sent" in unsendable
    assert "from the child" in child and any(event.from_subagent for event in events)
    assert "".join(event.text for event in events) == "Done"

    dsh.script(say("None here"))
    sdk.run("Another session")
    assert "query" not in dsh.requests[-1].tool_names()


def test_structured_output_comes_back_as_the_callers_type(dsh, sdk):
    give = "structured_output"
    dsh.script(call(give, value=[{"line": 1, "extra": 2}]), call(give, value=[{"line": 4}]))
    assert sdk.run("Review", output=list[Finding]).value == [Finding(4)]
    dsh.script(call(give, lines=[2]), say("7"), *[say("no idea")] * 5)
    assert sdk.run("Review", output=Review).value == Review(lines=[2])
    assert sdk.run("Count", output={"type": "integer"}).value == 7
    with pytest.raises(TurnFailed) as caught:
        sdk.run("Count", output=int)
    assert caught.value.code == "INVALID_OUTPUT"


def test_approvals_and_questions_go_to_the_caller_and_default_to_no(dsh, sdk):
    def write(name):
        return call("write", file_path=name, content="new\n", **WIDER)

    asked, verdicts = [], iter([True, Verdict("rejected", "Not that one."), "no"])

    def approve(approval):
        asked.append(approval)
        return next(verdicts)

    question = {"id": "q", "question": "Which?", "options": [{"label": "red"}]}
    dsh.script(write("a"), write("b"), call("ask_user_question", questions=[question]), write("c"))
    with pytest.raises(TypeError, match="True, False or a Verdict"):
        sdk.run("Write", permission="read-only", approve=approve, ask=lambda q: q.options[0])
    assert (asked[0].tool, asked[0].kind) == ("write", "diff") and "+new" in asked[0].detail
    assert "Not that one." in heard(dsh) and '"selected":["red"]' in heard(dsh)

    dsh.script(write("d"), say("Could not"))
    assert sdk.run("Write", permission="read-only").denied_calls[0]["tool"] == "write"
    assert "ask_user_question" not in dsh.requests[-1].tool_names()
    assert os.listdir(dsh.workspace) == ["a"]


def test_steering_and_cancelling(dsh, sdk):
    session, gate = sdk.session(), Gate(say("First"))
    dsh.script(gate, say("Steered"))
    with session.stream("Work") as turn:
        assert gate.reached.wait(30)
        session.steer("Use tabs")
        with pytest.raises(DshError, match="is running a turn"):
            session.run("Meanwhile")
        for event in turn:
            if event.type == "agent/inbox/spliced" and "Use tabs" in str(event.data):
                gate.set()
    assert turn.result.text == "Steered" and "Use tabs" in heard(dsh)

    dsh.script(endless(), endless(), say("Fresh"))
    with pytest.raises(TurnFailed) as caught, session.stream("Talk") as turn:
        next(event for event in turn if event.text)
        threading.Thread(target=session.cancel).start()
        list(turn)
    assert caught.value.code == "CANCELLED"

    with session.stream("Talk, unheard") as turn:
        next(event for event in turn if event.text)
    session.cancel()
    with session.stream("Next") as turn:
        assert "".join(event.text for event in turn) == "Fresh"

    session.steer("For later")
    dsh.script(say("Noted"))
    assert session.run("Last").usage.requests == 1 and "For later" in heard(dsh)


def test_a_steer_just_after_a_cancel_starts_no_turn(dsh, sdk):
    session = sdk.session()
    dsh.script(endless(), say("Noted"))
    with session.stream("Talk") as turn:
        next(event for event in turn if event.text)
    session.steer("For later")
    result = session.run("Next")
    assert (result.text, result.turn) == ("Noted", 2) and "For later" in heard(dsh)


def test_sessions_are_resumed_and_forked(dsh, sdk):
    dsh.script(*[say("Yes")] * 4)
    with sdk.session("talk") as session:
        session.run("apples \udcff")
        session.run("pears")
        sdk.fork(session.id, turn=1).run("plums")
        assert "apples" in heard(dsh) and "pears" not in heard(dsh)
    with pytest.raises(DshError, match="not open"):
        session.run("closed")
    with pytest.raises(DshError, match="cannot be moved"):
        sdk.fork("talk", cwd=dsh.user_home)
    sdk.resume("talk").run("figs")
    assert "pears" in heard(dsh) and "plums" not in heard(dsh)
    assert [(s.id == "talk", s.turns) for s in sdk.sessions()] == [(True, 3), (False, 2)]


def test_an_image_reaches_only_a_model_that_sees(dsh, sdk):
    Image.new("RGB", (2, 2)).save(picture := dsh.workspace / "dot.png")
    with pytest.raises(DshError, match="takes no images"):
        sdk.run(picture, model="deepseek/deepseek-v4-pro")
    dsh.script(say("A dot"))
    sdk.run(["Look", picture])
    assert "data:image/png;base64," in heard(dsh)


def test_mistakes_are_named_before_any_request(dsh, sdk):
    async def later() -> None:
        """Wait."""

    for options, words in [
        ({"tools": [later]}, "AsyncDsh"),
        ({"max_cots": 1}, "Did you mean 'max_cost'"),
        ({"max_steps": 0}, "above 0"),
        ({"verify": ""}, "not empty"),
        ({"max_cost": float("nan")}, "finite"),
        ({"max_steps": "3"}, "whole number"),
        ({"permission": "readonly"}, "read-only"),
        ({"model": "nobody/x"}, "nobody"),
        ({"mode": "nope"}, "nope"),
        ({"cwd": dsh.workspace / "absent"}, "absent"),
        ({"output": {"type": "nope"}}, "JSON Schema"),
        ({"tools": [lambda: 1]}, "docstring"),
        ({"mcp_servers": {"gone": {"command": "no-such-program"}}}, "gone"),
    ]:
        with pytest.raises(DshError, match=words):
            sdk.run("Work", **options)
    with pytest.raises(DshError, match="empty"):
        sdk.run(" ")
    with pytest.raises(DshError, match="no session absent"):
        sdk.resume("absent")
    assert not dsh.requests


def test_limits_and_verification_fail_the_turn(dsh, sdk):
    dsh.script(call("glob", pattern="*"), say("Done, honestly"))
    for options, outcome in [
        ({"max_steps": 1}, "limit"),
        ({"verify": "false", "verify_attempts": 1}, "unverified"),
    ]:
        with pytest.raises(TurnFailed) as caught:
            sdk.run("Work", **options)
        assert caught.value.result.outcome == outcome
