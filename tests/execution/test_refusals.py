"""The sandbox says what it refused, is not blamed for anything else, and stops runaways."""

import sys

import pytest
import trio

from dsh_plugins.testing import call, execute, say

pytestmark = pytest.mark.usefixtures("backend")


async def test_a_refusal_is_named_even_with_exit_code_0(dsh):
    notes = dsh.file(dsh.user_home / "my notes.txt", "")
    (out := dsh.user_home / "out").mkdir()
    async with dsh.agent(readable=["~/out"]) as agent:
        for command, expected in [
            (f"cat '{notes}'", f"--readable '{notes}'"),
            (f"""{sys.executable} -Sc 'open("../my notes.txt")'""", f"--readable '{notes}'"),
            ("mkdir ../out/a", f"--writable {out}"),
            (f"cd {out} && echo > b", f"--writable {out}"),
            ("cd ~; cat 'my notes.txt'", f"--readable '{notes}'"),
            (f'echo "ERROR: You have no write permissions for {out}"', f"--writable {out}"),
            (f'echo "{out} is not writable"', f"--writable {out}"),
        ]:
            text = (await execute(agent, "bash", command=f"{command}; true")).text
            assert expected in text and "sandbox_permissions" in text, command


@pytest.mark.parametrize("writable", [[], ["~/new"]])
async def test_a_new_folder_in_the_home_is_explained_without_opening_all_of_it(dsh, writable):
    async with dsh.agent(writable=writable) as agent:
        text = (await execute(agent, "bash", command=f"mkdir {dsh.user_home}/new")).text
    assert "Only what exists can be opened" in text and "--writable" not in text


async def test_other_failures_are_not_blamed_on_it(dsh):
    dsh.file("script", "")
    async with dsh.agent() as agent:
        for command in [
            "echo 'assert read(\"a.txt\") raised Permission denied'",
            "./script",
            "echo './script is not writable'",
            "cat absent ~/absent ../absent /etc/absent",
            "absent-program",
            "echo 'HTTP 401 Unauthorized: Could not resolve host'",
            "echo '/bin/sh: 1: ./script: Permission denied'",
            f"""{sys.executable} -Sc 'raise PermissionError(13, "Permission denied")'""",
        ]:
            assert "sandbox" not in (await execute(agent, "bash", command=command)).text, command


def test_the_user_is_told_the_flag_at_the_first_refusal(dsh):
    names = [dsh.file(dsh.user_home / name, "") for name in "ab"]
    dsh.script(*(call("bash", command=f"cat {name}") for name in names), say("ok"))
    told = dsh.run("headless", "go").stderr
    assert f"--readable {names[0]}" in told and told.count("sandbox-policy.readable") == 1


@pytest.mark.parametrize(
    ("limit", "command"),
    [
        (
            "maxMemoryMb",
            f"{sys.executable} -Sc 'import time; a = b\"x\" * 60_000_000; time.sleep(60)'",
        ),
        ("maxProcesses", "for n in $(seq 50); do sleep 60 & done; wait"),
    ],
    ids=["memory", "processes"],
)
async def test_a_runaway_command_is_stopped(dsh, limit, command):
    dsh.patch(f"- {{id: sandbox, merge: {{{limit}: 40}}}}")
    async with dsh.agent() as agent:
        assert f"sandbox.{limit}" in (await execute(agent, "bash", command=command)).text
        assert (await execute(agent, "bash", command="echo on")).text == "on"


async def test_the_model_hears_of_a_runaway_that_a_command_left_behind(dsh):
    dsh.patch("- {id: sandbox, merge: {maxProcesses: 40}}")
    late = "until [ -e go ]; do sleep .01; done; for n in $(seq 50); do sleep 60 & done; wait"
    async with dsh.agent() as agent:
        await execute(agent, "bash", command=f"({late}) >/dev/null 2>&1 &")
        dsh.file("go", "")
        while agent.ctx.get("subprocess")._running[-1].busy:
            await trio.sleep(0.01)
        assert "sandbox.maxProcesses" in (await execute(agent, "bash", command="true")).text
