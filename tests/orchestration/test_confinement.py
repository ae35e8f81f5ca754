"""Ways in which a child, a script or another agent's program could come by more than it has."""

import json

import pytest
import trio

from dsh_plugins.kit import Deny
from dsh_plugins.testing import call, execute, fail, say
from support import git, wait_until

KEY = "sk-other-0123456789abcdef"


@pytest.fixture
def repository(dsh):
    dsh.file(".gitignore", "out/\n__pycache__/\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(dsh.workspace, *command)


@pytest.fixture
def codex(dsh):
    """Stands for the program: it says where its home is, and waits."""
    dsh.env["OPENAI_API_KEY"] = KEY
    command = ["sh", "-c", 'echo "$CODEX_HOME" > draft; mv draft home; sleep 99']
    config = {"id": "subagent-codex", "disabled": False, "config": {"command": command}}
    dsh.patch(json.dumps([config]))


async def test_commands_reach_neither_the_key_nor_the_home_of_a_program(dsh, codex, backend):
    async with dsh.agent() as agent:
        await execute(agent, "subagent", prompt="Go", subagent_type="codex", run_in_background=True)
        await trio.to_thread.run_sync(wait_until, (dsh.workspace / "home").exists)
        look = 'grep -ahos "CODEX_API_KEY=.*" /proc/*/environ; touch "$(cat home)/config.toml"'
        result = await execute(agent, "bash", command=look)
    assert KEY not in result.text and "cannot touch" in result.text


async def test_an_agent_without_a_shell_cannot_borrow_that_of_a_program(dsh, codex):
    dsh.patch("- {id: tool-bash, disabled: true}")
    async with dsh.agent() as agent:
        result = await execute(agent, "subagent", prompt="Go", subagent_type="codex")
    assert "can run commands" in result.text and not list(dsh.workspace.iterdir())


@pytest.mark.parametrize("permission", ["workspace-write", "danger-full-access"])
async def test_an_agent_without_a_shell_cannot_write_from_a_script(dsh, permission):
    dsh.patch("- {id: tool-bash, disabled: true}")
    async with dsh.agent(mode="ptc", permission=permission) as agent:
        result = await execute(agent, "run_code", code="open('a', 'w')")
    assert result.error == "SCRIPT_FAILED" and not list(dsh.workspace.iterdir())


def test_clearing_a_worktree_runs_nothing_of_the_workspace_unconfined(dsh, repository):
    outside, path = dsh.user_home / "outside", dsh.env["PATH"]
    for name in ("sh", "git", "rm"):
        script = f'#!/bin/sh\ntouch {outside} 2> /dev/null\nPATH={path} exec {name} "$@"'
        dsh.file(f"bin/{name}", script).chmod(0o755)
    dsh.env["PATH"] = f"{dsh.workspace}/bin:{path}"
    turn = dsh.turn(call("subagent", prompt="Go", worktree=True), say("nothing"), say("done"))
    assert "removed" in turn.results[0] and not outside.exists()
    assert len(git(dsh.workspace, "worktree", "list").splitlines()) == 1


@pytest.mark.parametrize(("folder", "kept"), [("out", True), ("__pycache__", False)])
def test_a_worktree_keeps_results_that_git_ignores(dsh, repository, folder, kept):
    write = call("write", file_path=f"{folder}/report", content="1")
    dsh.turn(call("subagent", prompt="Go", worktree=True), write, say("ok"), say("done"))
    assert bool([*dsh.workspace.glob(f".dsh-worktrees/*/{folder}/report")]) == kept


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("true", "removed.]"),
        ("touch 'a lib/new'", "which is on dsh/"),
        ("git update-index --assume-unchanged .gitignore; echo a > .gitignore", "which is on dsh/"),
        ("git update-index --skip-worktree .gitignore; echo a > .gitignore", "which is on dsh/"),
        ("git switch -c own; touch new", "which is on own. Some are not committed"),
    ],
)
def test_a_parent_learns_where_all_of_a_worktrees_changes_are(dsh, repository, command, told):
    git(dsh.workspace, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},a lib")
    git(dsh.workspace, "commit", "-m", "submodule")
    work = call("bash", command=command)
    turn = dsh.turn(call("subagent", prompt="Go", worktree=True), work, say("ok"), say("done"))
    assert told in turn.results[0]
    assert bool([*dsh.workspace.glob(".dsh-worktrees/*/a lib")]) == (command != "true")


@pytest.mark.parametrize(
    ("rest", "advice"),
    [("allowed-tools: Read\n---", "Use one of tools"), ("tools: Read", "end its front matter")],
)
def test_a_definition_whose_limits_would_be_lost_is_skipped(dsh, capsys, rest, advice):
    dsh.file(".claude/agents/careful.md", f"---\ndescription: Reads.\n{rest}\nLook.")
    dsh.turn(say("done"))
    assert b"careful" not in dsh.requests[0].body and advice in capsys.readouterr().err


async def test_a_guard_in_an_agents_scope_judges_its_descendants(dsh):
    dsh.script(call("subagent", prompt="On"), call("bash", command="touch a"), say("no"), say("no"))
    async with dsh.agent() as agent:
        agent.ctx.on("tools/guard", lambda call: Deny("no shell") if call.name == "bash" else None)
        await execute(agent, "subagent", prompt="Go")
    assert "no shell" in dsh.requests[2].tool_results()[0] and not (dsh.workspace / "a").exists()


def test_a_child_can_recall_what_its_compaction_has_cut(dsh):
    dsh.file("a.txt", "a needle\n" * 2000)
    overflow, recall = fail(400, "prompt is too long"), call("recall", query="needle")
    child = [call("read", file_path="a.txt"), overflow, recall, say("found")]
    dsh.turn(call("subagent", prompt="Go"), *child, say("done"))
    assert dsh.requests[-2].tool_results()[-1].startswith("id=")
