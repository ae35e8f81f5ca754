import calendar

import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.errors import ConfigError, ModelError
from dsh_hookspecs.models import Header, Request, Usage
from dsh_plugins.kit import Message, tool
from dsh_plugins.kit.history import Messages
from dsh_plugins.testing import Reply, call, say
from model_support import CHAT, echo, events, gateway, logged, output_limit

PRICE = {"input": 10, "output": 100, "cached": 1}


def step(number):
    """1,100 tokens and 2 cents."""
    return Reply(calls=[("echo", {"text": str(number)})], usage=(1000, 100, 0))


@pytest.fixture
def priced(dsh):
    gateway(dsh, CHAT, model={"price": PRICE})


async def summarise(ctx, agent):
    header = Header(ctx.models.current(agent))
    history = Messages([Message.user("Sum up. " * 500)])
    return await ctx.llm.stream(Request(agent.session, header, history, "summary"))


def test_each_reply_is_logged_with_its_cost(dsh, api):
    dsh.patch(f"- {{id: token-meter, merge: {{prices: {{gw/m: {PRICE}}}}}}}")
    (reply,) = logged(dsh.turn(say("ok", usage=(1000, 100, 400))), "assistant/message")
    assert reply["cost"] == pytest.approx((600 * 10 + 400 * 1 + 100 * 100) / 1e6)


@pytest.mark.parametrize(
    ("model", "usage", "moment", "dollars"),
    [
        ("deepseek/deepseek-flash", Usage(10**6, 10**6), (2027, 1, 4, 2), 1.5),
        ("deepseek/deepseek-flash", Usage(10**6, 10**6), (2027, 1, 4, 4), 0.75),
        ("deepseek/deepseek-flash", Usage(10**6, 0, 10**6), (2027, 1, 2, 2), 0.003),
        ("anthropic/claude-opus-5-5", Usage(3000, 100, 1000, 1000), (2027, 1, 2, 2), 0.0112),
        ("openai/gpt-5.5", Usage(300_000, 1000), (2027, 1, 2, 2), 3.045),
        ("ollama/any", Usage(9, 9), (2027, 1, 2, 2), 0),
        ("openai/unheard-of", Usage(9, 9), (2027, 1, 2, 2), None),
    ],
)
async def test_prices(dsh, model, usage, moment, dollars):
    async with dsh.boot() as ctx:
        cost = ctx.meter.cost(model, usage, calendar.timegm((*moment, 0, 0)) * 1000)
    assert cost == pytest.approx(dollars)


async def test_a_run_counts_its_subagents_and_summaries_and_a_session_its_own(dsh, priced):
    dsh.script(say("a", usage=(1000, 100, 0)), say("b", usage=(2000, 0, 0)))
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions())
        await agent.run("Go.")
        await (await ctx.agents.start(AgentOptions(parent=agent))).run("Help.")
        summary = await summarise(ctx, agent)
        own, run = ctx.meter.session(agent.session), ctx.meter.run(agent)
    assert own.cost == pytest.approx(0.02 + summary.cost)
    assert (run.cost - own.cost, run.tokens - own.tokens) == (pytest.approx(0.02), 2000)


async def test_an_unknown_price_stays_unknown_and_no_cost_limit_runs_on_it(dsh, priced):
    gateway(dsh, CHAT, "free", default=False)
    dsh.script(say("a"), say("b"))
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions(choices={"model": "free/m"}))
        await agent.run("One.")
        ctx.models.select(agent, "gw/m")
        await agent.run("Two.")
        assert ctx.meter.session(agent.session).cost is ctx.meter.run(agent).cost is None
        for choice in ({"model": "free/m"}, {"fallback_model": ["free/m"]}):
            with pytest.raises(ConfigError, match="price for free/m"):
                await ctx.agents.start(AgentOptions(choices={"max_cost": 1, **choice}))
        limited = await ctx.agents.start(AgentOptions(choices={"max_cost": 1}))
        ctx.models.select(limited, "free/m")
        assert (await limited.run("Three.")).code == "UNKNOWN_PRICE"
    assert len(dsh.requests) == 2


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"max_steps": 3}, "MAX_STEPS"),
        ({"max_tokens": 3000}, "MAX_TOKENS_SPENT"),
        ({"max_cost": 0.05}, "MAX_COST"),
    ],
)
def test_a_limit_ends_the_run_and_the_session_goes_on(dsh, priced, limit, code):
    turn = dsh.turn(*map(step, range(4)), say("done"), plugins=[echo], **limit)
    assert (turn.end.kind, turn.end.code, turn.results) == ("limit", code, ["0", "1", "2"])
    assert dsh.turn(plugins=[echo], resume=True, **limit).answer == "done"


@pytest.mark.parametrize(("cost", "code"), [(2.0, "MAX_COST"), (None, "UNKNOWN_PRICE")])
async def test_what_another_program_spends_counts(dsh, priced, cost, code):
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions(choices={"max_cost": 1}))
        ctx.meter.charge(agent, "codex/x", Usage(5, 5), cost)
        assert ctx.meter.session(agent.session) == (Usage(5, 5), cost, 1)
        assert (await agent.run("Go.")).code == code


def test_an_answer_in_the_last_allowed_step_completes(dsh, priced):
    assert dsh.turn(step(0), say("ok"), plugins=[echo], max_steps=2).end.kind == "completed"


@pytest.mark.parametrize("shared", [False, True])
async def test_subagents_and_batches_share_one_limit(dsh, priced, shared):
    dsh.script(*map(step, range(20)))
    async with dsh.boot(echo) as ctx:
        options = AgentOptions(choices={"budget": ctx.meter.budget(max_steps=5)})
        if not shared:
            parent = await ctx.agents.start(AgentOptions(choices={"max_steps": 5}))
            options = AgentOptions(parent=parent)
        agents = [await ctx.agents.start(options) for _ in range(3)]
        for agent in agents:
            agent.followup("Go.")
        assert [(await agent.idle()).kind for agent in agents] == ["limit"] * 3
    assert len(dsh.requests) == 5


async def test_past_the_limit_no_summary_is_paid_for_and_no_message_is_lost(dsh, priced):
    dsh.script(say("a", usage=(1000, 100, 0)))
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions(choices={"max_cost": 0.01}))
        await agent.run("One.")
        with pytest.raises(ModelError, match="reached --max-cost"):
            await summarise(ctx, agent)
        assert (await agent.run("Remember me.")).kind == "limit"
    dsh.script(say("b"))
    async with dsh.agent(resume=True) as agent:
        await agent.run("Go on.")
    assert b"Remember me." in dsh.requests[-1].body


def test_attempts_that_break_off_or_report_nothing_count_too(dsh, priced):
    silent = events({"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]})
    (estimate,) = logged(dsh.turn(Reply(raw=silent)), "llm/estimated")
    assert estimate["usage"]["inputTokens"] == pytest.approx(dsh.requests[0].size / 4, 0.3)
    turn = dsh.turn(*[say("word " * 9, pieces=9, cut_after=5)] * 6, max_tokens=10)
    assert (turn.end.kind, len(dsh.requests)) == ("limit", 2)


@pytest.mark.parametrize(("cached", "dollars"), [(90_000, 0.1), (0, 1.0)])
def test_an_attempt_that_breaks_off_is_priced_with_the_cache(dsh, priced, cached, dollars):
    long = Reply(calls=[("echo", {"text": "x"})], usage=(100_000, 9, cached))
    cut = say("word " * 9, pieces=9, cut_after=5, headers={"retry-after": "0"})
    (estimate,) = logged(dsh.turn(long, cut, say("ok"), plugins=[echo]), "llm/estimated")
    assert estimate["cost"] == pytest.approx(dollars, abs=0.01)


@pytest.mark.parametrize(
    ("limit", "most"), [({"max_tokens": 500}, 500), ({"max_cost": 0.03125}, 313)]
)
def test_a_reply_may_not_outgrow_the_budget(dsh, priced, limit, most):
    turn = dsh.turn(say("so far", out_of_tokens=True, usage=(9, most, 0)), **limit)
    assert (turn.end.kind, turn.answer, output_limit(dsh.requests[0])) == ("limit", "so far", most)


async def test_time_runs_out_inside_a_tool(dsh, priced, mock_clock):
    @tool
    async def hang() -> str:
        """Outlast the limit."""
        mock_clock.jump(61)
        await trio.sleep_forever()

    mock_clock.rate = 1
    dsh.script(call("hang"), say("done"))
    async with dsh.agent(hang, max_time=60) as agent:
        assert (await agent.run("Go.")).code == "MAX_TIME"
    async with dsh.agent(hang, resume=True) as agent:
        assert (await agent.run("On.")).kind == "completed"


def test_the_command_exits_with_4_when_a_reply_never_ends(dsh):
    dsh.script(say("a" * 2000, pieces=2000, pace=0.05))
    done = dsh.run("headless", "--max-time", "0.3", "hi")
    assert (done.returncode, "--max-time 0.3" in done.stderr) == (4, True)


def test_the_output_limit_is_clamped_to_what_the_window_has_left(dsh, api):
    gateway(dsh, api, model={"contextWindow": 100_000, "maxTokens": 60_000})
    dsh.turn(
        Reply(calls=[("echo", {"text": "x"})], usage=(70_000, 9, 0)), say("ok"), plugins=[echo]
    )
    first, second = map(output_limit, dsh.requests)
    assert first == 60_000
    assert 29_000 < second < 30_000


async def test_the_window_is_the_last_count_plus_an_estimate_until_the_history_is_replaced(dsh):
    dsh.script(say("x" * 400, usage=(50_000, 100, 0)))
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions())
        await agent.run("Go.")
        assert ctx.meter.window(agent) == (50_108, 1_000_000)
        first = next(iter(agent.session.history))
        agent.session.append_message(Message.user("Short."), replaces=[first.id] * 2)
        assert ctx.meter.window(agent)[0] < 10_000
