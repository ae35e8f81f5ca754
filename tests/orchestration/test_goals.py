import contextlib
import re
import signal

import pytest

from dsh_plugins.kit import ToolError
from dsh_plugins.testing import call, execute, fail, say

FINISH = call("bash", command="touch done")


def update(action, **more):
    def step(request):
        id = re.findall(rb"goal-[0-9a-f]{6}", request.body)[-1].decode()
        return call("update_goal", goal_id=id, action=action, **{"revision": 1, **more})

    return step


def last_goal(events):
    return [e.data["goal"] for e in events if e.type == "goal/change"][-1]


def report(status, summary="so far"):
    return call("structured_output", status=status, summary=summary)


def test_rounds_follow_until_the_model_completes_it(dsh):
    steps = [call("create_goal", objective="Ship"), say("begun"), say("more")]
    steps += [update("complete", revision=7), update("complete"), say("shipped")]
    turn = dsh.turn(*steps)
    assert "at revision 1" in turn.results[1] and turn.answer == "shipped"
    assert (last_goal(turn.events)["phase"], last_goal(turn.events)["rounds"]) == ("complete", 2)


def test_a_check_decides_in_place_of_the_model(dsh):
    create = call("create_goal", objective="Ship", check="echo not yet; test -e done")
    turn = dsh.turn(create, update("complete"), say("trust me"), FINISH, say("really"))
    assert "not complete" in turn.results[1] and last_goal(turn.events)["phase"] == "complete"
    assert "not yet" in dsh.requests[3].json["messages"][-1]["content"]


def test_a_check_gets_no_command_past_a_rule(dsh):
    dsh.patch("- {id: permission, merge: {deny: ['bash(touch *)']}}")
    turn = dsh.turn(call("create_goal", objective="Ship", check="touch x"), say("begun"))
    assert (turn.end.code, last_goal(turn.events)["phase"]) == ("CHECK_FAILED", "blocked")
    assert not (dsh.workspace / "x").exists()


def test_in_its_own_rounds_the_model_cannot_move_the_goal_or_give_up_at_once(dsh):
    steps = [call("create_goal", objective="Ship", max_goal_rounds=1), say("begun")]
    steps += [update("edit", max_goal_rounds=9), update("blocked", blocked_reason="hard")]
    turn = dsh.turn(*steps, say("stuck"))
    assert "only the user" in turn.results[1] and "from round 3" in turn.results[2]
    assert (turn.end.kind, last_goal(turn.events)["phase"]) == ("limit", "blocked")


async def test_the_command_sets_pauses_and_resumes(dsh, cast):
    gate = cast.gate()
    cast(Ship=[gate, FINISH, say("done")])
    async with dsh.agent() as agent:

        async def goal(line=""):
            return (await agent.ctx.get("commands").run(agent, f"/goal {line}")).text

        assert "no goal" in await goal() and "no goal" in await goal("pause")
        assert "whole number" in await goal("Ship --rounds many")
        assert "Check: test -e done" in await goal(
            "Ship Bob's app --check 'test -e done' --rounds 5"
        )
        assert "unfinished goal" in await goal("Another")
        await gate.wait()
        agent.cancel()
        await agent.idle()
        assert (await goal()).startswith("Goal (paused, round 1 of 5): Ship Bob's app\n")
        await goal("edit Ship it")
        await goal("resume")
        await agent.idle()
        assert (await goal()).startswith("Goal (complete, round 2 of 5): Ship it\n")
        assert "no goal" in await goal("clear")


def test_after_a_kill_nothing_runs_until_a_person_says_so(dsh, cast):
    gate = cast.gate()
    cast(Ship=[call("create_goal", objective="Ship", check="test -e done"), say("begun"), gate])
    with dsh.start("headless", "Ship"):
        assert gate.reached.wait(60)
    cast(HELLO=[say("hi")])
    assert dsh.turn(task="HELLO", resume=True).answer == "hi"
    cast(RESUME=[update("resume"), say("on it")], Ship=[FINISH, say("shipped")])
    done = dsh.run("headless", "--continue", "RESUME")
    assert (done.returncode, done.stdout, done.stderr) == (0, "shipped\n", "")


async def test_each_round_of_ralph_gets_the_objective_and_a_bounded_report_only(dsh):
    dsh.script(call("bash", command="echo private"), report("continue", "x" * 5000))
    dsh.script(report("continue", "half"), report("complete", "whole"))
    async with dsh.agent() as agent:
        value = (await execute(agent, "ralph", objective="Ship")).value
    assert (value["status"], value["rounds"], value["report"]["summary"]) == (
        "complete",
        2,
        "whole",
    )
    last = dsh.requests[-1]
    assert b"Ship" in last.body and b"half" in last.body and not last.tool_results()
    assert "ralph" not in last.tool_names()


@pytest.mark.parametrize(
    ("steps", "check", "told"),
    [
        ([report("complete"), FINISH, report("continue")], "test -e done", '"complete","rounds":2'),
        ([report("complete")] * 2, "false", '"budget-limited"'),
        ([report("blocked")], "", '"blocked","rounds":1'),
        ([report("continue"), fail(400)], "", "Error: round 2 failed"),
    ],
)
async def test_how_ralph_ends(dsh, steps, check, told):
    dsh.script(*steps)
    async with dsh.agent() as agent:
        assert (
            told in (await execute(agent, "ralph", objective="Go", maxRounds=2, check=check)).text
        )


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_ralph_and_a_resume_does_not_restart_it(dsh, cast, number):
    gate = cast.gate()
    cast(TOP=[call("ralph", objective="Ship")], Ship=[FINISH, report("continue"), gate])
    with dsh.start("headless", "TOP") as process:
        assert gate.reached.wait(60)
        process.send_signal(number)
        assert process.wait() in (130, -9)
    cast(NEXT=[say("stopped")])
    resumed = dsh.run("headless", "--continue", "NEXT")
    assert resumed.stdout == "stopped\n"
    assert ("the ralph call was cut off" in resumed.stderr) == (number == signal.SIGKILL)
    told = cast.requests["NEXT"][0].body
    assert told.count(b'Ralph, round 1: {\\"status\\":\\"continue') == 1
    assert len(cast.requests["Ship"]) == 3 and (dsh.workspace / "done").exists()


def test_headless_takes_a_goal_and_says_when_it_is_not_met(dsh):
    dsh.script(say("one"), say("two"))
    done = dsh.run("headless", "/goal Ship --rounds 2 --check test -e done")
    assert done.returncode == 4 and "not met after 2 rounds" in done.stderr


def test_headless_fails_when_the_model_gives_the_goal_up(dsh):
    dsh.script(say("one"), say("two"), update("blocked", blocked_reason="no database"), say("No."))
    done = dsh.run("headless", "/goal Ship --check test -e done")
    assert (done.returncode, done.stderr) == (
        1,
        "dsh: GOAL_BLOCKED: the agent gave up: no database\n",
    )


async def test_a_check_that_was_replaced_while_it_ran_decides_nothing(dsh):
    dsh.script(say("done"))
    async with dsh.agent() as agent:
        goals = agent.ctx.get("goals")

        def edit(call):
            if call.arguments["command"] == "true":
                goals.update(agent, "edit", check="false")

        agent.ctx.on("tools/guard", edit)
        goals.create(agent, "Ship", max_rounds=1, check="true")
        await agent.idle()
        assert goals.get(agent).phase == "blocked"


async def test_a_word_of_command_does_not_become_the_objective(dsh):
    async with dsh.agent() as agent:
        for word in ("status", "stop", "edit"):
            with contextlib.suppress(ToolError):
                await agent.ctx.get("commands").run(agent, f"/goal {word}")
            assert agent.ctx.get("goals").get(agent) is None


def test_no_rounds_are_spent_while_nothing_may_change(dsh):
    dsh.script(say("The plan."))
    done = dsh.run("headless", "--plan", "/goal Ship --check test -e done")
    assert (done.returncode, done.stdout) == (0, "The plan.\n")
    assert last_goal(dsh.events())["phase"] == "paused"
