from typing import Annotated, Literal

import attrs
import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_plugins.kit import Allow, Ask, Deny, tool
from dsh_plugins.testing import Reply, call, execute, say


@tool
async def shout(text: str) -> str:
    """Shout."""
    return text.upper()


async def test_the_signature_gives_the_schema_and_checks_the_arguments(dsh):
    @attrs.frozen
    class Item:
        size: int

    @tool
    def pack(
        items: Annotated[list[Item], {"maxItems": 4}],
        speed: Annotated[Literal["slow", "fast"], "How"] = "slow",
    ):
        """Pack things."""
        return {"total": sum(item.size for item in items), "speed": speed}

    speed = {"type": "string", "enum": ["slow", "fast"], "description": "How"}
    assert (pack.parameters["properties"]["speed"], pack.parameters["required"]) == (
        speed,
        ["items"],
    )
    async with dsh.agent(pack) as agent:
        result = await execute(agent, "pack", items=[{"size": 2}], speed=None)
        assert result.value == {"total": 2, "speed": "slow"}
        for wrong in ({}, {"items": [{"size": "two"}]}, {"items": [], "sped": "fast"}):
            assert (await execute(agent, "pack", **wrong)).error == "INVALID_ARGS"


def test_safe_calls_overlap_and_results_keep_their_order(dsh):
    second_ran = trio.Event()

    @tool(concurrent=True)
    async def meet(first: bool):
        """Meet."""
        await second_ran.wait() if first else second_ran.set()
        return str(first)

    both = Reply(calls=[("meet", {"first": True}), ("meet", {"first": False})])
    assert dsh.turn(both, say("ok"), plugins=[meet]).results == ["True", "False"]


def test_a_call_is_on_disk_before_it_runs(dsh):
    order = []

    @tool
    async def look():
        """Look."""
        order.append(dsh.events()[-1].type)

    def flushes(ctx):
        ctx.on("session/flush", lambda: order.append("synced"))

    dsh.turn(call("look"), say("ok"), plugins=[look, flushes])
    assert order[:2] == ["synced", "tool/call"]


async def test_guards_judge_the_replaced_arguments_even_after_an_allow(dsh):
    async with dsh.agent(shout) as agent:
        swap = {"text": "a"}
        agent.ctx.on("tools/pre-execute", lambda call: Allow(call._replace(arguments=swap)))
        agent.ctx.on(
            "tools/guard", lambda call: Deny("no b") if "b" in call.arguments["text"] else None
        )
        assert (await execute(agent, "shout", text="b")).text == "A"
        swap["text"] = "b"
        assert (await execute(agent, "shout", text="a")).text == "Error: denied: no b"


@pytest.mark.parametrize("hook", ["tools/pre-execute", "tools/guard"])
@pytest.mark.parametrize("listener", [lambda: 1 / 0, lambda: False, lambda: Ask("sure?")])
async def test_a_guard_that_raises_or_is_unclear_denies(dsh, hook, listener):
    async with dsh.agent(shout) as agent:
        agent.ctx.on(hook, listener)
        assert (await execute(agent, "shout", text="a")).error == "TOOL_DENIED"


async def test_hooks_wrap_the_body_and_change_the_result(dsh):
    async def around(call_next):
        return (result := await call_next())._replace(text=f"<{result.text}>")

    async with dsh.agent(shout) as agent:
        agent.ctx.on("tools/execute", around)
        agent.ctx.on("tools/post-execute", lambda result: result._replace(text=f"{result.text}!"))
        assert (await execute(agent, "shout", text="a")).text == "<A>!"


async def test_calls_wait_for_a_required_row_and_are_denied_while_it_is_down(dsh):
    async def guard(ctx):
        await trio.sleep(0.05)
        ctx.on("tools/guard", lambda: Deny("guarded"))

    async with dsh.agent(shout) as agent:
        kernel = agent.ctx.kernel
        kernel.required.add(fiber := kernel.ctx.plugin(guard))
        assert "guarded" in (await execute(agent, "shout", text="a")).text
        fiber.fail(ValueError())
        assert (await execute(agent, "shout", text="a")).error == "REQUIRED_PLUGIN_DOWN"


async def test_an_agent_shadows_and_masks_tools_for_itself_alone(dsh):
    @tool(name="shout")
    async def whisper(text: str):
        """Whisper."""
        return text.lower()

    async with dsh.boot(shout) as ctx:
        one, two = [await ctx.agents.start(AgentOptions()) for _ in range(2)]
        one.ctx.tools.register(whisper)
        one.ctx.tools.restrict(allow=["read"])
        assert set(ctx.tools.available(one)) == {"read", "shout"}
        assert [(await execute(a, "shout", text="Hi")).text for a in (one, two)] == ["hi", "HI"]
        assert (await execute(one, "bash", command="true")).error == "UNKNOWN_TOOL"


async def test_a_tool_can_time_out(dsh):
    @tool(timeout=0.01)
    async def hang():
        """Hang."""
        await trio.sleep_forever()

    async with dsh.agent(hang) as agent:
        assert (await execute(agent, "hang")).error == "TOOL_TIMEOUT"


async def test_a_source_offers_tools_until_it_is_undone_and_a_registered_one_wins(dsh):
    def named(name):
        return tool(name=name, description="Found.")(lambda *, word="found": word)

    async with dsh.agent() as agent:
        undo = agent.ctx.tools.source("late", lambda agent: [named("late"), named("glob")])
        assert (await execute(agent, "late")).text == "found"
        assert (await execute(agent, "glob", pattern="*")).text == "No files match."
        undo()
        assert (await execute(agent, "late")).error == "UNKNOWN_TOOL"


def test_arguments_that_nest_too_deep_are_refused(dsh, capsys):
    deep = []
    for _ in range(300):
        deep = [deep]
    assert "nests more than 64" in dsh.turn(call("read", file_path=deep), say("ok")).results[0]
    assert not capsys.readouterr().err
