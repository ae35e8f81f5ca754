import json
import sys
import threading
import typing
from http.server import BaseHTTPRequestHandler, HTTPServer

import cattrs
import pytest
import trio

from dsh_hookspecs.approval import Answer
from dsh_hookspecs.subagents import Role
from dsh_plugins.bridges.hooks import bridge
from dsh_plugins.bridges.hooks.dialects import EVENTS
from dsh_plugins.kit import Ask
from dsh_plugins.testing import call, fail, say
from dsh_plugins.testing.harness import API_KEY
from support import ROOT

DONE = say("done")


async def until(condition):
    while not condition():
        await trio.sleep(0.01)


def told(request):
    return [m["content"] for m in request.json["messages"] if m["role"] == "user"]


def test_a_session_starts_with_context_and_variables(dsh, hooks):
    hooks.add("SessionStart", """echo 'export SHADE="dark blue"' >> "$CLAUDE_ENV_FILE"; echo Hi.""")
    hooks.add("SessionStart", "echo Again.", "resume")
    assert dsh.turn(call("bash", command="echo $SHADE"), DONE).results == ["dark blue"]
    dsh.turn(DONE, resume=True)
    assert "Hi." in told(dsh.requests[0]) and "Again." not in told(dsh.requests[0])
    assert "Again." in told(dsh.requests[2])


def test_a_hook_has_the_users_environment_and_leaks_no_key(dsh, hooks):
    hooks.add("UserPromptSubmit", "echo $DEEPSEEK_API_KEY | tee ../key; echo ${CLAUDE_PROJECT_DIR}")
    dsh.turn(DONE)
    assert (dsh.user_home / "key").read_text().strip() == API_KEY
    assert told(dsh.requests[0])[-1].endswith(str(dsh.workspace))
    assert API_KEY.encode() not in dsh.logs[0].read_bytes()


async def test_a_refused_prompt_never_reaches_the_model(dsh, hooks):
    hooks.add("SessionStart", "echo Hi.")
    hooks.add("UserPromptSubmit", "grep -q hunter2 && echo a password >&2 && exit 2; true")
    dsh.script(DONE)
    async with dsh.agent() as agent:
        end = await agent.run("It is hunter2")
        assert end.code == "PROMPT_BLOCKED" and "a password" in end.message
        await agent.run("Go on")
    assert b"hunter2" not in dsh.requests[0].body and "Hi." in told(dsh.requests[0])


def test_a_long_context_goes_to_a_file(dsh, hooks):
    hooks.add("UserPromptSubmit", "seq 10000")
    dsh.turn(DONE)
    assert len(text := told(dsh.requests[0])[-1]) < 11_000 and "of it is in /" in text


def test_tests_on_stop(dsh, hooks):
    hooks.record("Stop")
    hooks.add("Stop", "test -e fixed || { echo tests fail >&2; exit 2; }")
    assert dsh.turn(say("early"), call("bash", command="touch fixed"), DONE).answer == "done"
    assert "tests fail" in told(dsh.requests[1])[-1]
    seen = [(p["stop_hook_active"], p["last_assistant_message"]) for p in hooks.seen("Stop")]
    assert seen == [(False, "early"), (True, "done")]


@pytest.mark.parametrize(("cap", "requests"), [("", 9), ("2", 3)])
def test_a_stop_hook_that_always_blocks_is_capped(dsh, hooks, capsys, cap, requests):
    dsh.env["CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"] = cap
    hooks.add("Stop", "echo again >&2; exit 2")
    assert dsh.turn(*[DONE] * requests).end.kind == "completed"
    assert len(dsh.requests) == requests and "times in a row" in capsys.readouterr().err


def test_a_tool_call_resets_the_cap(dsh, hooks):
    dsh.env["CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"] = "1"
    hooks.answer("Stop", additionalContext="more")
    assert dsh.turn(DONE, call("glob", pattern="*"), DONE, say("last")).answer == "last"


def test_continue_false_beats_a_block_on_stop(dsh, hooks, capsys):
    hooks.answer("Stop", {"decision": "block", "reason": "more"})
    hooks.answer("Stop", {"continue": False, "systemMessage": "for you"})
    assert dsh.turn(DONE).end.kind == "completed" and "for you" in capsys.readouterr().err


def test_context_does_not_prolong_a_turn_that_has_its_value(dsh, hooks):
    hooks.answer("PostToolUse", additionalContext="a note")
    turn = dsh.turn(call("structured_output"), output_schema={"type": "object"})
    assert turn.end.kind == "completed"


async def test_an_async_hook_decides_nothing_and_speaks_later(dsh, hooks):
    output = {"decision": "block", "hookSpecificOutput": {"additionalContext": "late news"}}
    command = f"until [ -e go ]; do sleep 0.01; done; echo '{json.dumps(output)}'"
    hooks.add("PreToolUse", command, **{"async": True})
    dsh.script(call("bash", command="echo ran"), DONE, DONE)
    async with dsh.agent() as agent:
        await agent.run("One")
        dsh.file("go", "")
        await until(lambda: agent.session.latest("hook/result"))
        await agent.run("Two")
    assert dsh.requests[1].tool_results() == ["ran"] and "late news" in told(dsh.requests[2])


async def test_an_async_hook_may_wake_the_agent(dsh, hooks):
    hooks.add("SessionStart", "echo the build broke >&2; exit 2", asyncRewake=True)
    dsh.script(DONE)
    async with dsh.agent() as agent:
        await until(lambda: agent.answer)
    assert told(dsh.requests[0])[-1] == "the build broke"


async def test_an_interrupt_ends_the_hook_and_fires_no_stop(dsh, hooks):
    hooks.record("Stop", "Interrupt")
    hooks.add("PreToolUse", "touch started; sleep 600")
    dsh.script(call("bash", command="true"))
    async with dsh.agent() as agent:
        agent.followup("Work")
        await until((dsh.workspace / "started").exists)
        agent.cancel()
        await agent.idle()
    assert (len(hooks.seen("Interrupt")), hooks.seen("Stop")) == (1, [])
    assert dsh.events("hook/result")[0].data["failure"] == "cancelled"


def test_observers_of_requests(dsh, hooks):
    hooks.record("PreModelRequest", "PostModelRequest", "StopFailure", "SessionEnd")
    dsh.turn(call("glob", pattern="*"), fail(401))
    after = {p["status"]: p for p in hooks.seen("PostModelRequest")}
    assert after["completed"]["token_usage"]["total_tokens"] > 0 and after["failed"]["error"]
    assert len(hooks.seen("PreModelRequest")) == 2
    assert hooks.seen("StopFailure")[0]["error"] == "authentication_failed"
    assert hooks.seen("SessionEnd")[0]["reason"] == "other"


def test_a_model_judges_a_prompt_hook(dsh, hooks):
    hooks.add("PreToolUse", type="prompt", prompt="Is this safe? $ARGUMENTS", model="haiku")

    def judge(ctx):
        from dsh_hookspecs.models import Reply
        from dsh_plugins.kit import Message

        def reply(request):
            if request.purpose == "hook":
                assert '"tool_name":"Bash"' in next(iter(request.history)).text
                text = '```json\n{"ok": false, "reason": "too risky"}\n```'
                return Reply(Message("assistant", Message.user(text).content, "judge"))
            return None

        ctx.on("llm/stream", reply)

    turn = dsh.turn(call("bash", command="true"), DONE, plugins=[judge])
    assert turn.results == ["Error: denied: too risky"]


def test_a_judge_that_rambles_decides_nothing(dsh, hooks, capsys):
    hooks.add("Stop", type="prompt", prompt="Is the work done?")
    assert dsh.turn(DONE).end.kind == "completed"
    assert any(b"Is the work done?" in request.body for request in dsh.model.side_requests)
    assert "did not answer in JSON" in capsys.readouterr().err


@pytest.mark.parametrize(("status", "result"), [(200, "Error: denied: no"), (500, "ran")])
def test_an_http_hook(dsh, hooks, status, result):
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            seen.append((self.headers["x-token"], body["tool_name"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b'{"decision": "block", "reason": "no"}')

    dsh.env |= {"LISTED": "one", "OTHER": "two"}
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url, headers = f"http://127.0.0.1:{server.server_port}/", {"X-Token": "$LISTED-${OTHER}"}
        hooks.add("PreToolUse", type="http", url=url, headers=headers, allowedEnvVars=["LISTED"])
        assert dsh.turn(call("bash", command="echo ran"), DONE).results == [result]
    assert seen == [("one-", "Bash")]


@pytest.mark.slow
async def test_a_hook_that_is_the_tool_of_a_server(dsh, hooks):
    server = {
        "command": sys.executable,
        "args": [str(ROOT / "tests/bridges/mcp_sample.py"), "stdio"],
    }
    answer = '{"decision": "block", "reason": "not ${tool_input.command}"}'
    handler = {"type": "mcp_tool", "server": "sample", "tool": "odd.name"}
    hooks.add("PreToolUse", matcher="Bash", input={"text": answer}, **handler)
    hooks.record("PostToolUse", matcher="mcp__sample__.*")
    dsh.script(call("bash", command="ls"), call("mcp__sample__add", a=1, b=2), DONE)
    async with dsh.agent() as agent:
        await agent.ctx.get("mcp").mount("sample", server).ready()
        await agent.run("Work")
    assert dsh.requests[1].tool_results() == ["Error: denied: not ls"]
    assert hooks.seen("PostToolUse")[0]["tool_response"] == [{"type": "text", "text": "3"}]


async def test_compaction_can_be_refused_and_restarts_the_session(dsh, hooks):
    hooks.add("PreCompact", "grep -q keep && echo not now >&2 && exit 2; true", "manual")
    hooks.add("SessionStart", "echo Remember tabs.", "compact")
    hooks.record("PostCompact")
    dsh.script(say("long " * 3000), say("long " * 3000), DONE)
    async with dsh.agent() as agent:
        await agent.run("One")
        await agent.run("Two")
        commands = agent.ctx.get("commands")
        assert "not now" in (await commands.run(agent, "/compact keep")).text
        await commands.run(agent, "/compact")
        await agent.run("Three")
    [after] = hooks.seen("PostCompact")
    assert after["trigger"] == "manual" and after["compact_summary"]
    assert "Remember tabs." in told(dsh.requests[2])


async def test_subagents_run_under_the_hooks_of_their_parent(dsh, hooks):
    hooks.answer("SubagentStart", matcher="general-purpose", additionalContext="Be brief.")
    hooks.add("SubagentStop", "grep -q 'active\":true' || { echo check it >&2; exit 2; }")
    hooks.record("SubagentStop", "PreToolUse", "Stop", "UserPromptSubmit")
    dsh.script(call("glob", pattern="*"), say("early"), say("checked"))
    async with dsh.agent() as agent:
        outcome = await agent.ctx.get("subagents").run(agent, Role(), "look", "Look around")
    assert outcome.text == "checked" and b"Be brief." in dsh.requests[0].body
    [before], [first, _] = hooks.seen("PreToolUse"), hooks.seen("SubagentStop")
    assert (before["session_id"], before["agent_id"]) == (agent.id, first["agent_id"])
    assert b"early" in await trio.Path(first["agent_transcript_path"]).read_bytes()
    assert hooks.seen("Stop") == hooks.seen("UserPromptSubmit") == []


async def test_commands_instructions_folders_and_models(dsh, hooks):
    hooks.record("UserPromptExpansion", "InstructionsLoaded", "CwdChanged", "PostModelSwitch")
    instructions = dsh.file("AGENTS.md", "Use tabs.")
    dsh.file("sub/file", "")
    dsh.file(dsh.home / "commands/review.md", "Review $ARGUMENTS")
    dsh.script(call("working_directory", cd="sub"), DONE)
    async with dsh.agent() as agent:
        await agent.ctx.get("commands").run(agent, "/review this")
        await agent.idle()
        agent.ctx.get("models").select(agent, "deepseek/other")
    assert hooks.seen("UserPromptExpansion")[0]["command_args"] == "this"
    assert hooks.seen("InstructionsLoaded")[0]["file_path"] == str(instructions)
    assert hooks.seen("CwdChanged")[0]["new_cwd"] == str(dsh.workspace / "sub")
    assert hooks.seen("PostModelSwitch")[0]["to_model"] == "other"


@pytest.mark.slow
async def test_payloads_fit_the_types_of_the_agent_sdk(dsh, hooks, monkeypatch):
    from claude_agent_sdk import types

    def slow_user(ctx):
        async def answer():
            await until(lambda: hooks.seen("Notification"))
            return Answer("rejected")

        ctx.on("tools/pre-execute", lambda call: Ask("?") if call.name == "write" else None)
        ctx.on("approval/request", answer)

    monkeypatch.setitem(bridge.NOTIFY_AFTER_SECONDS, "permission_prompt", 0)
    hooks.record(*(EVENTS.keys() - {"Interrupt", "PreModelRequest", "PostModelRequest"}))
    steps = [call("bash", command=word) for word in ("true", "false")]
    dsh.script(*steps, call("write", file_path="a", content=""), DONE, DONE)
    async with dsh.agent(slow_user) as agent:
        await agent.run("Work")
        await agent.ctx.get("subagents").run(agent, Role(), "look", "Look around")
        await agent.ctx.hooks.compaction_before(agent=agent, trigger="auto", instructions="")
    converter = cattrs.Converter(forbid_extra_keys=True)
    for kind in typing.get_args(types.HookInput):
        payloads = hooks.seen(kind.__name__.removesuffix("HookInput"))
        assert payloads, kind
        for payload in payloads:
            # Claude Code itself sends these two, though its SDK's types do not list them.
            typed = {k: v for k, v in payload.items() if k not in ("model", "context_window")}
            assert converter.structure(typed, kind) == typed
    assert hooks.seen("PermissionDenied")[0]["tool_name"] == "Write"
    assert [len(p["tool_calls"]) for p in hooks.seen("PostToolBatch")] == [1, 1, 1]


def test_a_prompt_hook_takes_no_key_to_a_model_or_the_log(dsh, hooks):
    hooks.add("UserPromptSubmit", type="prompt", prompt="Is this polite?")
    key = dsh.env["DEEPSEEK_API_KEY"]
    dsh.turn(DONE, task=f"use {key}")
    assert key.encode() not in dsh.model.side_requests[0].body + dsh.logs[-1].read_bytes()
