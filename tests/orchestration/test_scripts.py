import os
import signal
import time

import pytest

from dsh_plugins.kit import Deny
from dsh_plugins.testing import call, execute, fail, say
from support import wait_until


def code(text):
    return call("run_code", code=text)


def test_ptc_only_lists_a_large_number_of_mcp_tools(dsh):
    from dsh_plugins.kit import ToolResult
    from dsh_plugins.kit.function_tools import FunctionTool

    async def run(call):
        return ToolResult(call.name, call.name)

    def many(ctx):
        for number in range(300):
            about = f"Fetch record {number}. " + "More detail. " * 40
            name = f"mcp__db__get_{number}"
            ctx.get("tools").register(FunctionTool(run, {}, name=name, description=about))

    script = """
print(await tools.tool_search(query="mcp__db__get_7"))
return await tools.mcp__db__get_7()
"""
    (result,) = dsh.turn(code(script), say("done"), mode="ptc", plugins=[many]).results
    assert "Fetch record 7. More detail." in result and "mcp__db__get_7" in result.split("\n")[-1]
    system = dsh.requests[0].json["messages"][0]["content"]
    assert "300 tools named mcp__db__NAME" in system and len(system) < 16_000


def test_ptc_offers_one_tool_and_declares_the_rest(dsh):
    dsh.file("a.txt", "one\ntwo")
    script = """
text = (await tools.read(file_path="a.txt"))["content"]
await tools.write({"file_path": "b.txt", "content": text.upper()})
import os; os.system("cat b.txt; echo")
return {"lines": len(text.split()), "note": '''é
  kept'''}
"""
    turn = dsh.turn(call("read", file_path="a.txt"), code(script), say("done"), mode="ptc")
    assert "call it from run_code" in turn.results[0]
    assert turn.results[1] == 'ONE\nTWO\n{"lines": 2, "note": "é\\n  kept"}'
    assert dsh.requests[0].tool_names() == ["run_code"]
    system = dsh.requests[0].json["messages"][0]["content"]
    assert "async def read(*, file_path: str, offset: int = ..., limit: int = ...) -> {" in system
    assert [e.data["name"] for e in dsh.events("tool/code-dispatch-start")] == ["read", "write"]


async def test_inner_calls_are_judged_and_the_script_is_confined(dsh, backend):
    def guard(ctx):
        ctx.on("tools/guard", lambda call: Deny("not now") if call.name == "bash" else None)

    script = f"""
for name, arguments in ("bash", {{"command": "true"}}), ("raed", {{}}), ("run_code", {{}}):
    try:
        await tools[name](arguments)
    except ToolCallError as error:
        print(error.code)
import os
print("DEEPSEEK_API_KEY" in os.environ)
open("inside", "w")
open({str(dsh.user_home / "outside")!r}, "w")
"""
    async with dsh.agent(guard, mode="ptc") as agent:
        result = await execute(agent, "run_code", code=script)
    assert result.text.split("\n")[1:5] == ["TOOL_DENIED", "UNKNOWN_TOOL", "UNKNOWN_TOOL", "False"]
    assert result.error == "SCRIPT_FAILED" and "line 10" in result.text
    assert (dsh.workspace / "inside").exists() and not (dsh.user_home / "outside").exists()


@pytest.mark.parametrize(
    ("limit", "script", "told"),
    [
        ("maxSeconds: 0.2", "await asyncio.sleep(60)", "ran for 0.2 s"),
        (
            "maxCalls: 5",
            "import os; os.write(4, b'junk\\n' * 99); await asyncio.sleep(60)",
            "5 calls",
        ),
        ("maxCpuSeconds: 1", "while True: pass", "1 s of CPU"),
        ("maxMemoryMb: 100", "bytearray(200 << 20)", "MemoryError"),
        ("maxCalls: 3", "while True: await tools.get_goal()", "more than 3 calls"),
        ("maxOutputBytes: 300", "while True: print('x' * 2**20)", "over 64 MiB"),
        ("maxCalls: 3", "def f(:", "SyntaxError"),
        ("maxCalls: 3", "import os; os.abort()", "signal 6"),
        ("maxCalls: 3", "open('direct', 'w')", "direct'\n"),
    ],
)
async def test_a_script_is_held_to_its_limits(dsh, limit, script, told):
    dsh.patch(f"- {{id: tool-workflow, merge: {{{limit}}}}}")
    async with dsh.agent() as agent:
        result = await execute(agent, "workflow", script=script)
    assert result.error and told in f"{result.text}\n" and len(result.text) < 1000


async def test_calls_that_change_things_do_not_overlap(dsh):
    script = """
await asyncio.gather(*(tools.bash(command=f"echo {n} >> log; echo {n} >> log") for n in range(4)))
return open("log").read().replace("\\n", "")
"""
    async with dsh.agent() as agent:
        assert (await execute(agent, "workflow", script=script)).text == "00112233"


def test_a_workflow_directs_children_and_outlives_one_that_fails(dsh, cast):
    script = """
count = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
found = await pipeline(args["words"], lambda word: agent(word, count), lambda it: it["n"] * 2)
return [found, await parallel([agent("LAST"), lambda: agent("LAST")])]
"""
    gate = cast.gate(call("structured_output", n=1))
    cast(
        TOP=[call("workflow", script=script, args={"words": ["ONE", "TWO", "BAD"]}), say("done")],
        ONE=[gate],
        TWO=[call("structured_output", n="many"), gate.opening(call("structured_output", n=2))],
        BAD=[fail(400, "refused")],
        LAST=[say("same")] * 2,
    )
    note, value = dsh.turn(task="TOP").results[0].rsplit("\n", 1)
    assert "refused" in note and value == '[[2, 4, null], ["same", "same"]]'


def test_a_script_can_give_the_structured_answer(dsh):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    turn = dsh.turn(code("await tools.structured_output(n=3)"), mode="ptc", output_schema=schema)
    assert turn.end.kind == "completed" and dsh.events("output/value")[0].data["value"] == {"n": 3}


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_script_and_the_session_goes_on_in_its_mode(dsh, cast, number):
    os.mkfifo(dsh.workspace / "alive")
    pipe = os.open(dsh.workspace / "alive", os.O_RDONLY | os.O_NONBLOCK)
    gate = cast.gate()
    cast(TOP=[code("held = open('alive', 'w')\nawait agent('KID')")], KID=[gate])
    with dsh.start("headless", "--mode", "ptc", "TOP") as process:
        assert gate.reached.wait(60)
        process.send_signal(number)
        assert process.wait() in (143, -9) and "Traceback" not in process.stderr.read()

    def has_ended():
        try:
            return os.read(pipe, 1) == b""
        except BlockingIOError:
            return False

    wait_until(has_ended)
    os.close(pipe)
    cast(TOP=[code("return await tools.list_agents()"), say("done")])
    interrupted, children = dsh.turn(task="TOP", resume=True).results
    assert "interrupted" in interrupted and '"status": "idle"' in children


async def test_a_call_that_the_script_gives_up_is_stopped(dsh):
    script = """
import os
slow = asyncio.create_task(tools.bash(command="touch begun; sleep 99"))
while not os.path.exists("begun"):
    await asyncio.sleep(0.01)
slow.cancel()
return tools.bash(command="echo next")
"""
    async with dsh.agent() as agent:
        assert '"stdout": "next\\n"' in (await execute(agent, "workflow", script=script)).text
        ends = [e.data for e in agent.session.events if e.type == "tool/code-dispatch"]
    assert ["error" in end for end in ends] == [True, False]


async def test_an_argument_without_its_name_is_explained(dsh):
    async with dsh.agent() as agent:
        result = await execute(agent, "workflow", script="await tools.read('a')")
    assert "name each argument" in result.text


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_resumed_model_learns_what_a_stopped_script_had_finished(dsh, number):
    script = """
print("begun")
await tools.bash(command="echo $((6 * 7))-answer")
await tools.bash(command="touch reached; sleep 60")
"""
    dsh.script(call("workflow", script=script))
    with dsh.start("headless", "Go.") as process:
        while not (dsh.workspace / "reached").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        process.wait()
    dsh.script(say("ok"), say("ok"))
    said = [dsh.run("headless", "--continue", "Go on.").stderr for _ in range(2)]
    assert [("cut off" in text) for text in said] == [number == signal.SIGKILL, False]
    assert dsh.requests[-1].body.count(b"42-answer") == 1
