"""Prompts that a session receives later."""

import time
import zoneinfo
from datetime import datetime
from types import SimpleNamespace

import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.schedules import Timing
from dsh_plugins.orchestration.schedules import service, timing
from dsh_plugins.testing import call, execute, say

SCHEDULER = (service.Scheduler, {"openSessions": True})


def moment(text):
    return int(datetime.fromisoformat(text).timestamp())


NOW = moment("2030-03-30T12:00+01:00")


@pytest.mark.parametrize(
    ("given", "due"),
    [
        (Timing(after_seconds=90), "2030-03-30T12:01:30+01:00"),
        (Timing(at="2030-04-01 09:00"), "2030-04-01T09:00+02:00"),
        (Timing(at="2030-04-01T09:00Z"), "2030-04-01T09:00+00:00"),
        (Timing(cron="0 9 * * *"), "2030-03-31T09:00+02:00"),  # the clocks change in that night
    ],
)
def test_times_are_read_in_the_users_zone(given, due):
    assert timing.first_due(given, "Europe/Paris", NOW, 300) == moment(due)


def test_a_run_in_the_hour_that_repeats_is_not_due_again_at_once():
    schedule = {"cron": "30 2 * * *", "timeZone": "Europe/Paris"}
    late = moment("2030-10-27T02:10+01:00")  # 40 minutes after it was due
    assert timing.next_due(schedule, late) == moment("2030-10-28T02:30+01:00")


def test_a_browsers_old_name_of_a_zone_needs_no_legacy_data():
    assert timing.zone("Asia/Calcutta") == zoneinfo.ZoneInfo("Asia/Kolkata")


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (Timing(), "exactly one"),
        (Timing(after_seconds=1, cron="0 9 * * *"), "exactly one"),
        (Timing(at="2020-01-01"), "It is now 2030-03-30T12:00"),
        (Timing(at="tomorrow"), "not a date"),
        (Timing(after_seconds=10**30), "next ten years"),
        (Timing(every_seconds=5), "at most once in 300"),
        (Timing(cron="0,1 9 * * *"), "at most once in 300"),
        (Timing(cron="daily"), "not a cron line"),
    ],
)
def test_a_wrong_time_is_explained(given, problem):
    with pytest.raises(ToolError, match=problem):
        timing.first_due(given, "Europe/Paris", NOW, 300)


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.01)


async def restart_later(dsh, monkeypatch, seconds, id, check, **flags):
    monkeypatch.setattr(service, "time", SimpleNamespace(time=lambda: time.time() + seconds))
    async with dsh.boot(SCHEDULER) as ctx:
        await ctx.schedules.cli_parsed(SimpleNamespace(**flags))
        await until(lambda: id in ctx.agents.live)
        await check(ctx, ctx.agents.live[id])


async def test_missed_runs_count_as_one_after_a_restart_under_the_same_permission(dsh, monkeypatch):
    dsh.env["TZ"] = "Asia/Tokyo"
    dsh.script(call("schedule_create", prompt="Look.", every_seconds=600), say("Planned."))
    async with dsh.boot(SCHEDULER) as ctx:
        agent = await ctx.agents.start(AgentOptions(choices={"permission": "read-only"}))
        await agent.run("Look every ten minutes.")
        assert b'"name":"schedule_create"' not in dsh.requests[0].body
        assert "every 600 s, Asia/Tokyo" in (await execute(agent, "schedule_list")).text
        (first,) = ctx.schedules.of(agent)
        fork = await ctx.conversations.resume(ctx.session_query.fork(agent.id).id)
        assert ctx.schedules.of(fork.agent) == []

    async def check(ctx, agent):
        await until(lambda: agent.session.turn == 2)
        await agent.idle()
        assert [s["due"] for s in ctx.schedules.of(agent)] == [first["due"] + 3600]
        assert not (dsh.workspace / "made").exists()
        await execute(agent, "schedule_delete", id=first["id"])
        assert await ctx.schedules.all() == {}

    dsh.script(call("bash", command="touch made"), say("Looked."))
    await restart_later(dsh, monkeypatch, 3700, agent.id, check)
    assert len(dsh.requests) == 4
    assert b"Its prompt:\\n\\nLook." in dsh.requests[2].body


async def test_a_restart_gives_a_schedule_no_new_budget(dsh, monkeypatch):
    dsh.script(call("schedule_create", prompt="Look.", every_seconds=600), say("Planned."))
    async with dsh.agent(SCHEDULER, max_steps=3, max_time=900) as agent:
        await agent.run("Look later.")

    async def check(ctx, agent):
        await until(lambda: ctx.schedules.of(agent)[0]["stopped"])
        assert agent.options.choices["max_time"] == 900
        assert "--max-steps 3" in (await execute(agent, "schedule_list")).text

    dsh.script(*[call("bash", command="true")] * 3)
    await restart_later(dsh, monkeypatch, 700, agent.id, check)
    assert len(dsh.requests) == 3


async def test_a_restart_with_wider_flags_gives_a_schedule_no_new_access(dsh, monkeypatch):
    old, new = (str(dsh.file(dsh.user_home / name / "kept", "").parent) for name in ("old", "new"))
    dsh.file(".env", "STRIPE_SECRET=abcdef0123456789\n")
    dsh.script(call("schedule_create", prompt="Look.", after_seconds=600), say("Planned."))
    async with dsh.agent(SCHEDULER, writable=[old]) as agent:
        await agent.run("Look later.")

    async def check(ctx, agent):
        await until(lambda: agent.session.turn == 2)
        await agent.idle()

    dsh.script(call("bash", command=f"cat .env; rm {old}/kept {new}/kept"), say("Looked."))
    flags = {"writable": [old, new], "reveal_secrets": True}
    await restart_later(dsh, monkeypatch, 700, agent.id, check, **flags)
    assert "MASKED_BY_DSH" in dsh.requests[-1].tool_results()[-1]
    assert [path.parent.name for path in dsh.user_home.glob("*/kept")] == ["new"]
