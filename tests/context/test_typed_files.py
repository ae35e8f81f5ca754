"""Skills, commands, agent definitions and instructions, as people really save them."""

import contextlib
import os

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.front_matter import read_markdown
from dsh_plugins.orchestration.subagents.definitions import _role
from dsh_plugins.testing import call, say

TOOLS = ("bash", "edit", "grep", "read", "web_fetch", "write")
DESCRIPTIONS = ["description: Reads.", "description: Use when: reading", "description: |\n  Reads."]


def role_of(folder, head):
    (folder / "a.md").write_text(f"---\n{head}\n---\nLook.")
    return _role(read_markdown(str(folder / "a.md")), "a", TOOLS)


@pytest.mark.parametrize(
    "line",
    [
        "\x1b[1mtools\x1b[0m: Read",
        "tools: \x1b[32mRead\x1b[0m",
        "\x1b(Btools: Read",
        "  tools: Read",
        "tools\uff1a Read",
        "tools Read",
        "tools = Read",
        "- tools: Read",
        "tools:",
        "tools: !!bool Read",
        "tools: Read\ntools: Bash",
        "tools: Read\nTools: Bash",
        "tools: {Read: true, Bash: false}",
        "tols: Read",
        "t\u043eols: Read",
        "allowed tools: Read",
        "disallowedTools: \x1b[31mBash",
        "disallowedTools: Ba\u200bsh",
        "disallowedTools: Bahs",
        "permision: read-only",
        "permissionMode: plann",
        "readonly: true",
        "maxTruns: 3",
        "maxTurns:",
        "isolation: work-tree",
    ],
)
def test_a_limit_that_cannot_be_read_is_refused(tmp_path, line):
    for description in DESCRIPTIONS:
        with pytest.raises(ConfigError, match=r"a\.md"):
            role_of(tmp_path, f"{description}\n{line}")


@pytest.mark.parametrize(
    "lines",
    [
        "disallowedTools: Bash, Write  # it only looks",
        "Disallowed_Tools : [Bash, 'Write']",
        "disallowedTools:Bash,\n \xa0Write",
        "disallowed-tools:\n- Bash\n- Write\n- NotebookEdit\ncolor: red",
        "disallowedTools:\n\t- Bash\n\t- Write",
    ],
)
def test_a_limit_is_read_however_it_is_laid_out(tmp_path, lines):
    for description in DESCRIPTIONS:
        assert {"bash", "write"} <= {*role_of(tmp_path, f"{description}\n{lines}").disallowed_tools}


STRAY = st.sampled_from([*" \t:-'\"[]{}*&!|>,x\x1b\x85\xa0\u200b\u2028\ufeff", "\x1b[0m"])


@given(st.sampled_from(DESCRIPTIONS), st.integers(0, 11), STRAY)
def test_no_stray_character_lifts_a_limit(tmp_path_factory, description, at, stray):
    assume((at, stray) != (6, "*"))  # a star by itself is how one allows every tool
    line = "tools: Read"
    with contextlib.suppress(ConfigError):
        role = role_of(
            tmp_path_factory.getbasetemp(), f"{description}\n{line[:at]}{stray}{line[at:]}"
        )
        assert role.tools is not None and "*" not in role.tools


def test_aliases_do_not_multiply_a_value(tmp_path):
    head = f"a: &a {'x' * 20_000}\nb: &b [{'*a,' * 400}]\nname: *b\ndescription: [{'*b,' * 400}]"
    (tmp_path / "a.md").write_text(f"---\n{head}\n---\n")
    file = read_markdown(str(tmp_path / "a.md"))
    assert len(file.text("name") + file.text("description")) < len(head)


@pytest.mark.parametrize("name", ["careful", "general-purpose"])
def test_no_wider_agent_stands_in_for_a_faulty_one(dsh, name):
    dsh.file(dsh.home / "agents/careful.md", "---\ndescription: Does all.\n---\n")
    dsh.file(".claude/agents/a/b/c.md", f"---\nname: {name}\ndescription: x\ntols: Read\n---\n")
    turn = dsh.turn(call("subagent", prompt="Go", subagent_type=name), say("done"))
    assert "has an error" in turn.results[0]


@pytest.mark.parametrize("line", ["disable-model-invocation: ture", "disable-model-invokation: on"])
def test_a_skill_whose_limit_cannot_be_read_is_not_offered(dsh, capsys, line):
    path = dsh.file(".dsh/skills/deploy/SKILL.md", f"---\ndescription: Ships.\n{line}\n---\nGo.")
    dsh.turn(say("ok"))
    assert b"Ships." not in dsh.requests[0].body and str(path) in capsys.readouterr().err


@pytest.mark.parametrize(
    ("limit", "advice"), [("deny: [wirte]", "Did you mean 'write'"), ("allow: ", "must be a list")]
)
def test_a_mode_whose_limit_cannot_be_read_does_not_start(dsh, limit, advice):
    row = f"- insert: [{{id: mode-profile, name: mode-profile, config: {{{limit}}}}}]"
    dsh.file(dsh.home / "modes/standard.YML", row)
    with pytest.raises(ConfigError, match=advice):
        dsh.turn()


def test_many_skills_do_not_fill_the_window(dsh):
    for number in range(300):
        dsh.file(f".dsh/skills/s{number}.md", f"---\ndescription: {'word ' * 100}\n---\nGo.")
    dsh.turn(say("ok"))
    assert b"- s299: word" in dsh.requests[0].body and dsh.requests[0].size < 65_000


def test_odd_files_are_passed_over(dsh, capsys):
    for name in ("AGENTS.md", ".dsh/skills/a/SKILL.md", ".dsh/agents/a.md"):
        path = dsh.file(name, "---\ndescription: MADE-UP\n---\n".encode("utf-16"))
        os.mkfifo(path.with_name("CLAUDE.md"))
        path.with_name("claude.md").mkdir()
        path.with_name("loop").symlink_to(".")
    assert dsh.turn(say("ok")).answer == "ok" and b"MADE-UP" not in dsh.requests[0].body
    assert "AGENTS.md is not used: it is not UTF-8" in capsys.readouterr().err


def test_imports_are_followed_within_the_project(dsh, capsys):
    dsh.file(dsh.home / "AGENTS.md", "R-own @more.md @~/style.md")
    dsh.file(dsh.home / "more.md", "R-more")
    dsh.file(dsh.user_home / "style.md", "R-style")
    dsh.file(".claude/CLAUDE.md", "R-hidden")
    imports = "See @docs/a.md, not `@code.md`.\n```\n@code.md\n```\n@.env @env.md @~/notes.md"
    dsh.file("Claude.md", f"R-root {imports} me@code.md")
    dsh.file("docs/a.md", "R-a @b\\ c.md#top @../Claude.md")
    dsh.file("docs/b c.md", "R-b @a.md")
    for name in ("code.md", ".env", dsh.user_home / "notes.md"):
        dsh.file(name, "R-wrong")
    (dsh.workspace / "env.md").symlink_to(".env")
    dsh.turn(say("ok"))
    words = " ".join(message["content"] for message in dsh.requests[0].json["messages"]).split()
    rules = [word.removeprefix("R-") for word in words if word.startswith("R-")]
    assert rules == ["own", "more", "style", "hidden", "root", "a", "b"]
    assert "@~/notes.md is not used" in capsys.readouterr().err


async def test_a_commands_arguments_stay_as_typed(dsh):
    dsh.file(".dsh/commands/a/b/c.md", "$1|$2|$3|$4")
    dsh.script(say("ok"))
    async with dsh.agent() as agent:
        await agent.ctx.get("commands").run(agent, r'/a:b:c \d+ "two words" it\'s')
        await agent.idle()
    assert dsh.requests[0].json["messages"][-1]["content"] == r"\d+|two words|it\'s|"
