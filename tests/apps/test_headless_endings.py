"""A run says what happened: with jobs left, a stalled reader, a suspension or a full disk."""

import json
import os
import signal
import subprocess
import time

import pytest

from dsh_hookspecs.errors import ToolError
from dsh_plugins.kit.processes import Capture
from dsh_plugins.testing import Reply, call, say
from dsh_plugins.testing.harness import API_KEY
from support import wait_until


def job(command):
    return call("bash", command=command, run_in_background=True)


def test_the_model_hears_of_a_running_job_and_can_wait_for_it(dsh):
    def wait(request):
        assert "still running: bash-1" in request.body.decode()
        dsh.file("go", "")
        return call("job_output", job_id="bash-1", wait=True)

    dsh.script(job("until test -e go; do sleep 0.02; done; exit 7"), say("waiting"), wait)
    dsh.script(lambda request: say(request.tool_results()[-1]))
    done = dsh.run("headless", "Test")
    assert "exit code: 7" in done.stdout and not done.stderr


def test_it_hears_so_only_once_and_the_user_is_told_what_was_killed(dsh):
    dsh.script(job("sleep 60"), say("started"), say("leave it"))
    done = dsh.run("headless", "Serve")
    assert (done.returncode, done.stdout) == (0, "leave it\n") and "sleep 60" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "code"), [(["--max-time", "3"], 4), ([], 143)])
def test_limits_and_signals_work_while_nobody_reads(dsh, flags, code):
    dsh.script(Reply(text="word " * 99_000, calls=[("bash", {"command": "touch on; sleep 60"})]))
    arguments = "headless", "--json", "--progress", *flags, "Work"
    with dsh.start(*arguments, stderr=subprocess.STDOUT) as process:
        if not flags:
            wait_until((dsh.workspace / "on").exists)
            process.terminate()
        assert process.wait(30) == code


def test_a_reader_that_starts_late_gets_everything(dsh):
    dsh.script(say("word " * 99_000))
    with dsh.start("headless", "--json", "Work") as process:
        wait_until(lambda: dsh.logs and b"turn/end" in dsh.logs[-1].read_bytes())
        lines = [*map(json.loads, process.stdout)]
        assert process.wait() == 0 and len(lines[-1]["text"]) >= 494_999


@pytest.mark.slow
def test_a_command_that_ends_while_dsh_is_suspended_has_not_timed_out(dsh):
    command = "touch on; until test -e go; do sleep 0.02; done; echo finished"
    dsh.script(call("bash", command=command, timeout_ms=1500), say("done"))
    with dsh.start("headless", "Work") as process:
        wait_until((dsh.workspace / "on").exists)
        os.kill(process.pid, signal.SIGSTOP)
        dsh.file("go", "")
        time.sleep(2)
        os.kill(process.pid, signal.SIGCONT)
        process.wait()
    assert dsh.requests[-1].tool_results() == ["finished"]


def test_an_interrupted_command_keeps_its_output_so_far(dsh):
    dsh.file("key", API_KEY)
    dsh.script(
        call("bash", command="echo 3 tests failed; cat key; echo; sleep 0.3; touch on; sleep 60")
    )
    with dsh.start("headless", "Work") as process:
        wait_until((dsh.workspace / "on").exists)
        process.send_signal(signal.SIGINT)
        process.wait()
    (result,) = dsh.turn(say("seen"), resume=True).results
    assert "interrupted" in result and "3 tests failed" in result and API_KEY not in result


async def test_output_that_cannot_be_saved_still_has_both_ends():
    class FullDisk:
        def scratch_file(self, prefix):
            raise ToolError("No space left on device.", "FS_ERROR")

    async with Capture(FullDisk(), 100) as capture:
        for number in range(1000):
            await capture.add(b"line %d\n" % number)
    text = capture.text()
    assert text.startswith("line 0\n") and text.endswith("line 999\n") and "No space left" in text


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_run_works_with_a_standard_stream_closed(dsh, closed):
    dsh.script(call("bash", command="touch made"), say("done"))
    done = dsh.run("headless", "Go", preexec_fn=lambda: os.close(closed))
    assert (done.returncode, done.stdout) == (0, "" if closed == 1 else "done\n")
    assert (dsh.workspace / "made").exists() and dsh.events("turn/end")


def test_a_python_without_docstrings_is_refused_with_the_way_out(dsh):
    done = dsh.run("headless", "Go", env={**dsh.env, "PYTHONOPTIMIZE": "2"})
    assert done.returncode == 1 and done.stderr.endswith("without PYTHONOPTIMIZE.\n")
