import pytest

from dsh_hookspecs.agents import AgentOptions
from dsh_plugins.kit import ConfigError
from dsh_plugins.testing import call, execute, say
from support import ROOT

ORIGINAL_TOOLS = """bash read write edit glob grep read_image job_output job_list job_kill
create_goal get_goal update_goal subagent subagent_fork send_message list_agents interrupt_agent
skill todo_write exit_plan_mode web_fetch web_search workflow working_directory ralph"""


def test_standard_has_all_the_original_tools_in_9_kb(dsh):
    dsh.turn(say("hi"))
    first = dsh.requests[0]
    for name in ORIGINAL_TOOLS.split():
        assert name in first.tool_names() or f"- {name}(".encode() in first.body
    assert first.size <= 9000


def test_minimal_is_small_keeps_its_shell_and_is_still_sandboxed(dsh):
    outside = dsh.user_home / "outside"
    dsh.script(
        call("bash", command=f"word=kept; touch {outside}"),
        call("str_replace_editor", command="create", path=str(outside), file_text=""),
        call("bash", command="echo $word"),
        lambda request: say(request.tool_results()[-1]),
    )
    done = dsh.run("headless", "--mode", "minimal", "Go")
    assert (done.returncode, done.stdout) == (0, "kept\n") and not outside.exists()
    assert dsh.requests[0].tool_names() == ["bash", "str_replace_editor"]
    assert dsh.requests[0].size <= 2_700


async def test_sessions_of_all_modes_share_a_process(dsh):
    async with dsh.boot() as ctx:
        modes = ctx.modes.list()
        agents = {m: await ctx.agents.start(AgentOptions(choices={"mode": m})) for m in modes}
        for name, agent in agents.items():
            dsh.script(say("hi"))
            await agent.run("Hello")
            assert ctx.modes.of(agent) == name and modes[name]
    marks = {"run_code", "cordis_run", "str_replace_editor", "grep"}
    assert {m: marks & set(r.tool_names()) for m, r in zip(modes, dsh.requests, strict=True)} == {
        "creative": {"cordis_run", "grep"},
        "minimal": {"str_replace_editor"},
        "ptc": {"run_code"},
        "standard": {"grep"},
    }


def test_a_session_keeps_its_mode(dsh):
    dsh.turn(say("one"), mode="Minimal")
    dsh.turn(say("two"), resume=True)
    assert dsh.requests[1].tool_names() == ["bash", "str_replace_editor"]
    with pytest.raises(ConfigError, match="runs in the mode minimal"):
        dsh.turn(resume=True, mode="ptc")


async def test_users_patch_modes_and_add_their_own(dsh):
    word_count = 'from dsh_plugins.kit import tool\n@tool\ndef count() -> int:\n  "Count."\n'
    plugin = dsh.file("count.py", word_count)
    dsh.file(dsh.home / "modes/minimal.yml", "- {id: tool-str-replace-editor, disabled: true}")
    dsh.file(
        dsh.home / "modes/Review.yaml",
        f"\ufeff# Only looks.\r\n- include: {ROOT}/dsh_plugins/bundles/modes/ptc.yml\r\n"
        f"- insert: [{{id: count, name: {plugin}}}]",
    )
    async with dsh.agent(mode="minimal") as agent:
        assert list(agent.ctx.tools.available(agent)) == ["bash"]
    async with dsh.agent(mode="review") as agent:
        assert {"count", "run_code"} <= agent.ctx.tools.available(agent).keys()
        assert agent.ctx.get("modes").list()["review"] == "Only looks."
        await execute(agent, "bash", command="echo 'print(1)' >> count.py")
    assert plugin.read_text() == word_count


@pytest.mark.parametrize(
    ("mode", "advice"),
    [("minmal", "Did you mean 'minimal'"), ("broken", "broken.yml:1"), ("off", "can `deny` tools")],
)
def test_a_wrong_mode_stops_the_start(dsh, mode, advice):
    dsh.file(dsh.home / "modes/broken.yml", "- insert: [{id: x, name: ./absent.py}]")
    dsh.file(dsh.home / "modes/off.yml", "- {id: tool-bash, disabled: true}")
    done = dsh.run("headless", "--mode", mode, "Go")
    assert done.returncode == 2 and advice in done.stderr and not dsh.logs


def test_a_misspelt_tool_in_a_mode_is_named(dsh, capsys):
    row = "- insert: [{name: dsh_plugins.orchestration.mode_profile, config: {deny: [%s]}}]"
    dsh.file(dsh.home / "modes/typo.yml", row % "edit, lsp")
    dsh.file(dsh.home / "modes/capital.yml", row % "Bash")
    dsh.turn(say("hi"), mode="typo")
    assert "edit" not in dsh.requests[0].tool_names()
    [line] = capsys.readouterr().err.splitlines()
    assert "names 'lsp', which is not a tool" in line
    with pytest.raises(ConfigError, match="Did you mean 'bash'"):
        dsh.turn(mode="capital")


async def test_an_edited_mode_is_unloaded_once_its_sessions_have_ended(dsh):
    row = "- insert: [{id: mode-profile, name: mode-profile, config: {allow: [%s]}}]"
    async with dsh.boot() as ctx:
        agents, scopes = [], []
        for name in ("read", "grep", "glob"):
            dsh.file(dsh.home / "modes/own.yml", row % name)
            agents.append(await ctx.agents.start(AgentOptions(choices={"mode": "own"})))
            scopes.append(await ctx.modes.load("own"))
            if name == "grep":
                await agents[-1].close()
        assert [scope.fiber.disposed for scope in scopes] == [False, True, False]
        assert list(ctx.tools.available(agents[0])) == ["read"]
