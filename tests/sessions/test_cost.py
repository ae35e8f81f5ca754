import json

import pytest

from dsh_hookspecs.agents import AgentOptions
from dsh_plugins.kit import tool
from dsh_plugins.testing import Reply, call, say

PRICES = "{deepseek/deepseek-flash: {input: 1, output: 2, cached: 0.1}}"


@pytest.fixture(autouse=True)
def prices(dsh):
    dsh.patch(f"- {{id: token-meter, merge: {{prices: {PRICES}}}}}")


def billed(prompt, cached):
    usage = {"prompt_tokens": prompt, "completion_tokens": 5, "prompt_cache_hit_tokens": cached}
    chunk = {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage}
    return Reply(raw=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())


def test_the_shares_add_up_and_name_their_plugins(dsh, session):
    dsh.file("AGENTS.md", "Be kind. " * 100)
    dsh.file("big.txt", "a line of some length\n" * 1500)
    dsh.turn(call("read", file_path="big.txt"), say("done"))
    cost = json.loads(session("cost", "--json").out)
    tokens = sum(request.size // 4 for request in dsh.requests)
    assert cost["usage"]["inputTokens"] == tokens and cost["misses"] == []
    assert sum(share["tokens"] for share in cost["shares"]) == tokens + 20
    assert cost["usd"] == pytest.approx((tokens + 40) / 1e6)
    assert sum(share["usd"] for share in cost["shares"]) == pytest.approx(cost["usd"])
    sources = [(share["kind"], share["name"], share["plugin"]) for share in cost["shares"]]
    assert sources[0] == ("result", "read", "tool-fs")
    assert {("schema", "bash", "tool-bash"), ("section", "persona", "system-prompt")} < {*sources}
    assert any("AGENTS.md" in name for _, name, _ in sources)
    assert "█" * 20 in session("cost").out


async def test_each_miss_names_what_changed_and_who_changed_it(dsh):
    @tool
    def late():
        """Came late."""

    dsh.script(*[billed(3000, cached) for cached in (0, 2900, 0, 0, 0, 0)])
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions())
        for _ in range(3):
            await agent.run("Hello there. " * 100)
        await ctx.plugin(late, id="latecomer")
        await agent.run("Hi")

        def clock(ctx):
            ctx.get("system_prompt").section("clock", "It is noon.")

        await ctx.plugin(clock, id="ticker")
        await agent.run("Hi")
        assert not (await ctx.commands.run(agent, "/compact")).failed
        await agent.run("Hi")
        cost = await ctx.session_query.cost(agent.id)
        assert "(by ticker)" in (await ctx.commands.run(agent, "/cost")).text
    assert [(miss.turn, miss.plugin) for miss in cost.misses[:3]] == [
        (3, ""),
        (4, "latecomer"),
        (5, "ticker"),
    ]
    expired, added, section, compacted = (miss.cause for miss in cost.misses)
    assert "nothing changed" in expired and added == "the tool late was added"
    assert "section clock" in section and "messages were replaced" in compacted
    assert "compaction" in cost.misses[3].plugin
    assert ("side", "summary") in [share[:2] for share in cost.shares]
    assert sum(share.usd for share in cost.shares) == pytest.approx(cost.usd)


async def test_subagents_count_and_an_unknown_price_is_not_zero(dsh):
    dsh.script(billed(1000, 0), billed(700, 0))
    async with dsh.agent() as agent:
        await agent.run("Hi")
        options = AgentOptions(parent=agent, choices={"model": "deepseek/unheard-of"})
        await (await agent.ctx.get("agents").start(options)).run("Look around")
        cost = await agent.ctx.get("session_query").cost(agent.id)
    assert cost.shares[0] == ("subagent", "Look around", "", 705, None)
    assert (cost.requests, cost.usd) == (2, None)


def test_a_reply_without_usage_is_split_by_its_estimate(dsh, session):
    chunk = {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}
    dsh.turn(Reply(raw=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()))
    cost = json.loads(session("cost", "--json").out)
    schemas = sum(share["tokens"] for share in cost["shares"] if share["kind"] == "schema")
    assert cost["requests"] == 1 and schemas > sum(share["tokens"] for share in cost["shares"]) / 2
