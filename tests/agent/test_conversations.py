"""The `conversations` service, and the items that it reports."""

import pytest
import trio

from dsh_hookspecs import items
from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.errors import DshError
from dsh_plugins.kit import Message, ToolCall, tool
from dsh_plugins.kit.transcript import Transcript
from dsh_plugins.testing import Reply, call, fail, say


def waiting_tool():
    running = trio.Event()

    @tool
    async def wait(call: ToolCall) -> None:
        """Wait for ever."""
        call.agent.ctx.hooks.tools_progress(call=call, output="so far")
        running.set()
        await trio.sleep_forever()

    return wait, running


def said(conversation):
    return [m.text for m in conversation.agent.session.history if m.source == "user"]


def of_kind(transcript, kind):
    return [item for item in transcript.active_items() if isinstance(item, kind)]


async def test_queued_messages_outlast_an_interrupt_and_a_restart(dsh):
    wait, running = waiting_tool()
    dsh.script(call("wait"))
    async with dsh.boot(wait) as ctx:
        first = await ctx.conversations.open(AgentOptions())
        first.send("one")
        await running.wait()
        second = first.send("two")
        first.send("three")
        first.send("sooner", steer=True)
        first.edit(second.id, Message.user("2"))
        assert first.busy
        first.interrupt()
        await first.agent.idle()
        assert not first.busy and said(first) == ["one"]
        assert [(q.message.text, q.held) for q in first.queued] == [
            ("sooner", True),
            ("2", True),
            ("three", True),
        ]
    dsh.script(say("a"), say("b"), say("c"))
    async with dsh.boot() as ctx:
        fork = await ctx.conversations.resume(ctx.session_query.fork(first.id).id)
        again = await ctx.conversations.resume(first.id)
        assert again is await ctx.conversations.resume(first.id)
        assert len(again.queued) == 3 and not fork.queued and not again.busy
        assert (await again.run(Message.user("four"))).answer == "c"
        assert said(again) == ["one", "sooner", "2", "three", "four"]
        with pytest.raises(DshError, match="already taken"):
            again.edit(second.id, None)


async def test_news_does_not_send_held_messages(dsh):
    wait, running = waiting_tool()
    dsh.script(call("wait"), say("Noted"))
    async with dsh.boot(wait) as ctx:
        conversation = await ctx.conversations.open(AgentOptions())
        conversation.send("one")
        await running.wait()
        conversation.send("two")
        conversation.agent.inject("A job has ended.")
        conversation.interrupt()
        conversation.agent.steer(Message.user("So has another.", "jobs"))
        await conversation.agent.idle()
        assert said(conversation) == ["one"]
        assert b"A job has ended." in dsh.requests[-1].body


async def test_an_interrupt_ends_every_run_and_keeps_those_that_waited(dsh):
    wait, running = waiting_tool()
    dsh.script(call("wait"))
    outcomes = []
    async with dsh.boot(wait) as ctx, trio.open_nursery() as nursery:
        conversation = await ctx.conversations.open(AgentOptions())

        async def run(text):
            outcomes.append((await conversation.run(Message.user(text))).outcome)

        nursery.start_soon(run, "one")
        await running.wait()
        nursery.start_soon(run, "two")
        while not conversation.queued:
            await trio.sleep(0)
        conversation.interrupt()
        while len(outcomes) < 2:
            await trio.sleep(0.01)
        assert outcomes == ["aborted", "aborted"]
        assert [queued.message.text for queued in conversation.queued] == ["two"]


async def test_live_output_subagents_and_a_crash(dsh):
    wait, running = waiting_tool()
    dsh.script(call("subagent", prompt="Wait"), call("wait"))
    async with dsh.boot(wait) as ctx:
        conversation = await ctx.conversations.open(AgentOptions())
        transcript = conversation.transcript
        conversation.send("Go")
        await running.wait()
        (child,) = of_kind(transcript, items.SubagentItem)
        assert (child.activity.name, child.activity.output) == ("wait", "so far")

        stored = Transcript(conversation.agent.session.events)
        stored.mark_crashed()
        assert not stored.running() and not stored.in_turn
        assert of_kind(stored, items.CallItem)[0].cut_off
        assert stored.items[-1].outcome.kind == "interrupted"


def test_each_call_and_each_failed_request_has_its_own_times(dsh):
    @tool(concurrent=True)
    async def nap(seconds: float) -> None:
        """Sleep."""
        await trio.sleep(seconds)

    naps = Reply(calls=[("nap", {"seconds": 0.3}), ("nap", {"seconds": 0})])
    turn = dsh.turn(fail(429, retry_after="0"), naps, fail(401), plugins=[nap])
    transcript = Transcript(turn.events)
    slow, quick = of_kind(transcript, items.CallItem)
    assert quick.end < slow.end
    replies = of_kind(transcript, items.ReplyItem)
    assert [reply.failure and reply.failure.code for reply in replies] == [
        "RATE_LIMIT",
        None,
        "AUTH",
    ]
    assert all(reply.start <= reply.end for reply in replies)
    assert transcript.items[-1].failed
