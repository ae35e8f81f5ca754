"""What a server keeps, lets go of and looks at as the sessions add up."""

import base64
import gc
import weakref
from types import SimpleNamespace

import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.items import CallItem, ReplyItem
from dsh_plugins.apps.web import session_views
from dsh_plugins.apps.web.chat import uploads
from dsh_plugins.apps.web.recent_sessions import RecentSessions
from dsh_plugins.apps.web.server.slots import Slots
from dsh_plugins.testing import call, say


async def test_idle_sessions_beyond_the_limit_are_closed_and_leave_memory(dsh, monkeypatch):
    monkeypatch.setattr(session_views, "_SWEEP_SECONDS", 0.01)
    dsh.script(call("bash", command="true"), say("Done."))
    async with dsh.boot(Slots, (session_views.SessionViews, {"maxIdle": 1})) as ctx:
        first = await ctx.session_views.start(str(dsh.workspace), {})
        await first.agent.run("Work.")
        session, first = weakref.ref(first.agent.session), None
        second = await ctx.session_views.start(str(dsh.workspace), {})
        with trio.fail_after(30):
            while session():
                await trio.sleep(0.05)
                gc.collect()
        assert list(ctx.agents.live) == [second.id]


async def test_a_view_keeps_finished_calls_and_replies_out_of_memory(dsh):
    dsh.script(call("bash", command="seq 1000"), say("Counted to a thousand."))
    async with dsh.boot(Slots, session_views.SessionViews) as ctx:
        conversation = await ctx.session_views.start(str(dsh.workspace), {})
        await conversation.agent.run("Count.")
        view = ctx.session_views.view(conversation.id)
        kept = [item for item in view.transcript.items if isinstance(item, CallItem | ReplyItem)]
        assert "seq 1000" not in repr(kept) and "999" not in "".join(item.text for item in kept)
        _, counted, answer = map(view.contents.restored, kept)
        assert counted.arguments == {"command": "seq 1000"} and "999" in counted.text
        assert answer.text == "Counted to a thousand."


async def test_the_logs_are_listed_again_only_when_the_list_may_have_changed(dsh):
    dsh.script(*[say("Done.")] * 3)
    listings = []
    async with dsh.boot() as ctx:

        async def counted(limit):
            listings.append(limit)
            return await ctx.session_query.list(limit=limit)

        async def titles():
            for _ in range(4):
                await recent.update(ctx.agents.live)
            return [summary.title for summary in recent.summaries]

        recent = RecentSessions(SimpleNamespace(list=counted), ctx.sessions)
        agent = await ctx.agents.start(AgentOptions())
        await agent.run("First.")
        assert await titles() == ["First."]
        listings.clear()
        await agent.run("More.")
        assert await titles() == ["First."]
        assert listings == []

        folder = dsh.file("../other/README", "").parent
        other = await ctx.agents.start(AgentOptions(str(folder)))
        await other.run("Second.")
        assert sorted(await titles()) == ["First.", "Second."]


@pytest.mark.parametrize("data", ["价格,数量".encode("gbk"), b"a" * 200_001], ids=["GBK", "long"])
async def test_a_text_that_cannot_be_shown_whole_is_kept_as_a_file(dsh, data):
    async with dsh.agent() as agent:
        file = uploads.Upload("a\nb.csv", base64.b64encode(data).decode())
        (block,) = await uploads.blocks_of([file], agent.session)
    (kept,) = uploads.uploads_folder(agent.session.info).glob("*/a_b.csv")
    assert kept.read_bytes() == data
    assert str(kept) in block.text
