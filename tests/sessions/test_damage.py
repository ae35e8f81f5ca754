import random
import resource

import pytest

from dsh_hookspecs.messages import Message, TextBlock
from dsh_plugins.sessions.check import check
from dsh_plugins.sessions.store import folder_name
from dsh_plugins.testing import call, say
from kills import kill_and_resume
from support import SAMPLES, wait_until


@pytest.fixture
def log(dsh):
    dsh.file("a", "text")
    dsh.turn(call("read", file_path="a"), say("first answer"), task="first task")
    dsh.turn(call("read", file_path="a"), say("second answer"), resume=True)
    return dsh.logs[-1]


def test_a_changed_message_is_found_and_not_papered_over(log, session):
    assert "matches what was sent in 4 requests" in session("check").out
    changed = log.read_bytes().replace(b"first answer", b"other answer")
    log.write_bytes(changed)
    checked = session("check")
    assert checked.code == 1 and "first in turn 2, step 1" in checked.out
    assert log.read_bytes() == changed


@pytest.mark.parametrize("lost", [b'"type":"session"', b'"tool/result"', b'"assistant/message"'])
def test_damage_is_repaired_and_the_original_kept(dsh, log, session, lost):
    damaged = log.read_bytes().replace(lost, b"\0\0\0", 1)
    log.write_bytes(damaged)
    assert session("check", "--dry-run").code == 1 and log.read_bytes() == damaged
    assert "Repaired" in session("check").out
    assert [path.read_bytes() for path in log.parent.glob("damaged-*")] == [damaged]
    assert session("check").code == 0
    assert dsh.turn(say("third"), resume=True).answer == "third"
    assert b"first task" in dsh.requests[-1].body and b"second answer" in dsh.requests[-1].body


def test_a_value_of_the_wrong_kind_is_damage(dsh, log):
    sound = log.read_bytes()
    for key in (b"kind", b"text", b"source", b"inputTokens"):
        head, _, tail = sound.rpartition(b'"%b":' % key)
        log.write_bytes(b'%b"%b":[],"was":%b' % (head, key, tail))
        assert check(log, str(dsh.workspace), repair=False).damage, key


def test_half_a_character_in_one_log_does_not_stop_the_list(log, session):
    log.write_bytes(log.read_bytes().replace(b"first task", rb"first \ud83d"))
    assert "first \ufffd" in session("list").out


def test_an_event_that_lacks_a_part_is_named_by_every_command(log, session):
    log.write_bytes(log.read_bytes().replace(b'"role":"assistant"', b'"x":0', 1))
    for command in ("show", "cost", "export", "replay", "rewind"):
        assert "dsh session check" in session(command).err, command
    assert "first task" in session("list").out


def test_any_mix_of_lost_doubled_and_garbled_lines_becomes_a_sound_log(dsh, log):
    lines = log.read_bytes().splitlines(keepends=True)
    for seed in range(40):
        chance, spoiled = random.Random(seed), lines[:]
        for _ in range(3):
            place = chance.randrange(1, len(spoiled))
            line = spoiled[place]
            ways = [[], [line, line], [line[:-1]], [line[:40]], [b"\n", line], [b"[1]\n"]]
            spoiled[place : place + 1] = chance.choice(ways)
        log.write_bytes(b"".join(spoiled))
        check(log, str(dsh.workspace), repair=True)
        again = check(log, str(dsh.workspace), repair=False)
        assert not again.damage and not again.mismatches, seed
        if seed % 8 == 0:
            assert dsh.turn(say("fine"), resume=True).answer == "fine"


def test_a_log_of_format_1_still_checks_and_resumes(dsh, session):
    sample = (SAMPLES / "format-1.jsonl").read_text()
    path = dsh.home / "sessions" / folder_name(str(dsh.workspace)) / "format-1" / "session.jsonl"
    dsh.file(path, sample.replace('"cwd":"/tmp/project"', f'"cwd":"{dsh.workspace}"', 1))
    checked = session("check")
    assert checked.code == 0 and "sent in 5 requests" in checked.out
    assert dsh.turn(say("still here"), resume=True).answer == "still here"
    assert "你好" in dsh.requests[-1].body.decode()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_run_killed_at_any_moment_resumes_with_every_finished_step(dsh, seed):
    kill_and_resume(dsh, seed)


@pytest.mark.slow
def test_a_turn_that_was_killed_can_be_rewound(dsh, session):
    dsh.script(call("bash", command="touch done"), call("bash", command="touch half; sleep 60"))
    with dsh.start("headless", "Work"):
        wait_until((dsh.workspace / "half").exists)
    diff = session("show", "--diff").out
    assert "done was added" in diff and "half was added" in diff
    assert session("rewind", "--force-path", "half").code == 0
    assert not list(dsh.workspace.iterdir())


@pytest.mark.slow
def test_a_full_disk_is_named_and_leaves_a_log_that_opens(dsh, session):
    """A limit on file size fails a write half-way, as a full disk does, and needs no mount."""
    dsh.script(call("bash", command="true"), say("x" * 300_000))
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))  # noqa: E731
    full = dsh.run("headless", "Work", preexec_fn=limit)
    assert full.returncode == 1 and "Traceback" not in full.stderr
    assert f"{dsh.logs[-1]} cannot be written: File too large" in full.stderr
    assert session("check", "--dry-run").code == 0
    assert dsh.turn(say("room again"), resume=True).results == ["(no output)"]


def test_a_log_that_came_through_windows_and_an_editor_is_sound(dsh, log, session):
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert session("check", "--dry-run").code == session("search", "second").code == 0
    assert dsh.turn(say("third"), resume=True).answer == "third"
    assert session("search", "third").code == session("replay").code == 0
    assert "sent in 5 requests" in session("check", "--dry-run").out


async def test_a_reply_that_a_plugin_wrote_before_any_request_is_not_damage(dsh):
    async with dsh.agent() as agent:
        agent.session.append_message(Message("assistant", (TextBlock("Hello"),), "plugin"))
    found = check(dsh.logs[-1], str(dsh.workspace), repair=False)
    assert (found.damage, found.unverifiable) == ([], 1)
