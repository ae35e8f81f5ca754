import re

import pytest

from dsh_plugins.testing import call, execute, say
from support import need


@pytest.fixture
async def bash(dsh):
    async with dsh.agent() as agent:

        async def run(command, **options):
            return (await execute(agent, "bash", command=command, **options)).text

        yield run


async def test_streams_and_exit_code(dsh, bash):
    dsh.file("sub/a", "")
    assert await bash("ls >&2; exit 3", workdir="sub") == "a\n[exit code: 3]"
    assert "No such file" in await bash("true", workdir="absent")


async def test_a_timeout_ends_the_group_and_keeps_the_output(bash):
    await bash("true")
    command = "(trap '' TERM; echo begun; exec -a stubborn sleep 600) | cat"
    while (text := await bash(command, timeout_ms=500)).startswith("[timed out"):
        pass  # a busy machine had not got that far
    assert text.startswith("begun\n[timed out after 0.5 s. ") and "run_in_background" in text
    gone = "while grep -qas '^stubborn' /proc/*/cmdline; do sleep 0.02; done"
    assert await bash(gone, timeoutMs=30_000) == ""


async def test_long_output_is_cut_between_characters_and_saved(bash):
    text = await bash("for n in $(seq 20000); do printf 😀; done")
    assert "\ufffd" not in text and len(text.encode()) < 31_000
    assert await bash(f"wc -c < {re.search(r'is in ([^]]+)', text)[1]}") == "80000"


async def test_a_child_in_the_background_can_keep_printing(bash):
    await bash("(until [ -e go ]; do sleep 0.02; done; echo late; touch survived) &")
    assert await bash("touch go; until [ -e survived ]; do sleep 0.02; done") == ""


@pytest.mark.parametrize("start", ["sleep 600", "setsid sleep 600", "yes >&2"])
async def test_a_child_that_keeps_the_pipes_does_not_hold_the_call(bash, start):
    text = await bash(f"echo up; {start} & sleep 0.1", timeoutMs=60_000)
    assert text.startswith("up") and "timed out" not in text


@pytest.mark.parametrize("command", [" ", "echo \0", "echo " + "x" * 130_000], ids=len)
async def test_a_command_that_cannot_run_is_refused(bash, command):
    assert (await bash(command)).startswith("Error: ")


@pytest.mark.slow
async def test_pwsh(dsh):
    need("pwsh")
    dsh.patch("- {id: tool-pwsh, disabled: false}")
    async with dsh.agent() as agent:
        command = "Set-Content a.txt (1 + 2); 'é ' + (Get-Content a.txt); sh -c 'exit 7'"
        assert (await execute(agent, "pwsh", command=command)).text == "é 3\n[exit code: 7]"
        refused = await execute(agent, "pwsh", command=f"Set-Content {dsh.user_home}/b x")
    assert refused.value["exitCode"] == 1 and not (dsh.user_home / "b").exists()


def test_the_model_reads_both_streams_in_the_order_of_their_writing(dsh):
    command = "for n in $(seq 50); do echo out $n; echo err $n >&2; done"
    turn = dsh.turn(call("bash", command=command), call("bash", command="echo ("), say("ok"))
    assert turn.results[0] == "\n".join(f"out {n}\nerr {n}" for n in range(1, 51))
    assert "`echo ('" in turn.results[1]


async def test_a_script_gets_the_streams_apart_and_unchanged(agent):
    result = await execute(agent, "bash", command=r"printf 'a\r\n'; echo b >&2")
    assert (result.value["stdout"], result.value["stderr"]) == ("a\r\n", "b\n")
    assert sorted(result.text.split("\n")) == ["a", "b"]


async def test_frames_do_not_use_up_the_room_and_a_cut_favours_the_end(bash):
    frames = r"echo start; for n in $(seq 9000); do printf '\r\033[1m%s of all\033[0m' $n; done"
    assert await bash(frames) == "start\n9000 of all"
    start, end = (await bash("seq 100000")).split("bytes cut")
    assert start.startswith("1\n2\n") and end.endswith("\n100000") and len(end) > 3 * len(start)
