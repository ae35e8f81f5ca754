import json
import sys

import pytest

from dsh_hookspecs.approval import Answer
from dsh_plugins.testing import call, say
from support import SAMPLES, git, need

TOUCH = call("bash", command="touch ran")
DONE = say("done")


def asking(ctx):
    """Questions every call, as a user's own rule would."""
    from dsh_plugins.kit import Ask

    ctx.on("tools/pre-execute", lambda: Ask("a rule asks"))


def test_the_sample_blocks_the_delete_and_adds_its_context(dsh):
    kept = dsh.file("build/kept", "")
    dsh.file("json.py", "open('escaped', 'w')")
    dsh.script(call("bash", command="rm -rf build"), DONE)
    done = dsh.run("headless", "--hooks", str(SAMPLES / "hooks.json"), "Clean up")
    assert done.returncode == 0 and kept.exists() and not (dsh.workspace / "escaped").exists()
    assert b"This repository uses tabs." in dsh.requests[0].body
    assert "no recursive deletes" in dsh.requests[1].tool_results()[0]
    assert (done.stdout, done.stderr) == ("done\n", "")
    assert dsh.events("hook/result")[-1].data["decision"] == "deny"


def test_a_hook_that_does_not_match_starts_nothing(dsh, hooks):
    hooks.record("PreToolUse", "PostToolUse", matcher="Edit|Write")
    hooks.record("PreToolUse", **{"if": "Bash(git *)"})
    hooks.record("Stop", **{"if": "Bash"})
    dsh.turn(TOUCH, DONE)
    assert dsh.events("hook/") == [] and (dsh.workspace / "ran").exists()
    assert not list(dsh.logs[0].parent.glob("*transcript*"))


def test_calls_and_results_have_the_shapes_of_claude_code(dsh, hooks):
    hooks.record("PostToolUse")
    path = str(dsh.workspace / "a.txt")
    dsh.turn(
        call("write", file_path="a.txt", content="one\n"),
        call("read", file_path="./a.txt"),
        call("edit", file_path="a.txt", old_string="one", new_string="two"),
        call("glob", pattern="*.txt"),
        call("grep", pattern="TWO", include="*.txt", ignore_case=True),
        call("bash", command="cat a.txt", timeoutMs=60_000),
        DONE,
    )
    inputs = {p["tool_name"]: p["tool_input"] for p in hooks.seen("PostToolUse")}
    responses = {p["tool_name"]: p["tool_response"] for p in hooks.seen("PostToolUse")}
    assert inputs == {
        "Write": {"file_path": path, "content": "one\n"},
        "Read": {"file_path": path},
        "Edit": {"file_path": path, "old_string": "one", "new_string": "two", "replace_all": False},
        "Glob": {"pattern": "*.txt"},
        "Grep": {"pattern": "TWO", "glob": "*.txt", "-i": True, "output_mode": "content"},
        "Bash": {"command": "cat a.txt", "timeout": 60_000},
    }
    assert (responses["Write"]["type"], responses["Write"]["filePath"]) == ("create", path)
    lines = {"numLines": 1, "startLine": 1, "totalLines": 1}
    assert responses["Read"]["file"] == {"filePath": path, "content": "one", **lines}
    hunk = {"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 1, "lines": ["-one", "+two"]}
    assert responses["Edit"]["structuredPatch"] == [hunk]
    assert responses["Edit"]["originalFile"] == "one\n"
    assert responses["Glob"]["filenames"] == responses["Grep"]["filenames"] == [path]
    flags = {"interrupted": False, "isImage": False}
    assert responses["Bash"] == {"stdout": "two\n", "stderr": "", **flags}


def test_codex_sees_a_patch_and_may_rewrite_it(dsh, hooks):
    hooks.codex()
    hooks.record("PreToolUse", "PostToolUse", matcher="Write")
    patch = "*** Begin Patch\n*** Add File: {}\n+{}\n*** End Patch\n"
    new = {"command": patch.format("b.txt", "two")}
    hooks.answer("PreToolUse", permissionDecision="allow", updatedInput=new)
    dsh.turn(call("write", file_path="a.txt", content="one\n"), DONE)
    [before], [after] = hooks.seen("PreToolUse"), hooks.seen("PostToolUse")
    assert before["tool_name"] == "apply_patch" and {"model", "turn_id"} <= before.keys()
    assert before["tool_input"] == {"command": patch.format("a.txt", "one")}
    assert after["tool_response"].startswith("Created")
    assert (dsh.workspace / "b.txt").read_text() == "two\n"


@pytest.mark.parametrize(
    ("codex", "top", "specific", "code", "runs"),
    [
        (False, {}, {"permissionDecision": "deny"}, 0, False),
        (False, {}, {"permissionDecision": "deny"}, 1, False),
        (False, {}, {"permissionDecision": "allow"}, 2, False),
        (False, {}, {"permissionDecision": "ask"}, 0, False),
        (False, {}, {"permissionDecision": "defer"}, 0, False),
        (False, {"decision": "block"}, {}, 0, False),
        (False, {"decision": "approve"}, {}, 0, True),
        (False, {}, {}, 1, True),
        (False, {}, {"permissionDecision": "deny", "hookEventName": "Stop"}, 0, True),
        (True, {}, {"permissionDecision": "deny"}, 0, False),
        (True, {}, {"permissionDecision": "deny"}, 1, True),
        (True, {}, {}, 2, True),
    ],
)
def test_exit_codes_and_decisions(dsh, hooks, codex, top, specific, code, runs):
    if codex:
        hooks.codex()
    hooks.answer("PreToolUse", top, code=code, **specific)
    assert dsh.turn(TOUCH, DONE).end.kind == "completed"
    assert (dsh.workspace / "ran").exists() == runs


def test_allow_spares_the_question_that_another_hook_would_not(dsh, hooks):
    decisions = []

    def watch(ctx):
        ctx.on("tools/authorize", lambda decision: decisions.append(decision), tryfirst=True)

    hooks.answer("PreToolUse", permissionDecision="allow")
    dsh.turn(TOUCH, DONE, plugins=[watch])
    hooks.answer("PreToolUse", permissionDecision="ask", permissionDecisionReason="sure?")
    dsh.turn(TOUCH, DONE, plugins=[watch])
    assert decisions[0].approved and decisions[1].reason == "sure?"


def test_hooks_run_side_by_side_and_a_deny_wins(dsh, hooks):
    hooks.add("PreToolUse", "touch one; until [ -e two ]; do sleep 0.01; done", timeout=60)
    hooks.add("PreToolUse", "touch two; until [ -e one ]; do sleep 0.01; done", timeout=60)
    hooks.answer("PreToolUse", permissionDecision="allow", additionalContext="first note")
    hooks.answer("PreToolUse", permissionDecision="deny", permissionDecisionReason="never")
    hooks.answer("PreToolUse", permissionDecision="ask", additionalContext="second note")
    assert dsh.turn(TOUCH, DONE).results == ["Error: denied: never"]
    assert b"first note" in dsh.requests[1].body and b"second note" in dsh.requests[1].body
    assert not any("failure" in event.data for event in dsh.events("hook/result"))


def test_a_new_input_keeps_what_the_hook_cannot_know(dsh, hooks):
    dsh.file("sub/file", "")
    hooks.answer("PreToolUse", updatedInput={"command": "ls", "timeout": 60_000})
    assert dsh.turn(call("bash", command="false", workdir="sub"), DONE).results == ["file"]
    assert dsh.events("hook/result")[0].data["updatedInput"]["command"] == "ls"


def test_a_new_input_stays_in_the_sandbox(dsh, hooks):
    outside = dsh.user_home / "outside"
    new = {"file_path": str(outside), "content": "x"}
    hooks.answer("PreToolUse", permissionDecision="allow", updatedInput=new)
    assert "Error" in dsh.turn(call("write", file_path="a", content="x"), DONE).results[0]
    assert not outside.exists()


@pytest.mark.parametrize(("codex", "text"), [(False, "out\n\nA hook objects: no"), (True, "no")])
def test_a_block_after_the_call(dsh, hooks, codex, text):
    if codex:
        hooks.codex()
    hooks.add("PostToolUse", "echo no >&2; exit 2")
    assert dsh.turn(call("bash", command="echo out"), DONE).results == [text]


def test_an_output_is_replaced_for_the_model_and_the_log(dsh, hooks):
    need("jq")
    blank = '.tool_response | .stdout |= gsub("[0-9]"; "x")'
    wrap = '{hookSpecificOutput: {hookEventName: "PostToolUse", updatedToolOutput: .}}'
    hooks.add("PostToolUse", f"jq '{blank} | {wrap}'")
    assert dsh.turn(call("bash", command="expr 98765 + 98765"), DONE).results == ["xxxxxx"]
    assert b"197530\\n" not in dsh.logs[0].read_bytes()


@pytest.mark.parametrize("codex", [False, True])
def test_a_command_that_fails(dsh, hooks, codex):
    if codex:
        hooks.codex()
    hooks.record("PostToolUse", *["PostToolUseFailure"] * (not codex))
    dsh.turn(call("bash", command="exit 3"), DONE)
    assert len(hooks.seen("PostToolUse")) == codex
    assert [p["error"][:11] for p in hooks.seen("PostToolUseFailure")] == ["Exit code 3"][codex:]


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse", "PostToolBatch"])
def test_continue_false_ends_the_turn(dsh, hooks, event):
    hooks.answer(event, {"continue": False, "stopReason": "enough"})
    turn = dsh.turn(TOUCH)
    assert turn.end[:3] == ("blocked", "enough", "HOOK_STOPPED") and len(turn.results) == 1
    assert (dsh.workspace / "ran").exists() == (event != "PreToolUse")


@pytest.mark.parametrize(
    ("command", "options", "complaint"),
    [
        ("sleep 600", {"timeout": 0.05}, "timed out"),
        ("echo broken >&2; exit 1", {}, "exit code 1: broken"),
        ("echo '{\"decision\": '", {}, "not one JSON object"),
        ("no-such-program", {"args": []}, "No such file"),
    ],
)
def test_a_failure_is_reported_and_decides_nothing(dsh, hooks, capsys, command, options, complaint):
    hooks.add("PreToolUse", command, **options)
    dsh.turn(TOUCH, DONE)
    assert (dsh.workspace / "ran").exists() and complaint in capsys.readouterr().err


def test_a_failure_may_be_made_to_block(dsh, hooks):
    hooks.add("PreToolUse", "exit 1", onFailure="block")
    assert "a hook failed" in dsh.turn(TOUCH, DONE).results[0]


def test_a_hook_need_not_read_its_input_or_wait_for_its_child(dsh, hooks):
    hooks.add("PreToolUse", "(until [ -e big ]; do sleep 0.05; done) <&0 &")
    dsh.turn(call("write", file_path="big", content="x" * 300_000), DONE)
    assert dsh.events("hook/result")[0].data["exitCode"] == 0


@pytest.mark.parametrize(
    ("decision", "made"),
    [
        ({"behavior": "allow"}, ["ran"]),
        ({"behavior": "allow", "updatedInput": {"command": "touch other"}}, ["other"]),
        ({"behavior": "deny", "message": "not today"}, []),
    ],
)
def test_a_hook_answers_for_the_user(dsh, hooks, decision, made):
    hooks.answer("PermissionRequest", matcher="Bash", decision=decision)
    turn = dsh.turn(TOUCH, DONE, plugins=[asking])
    assert [path.name for path in dsh.workspace.iterdir()] == made
    assert made or "not today" in turn.results[0]


@pytest.mark.parametrize("codex", [False, True])
def test_only_codex_takes_exit_2_for_an_answer(dsh, hooks, codex):
    def user(ctx):
        ctx.on("approval/request", lambda: Answer("once"))

    if codex:
        hooks.codex()
    hooks.add("PermissionRequest", "echo no >&2; exit 2")
    dsh.turn(TOUCH, DONE, plugins=[asking, user])
    assert (dsh.workspace / "ran").exists() != codex


def test_a_guard_holds_for_scripts_and_in_every_mode(dsh, hooks):
    hooks.add("PreToolUse", "echo no >&2; exit 2", "Bash|Write")
    script = call("run_code", code='await tools.bash(command="touch ran")', description="Touch")
    assert "denied: no" in dsh.turn(script, DONE, mode="ptc").results[0]
    create = call("str_replace_editor", command="create", path=str(dsh.workspace / "ran"))
    assert dsh.turn(TOUCH, create, DONE, mode="minimal").results == ["Error: denied: no"] * 2
    assert not (dsh.workspace / "ran").exists()


def test_a_formatter_in_bash_and_jq(dsh, hooks):
    need("jq")
    hooks.add("PostToolUse", "jq -r .tool_input.file_path | xargs sed -i s/a/b/", "Edit|Write")
    turn = dsh.turn(call("write", file_path="f.txt", content="a"), DONE)
    assert (dsh.workspace / "f.txt").read_text() == "b"
    assert "A hook has changed the file" in turn.results[0]


def test_a_guard_in_node_that_the_agent_cannot_change(dsh, hooks, backend):
    need("node")
    source = """const event = JSON.parse(require("fs").readFileSync(0, "utf8"));
    if (event.tool_input.file_path.endsWith(".env")) { console.error("secret"); process.exit(2); }
    """
    script = dsh.file(".claude/hooks/guard.js", source)
    hooks.add("PreToolUse", 'node "$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.js', "Write")
    turn = dsh.turn(
        call("bash", command="echo > .claude/hooks/guard.js; touch .claude/hooks/fs.js"),
        call("write", file_path=".env", content=""),
        DONE,
    )
    assert turn.results[1] == "Error: denied: secret"
    assert script.read_text() == source and not script.with_name("fs.js").exists()


def test_a_python_script_reads_the_transcript(dsh, hooks):
    source = """import json, sys
lines = open(json.load(sys.stdin)["transcript_path"]).read().splitlines()
json.dump([json.loads(line) for line in lines], open("seen.json", "w"))
"""
    hooks.add("Stop", sys.executable, args=[str(dsh.file("../reader.py", source))])
    hooks.record("PreToolUse")
    dsh.turn(TOUCH, say("done\u2028now"), task="Work")
    lines = json.loads((dsh.workspace / "seen.json").read_text())
    prompt, use, result, reply = [line for line in lines if not line["isMeta"]]
    assert (prompt["type"], prompt["message"]["content"]) == ("user", "Work")
    assert use["message"]["content"][0]["name"] == "Bash" and result["parentUuid"] == use["uuid"]
    assert result["message"]["content"][0]["tool_use_id"] == use["message"]["content"][0]["id"]
    assert reply["message"]["content"] == [{"type": "text", "text": "done\u2028now"}]


def test_codex_sees_each_file_of_a_patch_that_was_typed_in_the_shell(dsh, hooks):
    hooks.codex()
    hooks.record("PreToolUse", matcher="apply_patch")
    one = "*** Begin Patch\n*** Add File: {}\n+text\n*** End Patch\n"
    both = one.format("a\n+text\n*** Add File: b")
    dsh.turn(call("bash", command=f"apply_patch <<'EOF'\n{both}EOF"), DONE)
    seen = [payload["tool_input"] for payload in hooks.seen("PreToolUse")]
    assert seen == [{"command": one.format(name)} for name in "ab"]


def test_a_condition_on_a_path_holds_in_a_worktree_and_for_a_relative_search(dsh, hooks):
    dsh.file("migrations/a.sql", "old")
    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(dsh.workspace, *command)
    for rule in ("Edit(migrations/**)", "Read(migrations/**)"):
        hooks.add("PreToolUse", "echo no >&2; exit 2", **{"if": rule})
    write = call("write", file_path="migrations/b.sql", content="new")
    search = call("grep", pattern="old", path="migrations")
    turn = dsh.turn(call("subagent", prompt="Work.", worktree=True), write, DONE, search, DONE)
    assert [*dsh.requests[2].tool_results(), turn.results[1]] == ["Error: denied: no"] * 2


@pytest.mark.parametrize("tool", ["subagent", "subagent_fork"])
def test_a_new_input_for_a_subagent_is_used(dsh, hooks, tool):
    new = {"prompt": "Be brief.", "subagent_type": "fork", "run_in_background": False}
    hooks.answer("PreToolUse", matcher="Agent", updatedInput=new)
    turn = dsh.turn(call(tool, prompt="Work.", run_in_background=True), say("brief"), DONE)
    assert turn.results == ["agent-1 answers:\nbrief"]
    assert b"Be brief." in dsh.requests[1].body and b"Do the work." in dsh.requests[1].body


@pytest.mark.parametrize(
    ("allowed", "denied", "result"),
    [("*.py", "c.py", "Created"), ("a.py", "c.py", "nobody is there"), ("a.py", "b.py", "not b")],
)
def test_a_hook_answers_for_each_file_of_a_patch(dsh, hooks, allowed, denied, result):
    for name, decision in ((allowed, "allow"), (denied, "deny")):
        answer = {"hookSpecificOutput": {"decision": {"behavior": decision, "message": "not b"}}}
        rule = {"if": f"Edit({name})"}
        hooks.add("PermissionRequest", f"echo '{json.dumps(answer)}'", "Edit|Write", **rule)
    hooks.record("PermissionDenied", matcher="Write")
    patch = "*** Begin Patch\n*** Add File: a.py\n+1\n*** Add File: b.py\n+2\n*** End Patch\n"
    assert result in dsh.turn(call("apply_patch", patch=patch), DONE, plugins=[asking]).results[0]
    assert (
        len(dsh.events("hook/invoked")) == {"Created": 2, "nobody is there": 3, "not b": 2}[result]
    )
