"""Budgets keep room for the requests that are under way."""

import threading

import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.models import Usage
from dsh_hookspecs.search import Findings
from dsh_plugins.testing import execute, say


async def run_all(ctx, parent, count):
    children = [await ctx.agents.start(AgentOptions(parent=parent)) for _ in range(count)]
    async with trio.open_nursery() as nursery:
        for child in children:
            nursery.start_soon(child.run, "Work")


async def test_many_agents_at_once_overshoot_by_one_request_at_most(dsh):
    dsh.script(*[say("ok", usage=(2000, 100, 0))] * 30)
    async with dsh.boot() as ctx:
        parent = await ctx.agents.start(AgentOptions(choices={"max_tokens": 10_000}))
        await run_all(ctx, parent, 30)
        assert 10_000 <= ctx.meter.run(parent).tokens < 10_000 + 2100


async def test_requests_overlap_while_the_budget_has_room(dsh):
    all_there = threading.Barrier(3, timeout=20)
    dsh.script(*[lambda request: say(str(all_there.wait()))] * 3)
    async with dsh.boot() as ctx:
        parent = await ctx.agents.start(AgentOptions(choices={"max_tokens": 10_000_000}))
        await run_all(ctx, parent, 3)
    assert not all_there.broken and len(dsh.requests) == 3


async def test_searches_count_even_if_they_fail_and_none_starts_past_the_limit(dsh):
    class Engine:
        model = "deepseek/deepseek-flash"

        async def search(self, query, limit):
            await trio.lowlevel.checkpoint()
            return Findings([], spent=(self.model, Usage(600, 0)), failure="nothing was found.")

    async with dsh.agent(lambda ctx: ctx.provide("web_search", Engine()), max_tokens=1000) as agent:
        await execute(agent, "web_search", queries=["a", "b", "c", "d"])
        assert agent.ctx.get("meter").run(agent).tokens == 1200
