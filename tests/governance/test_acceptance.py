import pytest

from dsh_hookspecs.errors import ConfigError
from dsh_plugins.kit.runs import Run
from dsh_plugins.kit.schemas import read_schema
from dsh_plugins.testing import call, say

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def summary_of(dsh, *steps, plugins=(), **choices):
    dsh.script(*steps)
    async with dsh.agent(*plugins, **choices) as agent:
        run = Run(agent.ctx, agent)
        return await run.finish(await agent.run("Do the work."))


async def test_a_failure_goes_back_until_the_command_passes(dsh):
    steps = say("done"), call("write", file_path="proof", content="x"), say("now done")
    summary = await summary_of(dsh, *steps, verify="cat proof")
    assert (summary.outcome, summary.exit_code, summary.answer) == ("completed", 0, "now done")
    assert b"No such file" in dsh.requests[1].body
    assert [e.data["passed"] for e in dsh.events("verify/result")] == [False, True]
    assert summary.changed_files == ["proof"]


async def test_the_attempts_are_bounded_and_confined(dsh):
    summary = await summary_of(dsh, *[say("done")] * 3, verify="touch ../outside")
    assert (summary.outcome, summary.exit_code) == ("unverified", 3)
    assert summary.verification["attempt"] == 3 and not (dsh.user_home / "outside").exists()


async def test_a_command_that_hangs_has_failed(dsh):
    choices = {"verify": "sleep 600", "verify_attempts": 1, "verify_timeout": 0.05}
    summary = await summary_of(dsh, say("done"), **choices)
    assert summary.outcome == "unverified" and "timed out" in summary.end.message


async def test_a_turn_that_a_plugin_ends_early_is_not_verified(dsh):
    from dsh_plugins.kit import TurnEnd

    def hasty(ctx):
        ctx.on("agent/turn-stopping", lambda: TurnEnd("completed"))

    summary = await summary_of(dsh, say("done"), plugins=[hasty], verify="true")
    assert summary.outcome == "unverified"


@pytest.mark.parametrize(
    "steps",
    [
        [call("structured_output", n=2)],
        [call("structured_output", n="two"), call("structured_output", n=2)],
        [say("It is two."), call("structured_output", n=2)],
        [say('{"n": "two"}'), say('```json\n{"n": 2}\n```')],
    ],
)
async def test_ways_to_a_value(dsh, steps):
    summary = await summary_of(dsh, *steps, output_schema=COUNT)
    assert (summary.outcome, summary.value) == ("completed", {"n": 2})
    assert len(dsh.requests) == len(steps)


@pytest.mark.parametrize("step", [say("two"), call("structured_output", n="two")])
async def test_no_value_fails_the_run(dsh, step):
    summary = await summary_of(dsh, *[step] * 5, output_schema=COUNT)
    assert (summary.end.code, summary.exit_code, summary.value) == ("INVALID_OUTPUT", 1, None)


async def test_a_schema_of_another_type_may_refer_to_itself(dsh):
    item = {"anyOf": [{"$ref": "#/$defs/leaf"}, {"$ref": "#"}]}
    schema = {"type": "array", "items": item, "$defs": {"leaf": {"type": "integer"}}}
    steps = call("structured_output", value=["x"]), call("structured_output", value=[1, [2]])
    assert (await summary_of(dsh, *steps, output_schema=schema)).value == [1, [2]]


async def test_a_value_from_before_a_failed_check_is_asked_for_again(dsh):
    steps = [
        call("structured_output", n=1),
        call("bash", command="touch proof"),
        say("fixed"),
        call("structured_output", n=2),
    ]
    summary = await summary_of(dsh, *steps, output_schema=COUNT, verify="test -e proof")
    assert summary.value == {"n": 2} and summary.verification["passed"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "must be a JSON object"),
        ('{\n"type": object}', "schema.json:2"),
        ('{"type": "thing"}', "is not a valid JSON Schema"),
        ('{"$ref": "other.json"}', "is not a valid JSON Schema"),
        ("[" * 100_000, "deep"),
    ],
    ids=["blank", "syntax", "type", "reference", "deep"],
)
def test_a_bad_schema_is_named(dsh, text, advice):
    with pytest.raises(ConfigError, match=advice):
        read_schema(dsh.file("schema.json", text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_schema_saved_on_windows(dsh, encoding):
    path = dsh.file("schema.json", '{"type":\r\n"string"}\r\n'.encode(encoding))
    assert read_schema(path) == {"type": "string"}


async def test_the_summary_counts_what_subagents_do(dsh):
    steps = [
        call("subagent", prompt="Write"),
        call("write", file_path="../outside", content="x"),
        call("write", file_path="inside", content="x"),
        *[say("done")] * 2,
    ]
    summary = await summary_of(dsh, *steps, verify="test -e inside")
    [denied] = summary.denied_calls
    assert denied["sessionId"] != summary.session_id and summary.changed_files == ["inside"]
    assert (summary.outcome, summary.spend.requests) == ("completed", 5)


@pytest.mark.parametrize(
    ("mode", "step"),
    [
        ("minimal", call("structured_output", n=2)),
        ("ptc", call("run_code", code="await tools.structured_output(n=2)")),
    ],
)
async def test_a_value_can_be_given_in_every_mode(dsh, mode, step):
    assert (await summary_of(dsh, step, output_schema=COUNT, mode=mode)).value == {"n": 2}
