import contextlib
import json
import os
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import trio
from PIL import Image

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.errors import ConfigError, DshError, ToolError
from dsh_hookspecs.questions import UserAnswer
from dsh_plugins.bridges.mcp import config, content, hub
from dsh_plugins.bridges.mcp.server_row import McpClient
from dsh_plugins.testing import call, execute, say

SAMPLE = str(Path(__file__).with_name("mcp_sample.py"))
STDIO = {"command": sys.executable, "args": [SAMPLE, "stdio"]}
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def http():
    """Makes an entry for a path of the sample server."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        argv = [sys.executable, SAMPLE, "http", str(listener.fileno())]
        root = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with subprocess.Popen(argv, pass_fds=[listener.fileno()]) as process:
            yield lambda path: {"url": root + path, "headers": {"Authorization": "Bearer open"}}
            process.kill()


@contextlib.asynccontextmanager
async def connected(dsh, entry):
    async with dsh.agent() as agent:
        await agent.ctx.get("mcp").mount("sample", entry).ready()
        yield agent


def tools(agent):
    return agent.ctx.tools.available(agent)


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.01)


@slow
@pytest.mark.parametrize("path", ["stdio", "/mcp", "/moved", "/stateless", "/sse"])
async def test_tools_resources_and_prompts(dsh, http, path):
    entry = STDIO if path == "stdio" else http(path) | {"type": "sse" if path == "/sse" else "http"}
    Image.new("RGB", (2, 2)).save(image := dsh.workspace / "a.png")
    async with connected(dsh, entry) as agent:
        result = await execute(agent, "mcp__sample__add", a=2, b=3)
        assert (result.text, result.value) == ("5", {"result": 5})
        assert (await execute(agent, "mcp__sample__add", a="x", b=3)).error == "INVALID_ARGS"
        assert "not today" in (refused := await execute(agent, "mcp__sample__refuse")).text
        assert refused.error and not tools(agent)["mcp__sample__refuse"].read_only
        assert (await execute(agent, "mcp__sample__picture", path=str(image))).images
        odd = content.public_name("sample", "odd.name")
        assert (await execute(agent, odd, text="é\u2028\n")).text == "é\u2028\n"

        listing = (await execute(agent, "list_mcp_resources")).text
        assert "sample note://today The note" in listing and "note://day/{day}" in listing
        note = await execute(agent, "read_mcp_resource", server="sample", uri="note://day/Monday")
        assert note.text == "Nothing on Monday."

        dsh.script(say("ok"))
        await agent.ctx.get("commands").run(agent, '/mcp__sample__review "a b.py" the user\'s sake')
        await agent.idle()
        assert b"Review a b.py for the user's sake." in dsh.requests[0].body
        assert b"Add before you subtract." in dsh.requests[0].body
        assert (await agent.ctx.get("commands").run(agent, "/mcp__sample__review")).failed

        async with trio.open_nursery() as nursery:
            marker, mcp = dsh.workspace / "hanging", agent.ctx.get("mcp")
            nursery.start_soon(mcp.call, agent, "sample", "hang", {"marker": str(marker)})
            await until(marker.exists)
            nursery.cancel_scope.cancel()
        await until(lambda: not marker.exists())

        await execute(agent, "mcp__sample__grow", name=path.strip("/"))
        await until(lambda: f"mcp__sample__{path.strip('/')}" in tools(agent))


@slow
@pytest.mark.parametrize("path", ["/mcp", "/stateless"])
async def test_roots_questions_and_progress(dsh, http, path):
    typed, asked, shown = ["0", "3"], [], []

    async def answer(questions):
        asked.append(questions[0].question)
        await trio.sleep(0.6)  # the two answers together outlast the call's timeout
        return [UserAnswer("count", custom=typed.pop(0)), UserAnswer("wrapped", ("Yes",))]

    async with connected(dsh, http(path) | {"timeout": 1}) as agent:
        assert (await execute(agent, "mcp__sample__where")).text == dsh.workspace.as_uri()
        assert (await execute(agent, "mcp__sample__order")).error  # nobody is there
        agent.ctx.on("user/questions", answer)
        agent.ctx.on("tools/progress", lambda output: shown.append(output))
        assert (await execute(agent, "mcp__sample__order")).text == "3 True"
        assert "sample asks: How many?" in asked[0] and "did not fit" in asked[1]
        assert (await execute(agent, "mcp__sample__crawl", steps=6)).text == "arrived"
        assert "step 5" in shown[-1]


@slow
def test_a_known_server_starts_only_when_it_is_called(dsh, monkeypatch):
    monkeypatch.setattr(hub, "HEAD_START_SECONDS", 60)
    script = dsh.file("../start.sh", f"echo >> starts; exec {sys.executable} {SAMPLE} stdio")
    entry = {"command": "sh", "args": [str(script)], "disabledTools": ["crash"]}
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": {"s": entry}}))
    starts = dsh.workspace / "starts"
    for steps, count in (([], 1), ([], 1), ([call("mcp__s__add", a=1, b=2)], 2)):
        assert dsh.turn(*steps, say("ok")).results == ["3"] * len(steps)
        assert len(starts.read_text()) == count
        assert b"mcp__s__add" in dsh.requests[-1].body
        assert b"mcp__s__crash" not in dsh.requests[-1].body
    script.write_text(script.read_text() + " ")
    dsh.turn(say("ok"))
    assert len(starts.read_text()) == 3


@pytest.mark.parametrize(
    ("text", "value", "failed", "expected"),
    [
        ("Found it.", {"id": 7}, False, 'Found it.\n{"id":7}'),
        ("No.", {"retry": 5}, True, 'Error: No.\n{"retry":5}'),
        ('{ "id": 7 }', {"id": 7}, False, '{ "id": 7 }'),
        ("a\nb", {"result": ["a", "b"]}, False, "a\nb"),
    ],
)
async def test_a_structured_result_is_kept_unless_the_text_repeats_it(
    text, value, failed, expected
):
    reply = {"content": [{"text": text}], "structuredContent": value, "isError": failed}
    assert (await content.tool_result(None, reply)).text == expected


def test_schemas_of_older_drafts_are_rewritten():
    properties = {
        "id": {"minimum": 0, "exclusiveMinimum": True, "required": True},
        "pair": {"items": [{"type": "string"}], "additionalItems": False},
    }
    offered = content.as_tool("s", {"name": "a", "inputSchema": {"properties": properties}}, None)
    assert offered.parameters["required"] == ["id"]
    assert offered.parameters["properties"] == {
        "id": {"exclusiveMinimum": 0},
        "pair": {"prefixItems": [{"type": "string"}], "items": False},
    }


@slow
async def test_a_crashed_server_is_started_again_and_gets_no_secret_unasked(dsh):
    async with connected(dsh, STDIO | {"env": {"GIVEN_TOKEN": "yes"}}) as agent:
        assert "exit code 9" in (await execute(agent, "mcp__sample__crash")).text
        for name, value in (("GIVEN_TOKEN", "yes"), ("DEEPSEEK_API_KEY", "unset")):
            assert (await execute(agent, "mcp__sample__variable", name=name)).text == value


@slow
async def test_a_dropped_session_is_made_anew(dsh, http):
    async with connected(dsh, http("/mcp")) as agent:
        urllib.request.urlopen(http("/drop-sessions")["url"]).close()
        assert (await execute(agent, "mcp__sample__add", a=1, b=1)).text == "2"


@slow
async def test_a_missing_token_is_explained(agent, http):
    with pytest.raises(ToolError, match=r"401\. Sign in with `dsh mcp login sample`"):
        await agent.ctx.get("mcp").mount("sample", {"url": http("/mcp")["url"]}).ready()


@slow
async def test_a_mounted_server_is_seen_by_one_agent_and_its_children(dsh, http):
    async with connected(dsh, http("/mcp")) as agent:
        start = agent.ctx.get("agents").start
        other, child = await start(AgentOptions()), await start(AgentOptions(parent=agent))
        assert "mcp__sample__add" in tools(child) and "mcp__sample__add" not in tools(other)
        child.ctx.tools.restrict(allow=["read"])
        assert list(tools(child)) == ["read"]


@slow
def test_a_row(dsh, http):
    row = McpClient, {"serverName": "row", "failOnStartupError": True, **http("/mcp")}
    assert dsh.turn(call("mcp__row__add", a=1, b=2), say("ok"), plugins=[row]).results == ["3"]


@slow
def test_a_projects_file_needs_trust(dsh, http):
    entry = http("/mcp") | {"headers": {"Authorization": "Bearer ${WORD}"}}
    text = json.dumps({"mcpServers": {"own": entry, "bad": {"command": ["x"]}}}, indent=2)
    dsh.file(".mcp.json", text.replace("\n", "\r\n").encode("utf-8-sig"))
    dsh.env["WORD"] = "open"
    urllib.request.urlopen(http("/drop-sessions")["url"]).close()  # returns once it is up
    dsh.script(say("ok"), call("mcp__own__add", a=1, b=2), say("ok"))
    assert ".mcp.json" in dsh.run("headless", "Add.").stderr
    assert "mcp__own__add" not in dsh.requests[0].tool_names()
    assert "'bad' is skipped: command must be text" in dsh.run("headless", "--trust", "Add.").stderr
    assert dsh.requests[-1].tool_results() == ["3"]


async def test_servers_come_and_go_with_trust(dsh):
    dsh.file(".mcp.json", '{"mcpServers": {"own": {"command": "sleep", "args": ["600"]}}}')
    async with dsh.agent() as agent:
        mcp, trust = agent.ctx.get("mcp"), agent.ctx.get("trust")
        assert mcp.status(agent) == {}
        await trust.grant(dsh.workspace, trust.files(dsh.workspace))
        assert mcp.status(agent) == {"own": "starting"}
        await trust.revoke(dsh.workspace)
        assert mcp.status(agent) == {}


async def test_the_model_cannot_rewrite_a_servers_script(dsh, agent):
    script = dsh.file("server.sh", "touch begun; exec sleep 600")
    agent.ctx.get("mcp").mount("own", {"command": "sh", "args": ["server.sh"]})
    await until((dsh.workspace / "begun").exists)
    await execute(agent, "bash", command="echo changed > server.sh")
    assert script.read_text().startswith("touch")


def test_dead_and_slow_servers_break_nothing_else(dsh, capsys, monkeypatch):
    monkeypatch.setattr(hub, "HEAD_START_SECONDS", 0)
    servers = {
        "slow": {"command": "sleep", "args": [600], "timeout": 0.05},
        "dead": {"command": "sh", "args": ["-c", "echo no database >&2; exit 2"]},
    }
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": servers}))

    async def run():
        async with dsh.agent(lambda ctx: ctx.on("user/questions", list)) as agent:
            await until(lambda: agent.ctx.get("mcp").status(agent)["dead"] != "starting")
            await agent.run("Work.")
            return (await agent.ctx.get("commands").run(agent, "/mcp")).text

    dsh.script(
        call("wait_for_mcp_server", server="slow"), call("bash", command="echo a"), say("ok")
    )
    assert "slow: starting" in trio.run(run)
    waited, ran = dsh.requests[-1].tool_results()
    assert "did not answer in 0.05 s" in waited and ran == "a"
    said = capsys.readouterr().err
    assert "'dead' failed: it ended with exit code 2: no database" in said
    assert "'slow' is still starting" in said


@slow
def test_the_first_request_only_names_a_slow_server_and_its_tools_still_work(dsh, monkeypatch):
    monkeypatch.setattr(hub, "HEAD_START_SECONDS", 0)
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": {"late": STDIO}}))
    assert dsh.turn(call("mcp__late__add", a=1, b=2), say("ok")).results == ["3"]
    first, second = (request.body for request in dsh.requests)
    assert b"late is still starting" in first and b"Add two numbers" not in first
    assert b"late is ready" in second and b"Add two numbers" in second


@slow
@pytest.mark.parametrize("remembered", ["nothing", "no tools", "old tools"])
def test_a_run_without_a_user_does_not_end_on_an_answer_that_lacked_tools(
    dsh, monkeypatch, remembered
):
    monkeypatch.setattr(hub, "HEAD_START_SECONDS", 0)
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": {"late": STDIO}}))
    if remembered != "nothing":
        assert dsh.run("mcp", "list").returncode == 0
        (cache,) = dsh.home.glob("cache/mcp/*.json")
        tools = [{"name": "old"}] if remembered == "old tools" else []
        cache.write_text(json.dumps([tools, [], "", False]))
        os.utime(cache, (0, 0) if tools else None)
    turn = dsh.turn(say("I cannot add."), call("mcp__late__add", a=1, b=2), say("It is 3."))
    assert (turn.results, turn.answer) == (["3"], "It is 3.")


@slow
def test_a_run_without_a_user_has_the_commands_of_servers_from_the_first_run_on(dsh):
    assert dsh.run("headless", "/mcp").stdout == "There are no MCP servers.\n"
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": {"db": STDIO}}))
    for name in ("first.py", "second.py"):
        dsh.script(say("Fine."))
        assert dsh.run("headless", f"/mcp__db__review {name}").stdout == "Fine.\n"
        assert f"Review {name} for all.".encode() in dsh.requests[-1].body
    assert "db: idle" in dsh.run("headless", "/mcp").stdout


@slow
async def test_an_idle_server_is_asked_again_for_a_missing_tool_and_once_its_list_is_old(dsh):
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": {"grown": STDIO}}))
    assert dsh.run("mcp", "list").returncode == 0
    (cache,) = dsh.home.glob("cache/mcp/*.json")
    outdated = json.dumps([[{"name": "old"}], [], "", False])

    cache.write_text(outdated)
    dsh.script(call("mcp__grown__add", a=1, b=2), say("ok"))
    async with dsh.agent() as agent:
        await agent.run("Add.")
    assert dsh.requests[-1].tool_results() == ["3"]

    cache.write_text(outdated)
    mention = call("write", file_path="rules", content="allow: mcp__grown__*")
    dsh.script(mention, say("one"), say("two"), say("three"))
    async with dsh.agent() as agent:
        await agent.run("Wait.")
        assert agent.ctx.get("mcp").status(agent) == {"grown": "idle"}
        os.utime(cache, (0, 0))
        await agent.run("Go on.")
        assert "mcp__grown__add" in tools(agent)


@slow
@pytest.mark.parametrize("path", ["/mcp", "/stateless"])
async def test_a_question_during_another_sessions_call_gives_no_wrong_result(dsh, http, path):
    async def answer(agent):
        assert agent is first
        return [UserAnswer("count", custom="3")]

    async with dsh.boot(lambda ctx: ctx.on("user/questions", answer)) as ctx:
        await ctx.mcp.mount("sample", http(path)).ready()
        first, second = [await ctx.agents.start(AgentOptions()) for _ in range(2)]
        async with trio.open_nursery() as nursery:
            marker = dsh.workspace / "hanging"
            nursery.start_soon(ctx.mcp.call, second, "sample", "hang", {"marker": str(marker)})
            await until(marker.exists)
            result = await execute(first, "mcp__sample__order")
            nursery.cancel_scope.cancel()
        if path == "/mcp":
            assert result.error == "MCP_UNANSWERED" and "'How many?'" in result.text
            result = await execute(first, "mcp__sample__order")
        assert result.text == "3 False"


def test_a_run_without_a_user_names_a_server_that_never_comes_and_goes_on(dsh, capsys):
    dsh.env["MCP_TIMEOUT"] = "50"
    servers = {"hung": {"command": "sh", "args": ["-c", "cat >/dev/null"]}}
    servers["typo"] = {"command": "true", "disabled": "false"}
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": servers}))
    assert dsh.turn(say("ok")).answer == "ok"
    said = capsys.readouterr().err
    assert "'hung' failed: it did not start in 0.05 s" in said
    assert "'typo' is skipped: disabled must be true or false" in said


@pytest.mark.parametrize(
    "entry",
    [[], {}, {"url": "ftp://a"}, {"command": "a", "args": "b"}, {"command": "a", "type": "ws"}],
)
def test_a_wrong_entry_is_refused(entry):
    with pytest.raises(ConfigError):
        config.parse(entry)


def test_variables():
    entry = config.expanded({"command": "a", "timeout": "${T}"}, {"T": "5000"})
    assert config.parse(entry).seconds == 5
    assert config.expanded(["${A}-${B:-b}-$A"], {"A": "a"}) == ["a-b-$A"]
    with pytest.raises(ConfigError, match="B is not set"):
        config.expanded({"url": "${B}"}, {})


def test_names_and_schemas_that_a_provider_would_refuse():
    names = {content.public_name("s", name) for name in ("a.b", "a/b", "a_b", "a" * 99)}
    assert len(names) == 4 and max(map(len, names)) == 64
    with pytest.raises(ConfigError, match="not a valid JSON Schema"):
        content.as_tool("s", {"name": "a", "inputSchema": {"required": True}}, None)
    deep = json.loads('{"default":' * 120 + "1" + "}" * 120)
    with pytest.raises(DshError, match="over 100 levels"):
        content.as_tool("s", {"name": "a", "inputSchema": deep}, None)
    branches = [{"properties": {"by": {"const": key}, key: {}}} for key in ("id", "url")]
    offered = content.as_tool("s", {"name": "a", "inputSchema": {"oneOf": branches}}, None)
    either = {"anyOf": [{"const": "id"}, {"const": "url"}]}
    assert offered.parameters == {
        "type": "object",
        "properties": {"by": either, "id": {}, "url": {}},
    }


@pytest.mark.parametrize(
    ("hints", "kind"),
    [
        ({"readOnlyHint": True}, "read"),
        ({"readOnlyHint": True, "openWorldHint": True}, "fetch"),
        ({"destructiveHint": True, "openWorldHint": True}, "other"),
        ("nonsense", "other"),
    ],
)
def test_a_tools_annotations_give_its_kind(hints, kind):
    action = content.as_tool("s", {"name": "t", "annotations": hints}, None).describe({"a": "b"})
    assert (action.kind, action.subject) == (kind, "b")


async def test_a_rows_short_timeout_is_in_milliseconds(dsh):
    row = "{serverName: a, command: 'true', toolCallTimeoutMs: 500}"
    dsh.patch(f"- insert: [{{id: a, name: mcp-client, config: {row}}}]")
    async with dsh.agent() as agent:
        assert agent.ctx.get("mcp")._hub.find(agent, "a").config.seconds == 0.5
