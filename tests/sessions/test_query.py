import json
import random
import shutil

import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.codec import encode_message
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import Event
from dsh_hookspecs.messages import ImageBlock, Message, TextBlock
from dsh_plugins.sessions.reading import retitled
from dsh_plugins.testing import call, execute, fail, say
from support import git


def id_of(dsh):
    return dsh.logs[-1].parent.name


def test_sessions_are_listed_with_titles_that_cost_no_request(dsh, session):
    assert "no session" in session("list").err
    dsh.turn(say("ok"), task="Fix the\n\x1b[31mparser " + "x" * 200)
    first = id_of(dsh)
    dsh.turn(say("ok"), task="Second")
    newest, oldest = json.loads(session("list", "--json").out)
    assert newest["title"] == "Second" and oldest["title"].startswith("Fix the [31mparser xx")
    assert len(oldest["title"]) == 80 and not dsh.model.side_requests
    session("rename", first[-6:], "Parser work")
    assert "Parser work" in session("list", "--limit", 1).out


def test_search_finds_words_chinese_and_results_whatever_befalls_the_index(dsh, session):
    dsh.file("notes.txt", "the zebra_crossing is 数据库连接超时了 again")
    dsh.turn(call("read", file_path="notes.txt"), say("Café au lait"), task="请修复登录问题")
    index = dsh.home / "sessions/index-1.sqlite"
    for query in ("登录", "连接超时", "ZEBRA_cross", "cafe lait", "notes.txt", "zebra 超时"):
        assert id_of(dsh) in session("search", query).out, query
    assert "数据库连接超时了" in session("search", "超时").out
    assert index.stat().st_mode & 0o777 == 0o600
    for query in ("超连", 'a" OR "zebra', "NEAR(x y)", "text:nothing", "Working"):
        assert session("search", query).code == 1
    assert "needs a word" in session("search", "*").err

    dsh.turn(say("a giraffe"), resume=True)
    assert "giraffe" in session("search", "giraffe").out
    for spoil in (index.unlink, lambda: index.write_bytes(b"junk" * 2000)):
        spoil()
        assert len(json.loads(session("search", "zebra", "--json", "--in", id_of(dsh)).out)) == 1
    shutil.rmtree(dsh.logs[-1].parent)
    assert session("search", "--all", "zebra").code == 1


def test_a_fork_goes_on_from_its_turn_and_pays_only_for_its_own(dsh, session):
    dsh.turn(say("one"), task="first")
    dsh.turn(say("two"), task="second", resume=True)
    original = dsh.logs[-1]
    before = original.read_bytes()
    assert "no turn 5" in session("fork", "--turn", 5).err
    assert session("fork", "--turn", 1).out.strip() == id_of(dsh) != original.parent.name
    dsh.turn(say("three"), task="third", resume=True)
    sent = dsh.requests[-1].body
    assert b"first" in sent and b'"second"' not in sent and original.read_bytes() == before
    assert json.loads(session("cost", "--json").out)["requests"] == 1
    assert session("check").code == 0


def test_exports_keep_text_as_text(dsh, session, tmp_path):
    nasty = "<script>alert(1)</script> ![x](http://example.org/x.png) [y](javascript:alert(1))\n```"
    dsh.file("page.html", nasty)
    dsh.turn(call("read", file_path="page.html"), say(f"**Bold** {nasty}"), task=nasty)
    assert session("export", "-o", tmp_path / "out.HTML").code == 0
    page = (tmp_path / "out.HTML").read_text()
    assert "<strong>Bold</strong>" in page
    assert not any(mark in page for mark in ("<script", "<img", 'href="javascript', "<link"))
    assert "File exists" in session("export", "-o", tmp_path / "out.HTML").err

    from markdown_it import MarkdownIt

    rendered = MarkdownIt().render(session("export").out)
    assert "<h2>Turn 1</h2>" in rendered and "<script" not in rendered and "<img" not in rendered
    assert session("export", "--format", "jsonl").out.encode() == dsh.logs[-1].read_bytes()


def test_show_prints_the_conversation_and_any_request_and_changes_nothing(dsh, session):
    dsh.turn(call("bash", command="printf 'a\\033[2Jb'"), say("All done"), task="Print")
    before = dsh.logs[-1].read_bytes()
    shown = session("show").out
    assert "Call of bash" in shown and "All done" in shown and "\x1b" not in shown
    request = session("show", "--request", "1.2").out
    assert "[tool bash, from tool-bash]" in request and "All done" not in request
    assert "no request" in session("show", "--request", "1.3").err
    assert dsh.logs[-1].read_bytes() == before


async def test_deleting_takes_subagents_and_words_along_but_nothing_in_use(dsh):
    dsh.script(say("ok"), say("unforgettable"))
    async with dsh.agent() as parent:
        query, agents = parent.ctx.get("session_query"), parent.ctx.get("agents")
        await parent.run("Hello")
        await (await agents.start(AgentOptions(parent=parent))).run("Child")
        assert [s.title for s in await query.list()] == ["Hello"]
        assert await query.search("unforgettable")
        with pytest.raises(SessionError, match="in use"):
            await query.delete(parent.id)
        await parent.close()
        await query.delete(parent.id)
    files = [path for path in dsh.home.rglob("*") if path.is_file()]
    assert not dsh.logs and not any(b"unforgettable" in path.read_bytes() for path in files)


def test_the_real_command_deletes_the_newest_only_when_told(dsh):
    dsh.turn(say("ok"))
    refused = dsh.run("session", "delete")
    assert refused.returncode == 2 and "--yes" in refused.stderr and dsh.logs
    assert dsh.run("session", "delete", "--yes").returncode == 0 and not dsh.logs


async def test_following_a_log_gives_each_event_once(dsh):
    async with dsh.boot() as ctx:
        session = ctx.sessions.create("/work")
        follow, seen = ctx.sessions.follow(session.info), []
        for title in "ab":
            session.append("session/title", {"title": title})
            seen += follow()
        assert seen == session.events and ctx.sessions.in_use(session.info)
        session.close()
        path = session.info.path
        path.write_bytes(path.read_bytes()[:-1])
        assert not list(follow()) and not ctx.sessions.in_use(session.info)
        reopened = ctx.sessions.open(session.id)
        assert list(follow()) == reopened.events[2:]


async def test_the_models_tools_see_only_its_own_workspace(dsh, tmp_path):
    dsh.patch("- {id: tool-session-query, disabled: false}")
    dsh.script(say("the password is walrus"), say("a walrus again"), say("notes"))
    async with dsh.boot() as ctx:
        (tmp_path / "other").mkdir()
        elsewhere = await ctx.agents.start(AgentOptions(str(tmp_path / "other")))
        earlier, agent = [await ctx.agents.start(AgentOptions()) for _ in "ab"]
        await elsewhere.run("Hi")
        await earlier.run("Hi " * 500)
        (hit,) = (await execute(agent, "session_search", query="walrus")).value
        about = {"session_id": earlier.id}
        assert hit["session_id"] == earlier.id
        found = await execute(agent, "session_event_search", query="walrus", **about)
        assert found.value == [{"seq": hit["seq"], "excerpt": "a walrus again"}]
        read = await execute(agent, "session_event_read", seq=hit["seq"], after=1, **about)
        assert [event["type"] for event in read.value] == ["assistant/message", "step/end"]
        refused = await execute(agent, "session_event_read", seq=0, session_id=elsewhere.id)
        assert refused.error == "SESSION_NOT_FOUND"

        reply = list(earlier.session.history)[-1]
        short = earlier.session.append_message(type(reply).user("x"), replaces=[reply.id] * 2)
        trace = await execute(agent, "session_event_trace", seq=hit["seq"], **about)
        assert trace.value["replaced_by"] == [short.seq]
        fork = (await ctx.commands.run(earlier, "/fork")).open_session
        lineage = (await execute(agent, "session_trace", **about)).value
        assert [child["session_id"] for child in lineage["children"]] == [fork]


async def test_the_model_names_a_session_where_that_row_is_enabled(dsh):
    dsh.patch("- {id: session-title-llm, disabled: false}")
    dsh.script(say("ok"))
    async with dsh.agent() as agent:
        await agent.run("A long and winding request")
        while not agent.session.latest("session/title"):
            await trio.sleep(0.01)
        assert (await agent.ctx.get("session_query").list())[0].title == "Scripted side reply"


async def test_a_session_that_starts_with_a_goal_is_named_after_it(dsh):
    async with dsh.agent() as agent:
        await agent.ctx.get("commands").run(agent, "/goal Make it fast")
        assert (await agent.ctx.get("session_query").list())[0].title == "Make it fast"


async def test_any_words_can_be_searched_for(dsh):
    dsh.script(say("ok"))
    pieces = [*"\"'*^-+:(){}\\%_\0\x1f a中é\u0301\ud83d²", "NEAR", " OR ", "NOT ", "text:"]
    async with dsh.agent() as agent:
        await agent.run("needle NOT (text: a)")
        query = agent.ctx.get("session_query")
        for seed in range(60):
            words = "".join(random.Random(seed).choices(pieces, k=4))
            assert len(await query.search(f"needle {words}")) <= 1
        assert await query.search('NOT "needle (text:')


def test_the_index_lets_go_of_a_log_that_was_removed_by_hand(dsh, session):
    dsh.turn(say("ok"), task=" ".join(f"secret{number}" for number in range(20_000)))
    assert session("search", "secret7").code == 0
    index = next(dsh.home.glob("sessions/index-*"))
    size = index.stat().st_size
    shutil.rmtree(dsh.logs[-1].parent)
    session("list")
    assert b"secret" not in index.read_bytes() and index.stat().st_size < size / 4


def test_what_is_attached_is_no_part_of_a_title():
    def title(*blocks):
        data = {"message": encode_message(Message("user", blocks, "user"))}
        return retitled("", Event("user/message", 0, 0, data))

    assert title(TextBlock("Fix it."), TextBlock("<file>")) == "Fix it."
    assert title(TextBlock(""), ImageBlock("image/png", "")) == "An image"


def test_show_pairs_calls_with_results_and_marks_failures_and_crashes(dsh, session):
    dsh.turn(fail(503), call("bash", command="exit 3"), say("done"))
    shown = session("show").out
    marks = ["── Turn 1", "User", "A request failed with SERVER", "Call of bash", "Error of bash"]
    assert sorted(marks, key=shown.index) == marks and "ended as" not in shown
    log = dsh.logs[-1].read_bytes()
    dsh.logs[-1].write_bytes(log[: log.index(b'{"type":"tool/result"')])
    shown = session("show").out
    assert "The turn ended as interrupted" in shown and "Result of" not in shown


def test_a_huge_limit_means_all(dsh, session):
    dsh.turn(say("needle"))
    assert id_of(dsh) in session("list", "--limit", 10**30).out
    assert "needle" in session("search", "needle", "--in", id_of(dsh), "--limit", 10**30).out


@pytest.mark.parametrize("format", ["markdown", "html", "jsonl"])
def test_an_export_masks_a_secret_however_it_is_escaped_and_wherever_the_session_began(
    dsh, session, format
):
    secret = 'Xk*9#m&é"MADE*UP7'
    git(dsh.workspace, "init")
    dsh.file(".env", f"DB_PASSWORD='{secret}'\n")
    dsh.workspace = dsh.file("src/a", "").parent
    use = call("write", file_path="b", content=secret)
    dsh.turn(use, say(f"It is {secret}.", pieces=4, pace=0.02), task=f"Why is {secret} refused?")
    exported = session("export", "--format", format).out
    assert "MAD" not in exported and "9#m" not in exported and exported.count("MASKED") >= 3
