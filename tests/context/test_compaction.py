import json
import re

import pytest
import trio

from dsh_hookspecs.messages import ImageBlock, TextBlock
from dsh_plugins.kit import Message, Reject, tool
from dsh_plugins.testing import Reply, call, execute, fail, say
from dsh_plugins.testing.harness import API_KEY, run_command

TASK = "Never touch the schema. 请勿修改。"


@tool
async def emit(number: int, size: int):
    """Emit."""
    return f"{'x' * (size // 2)} needle-{number} {'y' * (size // 2)}"


def steps(count, size):
    return [*(call("emit", number=number, size=size) for number in range(count)), say("done")]


@pytest.fixture
def small_window(dsh):
    dsh.patch("- {id: llm-deepseek, merge: {contextWindow: 20000, maxTokens: 1000}}")


def ends(dsh):
    return [event.data for event in dsh.events("compaction/end")]


def test_pruning_comes_first_and_costs_no_request(dsh):
    dsh.patch("- {id: llm-deepseek, merge: {contextWindow: 60000, maxTokens: 1000}}")
    assert dsh.turn(*steps(6, 40_000), plugins=[emit]).answer == "done"
    assert ends(dsh)[0]["pruned"] and not dsh.model.side_requests
    assert "characters cut; recall(" in dsh.requests[-1].tool_results()[0]


async def test_the_users_words_and_the_instructions_survive_and_the_rest_can_be_recalled(
    dsh, small_window
):
    dsh.file("AGENTS.md", "Use tabs.")
    dsh.script(*steps(30, 6000))
    async with dsh.agent(emit) as agent:
        assert (await agent.run(TASK)).kind == "completed"
        hit = (await execute(agent, "recall", query="NEEDLE-0 ")).text
        whole = await execute(agent, "recall", id=re.match(r"id=(\w+)", hit)[1])
    assert whole.text == await emit(0, 6000)
    assert sum(bool(end["summarised"]) for end in ends(dsh)) >= 2
    assert all(request.size < 80_000 for request in dsh.requests + dsh.model.side_requests)
    for request in dsh.requests:
        assert (request.body.count(TASK.encode()), request.body.count(b"Use tabs.")) == (1, 1)


@pytest.mark.parametrize(
    "wording", ["maximum context length is 15000 tokens", "prompt is too long"]
)
def test_a_window_that_is_smaller_than_configured_is_learned(dsh, wording):
    script = iter(steps(30, 6000))
    dsh.file("AGENTS.md", "Use tabs.")

    def server(request):
        return fail(400, wording) if request.size > 60_000 else next(script)

    assert dsh.turn(*[server] * 40, plugins=[emit]).answer == "done"
    assert len(dsh.events("compaction/window")) == 1
    assert all(b"Use tabs." in request.body for request in dsh.requests)


def test_when_only_the_room_for_the_reply_is_too_large_nothing_is_cut(dsh):
    assert dsh.turn(fail(400, "maximum context length is 32000 tokens"), say("hi")).answer == "hi"
    assert dsh.requests[1].json["max_tokens"] <= 6400 and not ends(dsh)


@pytest.mark.parametrize("summary", [say(""), say("Half of", out_of_tokens=True)])
async def test_a_failed_summary_keeps_the_history(dsh, summary):
    dsh.patch("- {id: llm-retry, merge: {maxRetries: 0}}")
    dsh.script(*steps(2, 3000))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        before, dsh.model.answer = agent.session.history, lambda request: summary
        assert (await agent.ctx.get("commands").run(agent, "/compact")).failed
        assert agent.session.history is before and ends(dsh)[0]["error"]


def test_what_no_summary_can_shrink_is_named_and_not_paid_for_in_a_loop(dsh, small_window, capsys):
    dsh.file("AGENTS.md", "rule " * 13_000)
    assert dsh.turn(*steps(8, 10), plugins=[emit]).answer == "done"
    assert not dsh.model.side_requests
    (line,) = capsys.readouterr().err.splitlines()
    assert "mostly instructions:" in line and "AGENTS.md" in line


async def test_compact_by_hand_and_undo_also_across_a_resume(dsh):
    dsh.script(*steps(3, 3000), say("after"))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        before = list(agent.session.history)
        assert not (await agent.ctx.get("commands").run(agent, "/compact the needles")).failed
        assert "the needles" in json.dumps(dsh.model.side_requests[-1].json)
        await agent.run("more")
        assert b"needle-0" not in dsh.requests[-1].body
    async with dsh.agent(resume=True) as agent:
        commands = agent.ctx.get("commands")
        assert not (await commands.run(agent, "/compact undo")).failed
        history = list(agent.session.history)
        assert history[: len(before)] == before and history[-1].text == "after"
        assert (await commands.run(agent, "/compact undo")).failed


async def test_a_hook_can_refuse(dsh):
    async with dsh.agent() as agent:
        agent.ctx.on("compaction/before", lambda: Reject("not now"))
        assert (await agent.ctx.get("commands").run(agent, "/compact")).text == "not now"


def test_a_huge_result_is_spilled_to_a_file_that_can_be_read(dsh):
    def follow(request):
        path = re.search(r"is in (\S+)]", request.tool_results()[0])[1]
        return Reply(calls=[("bash", {"command": f"grep -o needle-7 {path}"})])

    turn = dsh.turn(call("emit", number=7, size=900_000), follow, say("ok"), plugins=[emit])
    assert len(turn.results[0]) <= 50_000 and turn.results[1] == "needle-7"


async def test_the_model_that_is_chosen_now_writes_the_summary(dsh):
    dsh.script(*steps(2, 6000))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        for line in ("/model deepseek/deepseek-v4-pro", "/compact"):
            assert not (await agent.ctx.get("commands").run(agent, line)).failed
    assert [request.json["model"] for request in dsh.model.side_requests] == ["deepseek-v4-pro"]


async def test_a_window_that_was_learned_does_not_hold_for_another_model(dsh):
    dsh.script(*steps(3, 6000), say("again"))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        learned = {"model": agent.session.header.config.name, "tokens": 5000}
        agent.session.append("compaction/window", learned | {"isTokenLimit": True})
        agent.ctx.get("models").select(agent, "deepseek/deepseek-v4-pro")
        await agent.run("Go on.")
    assert not ends(dsh)


async def test_a_window_in_an_older_log_may_be_a_limit_in_bytes_and_does_not_hold(dsh):
    dsh.script(*steps(3, 6000), say("again"))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        learned = {"model": agent.session.header.config.name, "tokens": 5000}
        agent.session.append("compaction/window", learned)
        header = agent.session.header
        agent.session.request(header._replace(config=header.config._replace(max_tokens=1000)))
        await agent.run("Go on.")
    assert not ends(dsh)
    assert dsh.requests[-1].json["max_tokens"] == dsh.requests[0].json["max_tokens"]


async def test_recall_does_not_bring_back_what_a_rewind_took_away(dsh):
    dsh.script(*steps(2, 6000), say("a wrong path"))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        await agent.ctx.get("commands").run(agent, "/compact")
        await agent.run("Go on.")
        await agent.ctx.get("commands").run(agent, "/rewind")
        assert "Nothing" in (await execute(agent, "recall", query="wrong path")).text


async def test_very_many_messages_of_the_user_do_not_block_a_compaction(dsh, small_window):
    dsh.script(say("done"))
    async with dsh.agent() as agent:
        for number in range(500):
            agent.session.append_message(Message.user(f"wish-{number} {'word ' * 50}"))
            agent.session.append_message(Message("assistant", (TextBlock("Yes. " * 40),), "m"))
        await agent.run("Go on")
    [request] = dsh.requests
    assert request.size < 60_000 and b"wish-0 " in request.body and b"wish-499 " in request.body


async def test_a_summary_thinks_little_has_room_for_it_and_survives_being_cut(dsh):
    dsh.script(*steps(2, 6000))
    asked = []
    async with dsh.agent(emit, reasoning_effort="max") as agent:
        await agent.run(TASK)
        cut = say("Long notes. " * 100, out_of_tokens=True)
        dsh.model.answer = lambda request: asked.append(request) or cut
        assert not (await agent.ctx.get("commands").run(agent, "/compact")).failed
        assert "cut off here" in next(iter(agent.session.history)).text
    first, second = asked
    assert (first.json["reasoning_effort"], first.json["max_tokens"] > 8192) == ("low", True)
    assert b"at most 400 words" in second.body


def test_instructions_with_a_key_are_told_once_and_never_with_the_key(dsh):
    dsh.file("AGENTS.md", f"Use tabs. The key is {API_KEY}.")
    script = *steps(6, 3000)[:-1], fail(400, "prompt is too long"), say("done")
    assert dsh.turn(*script, plugins=[emit]).answer == "done"
    assert ends(dsh)[0]["summarised"]
    assert [request.body.count(b"Use tabs.") for request in dsh.requests] == [1] * 8
    assert API_KEY not in dsh.logs[-1].read_text()


async def test_a_reply_keeps_its_room_when_the_effort_changes_in_a_long_session(dsh):
    dsh.patch("- {id: llm-deepseek, merge: {contextWindow: 100000, maxTokens: 32000}}")
    dsh.script(*steps(7, 40_000), say("again"))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        await run_command(agent, "/model max")
        await agent.run("Go on.")
    last = dsh.requests[-1]
    assert not ends(dsh) and 13_000 < last.json["max_tokens"] < 100_000 - last.size // 4


async def test_the_history_that_an_undo_brings_back_is_counted(dsh):
    dsh.script(*steps(3, 40_000), say("again"))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        await run_command(agent, "/compact")
        await agent.run("Go on.")
        await run_command(agent, "/compact undo")
        assert 30_000 < agent.ctx.get("meter").window(agent)[0] < 35_000


async def test_a_message_that_is_sent_during_a_compaction_waits_for_it(dsh):
    dsh.file("AGENTS.md", "Use tabs.")
    dsh.script(*steps(3, 6000), say("again"))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)

        async def send_meanwhile():
            agent.followup("Go on.")
            with trio.move_on_after(0.5):
                await agent.idle()

        agent.ctx.on("compaction/before", send_meanwhile)
        await run_command(agent, "/compact")
        assert agent.answer == "again"
    body = dsh.requests[-1].body
    assert b"needle-0" not in body and b"Use tabs." in body and b"Go on." in body


@pytest.mark.parametrize("source", ["parent", "goal", "schedule"])
async def test_a_task_that_the_user_did_not_type_survives_too(dsh, small_window, source):
    dsh.script(*steps(30, 6000))
    async with dsh.agent(emit) as agent:
        assert (await agent.run(Message.user(TASK, source))).kind == "completed"
    assert sum(bool(end["summarised"]) for end in ends(dsh)) >= 2
    assert {request.body.count(TASK.encode()) for request in dsh.requests} == {1}


async def test_chinese_words_get_a_quarter_of_the_window_too(dsh, small_window):
    dsh.script(say("Yes. " * 100))
    async with dsh.agent() as agent:
        await agent.run("请勿修改。" * 3500)
        assert not (await run_command(agent, "/compact")).failed
        assert 5000 < agent.ctx.get("meter").estimate(agent.session.history) < 5300


def test_a_task_that_is_larger_than_the_window_fails_only_its_own_turn(dsh, small_window):
    def server(request):
        is_long = request.size > 80_000
        return fail(400, "maximum context length is 20000 tokens") if is_long else say("done")

    task = "Read this log.\n" + "A line.\n" * 20_000 + "What went wrong?"
    assert dsh.turn(server, task=task).end.code == "CONTEXT_WINDOW_EXCEEDED"
    assert dsh.turn(server, server, task="Use what fits.", resume=True).answer == "done"
    for words in (b"Read this log.", b"characters cut; recall(", b"What went wrong?"):
        assert words in dsh.requests[-1].body


async def test_room_is_made_for_a_long_message_before_it_is_sent(dsh, small_window):
    dsh.script(*steps(6, 6000), say("again"))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        await agent.run("word " * 6500)
    last = dsh.requests[-1]
    assert last.size < 64_000 and b"word " * 6500 in last.body


def test_a_count_that_was_too_low_does_not_shrink_the_stated_window(dsh):
    refusal = fail(400, "maximum context length is 100000 tokens")
    script = *steps(6, 6000)[:-1], refusal, refusal, say("done")
    assert dsh.turn(*script, plugins=[emit]).answer == "done"
    assert ends(dsh)[0]["summarised"]
    assert dsh.events("compaction/window")[-1].data["tokens"] == 100_000


@pytest.mark.parametrize(
    "wrong",
    [
        Reply("Let me run the tests.", calls=[("bash", {"command": "pytest"})]),
        say('Let me run the tests.<｜DSML｜tool_calls>\n<｜DSML｜invoke name="bash">'),
        say('<tool_call>\n{"name": "bash", "arguments": {}}\n</tool_call>'),
    ],
)
async def test_a_call_is_not_taken_for_a_summary(dsh, wrong):
    dsh.script(*steps(2, 3000))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        replies = iter([wrong, wrong, wrong, say("Notes on `<|x|>`.")])
        before, dsh.model.answer = agent.session.history, lambda request: next(replies)
        assert (await run_command(agent, "/compact")).failed and agent.session.history is before
        assert not (await run_command(agent, "/compact")).failed
        assert "Notes on" in next(iter(agent.session.history)).text


async def test_an_image_that_was_cut_can_be_recalled(dsh):
    image = ImageBlock("image/png", "MOCKUP")
    dsh.script(*steps(2, 3000))
    async with dsh.agent(emit) as agent:
        await agent.run(Message("user", (TextBlock("Make it look like this."), image), "user"))
        await run_command(agent, "/compact")
        id = re.search(r"recall\(id='(\w+)'", next(iter(agent.session.history)).text)[1]
        dsh.script(say("again"))
        await agent.run("Go on.")
        assert (await execute(agent, "recall", id=id)).images == (image,)


async def test_a_compaction_by_hand_ends_the_delay_that_an_undo_set(dsh, small_window):
    dsh.script(*steps(9, 5700), *steps(30, 2000))
    async with dsh.agent(emit) as agent:
        await agent.run(TASK)
        for line in ("/compact", "/compact undo", "/compact"):
            assert not (await run_command(agent, line)).failed
        await agent.run("Go on.")
    assert len(ends(dsh)) == 3 and max(request.size for request in dsh.requests) < 66_000
