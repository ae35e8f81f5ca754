import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from dsh_core import launch_from, open_kernel
from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import ToolStarted
from dsh_hookspecs.messages import CallBlock, Message, ResultBlock
from dsh_plugins.sessions.store import SessionStore


@pytest.fixture
async def sessions(ctx, tmp_path):
    await ctx.plugin(SessionStore, {"root": str(tmp_path / "logs")})
    return ctx.sessions


def write_turn(session, text):
    session.append("turn/start", {"turn": session.turn + 1})
    session.append("step/start", {"turn": session.turn, "step": 1})
    session.append_message(Message.user(text))
    call = CallBlock(f"call-{session.turn}", "bash", "{}")
    session.append_message(Message("assistant", (call,), "model"))
    session.log(
        ToolStarted(turn=session.turn, step=1, call_id=call.id, name="bash", arguments="{}")
    )
    session.append_message(Message("tool", (ResultBlock(call.id, text),), "bash"))
    session.end_turn(TurnEnd("completed"))


awkward = st.text(st.characters() | st.sampled_from("\u2028\u2029\x85\n\r\ud83d\udcff"), max_size=8)


@given(st.lists(awkward, min_size=1, max_size=3), st.floats(0, 1))
def test_a_log_cut_anywhere_keeps_every_whole_event(tmp_path_factory, texts, share):
    async def main():
        launch = launch_from({"DSH_HOME": str(tmp_path_factory.mktemp("home"))})
        async with open_kernel(launch) as kernel:
            await kernel.ctx.plugin(SessionStore)
            sessions = kernel.ctx.sessions
            session = sessions.create("/work")
            for text in texts:
                write_turn(session, text)
            session.close()
            first, body = session.info.path.read_bytes().split(b"\n", 1)
            size = int(len(body) * share)
            session.info.path.write_bytes(first + b"\n" + body[:size])
            whole = session.events[: body[: size + 1].count(b"\n")]
            assert list(sessions.read(session.info)) == whole

            resumed = sessions.open(session.id)
            assert resumed.events[: len(whole)] == whole and not resumed.unanswered
            write_turn(resumed, "later")
            resumed.close()
            assert list(sessions.open(session.id).history) == list(resumed.history)

    trio.run(main)


async def test_one_writer_at_a_time_in_a_private_file(sessions):
    session = sessions.create("/work")
    assert session.info.path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(SessionError, match="in use"):
        sessions.open(session.id)
    session.close()
    assert sessions.open(session.id).id == session.id


async def test_damage_in_the_middle_is_named_and_left_alone(sessions):
    session = sessions.create("/work")
    write_turn(session, "text")
    session.close()
    damaged = session.info.path.read_bytes().replace(b'"seq":1,', b"oops")
    session.info.path.write_bytes(damaged)
    with pytest.raises(SessionError, match=r"session\.jsonl:3 is damaged"):
        sessions.open(session.id)
    assert session.info.path.read_bytes() == damaged


async def test_a_plugins_own_events_are_ignorable_and_kept(sessions):
    session = sessions.create("/work")
    with pytest.raises(SessionError, match="ignorable=True"):
        session.append("notes/added", {})
    session.append("notes/added", {"text": "mine"}, ignorable=True)
    session.close()
    assert sessions.open(session.id).latest("notes/added") == {"text": "mine"}


async def test_an_event_that_lacks_a_field_is_refused_before_it_is_written(sessions):
    session = sessions.create("/work")
    with pytest.raises(SessionError, match="plan/mode event needs the field 'active'"):
        session.append("plan/mode", {})
    assert not list(sessions.read(session.info))


async def test_nothing_can_come_between_a_call_and_its_result(sessions):
    session = sessions.create("/work")
    session.append_message(Message("assistant", (CallBlock("1", "bash", "{}"),), "model"))
    with pytest.raises(SessionError, match="between a call"):
        session.append_message(Message.user("hello"))


async def test_a_span_can_be_replaced(sessions):
    session = sessions.create("/work")
    messages = [Message.user(text) for text in "abcd"]
    for message in messages:
        session.append_message(message)
    before = session.history
    session.append_message(Message.user("x"), replaces=[messages[1].id, messages[2].id])
    session.close()
    assert [message.text for message in sessions.open(session.id).history] == ["a", "x", "d"]
    assert list(before) == messages


async def test_folders_with_like_names_stay_apart_and_ids_are_no_paths(sessions):
    one, _ = sessions.create("/a/b"), sessions.create("/a-b")
    assert list(sessions.list("/a/b")) == [one.info]
    with pytest.raises(SessionError, match="not a valid session id"):
        sessions.create("/work", id="../outside")


def texts(session):
    return "".join(message.text for message in session.history)


async def test_replacements_and_rewinds_are_taken_back_also_in_a_fork(sessions):
    session = sessions.create("/work")
    a, b, c = (Message.user(text) for text in "abc")
    session.append_message(a)
    session.append("assistant/chunk", {"deltas": []})
    session.append_message(b)
    summary = session.append_message(Message.user("x"), replaces=[a.id, b.id])
    added = session.append_message(c)
    restore = session.append("history/restore", {"before": summary.seq})
    assert texts(session) == "abc"
    session.append("history/restore", {"before": restore.seq})
    assert texts(session) == "xc"
    rewind = session.append("session/rewind", {"before": added.seq})
    assert texts(session) == texts(sessions.create("/work", seed=session.events)) == "x"
    session.append("session/rewind", {"before": rewind.seq})
    session.close()
    assert texts(sessions.open(session.id)) == "xc"
