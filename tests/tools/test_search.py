import subprocess

import pytest

from dsh_plugins.testing import execute


@pytest.fixture(params=["in a repository", "without git"])
def project(request, dsh):
    for name in ("a.js", "src/b.js", "src/b.ts", "src/deep/c.js", "deps/p/i.js", "src/x.min.js"):
        dsh.file(name, "needle\n")
    dsh.file(".gitignore", "deps\n*.min.js\n")
    if request.param == "in a repository":
        subprocess.run(["git", "init", "-q"], cwd=dsh.workspace, check=True)


async def test_searches_honour_ignore_files_whatever_the_pattern(project, agent):
    for pattern, names in {
        "*.js": "a.js src/b.js src/deep/c.js",
        "**/*": ".gitignore a.js src/b.js src/b.ts src/deep/c.js",
        "*/*.js": "src/b.js",
        "**/deep/**": "src/deep/c.js",
        "{a,src/b}.[jt]?": "a.js src/b.js src/b.ts",
        "./src/deep/": "src/deep/c.js",
        "deps/**/*.js": "deps/p/i.js",
        "absent/*": "",
        "*.ts, *.js": "a.js src/b.js src/b.ts src/deep/c.js",
    }.items():
        assert sorted((await execute(agent, "glob", pattern=pattern)).value) == names.split()
    assert "include_ignored" in (await execute(agent, "glob", pattern="i.js")).text
    assert len((await execute(agent, "glob", pattern="*.js", include_ignored=True)).value) == 5
    assert (await execute(agent, "glob", pattern="{a")).error == "SEARCH_INVALID_PATTERN"
    search = {"pattern": "needle", "files_only": True}
    found = await execute(agent, "grep", include="**/*.js", **search)
    assert found.text == "a.js\nsrc/b.js\nsrc/deep/c.js"
    assert len((await execute(agent, "grep", include_ignored=True, **search)).value) == 6


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ({"pattern": "a.b[0]", "literal": True}, [1]),
        ({"pattern": "call("}, [3]),
        ({"pattern": "a.b[0]"}, [2]),
        ({"pattern": r"call\(.*?\)", "multiline": True}, [3, 4, 5]),
        ({"pattern": "call(\n  x", "literal": True}, [3, 4]),
        ({"pattern": r"x\n\)"}, [4, 5]),
        ({"pattern": r"a[^\n]b"}, [1, 2]),
        ({"pattern": r"axb \|\| call"}, []),
        ({"pattern": "a.b", "limit": 1}, [1]),
        (
            {"pattern": "A.B", "-i": True, "-n": True, "type": "py", "output_mode": "content"},
            [1, 2],
        ),
    ],
)
async def test_ways_to_match(dsh, agent, arguments, lines):
    dsh.file("a.py", "a.b[0]\r\naxb0\r\ncall(\r\n  x\r\n)\r\n")
    result = await execute(agent, "grep", **arguments)
    assert [match["line"] for match in result.value or ()] == lines, result.text


async def test_code_that_matches_nothing_as_a_pattern_is_found_as_text(dsh, agent):
    dsh.file("a.js", "before\nif (flags[key]) {\nafter\n")
    result = await execute(agent, "grep", pattern="flags[key]", **{"-A": 1})
    assert result.text.endswith("As plain text:)\na.js\n2:if (flags[key]) {\n3-after")


async def test_a_list_of_matching_files_leaves_out_those_that_a_rule_closes(dsh):
    dsh.patch("- {id: permission, config: {deny: ['read(closed/*)']}}")
    dsh.file("open/a", "word"), dsh.file("closed/a", "word")
    async with dsh.agent() as agent:
        assert (await execute(agent, "grep", pattern="word", files_only=True)).text == "open/a"
        assert (await execute(agent, "read", file_path="a")).text.endswith("mean open/a?")


async def test_an_escaped_bar_shows_the_model_both_words_but_gives_a_script_neither(project, agent):
    found = await execute(agent, "grep", pattern=r"absent\|needle")
    assert "src/b.ts" in found.text and found.value == []


async def test_include_takes_a_list_and_says_when_it_selects_nothing(project, agent):
    search = {"pattern": "needle", "files_only": True}
    for include, names in [
        ("a.* *.ts", "a.js src/b.ts"),
        ("*.{ts,tsx},a.js", "a.js src/b.ts"),
        ("*.ts|c.js", "src/b.ts src/deep/c.js"),
        (["*.ts", "src/deep/"], "src/b.ts src/deep/c.js"),
        (["*.js", "!b.*"], "a.js src/deep/c.js"),
    ]:
        found = await execute(agent, "grep", include=include, **search)
        assert found.text.split() == names.split()
    found = await execute(agent, "grep", include="src/*.js", path="src", **search)
    assert "nothing was searched" in found.text and (found.error, found.value) == (None, [])
    assert (await execute(agent, "grep", pattern="absent", include="*.js")).text == "No matches."


@pytest.mark.parametrize("route", ["[id]", "[user-id]", "[...all]", "[[...all]]"])
async def test_a_glob_finds_routes_with_brackets_in_their_names(dsh, agent, route):
    dsh.file(path := f"app/{route}/{route}.tsx", "needle\n")
    assert (await execute(agent, "glob", pattern=path)).value == [path]
    for include in (path, f"{route}.tsx"):
        found = await execute(agent, "grep", pattern="needle", include=include, files_only=True)
        assert found.text == path
