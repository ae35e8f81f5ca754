"""Loads docs/hook_examples.py, from which the hook catalog takes its examples."""

import ast
import json
import logging

import pytest

from dsh_hookspecs.specs import Hooks
from dsh_plugins.testing import call, run_command, say
from support import ROOT

EXAMPLES = ROOT / "docs/hook_examples.py"


@pytest.fixture
def loaded(dsh):
    dsh.patch(f"- insert: [{{name: {json.dumps(str(EXAMPLES))}}}]")


def test_every_hook_has_an_example():
    nodes = ast.parse(EXAMPLES.read_bytes()).body
    examples = {node.name for node in nodes if hasattr(node, "decorator_list")}
    assert examples == {name for name in dir(Hooks) if name[0] != "_"}


def test_the_examples_do_what_they_show(dsh, loaded, caplog, capsys):
    caplog.set_level(logging.INFO)
    dsh.file("a.lock", "123-45-6789")
    turn = dsh.turn(
        call("read", file_path="a.lock"),
        call("write", file_path="a.lock", content=""),
        call("write", file_path="migrations/1.sql", content=""),
        call("bash", command="echo npm publish"),
        call("todo_write", todos=[{"content": "Test it", "status": "pending"}]),
        say("Done."),
    )
    expected = ["[hidden]", "is generated", "written by hand", "made by CI"]
    assert [
        word for word, text in zip(expected, turn.results, strict=False) if word in text
    ] == expected
    assert turn.end.kind == "blocked" and "turn 1 ended as blocked" in caplog.text
    body = dsh.requests[0].body
    assert b"Keep your answers short." in body and b"British" in body and b"0.2" in body
    assert "web_fetch" not in dsh.requests[0].tool_names()
    assert capsys.readouterr().err == ""  # where a listener's error would be reported


def test_the_examples_for_the_command_line(dsh, loaded):
    assert "must look like ABC-123" in dsh.run("headless", "--ticket", "x", "Go.").stderr
    dsh.file(dsh.home / "cordis.patch.yml", dsh.patches.pop().read_text())
    assert dsh.run("wave", "Ada").stdout == "Hello, Ada!\n"


def test_the_examples_for_subagents_and_questions(dsh, loaded):
    question = {"id": "db", "question": "Which?", "options": [{"label": "SQLite"}, {"label": "X"}]}
    turn = dsh.turn(
        call("ask_user_question", questions=[question]),
        call("subagent", description="review", prompt="Look.", run_in_background=False),
        say("Fine."),
        say("Done."),
    )
    assert "SQLite" in turn.results[0] and "Fine." in turn.results[1]
    assert b"Give a file and a line" in dsh.requests[2].body


async def test_the_example_for_compaction(dsh, loaded):
    dsh.script(say("Hello."))
    async with dsh.agent() as agent:
        await agent.run("Hello.")
        assert "still short" in (await run_command(agent, "/compact")).text
