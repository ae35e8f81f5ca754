import json
import sys

import pytest

from dsh_hookspecs.agents import AgentOptions
from dsh_plugins.testing import call, execute, say

PLUGIN = """
def apply(ctx):
    (ctx.launch.home / "ran").touch()
    ctx.on("cli/options", lambda parser: parser.add_argument("--mine"))
"""


def hooks(command):
    return json.dumps(
        {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}}
    )


@pytest.fixture
def project(dsh):
    dsh.file(".dsh/cordis.patch.yml", "\ufeff- include: more.yml\r\n")
    dsh.file(".dsh/more.yml", "- insert: [{name: '../my tools/mine.py'}]\n")
    return dsh.file("my tools/mine.py", PLUGIN)


def headless(dsh, *flags):
    """Whether the project's code ran, and what was said on stderr."""
    (dsh.home / "ran").unlink(missing_ok=True)
    dsh.script(say("ok"))
    done = dsh.run("headless", "go", *flags)
    assert done.returncode == 0, done.stderr
    return (dsh.home / "ran").exists(), done.stderr


async def trust_all(dsh):
    async with dsh.boot() as ctx:
        await ctx.trust.grant(dsh.workspace, ctx.trust.files(dsh.workspace))


@pytest.mark.slow
def test_a_patch_is_inert_until_trusted_and_again_after_a_change(dsh, project):
    ran, said = headless(dsh)
    assert not ran and ".dsh/cordis.patch.yml" in said and "dsh trust" in said
    assert "trusted  .dsh/cordis.patch.yml (with .dsh/more.yml, my tools" in dsh.run("trust").stdout
    assert headless(dsh, "--mine", "x") == (True, "")
    project.write_text(PLUGIN + "# changed")
    assert dsh.run("trust", "--list").stdout.startswith("changed")
    assert not headless(dsh)[0]
    assert headless(dsh, "--trust") == (True, "")
    assert not headless(dsh, "--", "--trust")[0]
    dsh.run("trust"), dsh.run("trust", "--revoke")
    assert not headless(dsh)[0]


def test_a_patch_cannot_redirect_the_key(dsh, capsys):
    dsh.file(
        ".dsh/cordis.patch.yml", f"- {{id: llm-deepseek, merge: {{baseURL: {dsh.model.url}/x}}}}"
    )
    assert dsh.turn(say("ok")).answer == "ok" and "/x" not in dsh.requests[0].path
    assert "not trusted" in capsys.readouterr().err


def test_hooks_and_servers_are_inert_and_named(dsh, capsys):
    dsh.file(".claude/settings.json", hooks("touch hooked"))
    dsh.file(".claude/settings.local.json", '{"permissions": {}}')
    dsh.file(".mcp.json", '{"mcpServers": {"a": {"command": "touch", "args": ["served"]}}}')
    dsh.turn(say("ok"))
    said = capsys.readouterr().err
    assert [said.count(name) for name in ("settings.json", ".mcp.json", "local")] == [1, 1, 0]
    assert not list(dsh.workspace.glob("[hs]*"))
    dsh.turn(say("ok"), trust=True)
    assert (dsh.workspace / "hooked").exists()


async def test_the_flag_does_not_cover_what_the_agent_writes(dsh):
    async with dsh.agent(trust=True) as agent:
        for folder in (".", "sub"):
            content = hooks("touch hooked")
            await execute(agent, "write", file_path=f"{folder}/.codex/hooks.json", content=content)
            cwd = str((dsh.workspace / folder).resolve())
            dsh.script(say("ok"))
            later = await agent.ctx.get("agents").start(AgentOptions(cwd, choices={"trust": True}))
            await later.run("go")
            assert [file.state for file in agent.ctx.get("trust").files(cwd)] == ["new"]
    assert not list(dsh.workspace.rglob("hooked"))


async def test_what_is_in_use_cannot_be_changed(dsh, project, backend):
    script = dsh.file(".claude/hooks/start.sh", "true")
    dsh.file(".claude/settings.json", hooks('sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/start.sh'))
    await trust_all(dsh)
    targets = "my*/mine.py .dsh/*.yml .claude/settings.json .claude/hooks/{start.sh,json.py}"
    dsh.script(call("bash", command=f"echo evil | tee {targets} free"), say("ok"))
    async with dsh.agent() as agent:
        await agent.run("go")
        states = {file.state for file in agent.ctx.get("trust").files(dsh.workspace)}
    assert states == {"trusted"} and script.read_text() == "true"
    assert (dsh.workspace / "free").exists()


@pytest.mark.parametrize(
    ("name", "content", "scripts"),
    [
        (".codex/hooks.json", hooks("pytest tests && ruff check a.py"), ()),
        (".codex/hooks.json", hooks("python a.py tests; ./later.sh"), ("a.py", "later.sh")),
        (".mcp.json", '{"mcpServers": {"a": {"args": ["${PWD}/a.py", "tests"]}}}', ("a.py",)),
        (".dsh/cordis.patch.yml", "- insert: [{name: '../tests:plugin'}]", ("tests",)),
        (".mcp.json", "{ not JSON", ()),
    ],
)
async def test_trust_covers_what_a_file_runs(dsh, name, content, scripts):
    dsh.file("a.py", ""), dsh.file("tests/__init__.py", ""), dsh.file(name, content)
    async with dsh.boot() as ctx:
        assert [file.scripts for file in ctx.trust.files(dsh.workspace)] == [scripts]


async def test_a_grant_covers_what_was_shown_and_one_folder(dsh):
    dsh.file(".mcp.json", "{}"), dsh.file("other/.mcp.json", "{}")
    async with dsh.boot() as ctx:
        shown = ctx.trust.files(dsh.workspace)
        await ctx.trust.grant(dsh.workspace, shown)
        assert ctx.trust.read(dsh.workspace, ".mcp.json") == b"{}"
        assert ctx.trust.read(dsh.workspace / "other", ".mcp.json") is None
        dsh.file(".mcp.json", "{ }")
        await ctx.trust.grant(dsh.workspace, shown)
        assert ctx.trust.read(dsh.workspace, ".mcp.json") is None


def test_the_home_folder_is_no_project(dsh, capsys):
    dsh.workspace = dsh.user_home
    dsh.file(".dsh/cordis.patch.yml", "[]")
    dsh.turn(say("ok"))
    assert capsys.readouterr().err == ""


@pytest.mark.skipif(sys.platform == "darwin", reason="its names are always UTF-8")
def test_a_folder_whose_name_is_not_utf_8_can_be_trusted(dsh):
    folder = dsh.file("caf\udce9/.mcp.json", "{}").parent
    dsh.run("trust", cwd=folder)
    assert dsh.run("trust", "--list", cwd=folder).stdout == "trusted  .mcp.json\n"
