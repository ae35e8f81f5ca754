import re
import signal
import subprocess
import sys

import pytest

from dsh_hookspecs.approval import Answer
from dsh_plugins.testing import call, execute, say
from support import ROOT, need, wait_until

GUIDE = (ROOT / "dsh_plugins/orchestration/creative/guide.md").read_text()
WORD_COUNT, *OTHER_EXAMPLES = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
DEFINE = call("cordis_define", pluginId="words", code=WORD_COUNT, purpose='Counts "words"')
RUN = call("cordis_run", pluginId="words")
COUNT = call("word_count", text="a b c")
FREE = {"mode": "creative", "permission": "danger-full-access"}


async def mount(agent, code):
    defined = await execute(agent, "cordis_define", pluginId="words", code=code)
    return defined if defined.error else await execute(agent, "cordis_run", pluginId="words")


def traces(agent):
    kernel = agent.ctx.kernel
    modules = [name for name in sys.modules if name.startswith("dsh_defined")]
    guards = len(kernel.listeners.listeners(agent.ctx.scope, "tools_guard"))
    return list(kernel.root.walk()), list(agent.ctx.tools.available(agent)), modules, guards


def test_the_agent_writes_mounts_uses_and_removes_a_tool(dsh):
    dsh.script(DEFINE, RUN, COUNT, call("cordis_undefine", pluginId="words"), say("done"))
    done = dsh.run("headless", "--mode=creative", "--permission=danger-full-access", "Go")
    assert (done.returncode, done.stderr) == (0, "") and dsh.requests[3].tool_results()[-1] == "3"
    assert ["word_count" in r.tool_names() for r in dsh.requests] == [0, 0, 1, 1, 0]


def test_no_line_runs_before_its_source_is_approved(dsh, answering):
    source = f"open({str(dsh.workspace / 'ran')!r}, 'a').write('x')\n{WORD_COUNT}"
    define = call("cordis_define", pluginId="words", code=source)
    assert "nobody is there" in dsh.turn(define, RUN, say("no"), mode="creative").results[1]
    user = answering(Answer("rejected"), Answer("once"))
    results = dsh.turn(RUN, COUNT, RUN, COUNT, say("yes"), resume=True, plugins=[user]).results
    assert "said no" in results[2] and "no tool" in results[3] and results[5] == "3"
    assert (user.requests[1].detail, user.requests[1].rule) == (source, None)
    assert (dsh.workspace / "ran").read_text() == "x"
    assert "no tool" in dsh.turn(COUNT, say("gone"), resume=True).results[-1]


@pytest.mark.parametrize("example", OTHER_EXAMPLES)
async def test_the_guides_examples_run_and_leave_no_trace(dsh, example):
    async with dsh.agent(**FREE) as agent:
        before = traces(agent)
        assert not (await mount(agent, example)).error and traces(agent) != before
        await execute(agent, "cordis_stop", pluginId="words")
        assert traces(agent) == before


async def test_a_faulty_version_is_explained_and_the_last_good_one_stays(dsh):
    faults = {
        "def f(:": "SyntaxError",
        "x = 1 # \u202e": "invisible",
        "1 / 0": "ZeroDivisionError: division by zero (words.py:1)",
        "raise SystemExit": "sys.exit",
        "inject = ['tols']\ndef apply(ctx): pass": "Did you mean 'tools'",
        "def apply(ctx): ctx.on('tools/gaurd', print)": "tools_guard",
        "x = 1": "is not a plugin",
    }
    async with dsh.agent(**FREE) as agent:
        await mount(agent, WORD_COUNT)
        for code, told in faults.items():
            result = await mount(agent, code)
            assert result.error and told in result.text
            assert (await execute(agent, "word_count", text="a b")).value == 2


async def test_inspection_shows_contracts(dsh):
    expected = {
        "": "tools_guard",
        "subprocess": "def spawn(",
        "tools/guard": "call: ToolCall",
        "ToolResult": "concludes_turn",
        "bash": "command",
        "tool-workflow": "max_memory_mb",
        "subproces": "Did you mean",
    }
    async with dsh.agent(mode="creative") as agent:
        for name, told in expected.items():
            assert told in (await execute(agent, "cordis_inspect", name=name)).text


@pytest.mark.slow
def test_a_saved_plugin_installs_as_a_bundle(dsh, tmp_path):
    dsh.turn(DEFINE, call("cordis_save", pluginId="words"), say("saved"), mode="creative")
    install = [need("uv"), "pip", "install", "-q", "-p", sys.executable, "--target", tmp_path]
    subprocess.run([*install, dsh.workspace / "dsh-plugin-words"], check=True)
    dsh.env["PYTHONPATH"] = str(tmp_path)
    dsh.script(COUNT, lambda request: say(request.tool_results()[0]))
    assert dsh.run("headless", "Count").stdout == "3\n"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_after_a_signal_while_it_loads_a_plugin_is_defined_but_stopped(dsh, number):
    code = "import trio\nasync def apply(ctx):\n  open('loading', 'w')\n  await trio.sleep(60)"
    dsh.script(call("cordis_define", pluginId="words", code=code), RUN)
    with dsh.start("headless", "--mode=creative", "--permission=danger-full-access", "Go") as run:
        wait_until((dsh.workspace / "loading").exists)
        run.send_signal(number)
        assert run.wait() in (130, -9) and "Traceback" not in run.stderr.read()
    results = dsh.turn(call("cordis_inspect"), say("seen"), resume=True).results
    assert "words (1 defined, stopped)" in results[-1]


async def test_the_user_can_unmount_a_plugin(dsh):
    source = 'from dsh_plugins.kit import tool\n@tool\ndef count() -> int:\n  "Count."\n'
    async with dsh.agent(mode="creative", permission="danger-full-access") as agent:
        await execute(agent, "cordis_define", pluginId="words", code=source)
        assert "New tools: count" in (await execute(agent, "cordis_run", pluginId="words")).text
        assert "stopped" in (await agent.ctx.get("commands").run(agent, "/unmount words")).text
        assert "count" not in agent.ctx.tools.available(agent)
