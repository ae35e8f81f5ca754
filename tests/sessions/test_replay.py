import json
import shutil
import sys

import time_machine
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.messages import Message
from dsh_plugins.testing import Reply, call, fail, say


def plugin(dsh, source):
    path = dsh.file(dsh.user_home / f"plugin_{len(dsh.patches)}.py", source)
    dsh.patch(f"- insert: [{{id: {path.stem}, name: {path}}}]")


def record(dsh):
    dsh.file("a.txt", "one\n")
    dsh.turn(call("bash", command="cat a.txt; echo two >> a.txt"), say("done"))
    both = Reply(calls=[("read", {"file_path": str(dsh.workspace / "a.txt")}), ("nothing", "{")])
    dsh.turn(both, say("done"), resume=True, permission="read-only")


def test_it_needs_no_key_no_server_and_no_tool_and_stores_nothing(dsh, session):
    record(dsh)
    del dsh.env["DEEPSEEK_API_KEY"]
    log = dsh.logs[-1].read_bytes()
    assert session("replay") == (0, "4 requests replayed, with no difference.\n", "")
    assert session("replay", "--run-tools") == (0, "4 requests replayed, with no difference.\n", "")
    assert (dsh.workspace / "a.txt").read_text() == "one\ntwo\n" and len(dsh.requests) == 4
    assert [path.read_bytes() for path in dsh.logs] == [log]


def test_a_new_prompt_section_fails_the_real_command_with_a_diff(dsh):
    record(dsh)
    plugin(dsh, "inject = ['system_prompt']\ndef apply(c): c.system_prompt.section('x', 'Rhyme.')")
    replayed = dsh.run("session", "replay")
    assert replayed.returncode == 1 and "turn 1, step 1" in replayed.stdout
    assert "\n+Rhyme.\n" in replayed.stdout


SUFFIX = """
async def add(call_next):
    result = await call_next()
    return result._replace(text=result.text + " [checked]")
def apply(ctx): ctx.on("tools/post-execute", add)
"""


def test_hooks_on_results_run_once_and_are_missed_when_gone(dsh, session):
    plugin(dsh, SUFFIX)
    record(dsh)
    assert session("replay").code == 0
    dsh.patches.clear()
    assert "step 2 differs" in session("replay").out


def test_a_guard_that_came_or_went_is_a_difference(dsh, session):
    guard = (
        "from dsh_plugins.kit import Deny\ndef apply(c): c.on('tools/guard', lambda: Deny('no'))"
    )
    record(dsh)
    plugin(dsh, guard)
    assert "+Error: denied: no" in session("replay").out
    record(dsh)
    assert session("replay").code == 0
    dsh.patches.clear()
    assert "would run today" in session("replay").out


def test_plugins_see_the_recorded_clock(dsh, session):
    today = "lambda agent: str(__import__('datetime').date.today())"
    plugin(dsh, f"inject = ['system_prompt']\ndef apply(c): c.system_prompt.fact('day', {today})")
    with time_machine.travel(1_700_000_000):
        dsh.turn(say("done"))
    dsh.turn(say("done"), resume=True)
    assert b"2023-11" in dsh.requests[-1].body and session("replay").code == 0


def test_an_exported_log_replays_where_its_folder_is_not(dsh, session, tmp_path):
    record(dsh)
    session("export", "-o", tmp_path / "case.jsonl")
    shutil.rmtree(dsh.home / "sessions")
    dsh.workspace = dsh.workspace.rename(tmp_path / "checkout")
    case = tmp_path / "case.jsonl"
    case.write_bytes(b"\xef\xbb\xbf" + case.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert session("replay", case).out.startswith("4 requests replayed")
    case.write_bytes(case.read_bytes().split(b"\n")[0])
    assert "no answered request" in session("replay", case).err


def test_failures_steering_and_compactions_replay(dsh, session):
    async def main():
        async with dsh.boot() as ctx:
            agent = await ctx.agents.start(AgentOptions())
            await agent.run("fails")
            agent.inject("A note")
            await agent.run("reads")
            await agent.run("overflows")
            await agent.run("more " * 500)
            for line in ("/compact", "/compact undo", "/model deepseek/other", "/compact"):
                assert not (await ctx.commands.run(agent, line)).failed
            await agent.run("last")

    dsh.file("big", "some words on a line\n" * 1500)
    too_long = fail(400, "This model's maximum context length is 9000 tokens.")
    dsh.script(fail(400), call("read", file_path="big"), say("ok"), too_long)
    dsh.script(say("ok " * 300), say("ok"), say("ok"))
    trio.run(main)
    assert b"characters cut" in dsh.requests[4].body
    assert session("replay") == (0, "5 requests replayed, with no difference.\n", "")
    assert "sent in 5 requests" in session("check").out


def test_the_flags_of_each_run_are_replayed_and_no_check_is_run(dsh, session):
    dsh.turn(say("not yet"), say("now"), verify="test -e a || ! touch a", no_network=True)
    (dsh.workspace / "a").unlink()
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    dsh.turn(say('{"n": 1}'), resume=True, output_schema=schema)
    assert session("replay") == (0, "3 requests replayed, with no difference.\n", "")
    assert not (dsh.workspace / "a").exists()


def test_tools_that_really_run_stay_in_the_copy(dsh, session):
    outside = dsh.user_home / "outside"
    command = f"touch {outside} {dsh.workspace}/inside"
    dsh.turn(call("bash", command=command), say("done"), permission="danger-full-access")
    outside.unlink()
    (dsh.workspace / "inside").unlink()
    assert "step 2 differs" in session("replay", "--run-tools").out
    assert not outside.exists() and not (dsh.workspace / "inside").exists()


def test_a_tool_says_itself_whether_a_replay_may_run_it_again(dsh, session):
    ran = dsh.user_home / "ran"
    source = f"""
from dsh_plugins.kit import tool

def note(name):
    with open({str(ran)!r}, "a") as file:
        print(name, file=file)

@tool
def send_local():
    "Runs again, whatever its name suggests."
    note("send_local")

@tool(replayable=False)
def page_someone():
    "Needs a person."
    note("page_someone")

@tool(kind="fetch")
def download():
    "Needs the network."
    note("download")
"""
    plugin(dsh, source)
    dsh.turn(call("send_local"), call("page_someone"), call("download"), say("done"))
    assert ran.read_text().split() == ["send_local", "page_someone", "download"]
    ran.unlink()
    assert session("replay", "--run-tools") == (0, "4 requests replayed, with no difference.\n", "")
    assert ran.read_text().split() == ["send_local"]


def test_a_secret_in_the_workspace_stays_out_of_the_copy(dsh, session):
    secret = dsh.file("vault/password", "hunter2")
    dsh.settings(f"sandbox-policy: {{secrets: [{secret.parent}]}}")
    dsh.turn(call("read", file_path="vault/password"), say("done"))
    difference = session("replay", "--run-tools").out
    assert "does not exist" in difference and "hunter2" not in difference


def test_what_shell_hooks_said_is_replayed_without_running_them(dsh, session):
    ran = dsh.user_home / "ran"
    commands = {
        "SessionStart": f"touch {ran}; echo start",
        "UserPromptSubmit": "echo context",
        "PreToolUse": "if grep -q 'rm x'; then echo no >&2; exit 2; fi",
        "PostToolUse": "echo careful >&2; exit 2",
    }
    hooks = {name: [{"hooks": [{"type": "command", "command": c}]}] for name, c in commands.items()}
    dsh.file(dsh.home / "hooks.json", json.dumps({"hooks": hooks}))
    dsh.turn(call("bash", command="echo a"), call("bash", command="rm x"), say("done"))
    ran.unlink()
    assert session("replay") == (0, "3 requests replayed, with no difference.\n", "")
    assert not ran.exists()


def test_held_messages_and_failed_requests_replay(dsh, session):
    async def hold_two():
        async with dsh.agent() as agent:
            await agent.run("first")
            for text in ("sent after a restart", "never sent"):
                agent.inbox.put("next-turn", Message.user(text), held=True)

    async def release_one():
        async with dsh.agent(resume=True) as agent:
            agent.inbox.release(agent.inbox.held[0][1].id)
            await agent.run("last")

    dsh.script(fail(400), say("two"), say("three"))
    trio.run(hold_two)
    trio.run(release_one)
    assert (
        b"after a restart" in dsh.requests[-1].body and b"never sent" not in dsh.requests[-1].body
    )
    assert b'"request/failed"' in dsh.logs[-1].read_bytes()
    assert session("replay") == (0, "2 requests replayed, with no difference.\n", "")


def test_without_the_clock_a_difference_names_the_extra(dsh, session, monkeypatch):
    monkeypatch.setitem(sys.modules, "time_machine", None)
    dsh.turn(say("done"))
    assert session("replay").code == 0
    plugin(dsh, "inject = ['system_prompt']\ndef apply(c): c.system_prompt.section('x', 'Rhyme.')")
    assert "replay-clock" in session("replay").out
