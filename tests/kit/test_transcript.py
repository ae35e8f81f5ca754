"""The projection of a log into items, checked on every prefix of real logs."""

import json
import random
from pathlib import Path

import pytest

from dsh_hookspecs import events, items
from dsh_hookspecs.events import Event
from dsh_hookspecs.messages import Message
from dsh_plugins.kit.transcript import Transcript
from dsh_plugins.testing import call, fail, say

SAMPLE = Path(__file__).parents[1] / "samples/format-1.jsonl"


def read(path):
    lines = map(json.loads, path.read_text().splitlines()[1:])
    return [Event(line["type"], line["seq"], line["time"], line["data"]) for line in lines]


def log_of(*payloads):
    return [Event(p.type, seq, 1000 + seq, p.to_json()) for seq, p in enumerate(payloads)]


def check_settled(transcript):
    seqs = [item.seq for item in transcript.items]
    assert seqs == sorted(set(seqs))
    assert not transcript.in_turn
    assert transcript.running() == []
    for item in transcript.items:
        assert item.start <= item.end
        assert item.seq <= item.last_seq


def check_every_crash(log):
    for length in range(len(log) + 1):
        transcript = Transcript()
        updates = [update for event in log[:length] for update in transcript.apply(event)]
        was_in_turn = transcript.in_turn
        updates += transcript.mark_crashed()
        check_settled(transcript)
        assert {u.item for u in updates if u.phase == "ended"} >= set(transcript.items)
        assert not was_in_turn or transcript.items[-1].outcome.kind == "interrupted"
        assert transcript.mark_crashed() == []


def test_a_log_of_format_1_folds_wherever_a_crash_cuts_it_off():
    log = read(SAMPLE)
    check_every_crash(log)
    kinds = {type(item) for item in Transcript(log).items}
    assert kinds >= {items.MessageItem, items.ReplyItem, items.CallItem, items.TurnItem}


@pytest.mark.parametrize("seed", range(2))
async def test_a_real_log_folds_after_any_crash_and_the_resume_that_follows(dsh, seed):
    chance = random.Random(seed)
    dsh.file("a.txt", "Alpha\n")
    steps = [
        [call("read", file_path="a.txt")],
        [call("read", file_path="missing.txt")],
        [call("no_such_tool")],
        [call("todo_write", todos=[{"content": "Look.", "status": "pending"}])],
        [call("subagent", prompt="Look.", description="Scout"), say("Seen.")],
    ]
    chance.shuffle(steps)
    dsh.script(*[reply for step in steps for reply in step], say("Done.", pieces=3), fail(400))
    async with dsh.agent() as agent:
        await agent.run("Work.")
        await agent.run("Fail.")
    path = agent.session.info.path
    log, lines = read(path), path.read_text().splitlines(keepends=True)
    check_every_crash(log)
    failed = [item for item in Transcript(log).items if isinstance(item, items.ReplyItem)][-1]
    assert failed.failed
    assert failed.duration >= 0

    async with dsh.boot() as ctx:
        for length in chance.sample(range(1, len(log)), 25):
            path.write_text("".join(lines[: length + 1]))
            transcript = Transcript(log[:length])
            transcript.mark_crashed()
            ctx.sessions.open(agent.id).close()
            resumed = read(path)
            for event in resumed:
                transcript.apply(event)
            check_settled(transcript)
            turns = [item.turn for item in transcript.items if isinstance(item, items.TurnItem)]
            assert len(turns) == sum(event.type == events.TurnEnded.type for event in resumed)
            assert transcript.waiting.entries == Transcript(resumed).waiting.entries


def test_a_side_request_that_got_no_reply_ends_when_the_next_one_begins():
    request = events.SideRequest(purpose="title", header={}, messages=[])
    reply = events.SideReply(purpose="title", message=Message.user("A title"), finish="stop")
    transcript = Transcript(log_of(request, request, reply))
    check_settled(transcript)
    assert [item.cut_off for item in transcript.items] == [True, False]


def test_a_rating_can_be_taken_back_and_a_remark_leaves_it_alone():
    transcript = Transcript(log := read(SAMPLE))
    turn = next(item for item in reversed(transcript.items) if isinstance(item, items.TurnItem))
    cases = [("up", "", "up"), (None, "A remark.", "up"), (None, "", None)]
    for seq, (rating, note, expected) in enumerate(cases, log[-1].seq + 1):
        rated = events.TurnRated(turn=turn.turn, rating=rating, note=note)
        transcript.apply(Event(rated.type, seq, 0, rated.to_json()))
        assert turn.rating == expected
