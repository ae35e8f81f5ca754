import json

import pytest

from dsh_plugins.kit import Deny, FunctionTool, ToolResult, hookimpl, tool
from dsh_plugins.testing import Reply, call, say


@tool(on_demand=True)
async def forecast(city: str, days: int = 1) -> str:
    """Predict the weather. It knows of rain and snow."""
    return f"{city}: sun for {days}"


def through(name, **arguments):
    return Reply(calls=[("tool_call", {"name": name, "arguments": arguments})])


def many_tools(count):
    async def run(call):
        return ToolResult(call.name)

    def apply(ctx):
        for number in range(count):
            topic = "invoices" if number == 217 else "things"
            ctx.tools.register(
                FunctionTool(
                    run,
                    {"type": "object", "properties": {"text": {"type": "string"}}},
                    name=f"mcp__server{number % 3}__perform_operation_{number}",
                    description=f"Works on {topic}. " + "More words. " * 40,
                    on_demand=True,
                )
            )

    apply.inject = ("tools",)
    return apply


def test_a_tool_is_listed_then_defined_and_called_while_the_offer_stays_the_same(dsh):
    steps = call("tool_search", query="forecast"), through("forecast", city="Oslo", days="2")
    turn = dsh.turn(*steps, call("forecast", city="Rome"), say("ok"), plugins=[forecast])
    first = dsh.requests[0]
    assert "forecast" not in first.tool_names()
    assert b"- forecast(city, days?) Predict the weather." in first.body
    assert b"rain and snow" not in first.body and "rain and snow" in turn.results[0]
    assert turn.results[1:] == ["Oslo: sun for 2", "Rome: sun for 1"]
    assert all(request.json["tools"] == first.json["tools"] for request in dsh.requests)


def test_guards_and_the_log_see_the_real_tool(dsh):
    class Guard:
        @hookimpl
        async def tools_guard(self, call):
            return Deny(f"not {call.arguments['city']}") if call.name == "forecast" else None

    turn = dsh.turn(through("forecast", city="Oslo"), say("ok"), plugins=[forecast, Guard])
    assert turn.results == ["Error: denied: not Oslo"]
    (started,) = dsh.events("tool/call")
    assert started.data["name"] == "forecast"
    assert json.loads(started.data["arguments"]) == {"city": "Oslo"}


def test_wrong_arguments_bring_the_definition(dsh):
    turn = dsh.turn(through("forecast"), call("tool_call"), say("ok"), plugins=[forecast])
    assert "rain and snow" in turn.results[0] and '"days"' in turn.results[0]
    assert "takes a tool's `name`" in turn.results[1]


def test_three_hundred_tools_fit_a_small_request_and_are_found_by_keyword(dsh):
    dsh.turn(say("ok"))
    turn = dsh.turn(call("tool_search", query="invoice"), say("ok"), plugins=[many_tools(300)])
    assert len(dsh.requests[0].body) < 9000 and len(dsh.requests[1].body) < 16_000
    assert b"create_goal(objective" in dsh.requests[1].body
    assert turn.results[0].startswith("mcp__server1__perform_operation_217: Works on invoices")


def test_a_tool_that_a_plugin_withholds_is_neither_listed_nor_found(dsh):
    class Withhold:
        @hookimpl
        async def tools_offer(self, call_next):
            return [schema for schema in await call_next() if schema.name != "forecast"]

    turn = dsh.turn(call("tool_search", query="weather"), say("ok"), plugins=[forecast, Withhold])
    assert b"forecast" not in dsh.requests[-1].body and "No tool fits" in turn.results[0]


@pytest.mark.parametrize(
    ("settings", "offered", "left_out"),
    [("at_once: ['*']", "forecast", "tool_call"), ("on_demand: [web_*]", "bash", "web_fetch")],
)
def test_settings_choose_what_is_offered_at_once(dsh, settings, offered, left_out):
    dsh.settings(f"tools: {{{settings}}}")
    dsh.turn(say("ok"), plugins=[forecast])
    names = dsh.requests[0].tool_names()
    assert offered in names and left_out not in names
