"""A call that has only one meaning runs, and is judged in the form that its tool declares."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_plugins.kit import Allow, FunctionTool, ToolCall
from dsh_plugins.kit.calls import parse_arguments
from dsh_plugins.testing import Reply, call, execute, say

EDIT = {"file_path": "a", "old_string": "b", "new_string": "c"}
TODO = {"content": "a", "status": "in_progress"}
SAME = [
    ("Bash", {"command": "ls", "timeout": 5000}, "bash", {"command": "ls", "timeout_ms": 5000}),
    ("bash", {"command": "ls", "timeout": "30"}, "bash", {"command": "ls", "timeout_ms": 30_000}),
    ("bash", {"command": "ls", "timeoutMs": 9}, "bash", {"command": "ls", "timeout_ms": 9}),
    ("exec_command", {"cmd": "ls", "login": False}, "bash", {"command": "ls"}),
    ("shell", {"command": ["ls", "a b"]}, "bash", {"command": "ls 'a b'"}),
    (
        "functions.bash",
        {"command": "ls", "is_background": "True", "explanation": "Look"},
        "bash",
        {"command": "ls", "run_in_background": True},
    ),
    ("read_file", {"target_file": "a", "limit": "2"}, "read", {"file_path": "a", "limit": 2}),
    (
        "view",
        {"path": "a", "view_range": [3, 4]},
        "read",
        {"file_path": "a", "offset": 3, "limit": 2},
    ),
    ("LS", {"path": "src"}, "read", {"file_path": "src"}),
    ("Write", {"filePath": "a", "text": "[1]"}, "write", {"file_path": "a", "content": "[1]"}),
    ("str_replace", {"path": "a", "old_str": "b", "new_str": "c"}, "edit", EDIT),
    ("edit", {"path": "a", "edits": '[{"oldText": "b", "newText": "c"}]'}, "edit", EDIT),
    ("edit", {**EDIT, "edits": [], "instruction": "Fix it"}, "edit", EDIT),
    ("WebSearch", {"query": "a"}, "web_search", {"queries": ["a"]}),
    (
        "update_plan",
        {"plan": [{"step": "a", "status": "In Progress"}]},
        "todo_write",
        {"todos": [TODO]},
    ),
    ("KillShell", {"shell_id": 3}, "job_kill", {"job_id": "3"}),
    ("stock", {"item": "a"}, "mcp__shop__stock", {"item": "a"}),
]
UNCLEAR = [
    ("read", {"file_path": "a", "path": "b"}),
    ("read", {"file_path": "a", "limit": "two"}),
    ("write", {"file_path": "a", "content": 1.10}),
    ("order", {}),
    ("remove_file", {"file_path": "a"}),
]


def mcp_tools(ctx):
    for name in ("mcp__shop__stock", "mcp__shop__order", "mcp__cafe__order"):
        ctx.tools.register(FunctionTool(None, {"type": "object"}, name=name, description="A tool."))


mcp_tools.inject = ("tools",)


async def test_other_spellings_are_judged_as_the_declared_call(dsh):
    async with dsh.agent(mcp_tools) as agent:
        for name, arguments, *expected in SAME:
            admitted = await agent.ctx.tools.admit(ToolCall("id", name, arguments, agent))
            assert [admitted.name, admitted.arguments] == expected
        for name, arguments in UNCLEAR:
            result = await execute(agent, name, **arguments)
            assert result.error in ("INVALID_ARGS", "UNKNOWN_TOOL"), result.text


def test_a_rule_holds_under_every_name(dsh):
    dsh.patch("- {id: permission, config: {deny: ['bash(touch *)', 'edit(a)']}}")
    calls = [
        ("run_shell_command", {"cmd": ["touch", "a"]}),
        ("tool_call", {"name": "BASH", "arguments": '{"command": "touch a"}'}),
        ("create_file", {"filename": "a", "contents": "x"}),
        ("bash", '{"command": "true\ntouch a"}'),
    ]
    results = dsh.turn(Reply(calls=calls), say("ok")).results
    assert ["the user's rule" in text for text in results] == [True] * 4


async def test_a_hook_may_still_use_an_older_spelling(agent):
    async def limit(call):
        return Allow(call._replace(arguments=call.arguments | {"timeoutMs": 50}))

    agent.ctx.on("tools/pre-execute", limit)
    assert "timed out after 0.05 s" in (await execute(agent, "bash", command="sleep 600")).text


@given(st.text('a"\\\n\t\r{}é\x1b'))
def test_raw_control_characters_in_a_string_mean_themselves(text):
    raw = text.replace("\\", "\\\\").replace('"', '\\"')
    assert parse_arguments(f'{{\n"a": "{raw}"\n}}') == {"a": text}
    assert parse_arguments(json.dumps(json.dumps({"a": text}))) == {"a": text}


@pytest.mark.parametrize("text", ['{"a": "cut\n', '{"a": 1}{"a": 2}', "{'a': 1}", '{"a": "\\d"}'])
def test_json_that_is_unclear_is_not_repaired(text):
    with pytest.raises(ValueError):
        parse_arguments(text)


def test_the_commands_of_an_absent_editor_run_as_our_tools_under_their_rules(dsh):
    dsh.patch("- {id: permission, config: {deny: ['write(locked)']}}")
    patch = "*** Begin Patch\n*** Update File: a\n-three\n+four\n*** End Patch"
    turn = dsh.turn(
        call("str_replace_editor", command="create", path="locked", file_text=""),
        call("str_replace_editor", command="create", path="a", file_text="one\n"),
        call("text_editor", command="str_replace", path="a", old_str="one", new_str="two"),
        call("replace", path="a", old_string="two", new_string="three", expected_replacements=1),
        call("tool_call", name="apply_patch", input=patch),
        call("str_replace_based_edit_tool", command="view", path="a", view_range=[1, 1]),
        say("ok"),
    )
    assert "write(locked)" in turn.results[0] and turn.results[-1].startswith("1: four")
