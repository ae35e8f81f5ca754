import trio

from dsh_plugins.testing import call, execute, say

WAIT_FOR_GO = "until [ -e go ]; do sleep 0.02; done"


async def start(agent, command):
    return (await execute(agent, "bash", command=command, run_in_background=True)).value["jobId"]


def notices(agent):
    return [message.text for message in agent.session.history if message.source == "jobs"]


async def test_output_is_given_once_and_a_wait_never_kills(dsh, agent):
    id = await start(agent, f"echo one; {WAIT_FOR_GO}; echo two >&2; exit 3")
    while not (
        first := await execute(agent, "job_output", job_id=id, wait=True, timeout_ms=20)
    ).value["output"]:
        pass
    assert first.text == "one\n[running]"
    dsh.file("go", "")
    last = await execute(agent, "job_output", job_id=id, wait=True)
    assert last.text == "two\n[completed, exit code: 3]"
    assert not agent.inbox.pending("next-step") and agent.session.turn == 0


async def test_an_end_wakes_an_idle_agent(dsh, agent):
    begin = call("bash", command=f"{WAIT_FOR_GO}; echo built", run_in_background=True)
    dsh.script(begin, say("waiting"), call("job_output", job_id="bash-1"), say("done"))
    await agent.run("Build.")
    assert agent.answer == "waiting"
    dsh.file("go", "")
    while agent.answer != "done":
        await trio.sleep(0.01)
    assert "bash-1" in notices(agent)[0] and notices(agent)[0].endswith("It printed:\n> built")
    assert dsh.requests[-1].tool_results()[-1] == "built\n[completed, exit code: 0]"


async def test_jobs_start_only_so_many_turns(dsh, agent):
    async def fail(job):
        raise ValueError("broken")

    dsh.script(*[say("seen")] * 4)
    for _ in range(4):
        await agent.ctx.get("jobs").start(agent, "test", "fails", fail).ended.wait()
        await agent.idle()
    assert len(notices(agent)) == 3 and "failed, ValueError: broken" in notices(agent)[0]
    await agent.run("And now?")
    assert len(notices(agent)) == 4


async def test_a_holding_job_keeps_the_run_going(dsh, agent):
    async def work(job):
        await job.write("é".encode()[:1])
        assert await job.read() == ""
        await job.write("é".encode()[1:])

    dsh.script(say("seen"))
    job = agent.ctx.get("jobs").start(agent, "test", "work", work, hold=True)
    await agent.idle()
    assert (agent.answer, job.status, await job.read()) == ("seen", "completed", "é")
    assert (await job.read(), job.tail()) == ("", "é")


async def test_kill_list_and_limits(dsh, agent):
    await start(agent, "trap 'touch ended; exit' TERM; touch begun; sleep 600 & wait")
    for _ in range(9):
        agent.ctx.get("jobs").start(agent, "test", "sleeps", lambda job: trio.sleep_forever())
    refused = await execute(agent, "bash", command="true", run_in_background=True)
    assert refused.error == "TOO_MANY_JOBS"
    while not (dsh.workspace / "begun").exists():
        await trio.sleep(0.01)
    assert (await execute(agent, "job_kill", job_id="bash-1")).text == "bash-1 [killed]"
    assert (dsh.workspace / "ended").exists() and not agent.inbox.pending("next-step")
    assert "test-10 [running] sleeps" in (await execute(agent, "job_list")).text
    assert (await execute(agent, "job_output", job_id="bash-7")).error == "JOB_NOT_FOUND"


def test_a_job_ends_with_the_run_and_its_id_is_not_used_again(dsh):
    steps = call("bash", command="sleep 600", run_in_background=True), say("ok")
    assert dsh.turn(*steps).results == ["Started job bash-1."]
    assert dsh.turn(*steps, resume=True).results[-1] == "Started job bash-2."


async def test_a_progress_bar_does_not_crowd_out_a_jobs_lines(agent):
    frames = r"printf '\rstep %s' $(seq 9000); echo"
    id = await start(agent, f"{frames}; echo warning; {frames}")
    result = await execute(agent, "job_output", job_id=id, wait=True)
    assert result.value["output"] == "step 9000\nwarning\nstep 9000\n"
