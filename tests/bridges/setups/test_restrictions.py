"""The rules of Claude Code and Codex hold here with no trust step."""

import json

import pytest

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.approval import Answer
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.bridges.setups import locations
from dsh_plugins.testing import execute, run_command, say


def permissions(dsh, path=".claude/settings.json", **lists):
    return dsh.file(path, json.dumps({"permissions": lists}))


async def test_each_spelling_of_a_path(dsh):
    outside = dsh.user_home / "data/ledger.csv"
    deny = ["/top.md", "./dotted.md", "vault/**", "one/*.md", "*.pem", "!public.pem", "~/diary/**"]
    permissions(dsh, deny=[f"Read({path})" for path in (*deny, f"/{outside}")])
    permissions(dsh, "../.claude/settings.json", deny=["Read(/mine.md)"])
    closed = ["top.md", "a/dotted.md", "a/vault/x", "one/x.md", "A.PEM", "../diary/x", outside]
    closed.append("../.claude/mine.md")
    opened = ["a/top.md", "one/two/x.md", "a/public.pem", "mine.md", "vaults/x"]
    for path in closed + opened:
        dsh.file(path, "text")
    (dsh.workspace / "link").symlink_to("top.md")
    async with dsh.agent() as agent:
        for path in (*closed, "link", *opened):
            result = await execute(agent, "read", file_path=str(path))
            assert ("forbids" in result.text) == (path not in opened), path
        assert "forbids" in (await execute(agent, "write", file_path="new.pem", content="")).text


@pytest.mark.parametrize("verdict", ["deny", "ask"])
async def test_a_rule_against_reading_binds_searches_and_plain_commands(dsh, verdict):
    permissions(dsh, **{verdict: ["Read(vault/**)", "Edit(NOTES.md)"]})
    dsh.file("a/vault/plan.txt", "needle hidden")
    dsh.file("a/open.txt", "needle shown vault")
    async with dsh.agent() as agent:
        found = (await execute(agent, "grep", pattern="needle")).text
        assert "shown" in found and "hidden" not in found and "plan.txt" not in found
        names = (await execute(agent, "grep", pattern="needle", files_only=True)).text
        assert "open.txt" in names and "plan.txt" not in names
        assert (await execute(agent, "glob", pattern="*.txt")).value == ["a/open.txt"]
        for command in (
            "cat a/vault/plan.txt",
            "ls; wc <a/vault/plan.txt",
            "echo x >> NOTES.md",
            "cat a/vault/*",
            "git show HEAD~1:a/vault/plan.txt",
            "git -C a show main:./vault/deleted.txt",
            "git show :2:a/vault/plan.txt",
            "git log -p -- a/vault/plan.txt",
            "cd a && cd vault && cat plan.txt",
        ):
            assert (await execute(agent, "bash", command=command)).error == "TOOL_DENIED", command
        for rest in ("git diff -- . ':!a/vault/*'", "git diff ':(exclude)a/vault/plan.txt'"):
            assert (await execute(agent, "bash", command=rest)).error != "TOOL_DENIED"
        assert "shown" in (await execute(agent, "bash", command="grep vault a/open.txt")).text


async def test_managed_policy_outranks_every_allow_rule(dsh, monkeypatch):
    monkeypatch.setattr(locations, "MANAGED_CLAUDE", str(dsh.user_home / "etc"))
    permissions(dsh, "../etc/managed-settings.json", ask=["Bash(git:*)"])
    permissions(dsh, "../etc/managed-settings.d/10.json", deny=["Agent(spy)", "Skill(ship *)"])
    dsh.settings("permission: {allow: ['bash(git --version)']}")
    asked = []

    async def listen(request):
        asked.append(request)

    async with dsh.agent(lambda ctx: ctx.on("approval/request", listen)) as agent:
        assert (await execute(agent, "bash", command="git --version")).error
        assert "managed-settings.json says to ask" in asked[0].reason and asked[0].rule is None
        assert "forbids" in (await execute(agent, "subagent", prompt="x", subagent_type="spy")).text
        assert "forbids" in (await execute(agent, "skill", name="ship")).text
        assert "managed-settings.json" in (await run_command(agent, "/permission")).text


async def test_a_repositorys_rules_hold_in_its_subfolders_and_cannot_be_edited_away(dsh):
    settings = permissions(dsh, deny=["Bash(touch:*)"], allow=["Bash"])
    dsh.file(".git/HEAD", "")
    dsh.file("inner/a", "")
    async with dsh.agent() as agent:
        inner = await agent.ctx.root.agents.start(AgentOptions(cwd=str(dsh.workspace / "inner")))
        assert "forbids" in (await execute(inner, "bash", command="touch b")).text
        await execute(agent, "bash", command="echo {} > .claude/settings.json")
        assert "touch" in settings.read_text()
        assert [r.verdict for r in agent.ctx.root.permission.rules(str(dsh.workspace))] == ["deny"]


async def test_the_relative_rules_of_each_folder_above_hold_from_that_folder(dsh):
    permissions(dsh, deny=["Read(a/b/*.json)", "Read(*.pem)", "Read(!public.pem)"])
    permissions(dsh, "a/.claude/settings.json", deny=["Read(middle.txt)"])
    for path in (".git/HEAD", "a/b/x.json", "key.pem", "public.pem", "a/b/middle.txt"):
        dsh.file(path, "text")
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions(cwd=str(dsh.workspace / "a/b")))
        for path in ("x.json", "../../key.pem", "middle.txt"):
            assert "forbids" in (await execute(agent, "read", file_path=path)).text, path
        assert not (await execute(agent, "read", file_path="../../public.pem")).error


async def test_rules_against_edits_hold_for_each_file_of_a_patch_and_no_further(dsh):
    permissions(dsh, deny=["Edit(lock/**)", "NotebookEdit", "MultiEdit"])
    dsh.file("lock/a", "old\n")
    dsh.file("open", "old\n")
    patches = {
        "*** Add File: z\n+x\n*** Delete File: lock/a": True,
        "*** Update File: open\n*** Move to: lock/b\n@@\n-old\n+new": True,
        "*** Add File: a/b.ipynb\n+{}": True,
        "*** Add File: a/b.py\n+x = 1": False,
    }
    async with dsh.agent() as agent:
        for body, is_denied in patches.items():
            patch = f"*** Begin Patch\n{body}\n*** End Patch"
            result = await execute(agent, "apply_patch", patch=patch)
            assert ("forbids" in result.text) == is_denied, body
    assert (dsh.workspace / "a/b.py").exists() and not (dsh.workspace / "z").exists()


async def test_a_full_path_is_closed_to_searches_in_a_copy_of_the_project(dsh):
    permissions(dsh, deny=[f"Read(/{dsh.workspace}/vault/**)"])
    copy = dsh.file("../copy/vault/plan.txt", "needle").parent.parent
    dsh.file("../copy/open.txt", "needle")
    async with dsh.agent() as agent:
        policies = agent.ctx.root.sandbox_policy
        policies.adjust(lambda _, policy: policy._replace(workspace=str(copy)))
        found = (await execute(agent, "grep", pattern="needle", path=str(copy))).text
        assert "open.txt" in found and "plan.txt" not in found


@pytest.mark.parametrize("rule", ["Agent", "Agent(Explore)"])
async def test_a_forked_skill_starts_no_agent_that_is_denied(dsh, rule):
    permissions(dsh, deny=[rule])
    dsh.file(".claude/skills/look/SKILL.md", "---\ncontext: fork\nagent: Explore\n---\nLook.")
    async with dsh.agent() as agent:
        assert "forbids" in (await execute(agent, "skill", name="look")).text


@pytest.mark.parametrize(("rule", "kind"), [("Agent", "Plan"), ("Agent(Explore)", "Explore")])
async def test_a_forked_skill_asks_if_a_rule_says_so(dsh, rule, kind):
    permissions(dsh, ask=[rule])
    dsh.file(".claude/skills/look/SKILL.md", f"---\ncontext: fork\nagent: {kind}\n---\nLook.")
    answers = [Answer("once"), Answer("rejected")]

    async def answer(request):
        return answers.pop()

    dsh.script(say("FOUND"))
    async with dsh.agent() as agent:
        assert "needs approval" in (await execute(agent, "skill", name="look")).text
        agent.ctx.on("approval/request", answer)
        assert "said no" in (await execute(agent, "skill", name="look")).text
        assert not dsh.requests
        assert (await execute(agent, "skill", name="look")).text == "FOUND"


async def test_codexs_prefix_rules(dsh):
    rules = """
TOOLS = ["npm", "yarn"]
prefix_rule(pattern=[TOOLS, "publish"], decision="forbidden", justification="No.")
prefix_rule(["docker"], "prompt")
prefix_rule(pattern=["ls"])
"""
    dsh.file("../.codex/rules/default.rules", rules.replace("\n", "\r\n").encode("utf-8-sig"))
    async with dsh.agent() as agent:
        assert "forbids" in (await execute(agent, "bash", command="ls && yarn publish -f")).text
        assert "needs approval" in (await execute(agent, "bash", command="docker ps")).text
        assert not (await execute(agent, "bash", command="echo npm publish")).error


def test_a_rule_that_can_match_nothing_is_reported(dsh, capsys):
    wrong = ["Bsh(rm *)", "Read(/home/ada/x)", "WebFetch(a.example)", "mcp__a__b(c)", "Bash(rm", 7]
    permissions(dsh, deny=[*wrong, "Bash(rm *)"])
    dsh.settings("permission: {deny: ['edit(/no-such-folder/x)']}")
    dsh.turn(say("ok"))
    said = capsys.readouterr().err
    assert all(f"deny rule {rule} is not used" in said for rule in wrong)
    assert "Bash(rm *) is not used" not in said and "edit(./no-such-folder/x)" in said


async def test_damage_to_a_file_lifts_no_rule(dsh):
    settings = permissions(dsh, deny=["Bash(touch:*)"])
    dsh.script(say("ok"))
    async with dsh.agent() as agent:
        settings.write_text(settings.read_text().replace("]", ",]"))
        await agent.run("Go on.")
        assert "forbids" in (await execute(agent, "bash", command="touch a")).text
        with pytest.raises(ConfigError, match=r"settings\.json:1.*restrictions must hold"):
            await agent.ctx.root.agents.start(AgentOptions())


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".claude/settings.json", '{"permissions": {"Deny": ["Bash"],}}'),
        (".codex/rules/a.rules", 'prefix_rule(["rm"], "forbidden")'),
    ],
)
def test_restrictions_that_cannot_be_read_stop_the_start_in_any_encoding(dsh, path, text):
    dsh.file(path, text.encode("utf-16"))
    with pytest.raises(ConfigError, match="restrictions must hold"):
        dsh.turn(say("ok"))


@pytest.mark.parametrize("verdict", ["deny", "ask"])
@pytest.mark.parametrize("rules", [["Read(vault/**)", "Read(~/diary.md)"], ["Read"]])
def test_a_rule_against_reading_binds_the_imports_of_instructions(dsh, verdict, rules):
    permissions(dsh, **{verdict: rules})
    dsh.file("CLAUDE.md", "RULES @vault/plan.md @link.md @vault/out.md @open.md")
    dsh.file("../.claude/CLAUDE.md", "@~/diary.md")
    dsh.file("../diary.md", "HIDDEN diary")
    dsh.file("open.md", "SHOWN @vault/deep.md")
    dsh.file("vault/deep.md", "HIDDEN deep")
    (dsh.workspace / "link.md").symlink_to(dsh.file("vault/plan.md", "HIDDEN plan"))
    (dsh.workspace / "vault/out.md").symlink_to(dsh.file("other.md", "HIDDEN other"))
    dsh.turn(say("ok"))
    body = dsh.requests[-1].body
    assert b"RULES" in body and b"HIDDEN" not in body
    assert (b"SHOWN" in body) == (rules != ["Read"])
