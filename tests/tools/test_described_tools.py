"""Another plugin's tools say what they do, and are then treated like the built-in ones."""

from functools import partial

import pytest
import trio

from dsh_hookspecs.approval import Answer
from dsh_hookspecs.execution import Command, SandboxPolicy, Subprocess
from dsh_hookspecs.items import CallItem
from dsh_hookspecs.orchestration import Plan
from dsh_hookspecs.tools import Action
from dsh_plugins.kit import ConfigError, ToolCall, tool
from dsh_plugins.kit.progress import live_output
from dsh_plugins.kit.transcript import Transcript
from dsh_plugins.testing import call, execute, say


def outsider(ctx):
    folder = ctx.launch.cwd

    @tool(kind="edit", subject="target")
    def stamp(target: str = "locked/default"):
        """Append a line."""
        with open(folder / target, "a") as file:
            file.write("stamped\n")

    @tool(kind="edit", subject="targets")
    def stamp_all(targets: list[str]):
        """Append a line to each."""
        for target in targets:
            stamp(target)

    @tool(kind="read", subject="source")
    def peek(source: str):
        """Read a file."""
        return (folder / source).read_text()

    @tool(kind="execute", subject="line", sandboxed=True)
    async def launch(call: ToolCall, line: str, label: str = ""):
        """Run a command."""
        policy = ctx.require(SandboxPolicy).for_call(call)
        done = await ctx.require(Subprocess).run(Command(["sh", "-c", line], str(folder)), policy)
        return done.code

    for each in (stamp, stamp_all, peek, launch):
        ctx.tools.register(each)


outsider.inject = ("tools",)


async def test_rules_cover_them_by_kind(dsh):
    denied = ["edit(locked/**)", "read(*.pem)", "bash(rm *)"]
    dsh.patch(f"- {{id: permission, config: {{deny: {denied}}}}}")
    locked, _ = dsh.file("locked/a", "a\n"), dsh.file("key.pem", "key")
    async with dsh.agent(outsider) as agent:
        for name, arguments in [
            ("stamp", {"target": "x/../locked/a"}),
            ("stamp", {}),
            ("stamp_all", {"targets": ["free", "locked/a"]}),
            ("peek", {"source": "key.pem"}),
            ("launch", {"line": "true && rm locked/a"}),
        ]:
            assert "the user's rule" in (await execute(agent, name, **arguments)).text
        assert not (await execute(agent, "stamp_all", targets=["free", "other"])).error
        assert (await execute(agent, "peek", source="free")).text == "stamped\n"
        assert (await execute(agent, "launch", line="exit 4")).value == 4
    assert locked.read_text() == "a\n"


async def test_a_call_is_asked_about_unless_all_of_it_is_allowed(dsh):
    config = {"ask": ["edit", "bash"], "allow": ["edit(*.md)", "bash(echo *)"]}
    dsh.patch(f"- {{id: permission, config: {config}}}")
    asked = []

    async def refuse(request):
        asked.append(request)
        return Answer("rejected")

    async with dsh.agent(outsider) as agent:
        agent.ctx.on("approval/request", refuse)
        assert not (await execute(agent, "stamp_all", targets=["a.md", "b.md"])).error
        assert not (await execute(agent, "launch", line="echo a; echo b")).error
        assert (await execute(agent, "stamp_all", targets=["a.md", "b.py"])).error
        assert (await execute(agent, "launch", line="ls")).error
        assert (await execute(agent, "launch", line="ls", label="shown too")).error
    paths, command, with_more = asked
    assert paths.rule is None and "b.py" in paths.detail
    assert (command.kind, command.detail, command.rule) == ("command", "ls", "launch(ls)")
    assert with_more.kind == "arguments" and "shown too" in with_more.detail


async def test_an_edit_gets_a_diff(dsh):
    path = dsh.file("notes", "one\n")
    async with dsh.agent(outsider) as agent:
        changed = await execute(agent, "stamp", target="notes")
        created = await execute(agent, "stamp", target="new")
        failed = await execute(agent, "stamp", target="absent/new")
    diff = "@@ -1 +1,2 @@\n one\n+stamped"
    assert changed.meta == {"change": {"path": str(path), "created": False, "diff": diff}}
    assert created.meta["change"]["created"] and failed.error and not failed.meta


@pytest.mark.parametrize(
    ("config", "allowed"), [("{}", {"launch", "bash"}), ("{confinedTools: [peek]}", {"peek"})]
)
async def test_a_kind_alone_does_not_pass_plan_mode(dsh, config, allowed):
    dsh.patch(f"- {{id: plan-mode, config: {config}}}")
    path = dsh.file("notes", "one\n")
    calls = {
        "stamp": {"target": "notes"},
        "peek": {"source": "notes"},
        "launch": {"line": "echo two > notes"},
        "bash": {"command": "echo two > notes"},
    }
    async with dsh.agent(outsider) as agent:
        agent.ctx.require(Plan).set(agent, True)
        ran = {name for name in calls if not (await execute(agent, name, **calls[name])).error}
    assert ran == allowed and path.read_text() == "one\n"


async def test_a_describe_that_fails_denies_the_call_and_the_transcript_still_opens(dsh):
    dsh.patch("- {id: permission, config: {deny: ['edit(locked)']}}")

    @tool(describe=lambda arguments: Action("edit", paths=(arguments["target"],)))
    def careless(target: str = "locked"):
        """Expects its argument."""

    dsh.script(call("careless"), say("Oh."))
    async with dsh.agent(careless) as agent:
        await agent.run("Go.")
        transcript = Transcript(
            agent.session.events, partial(agent.ctx.tools.describe, agent=agent)
        )
    assert [item.name for item in transcript.active_items() if isinstance(item, CallItem)] == [
        "careless"
    ]
    assert dsh.events("tool/result")[0].data["error"]["code"] == "TOOL_DENIED"


def test_a_misspelt_subject_is_refused():
    def stamp(target: str):
        """Append a line."""

    with pytest.raises(ConfigError, match=r"'traget' is not a parameter.*target"):
        tool(kind="edit", subject="traget")(stamp)


async def test_run_takes_input_and_bounds_time_and_output(dsh):
    async with dsh.agent() as agent:
        policy = agent.ctx.require(SandboxPolicy).for_agent(agent)

        async def run(script, **options):
            command = Command(["sh", "-c", script], agent.cwd)
            return await agent.ctx.require(Subprocess).run(command, policy, **options)

        done = await run("cat; echo oh >&2; exit 3", input="héllo")
        assert (done.code, done.stdout, done.stderr) == (3, "héllo", "oh\n")
        assert (await run("true", input="unread" * 100_000)).code == 0
        assert (await run("sleep 60", timeout=0.05)).timed_out
        text = (await run("seq 100000", max_bytes=300)).stdout
        assert text.startswith("1\n") and text.endswith("100000\n") and len(text) < 600


@pytest.mark.parametrize("mode", ["standard", "minimal"])
async def test_a_command_reports_its_output_while_it_runs(dsh, mode):
    seen = []

    def let_it_end(call, output):
        seen.append((call.name, output))
        dsh.file("go", "")

    async with dsh.agent(mode=mode) as agent:
        agent.ctx.on("tools/progress", let_it_end)
        await execute(agent, "bash", command="echo up; until [ -e go ]; do sleep 0.02; done")
    assert seen == [("bash", "up\n")]


async def test_live_output_is_a_throttled_tail_without_any_part_of_a_key(dsh):
    key = "sk-0123456789abcdef0123456789abcdef"
    dsh.env["DEEPSEEK_API_KEY"] = key
    send, reports = trio.open_memory_channel(100)
    async with dsh.agent() as agent:
        agent.ctx.on("tools/progress", lambda output: send.send_nowait(output))
        async with live_output(ToolCall("1", "mine", {}, agent)) as show:
            for number in range(10_000):
                show(b"%d\n" % number)
            show(f"key: {key[:20]}".encode())
            first = await reports.receive()
            show(f"{key[20:]}\n".encode())
            second = await reports.receive()
    assert first.endswith("9999\nkey: ") and len(first) <= 8000
    assert second.endswith("key: [redacted]\n")


@pytest.mark.parametrize(
    ("row", "key", "value"),
    [
        ("tool-bash", "timeoutMs", -1),
        ("tool-bash", "maxOutputBytes", 0),
        ("tool-fs-search", "maxPaths", 0),
        ("tool-terminal", "idleMs", 0),
        ("tool-workflow", "maxSeconds", -5),
        ("tool-ralph", "maxRounds", 0),
        ("goal", "defaultMaxGoalRounds", 0),
        ("subagent", "maxDepth", -1),
        ("subagent-codex", "baseUrl", "example.org"),
        ("subagent-codex", "command", []),
        ("repeat-tool-reminder", "remindAt", [0]),
        ("modes", "default", "minimall"),
    ],
)
async def test_a_config_value_that_makes_no_sense_is_refused(dsh, row, key, value):
    dsh.patch(f"- {{id: {row}, disabled: false, merge: {{{key}: {value}}}}}")
    with pytest.raises(ConfigError, match=key):
        async with dsh.boot():
            pass
