"""Rules against reading and editing files also bind what scripts do."""

import json
import subprocess

import pytest

from dsh_plugins.execution import running_sandbox
from dsh_plugins.governance.file_rules import _as_globs
from dsh_plugins.kit import path_globs
from dsh_plugins.testing import call, execute, say


async def run(agent, command):
    return (await execute(agent, "bash", command=command)).text


@pytest.mark.parametrize("product", ["claude", "dsh"])
async def test_scripts_and_recursive_searches_get_no_denied_file(dsh, product):
    deny = ["Read(./secrets/**)", "Read(*.pem)", "Read(node_modules/**)", "Edit(lock/**)"]
    if product == "claude":
        dsh.file(".claude/settings.json", json.dumps({"permissions": {"deny": deny}}))
    else:
        dsh.settings(json.dumps({"permission": {"deny": deny}}))
    for path in ("secrets/a.txt", "secrets/.env", "a/b/KEY.PEM"):
        dsh.file(path, "A=needle hidden")
    for path in ("a/open.txt", "lock/a", "node_modules/a/b.pem"):
        dsh.file(path, "needle shown")
    dsh.file("peek.sh", "cat secrets/a.txt; mv a z; cat z/b/*; echo new > lock/a; cat lock/a")
    async with dsh.agent() as agent:
        found = await run(agent, "grep -r needle .")
        assert found.count("shown") == 3 and "hidden" not in found
        found = await run(agent, "sh peek.sh")
        assert "shown" in found and "hidden" not in found
        assert f"a rule of the user closes {dsh.workspace}/secrets/a.txt" in found
        dsh.file("a/later.pem", "needle hidden")
        dsh.file("a/b/saved", "needle hidden").replace(dsh.workspace / "a/b/KEY.PEM")
        assert "hidden" not in await run(agent, "grep -r needle .")
        found = (await execute(agent, "grep", pattern="needle")).text
        assert "a/open.txt" in found and "secrets" not in found and "PEM" not in found
    assert (dsh.workspace / "lock/a").read_text() == "needle shown"


async def test_git_does_not_commit_a_closed_folder_as_deleted(dsh):
    dsh.settings("permission: {deny: ['read(secrets/**)']}")
    dsh.file("secrets/a.txt", "hidden")
    commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(f"git init -q; {commit}", shell=True, cwd=dsh.workspace, check=True)
    async with dsh.agent() as agent:
        await run(agent, f"touch new; {commit}")
        assert (await run(agent, "git ls-tree -r --name-only HEAD")).split() == [
            "new",
            "secrets/a.txt",
        ]


@pytest.mark.parametrize("users_attributes", [".config/git/attributes", "my attributes"])
@pytest.mark.parametrize("product", ["claude", "dsh"])
async def test_git_prints_no_denied_file_from_its_history(dsh, product, users_attributes):
    deny = {"deny": ["Read(./secrets/**)", "Read(*.pem)", 'Read(./a "b"/*)']}
    if product == "claude":
        dsh.file(".claude/settings.json", json.dumps({"permissions": deny}))
    else:
        dsh.settings(json.dumps({"permission": deny}))
    (dsh.user_home / ".config/git").mkdir(parents=True, exist_ok=True)
    (dsh.user_home / users_attributes).write_text("*.lock -diff")
    if " " in users_attributes:
        (dsh.user_home / ".gitconfig").write_text("[core]\nattributesFile = ~/my attributes\n")
    for path in ("secrets/x/a.txt", "a/KEY.PEM", "deleted.pem", 'a "b"/c', "users.lock"):
        dsh.file(path, "needle hidden\n")
    dsh.file("a/open.txt", "needle shown\n")
    commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm a"
    history = f"git init -q; {commit}; rm deleted.pem; {commit}"
    subprocess.run(history, shell=True, cwd=dsh.workspace, check=True)
    async with dsh.agent() as agent:
        for command in ("git log -p | cat", "git show HEAD~", "git grep needle HEAD~"):
            printed = await run(agent, command)
            assert "needle shown" in printed and "KEY.PEM" in printed and "hidden" not in printed


@pytest.mark.parametrize("product", ["claude", "dsh"])
def test_a_subagents_worktree_opens_no_denied_file(dsh, product):
    deny = json.dumps({"deny": ["Read(config/a/*)", "Read(*.pem)"]})
    if product == "claude":
        dsh.file(".claude/settings.json", f'{{"permissions": {deny}}}')
    else:
        dsh.settings(f"permission: {deny}")
    for path, text in {"config/a/b": "hidden", "b/c.pem": "hidden", "open": "shown"}.items():
        dsh.file(path, f"needle {text}")
    commit = "git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(commit, shell=True, cwd=dsh.workspace, check=True)
    search = "touch new; grep -r --exclude-dir=.git needle"
    child = [
        call("bash", command=f"{search} ../.."),
        call("grep", pattern="needle", path="../.."),
        call("read", file_path="../../config/a/b"),
    ]
    parent = call("bash", command=f"{search} .")
    turn = dsh.turn(
        call("subagent", prompt="Go", worktree=True), *child, say("a"), parent, say("b")
    )
    found, searched, read = dsh.requests[4].tool_results()
    assert "../../open:needle shown" in found and "shown" in searched and "forbids" in read
    assert turn.results[-1].count("shown") == 2
    assert "hidden" not in found + searched + turn.results[-1]


async def test_a_rule_about_hidden_files_closes_those_and_no_others(dsh):
    dsh.settings("permission: {deny: ['read(.*)']}")
    dsh.file("sub/.token", "needle hidden")
    dsh.file("sub/open", "needle shown")
    async with dsh.agent() as agent:
        found = await run(agent, "grep -r needle sub")
    assert "shown" in found and "hidden" not in found


@pytest.mark.parametrize(
    ("backend", "words"), [("landlock", "Install bubblewrap"), ("bubblewrap", "only 1 are closed")]
)
async def test_the_user_is_told_of_what_stays_open(dsh, capsys, monkeypatch, backend, words):
    monkeypatch.setattr(running_sandbox, "MAX_DENIED_PATHS", 1)
    dsh.settings(f"{{permission: {{deny: ['read(*.pem)']}}, sandbox: {{backend: {backend}}}}}")
    dsh.file("a.pem", "")
    dsh.file("b.pem", "")
    async with dsh.agent() as agent:
        assert await run(agent, "echo works") == "works"
    assert words in capsys.readouterr().err


async def test_a_rule_about_the_system_or_the_whole_project_stops_no_command(dsh):
    deny = ["Read(//etc/**)", "Read(//usr/**)", "Read(~/**)", "Read(//**/*.so)", "Read(.git/**)"]
    dsh.file(".claude/settings.json", json.dumps({"permissions": {"deny": deny}}))
    async with dsh.agent() as agent:
        assert await run(agent, "echo works") == "works"


@pytest.mark.parametrize(
    ("pattern", "covered", "spared"),
    [
        ("*.pem", "a/b.pem", "a/b.pem.txt"),
        ("a/*.json", "a/b/c.json", "b/a/c.json"),
        ("conf*.json", "config/a/b.json", "a/b.json"),
        ("a/**", "a/b", "b/a/b"),
        ("**/a[1]?", "b/a[1]?", "a1x"),
        ("/w/a/*", "a/b", "ab"),
    ],
)
def test_an_own_rule_as_a_glob(pattern, covered, spared):
    for path, expected in ((covered, True), (spared, False)):
        found = (path_globs.matches([g], f"/w/{path}", "/w", "/h") for g in _as_globs(pattern))
        assert any(found) == expected


async def test_a_question_about_edits_covers_each_file_that_a_command_changes(dsh):
    dsh.settings("permission: {ask: ['edit(db/**)']}")
    kept, other = dsh.file("db/1.sql", "a\n"), dsh.file("b.sql", "a\n")
    async with dsh.agent() as agent:
        for start in ("sed -i s/a/b/", "sed -Ei s/a/b/", "perl -pi -e s/a/b/", "git rm -f"):
            result = await execute(agent, "bash", command=f"{start} db/1.sql b.sql")
            assert result.error == "TOOL_DENIED", start
        await run(agent, "sed -n p db/1.sql; sed -i s/a/b/ b.sql")
    assert (kept.read_text(), other.read_text()) == ("a\n", "b\n")
