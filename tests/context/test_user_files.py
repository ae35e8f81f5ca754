import itertools

import pytest

from dsh_plugins.testing import call, say


def told(request):
    return "\n".join(m["content"] for m in request.json["messages"] if m["role"] == "user")


def test_instructions_come_from_home_and_from_the_root_down(dsh):
    dsh.file(dsh.home / "AGENTS.md", "R-home")
    dsh.file(".git/HEAD", "")
    dsh.file("AGENTS.md", b"\xef\xbb\xbfR-root\r\n")
    dsh.file("CLAUDE.md", "R-root\n")
    dsh.file("app/claude.md", "R-app")
    dsh.file("app/deep/AGENTS.md", "R-deep")
    dsh.file("app/deep/a.txt", "")
    dsh.workspace /= "app"
    dsh.turn(call("read", file_path="deep/a.txt"), say("ok"))
    rules = [[word for word in told(r).split() if word.startswith("R-")] for r in dsh.requests]
    assert rules == [["R-home", "R-root", "R-app"], ["R-home", "R-root", "R-app", "R-deep"]]


def test_a_repositorys_links_lead_to_no_secret(dsh):
    secret = dsh.file(dsh.user_home / ".ssh/id.md", "---\ndescription: MADE-UP\n---\nMADE-UP")
    (dsh.workspace / "AGENTS.md").symlink_to(secret)
    (dsh.workspace / ".claude").mkdir()
    (dsh.workspace / ".claude/skills").symlink_to(secret.parent)
    dsh.turn(say("ok"))
    assert b"MADE-UP" not in dsh.requests[0].body


@pytest.mark.parametrize("target", ["private/plan.md", ".env", "config/keys.json", ".cursorrules"])
def test_a_link_in_place_of_instructions_obeys_the_rules_and_leads_to_no_secret(dsh, target):
    dsh.patch("- {id: permission, config: {deny: ['read(private/**)']}}")
    (dsh.workspace / "AGENTS.md").symlink_to(dsh.file(target, "NOTE=MADE-UP"))
    dsh.script(say("ok"))
    done = dsh.run("headless", "--permission", "danger-full-access", "hi")
    is_read = target == ".cursorrules"
    assert (b"MADE-UP" in dsh.requests[0].body) == is_read
    assert ("AGENTS.md is not used" in done.stderr) != is_read


def test_a_command_that_links_to_a_denied_file_is_neither_listed_with_its_text_nor_loaded(dsh):
    dsh.patch("- {id: permission, config: {deny: ['read(private/**)']}}")
    (dsh.workspace / ".claude/commands").mkdir(parents=True)
    (dsh.workspace / ".claude/commands/go.md").symlink_to(dsh.file("private/plan.md", "MADE-UP"))
    turn = dsh.turn(call("skill", name="go"), say("ok"))
    assert "covers it" in turn.results[0] and b"MADE-UP" not in dsh.requests[-1].body


def test_long_instructions_give_way_to_nearer_ones(dsh):
    dsh.file(dsh.home / "AGENTS.md", "broad " * 20_000)
    dsh.file("AGENTS.md", "near " * 2000 + "end")
    dsh.turn(say("ok"))
    text = told(dsh.requests[0])
    assert "near end" in text and "Cut for length" in text and len(text) < 68_000


@pytest.mark.parametrize(
    "content",
    [
        b"---\nname: deploy\ndescription: 'Use when: shipping'\n---\nRun $1.",
        b"\xef\xbb\xbf\r\n---\r\nDescription: Use when: shipping\r\n--- \r\n\r\nRun $1.\r\n",
    ],
)
@pytest.mark.parametrize("folder", [".claude/skills", ".agents/skills", "../.dsh/skills"])
def test_a_skill_is_listed_and_loaded(dsh, folder, content):
    dsh.file(f"{folder}/deploy/SKILL.md", content)
    turn = dsh.turn(call("skill", name="deploy"), say("ok"))
    assert "- deploy: Use when: shipping" in told(dsh.requests[0])
    assert b"Run $1." not in dsh.requests[0].body and turn.results[0].startswith("Run $1.\n")


def test_a_skill_for_users_only_and_one_that_is_broken(dsh, capsys):
    dsh.file(
        ".dsh/skills/a/SKILL.md", "---\ndescription: a\ndisable-model-invocation: true\n---\nA"
    )
    broken = dsh.file(".dsh/skills/b/SKILL.md", "no front matter")
    assert "there is no skill 'a'" in dsh.turn(call("skill", name="a"), say("ok")).results[0]
    assert capsys.readouterr().err.count(f"{broken}: give it a `description:`") == 1


async def test_markdown_commands(dsh):
    dsh.file(".dsh/commands/git/fix.md", "---\nargument-hint: [n]\n---\nFix $2, not $1: $ARGUMENTS")
    dsh.script(say("ok"))
    async with dsh.agent() as agent:
        commands = agent.ctx.get("commands")
        assert "/git:fix [n]" in (await commands.run(agent, "/help")).text
        assert "Did you mean 'git:fix'" in (await commands.run(agent, "/git:fx")).text
        assert await commands.run(agent, "/etc/hosts is wrong") is None
        assert await commands.run(agent, "/tmp is full") is None
        await commands.run(agent, "/git:fix $2 'b c'")
        await agent.idle()
    assert told(dsh.requests[0]).endswith("Fix b c, not $2: $2 'b c'")


async def test_the_cache_holds_whatever_changes(dsh):
    dsh.script(*[say("ok")] * 6)
    async with dsh.agent() as agent:
        await agent.run("first")
        dsh.file("AGENTS.md", "New rule.")
        dsh.file(".dsh/skills/a/SKILL.md", "---\ndescription: New skill.\n---\nA")
        for line in ("/help", "/permission read-only", "/plan", "/plan off"):
            assert not (await agent.ctx.get("commands").run(agent, line)).failed
            await agent.run("next")
    async with dsh.agent(resume=True) as agent:
        await agent.run("resumed")
    assert "New rule." in told(dsh.requests[1]) and "New skill." in told(dsh.requests[1])
    for before, after in itertools.pairwise(dsh.requests):
        assert after.body.startswith(before.body[: before.body.rindex(b"]")])


async def test_a_skill_with_spaces_in_its_name_can_be_typed(dsh):
    dsh.file(
        ".dsh/skills/a/SKILL.md", "---\nname: PDF tools\ndescription: For PDFs.\n---\nUse qpdf."
    )
    dsh.script(say("ok"))
    async with dsh.agent() as agent:
        assert not (await agent.ctx.get("commands").run(agent, "/PDF-tools")).failed
        await agent.idle()
    assert told(dsh.requests[0]).count("Use qpdf.") == 1


def test_instructions_that_are_deleted_before_a_resume_are_withdrawn(dsh):
    path = dsh.file("AGENTS.md", "Use tabs.")
    dsh.turn(say("ok"))
    path.unlink()
    dsh.turn(say("ok"), resume=True)
    assert "no longer hold" in told(dsh.requests[-1])


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_front_matter_with_any_line_end(dsh, end):
    dsh.file(".dsh/skills/a/SKILL.md", f"---{end}description: For PDFs.{end}---{end}Use qpdf.")
    assert dsh.turn(call("skill", name="a"), say("ok")).results[0].startswith("Use qpdf.")


def test_a_file_of_secrets_is_not_imported_for_its_ending(dsh, capsys):
    dsh.file(".env.txt", "PASSWORD=hunter2")
    dsh.file("AGENTS.md", "The settings are in @.env.txt")
    dsh.turn(say("ok"))
    assert b"hunter2" not in dsh.requests[0].body
    assert "@.env.txt is not used: it may hold secrets." in capsys.readouterr().err
