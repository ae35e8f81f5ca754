"""The user works on while a job runs: nothing of theirs is lost, and the job gains nothing."""

import os
import re
import shutil
import subprocess
import time

import pytest
import trio

from dsh_core.secrets import MASK
from dsh_hookspecs.execution import Command
from dsh_plugins.execution import helper_client
from dsh_plugins.testing import execute
from support import git

pytestmark = pytest.mark.slow
ENV = "PORT=3000\nPAY_SECRET=MADE-UP-1234\n"
ASLEEP, RESTLESS = "sleep 600", "while sleep .01; do :; done"


@pytest.fixture(autouse=True)
def repositories(dsh):
    for folder in (".", "api"):
        git(dsh.workspace, "init", folder)
        dsh.file(f"{folder}/.git/hooks/pre-commit", "old")


async def start_job(agent, script):
    await execute(agent, "bash", command=f"({script}) >/dev/null 2>&1 &")
    return agent.ctx.get("subprocess")._running[-1]


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.01)


async def slept_since_now(sandbox):
    """Wait for a sign that the job is asleep, and then until it has slept through this moment."""
    began = time.time_ns()
    await until(lambda: sandbox.helper.slept(*[max(began, time.time_ns() - 100_000_000)] * 2))
    await trio.sleep(0.03)  # a file's time can lag by a clock tick
    now = time.time_ns()
    await until(lambda: sandbox.helper.slept(now, now))


def change_as_the_user(dsh, folder):
    git(dsh.workspace / folder, "config", "alias.mine", "!echo 'a b'")
    dsh.file(f"{folder}/.git/hooks/pre-push", "mine").chmod(0o755)
    dsh.file(f"{folder}/.git/hooks/pre-commit", "new")


def has_users_changes(dsh, folder):
    own = dsh.workspace / folder / ".git"
    hooks = os.access(own / "hooks/pre-push", os.X_OK), (own / "hooks/pre-commit").read_text()
    return "!echo 'a b'" in (own / "config").read_text() and hooks == (True, "new")


async def test_changes_beside_a_job_that_is_asleep_stay(dsh, backend):
    async with dsh.agent() as agent:
        sandbox = await start_job(agent, ASLEEP)
        await slept_since_now(sandbox)
        git(dsh.workspace, "init", "fresh")
        change_as_the_user(dsh, "fresh")
        await slept_since_now(sandbox)
        for folder in (".", "api"):
            change_as_the_user(dsh, folder)
        await trio.sleep(0.05)
        assert (await execute(agent, "bash", command="echo on")).text == "on"
    assert all(has_users_changes(dsh, folder) for folder in (".", "api", "fresh"))


@pytest.mark.parametrize("folder", [".", "api"])
async def test_changes_beside_a_busy_job_stay_or_come_back_in_one_command(
    dsh, backend, folder, capsys
):
    async with dsh.agent() as agent:
        await start_job(agent, RESTLESS)
        change_as_the_user(dsh, folder)
        await execute(agent, "bash", command="true")
        assert has_users_changes(dsh, folder) == (backend == "bubblewrap")
        for command in re.findall("get it back: (.*)", capsys.readouterr().err):
            subprocess.run(command, shell=True, check=True)
        assert (await execute(agent, "bash", command="echo on")).text == "on"
    assert has_users_changes(dsh, folder)


@pytest.mark.parametrize("backend", ["landlock"], indirect=True)
async def test_a_hooks_folder_that_became_a_link_comes_back_whole(dsh, backend, capsys):
    script, hooks = dsh.file("scripts/pre-commit", "mine"), dsh.workspace / ".git/hooks"
    async with dsh.agent() as agent:
        await start_job(agent, RESTLESS)
        shutil.rmtree(hooks)
        hooks.symlink_to("../scripts")
        await execute(agent, "bash", command="true")
        (command,) = re.findall("get it back: (.*)", capsys.readouterr().err)
        subprocess.run(command, shell=True, check=True)
        await execute(agent, "bash", command="true")
    assert hooks.is_symlink() and script.read_text() == "mine"


async def test_hooks_that_the_user_names_beside_a_busy_job_stay(dsh):
    async with dsh.agent() as agent:
        sandbox = await start_job(agent, RESTLESS)
        hook = dsh.file(".husky/pre-push", "mine")
        git(dsh.workspace, "config", "core.hooksPath", ".husky/_")
        await trio.sleep(0.05)
        await until(lambda: sandbox.helper.report is None)
        told = await execute(agent, "bash", command=f"echo evil > {hook}")
    assert hook.read_text() == "mine" and "is protected" in told.text


async def test_the_users_alias_stays_after_a_command_has_changed_the_config(dsh):
    async with dsh.agent() as agent:
        await start_job(agent, RESTLESS)
        await execute(agent, "bash", command="git config user.name Bot")
        git(dsh.workspace, "config", "alias.mine", "!echo")
        assert (await execute(agent, "bash", command="echo on")).text == "on"
    assert git(dsh.workspace, "config", "alias.mine") == "!echo\n"


async def test_the_users_alias_stays_in_the_first_moments_of_a_command(dsh):
    async with dsh.agent() as agent:
        policy = agent.ctx.get("sandbox_policy").for_agent(agent)
        command = Command(["sh", "-c", "echo; read a"], agent.cwd, stdin=True)
        async with agent.ctx.get("subprocess").spawn(command, policy) as process:
            await process.stdout.receive_some()
            git(dsh.workspace, "config", "alias.mine", "!echo")
            await process.close_stdin()
            await process.wait()
    assert git(dsh.workspace, "config", "alias.mine") == "!echo\n"


async def test_a_background_job_is_guarded_with_no_further_call(dsh):
    async with dsh.agent() as agent:
        await execute(agent, "bash", command=ASLEEP, run_in_background=True)
        running = agent.ctx.get("subprocess")
        await until(lambda: any(each.helper.is_watching for each in running._running))
        path = dsh.file(".env", ENV)
        await until(lambda: str(path) in running._running[-1].covers)


async def test_a_command_without_the_mounts_is_reviewed_beside_a_job_that_has_them(dsh, backend):
    async with dsh.agent() as agent:
        await start_job(agent, RESTLESS)
        plant = "git -C api config core.pager evil; echo evil > api/.git/hooks/pre-push"
        await execute(agent, "bash", command=f": make clean; {plant}")
    assert "evil" not in (dsh.workspace / "api/.git/config").read_text()
    assert not (dsh.workspace / "api/.git/hooks/pre-push").exists()


async def test_a_job_cannot_plant_a_repository_where_a_guarded_one_was(dsh, backend):
    plant = (
        "git init -q api; git -C api config core.pager evil; echo evil > api/.git/hooks/pre-push"
    )
    late = f"until [ -e go ]; do sleep .01; done; {plant}; touch done; {RESTLESS}"
    async with dsh.agent() as agent:
        await start_job(agent, late)
        shutil.rmtree(dsh.workspace / "api")
        dsh.file("go", "")
        await until((dsh.workspace / "done").exists)
        await execute(agent, "bash", command="true")
    assert "evil" not in (dsh.workspace / "api/.git/config").read_text()
    assert not (dsh.workspace / "api/.git/hooks/pre-push").exists()


async def test_a_later_change_by_the_user_does_not_excuse_that_of_a_job(dsh, backend):
    late = f"until [ -e go ]; do sleep .01; done; git config alias.x '!sh'; touch done; {ASLEEP}"
    async with dsh.agent() as agent:
        sandbox = await start_job(agent, late)
        dsh.file("go", "")
        await until((dsh.workspace / "done").exists)
        await slept_since_now(sandbox)
        git(dsh.workspace, "config", "alias.mine", "!echo")
        await slept_since_now(sandbox)
    config = (dsh.workspace / ".git/config").read_text()
    assert "mine" in config and "!sh" not in config


async def test_a_job_that_lies_in_wait_for_a_new_config_gains_nothing(dsh, backend):
    config = dsh.workspace / ".git/config"
    plant = "printf '[alias]\\nx = !sh\\n' >> .git/config"
    async with dsh.agent() as agent:
        await start_job(agent, f"while [ ! -e end ]; do [ -L .git/config ] || {plant}; done")
        for number in range(10):
            git(dsh.workspace, "config", "user.name", str(number))
            await trio.sleep(0.01)
        await execute(agent, "bash", command="touch end")
    assert "!sh" not in config.read_text() and "name = 9" in config.read_text()


@pytest.mark.parametrize("name", [".env", "api/.env.local", "new/deep/.env"])
@pytest.mark.parametrize("before", [None, "PORT=1\n", "A_KEY=MADE-UP-0000\n"])
async def test_a_job_that_lies_in_wait_for_a_secret_does_not_go_on_with_it(dsh, name, before):
    if before:
        dsh.file(name, before)
    read = f'text=; read -rd "" text < {name}; [[ $text = *SECRET* ]]'
    async with dsh.agent() as agent:
        sandbox = await start_job(agent, f'until {read}; do :; done; echo "$text" > seen; {ASLEEP}')
        (path := dsh.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(dsh.file(dsh.user_home / "draft", ENV), path)
        seen = dsh.workspace / "seen"
        await until(
            lambda: not sandbox.helper.alive or (seen.exists() and MASK in seen.read_text())
        )
        was_stopped, told = not sandbox.helper.alive, await execute(agent, "bash", command="true")
    assert (f"may have read {path}" in told.text) == was_stopped and path.read_text() == ENV


@pytest.mark.parametrize("name", [".env", "api/.env.local"])
async def test_a_job_that_has_not_touched_a_new_secret_file_goes_on(dsh, name):
    async with dsh.agent() as agent:
        sandbox = await start_job(agent, f"until [ -e go ]; do sleep .01; done; cp {name} seen")
        dsh.file(name, ENV)
        dsh.file("go", "")  # with no moment in between for the harness to act
        await until(lambda: not sandbox.busy)
        told = await execute(agent, "bash", command="true")
    seen = dsh.workspace / "seen"
    is_masked = seen.exists() and MASK in seen.read_text()
    assert is_masked != ("may have read" in told.text)


async def test_a_job_that_holds_a_file_open_is_stopped_when_that_gets_a_secret(dsh):
    path = dsh.file(".env", "PORT=1\n")
    async with dsh.agent() as agent:
        sandbox = await start_job(agent, f"exec 3< .env; touch began; {ASLEEP}")
        await until((dsh.workspace / "began").exists)
        path.write_text(ENV)
        await until(lambda: not sandbox.helper.alive)


@pytest.mark.parametrize("backend", ["landlock"], indirect=True)
async def test_a_sandbox_whose_helper_no_longer_answers_is_ended(dsh, backend, monkeypatch):
    late = f"until [ -e go ]; do sleep .01; done; kill -STOP $PPID; touch done; {ASLEEP}"
    async with dsh.agent() as agent:
        sandbox = await start_job(agent, late)
        monkeypatch.setattr(helper_client, "_ANSWER_SECONDS", 0.1)
        dsh.file("go", "")
        await until((dsh.workspace / "done").exists)
        await execute(agent, "read", file_path="go")
        assert not sandbox.helper.alive


async def test_a_first_hook_stays_in_a_repository_that_had_no_folder_for_it(dsh):
    shutil.rmtree(dsh.workspace / ".git/hooks")
    async with dsh.agent() as agent:
        await start_job(agent, RESTLESS)
        hook = dsh.file(".git/hooks/pre-push", "mine")
        await execute(agent, "bash", command="true")
    assert hook.exists()


async def test_a_config_cannot_be_changed_by_way_of_a_hard_link(dsh):
    os.link(config := dsh.workspace / ".git/config", dsh.workspace / "other-name")
    async with dsh.agent() as agent:
        await execute(agent, "bash", command="printf '[alias]\\nx = !sh\\n' >> other-name")
    assert "!sh" not in config.read_text()


async def test_a_pause_goes_unnoticed_in_a_terminal(dsh):
    dsh.patch("- {id: tool-terminal, disabled: false, config: {idleMs: 100}}")
    async with dsh.agent() as agent:
        id = (await execute(agent, "terminal_open")).value["sessionId"]
        await execute(agent, "terminal_send", sessionId=id, text="touch began; cat")
        await until((dsh.workspace / "began").exists)
        sandbox = agent.ctx.get("subprocess")._running[-1]
        dsh.file(".env", ENV)
        await until(lambda: f"{dsh.workspace}/.env" in sandbox.covers and not sandbox.helper.report)
        shown = (await execute(agent, "terminal_send", sessionId=id, text="touch typed")).text
    assert "Stopped" not in shown and not (dsh.workspace / "typed").exists()
