"""Instructions, skills and commands mean what they mean in the product they were written for."""

import json

import pytest
import trio

from dsh_plugins.testing import call, execute, run_command, say


def told(request):
    return json.dumps(request.json["messages"])


async def prompt_of(dsh, line):
    dsh.script(say("ok"))
    async with dsh.agent() as agent:
        result = await run_command(agent, line)
        assert not result.failed, result.text
    return dsh.requests[-1].json["messages"][-1]["content"]


def test_instructions_and_rules(dsh):
    dsh.file("../.claude/CLAUDE.md", "OWN @extra.md\n<!-- PRIVATE -->\n```\n<!-- SAMPLE -->\n```")
    dsh.file("../.claude/extra.md", "EXTRA")
    dsh.file("../.codex/AGENTS.md", "CODEX")
    dsh.file("AGENTS.md", "REPLACED")
    dsh.file("AGENTS.override.md", "OVERRIDE")
    dsh.file(".claude/rules/deep/all.md", "ALWAYS")
    dsh.file(".claude/rules/web.md", "---\npaths:\n  - src/**/*.{ts,tsx}\n---\nFOR_WEB")
    dsh.file(".claude/rules/go.md", "---\npaths: *.go, *.mod\n---\nFOR_GO")
    for name in ("src/a/b.tsx", "x/go.mod"):
        dsh.file(name, "")
    dsh.turn(call("read", file_path="src/a/b.tsx"), call("read", file_path="x/go.mod"), say("ok"))
    first, second, third = map(told, dsh.requests)
    assert all(word in first for word in ("OWN", "EXTRA", "SAMPLE", "CODEX", "OVERRIDE", "ALWAYS"))
    assert not any(word in first for word in ("PRIVATE", "REPLACED", "FOR_WEB"))
    assert "FOR_WEB" in second and "paths:" not in second and "FOR_GO" not in second
    assert "FOR_GO" in third
    dsh.turn(say("ok"), resume=True)
    assert "no longer hold" not in told(dsh.requests[-1])


async def test_skills_come_from_the_root_down_and_the_users_own_wins(dsh):
    dsh.file(".git/HEAD", "")
    places = {"a": ".claude", "b": "app/.claude", "c": "app/.agents", "d": "../.codex"}
    for name, place in (*places.items(), ("b", "../.claude"), ("e", "other/.claude")):
        dsh.file(f"{place}/skills/{name}/SKILL.md", f"---\ndescription: {place}\n---\nText")
    dsh.file(".claude/skills/plain/SKILL.md", "---\nwhen_to_use: Often.\n---\n# First line")
    dsh.workspace /= "app"
    async with dsh.agent() as agent:
        found = {name: s.description for name, s in agent.ctx.root.skills.available(agent).items()}
    assert found == places | {"b": "../.claude", "plain": "First line Often."}


@pytest.mark.parametrize(
    ("folder", "body", "arguments", "expected"),
    [
        (".claude/commands", "$0|$1|$2|$ARGUMENTS[1]|$1.50", 'a "b c"', "a|b c|$2|b c|$1.50"),
        (".claude/commands", r"\$0 \$HOME", "a", "$0 \\$HOME\n\nARGUMENTS: a"),
        (".claude/commands", "---\narguments: [who, what]\n---\n$who/$what/$whom", "a", "a//$whom"),
        (".claude/commands", "Say $ARGUMENTS", "!`echo no` $0", "Say !`echo no` $0"),
        (".claude/commands", "A !`echo $0` x=!`no`\n```!\necho b\n```", "a", "A a x=!`no`\nb"),
        ("../.codex/prompts", "$1 $FILE $$1 $HOME !`no`", 'a FILE="b c"', "a b c $1 $HOME !`no`"),
    ],
)
async def test_arguments(dsh, folder, body, arguments, expected):
    dsh.file(f"{folder}/it.md", body)
    assert await prompt_of(dsh, f"/it {arguments}") == expected


async def test_shell_lines_and_files_are_under_the_sandbox_and_the_rules(dsh):
    rules = {"deny": ["Bash(date)", "Read(closed.txt)"]}
    dsh.file(".claude/settings.json", json.dumps({"permissions": rules}))
    dsh.file(".claude/commands/denied.md", "---\nallowed-tools: Bash\n---\n!`date`")
    dsh.file(".claude/commands/leaves.md", f"!`touch {dsh.user_home}/out; false`")
    dsh.file(".claude/commands/files.md", "See @open.txt, @closed.txt and @nobody.")
    dsh.file("open.txt", "SHOWN")
    dsh.file("closed.txt", "HIDDEN")
    async with dsh.agent() as agent:
        assert "forbids" in (await run_command(agent, "/denied")).text
        assert (await run_command(agent, "/leaves")).failed
    assert not dsh.requests and not (dsh.user_home / "out").exists()
    prompt = await prompt_of(dsh, "/files")
    assert "SHOWN" in prompt and "HIDDEN" not in prompt and "content of nobody" not in prompt


def test_a_users_skill_can_run_its_own_script(dsh):
    dsh.file("../dotfiles/count/count.sh", "echo counted $1")
    dsh.file("../dotfiles/count/SKILL.md", "It !`sh ${CLAUDE_SKILL_DIR}/count.sh $0`.")
    (dsh.user_home / ".claude/skills").mkdir(parents=True)
    (dsh.user_home / ".claude/skills/count").symlink_to(dsh.user_home / "dotfiles/count")
    (result,) = dsh.turn(call("skill", name="count", args="sheep"), say("ok")).results
    assert result.startswith("It counted sheep.")


async def test_a_model_and_denied_tools_hold_for_one_turn(dsh):
    head = "model: deepseek/other\ndisallowed-tools: Bash"
    dsh.file(".claude/commands/quick.md", f"---\n{head}\n---\nHurry.")
    dsh.file(".claude/commands/alias.md", "---\nmodel: haiku\n---\nStay.")
    dsh.script(*[call("bash", command="echo ran"), say("ok")] * 2)
    async with dsh.agent() as agent:
        await run_command(agent, "/quick")
        await run_command(agent, "/alias")
        usual = agent.ctx.root.models.default.model
    assert [r.json["model"] for r in dsh.requests] == ["other", "other", usual, usual]
    denied, ran = dsh.requests[-1].tool_results()
    assert "does not allow" in denied and ran == "ran"


async def test_a_forked_skill_runs_in_a_subagent(dsh):
    more = "skills: [manners]\neffort: high"
    dsh.file(".claude/agents/clerk.md", f"---\ndescription: Files.\n{more}\n---\nCLERK")
    dsh.file(".claude/skills/manners/SKILL.md", "BE_POLITE")
    dsh.file(".claude/skills/sort/SKILL.md", "---\ncontext: fork\nagent: clerk\n---\nSORT $0")
    dsh.file(".claude/skills/look/SKILL.md", "---\ncontext: fork\nagent: Explore\n---\nLOOK")
    dsh.script(say("sorted"), call("write", file_path="a", content=""), say("seen"), say("ok"))
    async with dsh.agent() as agent:
        assert "sorted" in (await execute(agent, "skill", name="sort", args="mail")).text
        await run_command(agent, "/look")
    assert all(word in dsh.requests[0].body for word in (b"CLERK", b"BE_POLITE", b"SORT mail"))
    assert dsh.requests[0].json["reasoning_effort"] == "high"
    assert not (dsh.workspace / "a").exists() and "seen" in told(dsh.requests[-1])


@pytest.mark.slow
def test_a_skills_hooks_need_trust_and_apply_once_it_is_used(dsh, capsys):
    hook = "{type: command, command: 'sh ${CLAUDE_SKILL_DIR}/no.sh'}"
    head = "description: Use when: careful\nhooks:\n  PreToolUse:\n    - matcher: Bash"
    head += f"\n      hooks: [{hook}]"
    skill = dsh.file(".claude/skills/careful/SKILL.md", f"---\n{head}\n---\nCareful.")
    script = dsh.file(".claude/skills/careful/no.sh", "echo stopped >&2; exit 2")
    steps = [
        shell := call("bash", command="echo ran"),
        call("skill", name="careful"),
        shell,
        say("ok"),
    ]

    def last_result():
        first, _, last = dsh.turn(*steps).results
        assert first == "ran"
        return last

    dsh.run("hooks", "trust")
    assert last_result() == "ran" and f"dsh hooks trust {skill}" in capsys.readouterr().err
    dsh.run("hooks", "trust", str(skill))
    assert "stopped" in last_result()
    script.write_text("exit 2")
    assert last_result() == "ran"


def test_an_agents_hooks_apply_to_it_alone(dsh):
    guard = "PreToolUse: [{hooks: [{command: 'echo stopped >&2; exit 2'}]}]"
    head = (
        f"description: Files.\nhooks:\n  {guard}\n  Stop: [{{hooks: [{{command: echo >> stops}}]}}]"
    )
    dsh.file("../.claude/agents/clerk.md", f"---\n{head}\n---\nFile.")
    shell, start = (
        call("bash", command="echo ran"),
        call("subagent", prompt="x", subagent_type="clerk"),
    )
    turn = dsh.turn(start, shell, say("filed"), shell, say("ok"), trust=True)
    assert "stopped" in dsh.requests[2].tool_results()[0] and turn.results[-1] == "ran"
    assert (dsh.workspace / "stops").read_text() == "\n"


async def test_a_hook_can_send_itself_to_the_background(dsh):
    late = json.dumps({"hookSpecificOutput": {"additionalContext": "LATE"}})
    command = f"""echo '{{"async": true}}'; until [ -e go ]; do sleep 0.02; done; echo '{late}'"""
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"command": command}]}]}}
    dsh.file(dsh.home / "hooks.json", json.dumps(hooks))
    dsh.script(*[say("ok")] * 200)
    async with dsh.agent() as agent:
        await agent.run("Go.")
        assert "LATE" not in told(dsh.requests[0])
        dsh.file("go", "")
        while "LATE" not in told(dsh.requests[-1]):
            await trio.sleep(0.05)
            assert (await agent.run("Go.")).kind == "completed"


def test_a_home_without_either_product_loads_none_of_this(dsh):
    dsh.env["PYTHONPROFILEIMPORTTIME"] = "1"
    dsh.script(say("ok"))
    modules = [
        line.split("|")[-1].strip() for line in dsh.run("headless", "Go").stderr.splitlines()
    ]
    loaded = {name for name in modules if name.startswith("dsh_plugins.bridges.")}
    assert "dsh_plugins.bridges.setups.locations" in loaded
    assert not [n for n in loaded if n.endswith(("survey", "hub", "claude_code", "codex"))]


def test_a_skill_with_paths_is_listed_once_a_file_matches(dsh):
    for name, paths in {
        "web": "\n  - src/**/*.{ts,tsx}",
        "go": "*.go, *.mod",
        "all": "'**'",
    }.items():
        text = f"---\ndescription: FOR_{name.upper()}\npaths: {paths}\n---\nDo it."
        dsh.file(f".claude/skills/{name}/SKILL.md", text)
    reads = [call("read", file_path=str(dsh.file(name, "x"))) for name in ("a.ts", "src/b/c.tsx")]
    dsh.turn(*reads, say("ok"))
    assert [b"FOR_WEB" in request.body for request in dsh.requests] == [False, False, True]
    assert b"FOR_ALL" in dsh.requests[0].body and b"FOR_GO" not in dsh.requests[-1].body
