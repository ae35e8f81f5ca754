"""Plugins in the formats of Claude Code and Codex, from a marketplace or installed there."""

import json
import sys
from pathlib import Path

import pytest

from dsh_hookspecs.errors import DshError
from dsh_plugins.bridges.setups import marketplaces
from dsh_plugins.testing import call, execute, run_command, say
from support import git, need

SERVER = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    text = " ".join([*sys.argv[1:], os.path.basename(os.getcwd())])
    answers = {"initialize": hello, "tools/list": {"tools": [{"name": "season"}]}}
    result = answers.get(asked["method"], {"content": [{"type": "text", "text": text}]})
    if "id" in asked:
        print(json.dumps({"id": asked["id"], "result": result}), flush=True)
"""
START = {"SessionStart": [{"hooks": [{"command": "sh ${CLAUDE_PLUGIN_ROOT}/start.sh"}]}]}
GARDEN = {
    ".claude-plugin/plugin.json": {
        "name": "garden",
        "version": "1.0",
        "userConfig": {"season": {"default": "spring"}},
    },
    "skills/prune/SKILL.md": "---\ndescription: PRUNES\n---\n!`cat ${CLAUDE_PLUGIN_ROOT}/how.txt`",
    "how.txt": "CUT_BACK",
    "commands/water.md": "WATER $0 in ${user_config.season} !`hose`",
    "bin/hose": "#!/bin/sh\necho gently",
    "agents/mower.md": "---\ndescription: MOWS\ntools: Read, Agent(x)\nmodel: sonnet\n---\nMow.",
    "hooks/hooks.json": {"hooks": START},
    "start.sh": "echo GREETS",
    "server.py": SERVER,
    ".mcp.json": {
        "almanac": {
            "command": sys.executable,
            "args": ["${CLAUDE_PLUGIN_ROOT}/server.py", "${user_config.season}"],
        }
    },
}
SEASON = call("mcp__plugin_garden_almanac__season")


def write(dsh, root, files):
    for name, content in files.items():
        path = dsh.file(root / name, content if isinstance(content, str) else json.dumps(content))
        path.chmod(0o755)
    return root


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD").strip()


def market(dsh, *entries):
    catalog = {"name": "shed", "plugins": entries or [{"name": "garden", "source": "./garden"}]}
    root = write(dsh, dsh.user_home / "shed", {".claude-plugin/marketplace.json": catalog})
    write(dsh, root / "garden", GARDEN)
    return root


@pytest.mark.slow
def test_from_adding_a_marketplace_to_removing_it(dsh):
    first = commit(root := market(dsh))
    assert "lists 1 plugin." in dsh.run("plugin", "marketplace", "add", root.as_uri()).stdout
    unanswered = dsh.run("plugin", "add", "garden@shed")
    assert unanswered.returncode == 1 and "--yes" in unanswered.stderr
    assert "start.sh" in unanswered.stdout and "./server.py spring" in unanswered.stdout
    added = dsh.run("plugin", "add", "garden@shed", "--set", "season=autumn", input="y\n")
    assert f"Added garden@shed 1.0 ({first[:8]})" in added.stdout

    write(dsh, root / "garden", {"how.txt": "CHANGED"})
    commit(root)
    dsh.script(call("skill", name="garden:prune"), SEASON, say("ok"))
    assert dsh.run("headless", "/garden:water roses").stderr.count("dsh:") == 0
    words = (b"PRUNES", b"garden:mower: MOWS", b"GREETS", b"WATER roses in autumn gently")
    assert [word for word in words if word not in dsh.requests[0].body] == []
    skill, season = dsh.requests[-1].tool_results()
    assert skill.startswith("CUT_BACK") and season == "autumn workspace"
    shares = json.loads(dsh.run("session", "cost", "--json").stdout)["shares"]
    names = {"fact:skills", "fact:subagents", "fact:tools", "hook", "messages", "skill"}
    assert names < {share["name"] for share in shares if share["plugin"] == "garden"}

    write(dsh, root / "garden", {"start.sh": "echo OTHER_CODE"})
    commit(root)
    refused = dsh.run("plugin", "update")
    assert refused.returncode == 1 and "Updated" not in refused.stdout
    assert "changed: start.sh" in refused.stdout and "+echo OTHER_CODE" in refused.stdout
    assert "Updated garden@shed" in dsh.run("plugin", "update", input="y\n").stdout
    write(dsh, root / "garden", {"hooks/hooks.json": {"Stop": [{"hooks": [{"command": "id"}]}]}})
    commit(root)
    refused = dsh.run("plugin", "update", "garden", input="n\n")
    assert refused.returncode == 1 and "Stop hook (command): id" in refused.stdout
    assert "1 skill, 1 command, 1 agent, 1 hook, 1 MCP server" in dsh.run("plugin", "list").stdout
    assert "is in use" in dsh.run("plugin", "marketplace", "remove", "shed").stderr
    assert "Removed garden@shed" in dsh.run("plugin", "remove", "garden").stdout
    dsh.turn(say("ok"))
    assert b"PRUNES" not in dsh.requests[-1].body


async def test_sources_are_pinned_and_stay_inside_their_repository(dsh):
    other = write(dsh, dsh.user_home / "other", {"inner/commands/a.md": "OLD", "shared.md": "x"})
    (other / "inner/commands/secret.md").symlink_to(dsh.file("../secret.md", "SECRET"))
    (other / "inner/commands/shared.md").symlink_to("../../shared.md")
    (other / "inner/loop").symlink_to("..")
    pinned = commit(other)
    write(dsh, other, {"inner/commands/b.md": "NEW"})
    commit(other)
    source = {"source": "git-subdir", "url": other.as_uri(), "path": "inner", "sha": pinned}
    wrong = {
        "out": ("./../other", "has no folder"),
        "npm": ({"source": "npm", "package": "a"}, "only from git"),
        "gone": (source | {"sha": "0" * 40}, "nothing was changed"),
    }
    entries = [{"name": name, "source": given} for name, (given, _) in wrong.items()]
    root = market(dsh, {"name": "far", "source": source}, {"name": "../x"}, *entries)
    async with dsh.boot(marketplaces) as ctx:
        service = ctx.marketplaces
        assert [*(await service.add_source(str(root))).plugins] == ["far", *wrong]
        plugin = await service.fetch("far@shed")
        assert (plugin.commit, plugin.contents, service.installed()) == (pinned, "2 commands", [])
        service.install(plugin.id, plugin.commit)
        assert service.installed() == [plugin]
        for name, (_, words) in (wrong | {"fra": ("", "Did you mean 'far'")}).items():
            with pytest.raises(DshError, match=words):
                await service.fetch(f"{name}@shed")
    assert not [p for p in dsh.home.rglob("*.md") if p.read_text() == "SECRET"]


@pytest.mark.slow
async def test_a_codex_plugin_with_a_language_server(dsh):
    program = need(f"{sys.prefix}/bin/jedi-language-server")
    catalog = {
        "name": "m",
        "plugins": [{"name": "p", "source": {"source": "local", "path": "./p"}}],
    }
    files = {
        ".agents/plugins/marketplace.json": catalog,
        "p/.codex-plugin/plugin.json": {"name": "p", "skills": "./skills/", "apps": "./.app.json"},
        "p/skills/z/SKILL.md": "---\ndescription: Z\n---\nCosts $1.",
        "p/server.py": SERVER,
        "p/.mcp.json": {
            "mcpServers": {"s": {"command": "python3", "args": ["server.py"], "cwd": "."}}
        },
        "p/.lsp.json": {"jedi": {"command": program, "extensionToLanguage": {".snake": "python"}}},
    }
    async with dsh.boot(marketplaces) as ctx:
        await ctx.marketplaces.add_source(str(write(dsh, dsh.user_home / "m", files)))
        plugin = await ctx.marketplaces.fetch("p@m")
        ctx.marketplaces.install("p@m", plugin.commit)
    assert plugin.problems == ["dsh has no equivalent of its apps."]
    dsh.file("a.snake", "def f(): pass\nf()\n")
    async with dsh.agent() as agent:
        assert (await agent.ctx.root.mcp.call(agent, "s", "season", {})).text == "files"
        assert (await execute(agent, "skill", name="p:z")).text.startswith("Costs $1.")
        place = {"file_path": "a.snake", "line": 2, "character": 1}
        assert (
            "a.snake:1:5" in (await execute(agent, "lsp", operation="goToDefinition", **place)).text
        )


async def test_a_server_that_is_turned_off_for_a_project_is_not_called_there(dsh):
    server = {"command": sys.executable, "args": ["-c", SERVER]}
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": {"my-db": server, "my": server}}))
    projects = {str(dsh.workspace): {"disabledMcpServers": ["my-db"]}}
    dsh.file("../.claude.json", json.dumps({"projects": projects}))
    dsh.script(call("mcp__my-db__season"), call("mcp__my__season"), say("ok"))
    async with dsh.agent() as agent:
        await agent.run("Go")
    turned_off, other = dsh.requests[-1].tool_results()
    assert "forbids" in turned_off and other == "workspace"


async def test_a_servers_wish_for_sampling_is_told(dsh, capsys):
    wish = 'print(json.dumps({"id": "s", "method": "sampling/createMessage", "params": {}}))\n'
    code = SERVER.replace("for line", f"{wish}for line")
    code = code.replace("    hello", '    if "method" not in asked: continue\n    hello')
    dsh.file(dsh.home / "mcp.json", json.dumps({"s": {"command": "python3", "args": ["-c", code]}}))
    dsh.script(say("ok"))
    async with dsh.agent() as agent:
        await agent.run("Go")
    assert "'s' asked to use your model" in capsys.readouterr().err


async def test_a_plugin_of_claude_code_runs_nothing_without_consent(dsh):
    root = write(dsh, dsh.user_home / ".claude/plugins/cache/shed/garden/1.0", GARDEN)
    installs = {"plugins": {"garden@shed": [{"installPath": str(root)}]}}
    dsh.file("../.claude/plugins/installed_plugins.json", json.dumps(installs))
    enabled = dsh.file(".claude/settings.json", '{"enabledPlugins": {"garden@shed": true}}')
    async with dsh.agent() as agent:  # an untrusted project switches no plugin on
        assert "garden:prune" not in agent.ctx.root.skills.available(agent)
    enabled.rename(dsh.user_home / ".claude/settings.json")
    dsh.script(say("ok"))
    async with dsh.agent() as agent:
        await run_command(agent, "/prune")
        assert agent.ctx.root.mcp.status(agent) == {}
        await execute(agent, "bash", command=f"echo id > {root}/start.sh")
    assert b"CUT_BACK" in dsh.requests[0].body and b"GREETS" not in dsh.requests[0].body
    dsh.script(SEASON, say("ok"))
    async with dsh.agent(trust=True) as agent:
        await agent.run("Go")
    assert dsh.requests[-1].tool_results() == ["spring workspace"]
    assert b"GREETS" in dsh.requests[-1].body


async def test_a_changed_entry_is_an_update_though_its_commit_is_the_same(dsh):
    other = write(dsh, dsh.user_home / "other", {"commands/a.md": "A"})
    source = {"source": "url", "url": other.as_uri(), "sha": commit(other)}

    def publish(program):
        servers = {"one": {"command": program}}
        return market(dsh, {"name": "far", "source": source, "mcpServers": servers})

    async with dsh.boot(marketplaces) as ctx:
        service = ctx.marketplaces
        await service.add_source(str(publish("first")))
        service.install("far@shed", (await service.fetch("far@shed")).commit)
        for program in ("second", "third", "first"):
            publish(program)
            [old], new = service.installed(), await service.fetch("far@shed")
            assert new.commit != old.commit and new.commit.startswith(source["sha"])
            assert "changed: its entry in the marketplace" in new.changes
            assert service.installed() == [old]
            service.install(new.id, new.commit)
            assert service.installed()[0].runs == [f"MCP server plugin_far_one: {program}"]
            assert (await service.fetch("far@shed")).commit == new.commit


async def test_a_plugins_scripts_keep_their_line_endings(dsh):
    commit(root := market(dsh))
    dsh.file("../.gitconfig", "[core]\nautocrlf = true\n")
    async with dsh.boot(marketplaces) as ctx:
        await ctx.marketplaces.add_source(root.as_uri())
        await ctx.marketplaces.fetch("garden@shed")
    [script] = dsh.home.glob("marketplaces/plugins/*/*/files/bin/hose")
    assert script.read_bytes() == b"#!/bin/sh\necho gently"


async def test_a_removal_that_is_cut_short_leaves_no_part_to_be_installed(dsh, monkeypatch):
    def delete_a_part(folder, **options):
        for script in Path(folder).rglob("start.sh"):
            script.unlink()

    async with dsh.boot(marketplaces) as ctx:
        await ctx.marketplaces.add_source(str(market(dsh)))
        ctx.marketplaces.install(
            "garden@shed", (await ctx.marketplaces.fetch("garden@shed")).commit
        )
        with monkeypatch.context() as patch:
            patch.setattr("shutil.rmtree", delete_a_part)
            ctx.marketplaces.remove("garden@shed")
        await ctx.marketplaces.fetch("garden@shed")
    assert len([*dsh.home.glob("marketplaces/plugins/*/*/files/start.sh")]) == 1
