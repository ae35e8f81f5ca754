import subprocess
import time

import pytest
import trio

from dsh_plugins.agent import environment
from dsh_plugins.testing import call, say


def told(request):
    return "\n".join(str(message["content"]) for message in request.json["messages"][1:])


@pytest.fixture
def git(dsh):
    def run(line):
        setup = 'git() { command git -c user.name=T -c user.email=t@example.invalid "$@"; }'
        subprocess.run(["sh", "-c", f"{setup}; {line}"], cwd=dsh.workspace, env=dsh.env, check=True)

    dsh.file("a.txt", "one")
    run("git init -qb topic; git add .; git commit -qm first; echo two > a.txt; touch é")
    return run


@pytest.fixture
def patience(monkeypatch):
    """Waits for git however busy the machine is."""
    monkeypatch.setattr(environment, "_WAIT_SECONDS", 60)
    monkeypatch.setattr(environment, "_MAX_SANDBOX_SECONDS", 60)


async def test_facts_come_as_messages_and_again_only_when_they_change(dsh, git, patience):
    dsh.script(call("write", file_path="mine", content=""), say("ok"), say("ok"))
    async with dsh.agent() as agent:
        await agent.run("Go.")
        git("git switch -qc other")
        await agent.run("Go on.")
    first, second, third = map(told, dsh.requests)
    for fact in (
        time.strftime("%Y-%m-%d"),
        "branch: topic",
        " M a.txt\n?? é",
        "Nobody can approve",
    ):
        assert first.count(fact) == second.count(fact) == 1
    assert third.startswith(second) and "branch: other" in third and "?? mine" not in third
    assert "topic" not in dsh.requests[0].json["messages"][0]["content"]


@pytest.fixture
def slow_git(dsh, git):
    script = "#!/bin/sh\nuntil [ -e go ]; do sleep 0.02; done; echo ' M late.txt'\n"
    dsh.file("bin/git", script).chmod(0o755)
    dsh.env["PATH"] = f"{dsh.workspace}/bin:{dsh.env['PATH']}"


def test_an_answer_that_could_list_the_agents_changes_is_not_used(dsh, slow_git):
    dsh.turn(call("bash", command="touch go; sleep 0.3"), say("ok"))
    assert "late.txt" not in told(dsh.requests[-1])


async def test_a_slow_git_does_not_hold_up_the_first_request(dsh, slow_git):
    async with dsh.agent() as agent:
        dsh.script(say("ok"))
        await agent.run("Go.")
        assert "branch: topic" in told(dsh.requests[0]) and "late" not in told(dsh.requests[0])
        dsh.file("go", "")
        while "late.txt" not in told(dsh.requests[-1]):
            await trio.sleep(0.05)
            dsh.script(say("ok"))
            await agent.run("Go on.")


def test_a_repositorys_own_programs_stay_in_the_sandbox(dsh, git, patience):
    git(f"git config core.fsmonitor 'touch {dsh.user_home}/ran; false'")
    dsh.turn(say("ok"))
    assert " M a.txt" in told(dsh.requests[0]) and not (dsh.user_home / "ran").exists()


async def test_the_model_is_told_that_a_user_can_approve(dsh, agent):
    agent.ctx.on("approval/request", lambda: None)
    agent.ctx.on("user/questions", lambda: None)
    dsh.script(say("ok"))
    await agent.run("Go.")
    assert "not a repository\nThe user is there to approve" in told(dsh.requests[0])
