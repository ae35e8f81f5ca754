"""No history blocks a session: what a provider refuses is avoided, or found and left out."""

import itertools
import json
import re

import pytest

from dsh_hookspecs.messages import ImageBlock, Message, TextBlock
from dsh_plugins.kit import ToolResult, tool
from dsh_plugins.testing import Reply, call, fail, say
from model_support import CHAT, MESSAGES, RESPONSES, echo, gateway, items, logged, stream_of


@tool
async def picture(name: str) -> ToolResult:
    """Show a picture."""
    return ToolResult("here", images=(ImageBlock("image/png", f"PICTURE{name}"),))


@tool
async def fetch(word: str, times: int = 1) -> str:
    """Fetch a word, backwards."""
    return word[::-1] * times


def serve(dsh, refusal, *steps):
    """Play the steps, but answer any request for which `refusal` has a failure with that."""
    script, answer = iter(steps), dsh.model.answer

    def reply(request):
        if failure := refusal(request):
            return failure
        is_probe = b'"..."' in request.body or b"test of the connection" in request.body
        if is_probe or request.json.get("max_tokens", request.json.get("max_output_tokens")) == 16:
            return say("OK")
        dsh.script(*[next(script)] if request.allows_tools() else ())
        return answer(request)

    dsh.model.answer = reply


def pictures(request):
    return re.findall(r"PICTURE(\w+)", request.body.decode())


def test_only_the_new_image_that_is_refused_goes_and_stays_gone(dsh, api, capfd):
    steps = call("picture", name="good"), call("picture", name="bad"), say("one"), say("two")
    serve(dsh, lambda r: "bad" in pictures(r) and fail(400, "Could not process image"), *steps)
    assert dsh.turn(plugins=[picture]).answer == "one"
    assert "An image is left out" in capfd.readouterr().err
    assert dsh.turn(plugins=[picture], resume=True).answer == "two"
    assert pictures(dsh.requests[-1]) == ["good"] and len(dsh.events("request/left-out")) == 1
    assert "Could not process image" in dsh.requests[-1].tool_results()[1]


def test_the_users_words_outlast_their_refused_image(dsh):
    task = Message("user", (TextBlock("Look."), ImageBlock("image/png", "PICTUREbad")), "user")
    serve(dsh, lambda request: pictures(request) and fail(400, "invalid_image"), say("blind"))
    assert dsh.turn(task=task).answer == "blind" and b"Look." in dsh.requests[0].body


@pytest.mark.parametrize("compat", [{}, {"maxImages": 3}])
def test_over_a_limit_the_oldest_images_go_and_the_window_stays(dsh, api, compat):
    gateway(dsh, api, compat=compat)
    steps = [*(call("picture", name=name) for name in "abcd"), say("ok")]
    serve(dsh, lambda r: not compat and pictures(r)[3:] and fail(413, "Too large"), *steps)
    turn = dsh.turn(plugins=[picture])
    assert (turn.answer, pictures(dsh.requests[-1])) == ("ok", ["c", "d"])
    assert not logged(turn, "compaction/window")


@pytest.mark.parametrize("status", [413, 400])
def test_too_much_text_in_unknown_words_is_compacted_and_sets_no_window(dsh, status):
    steps = [*(call("fetch", word=word * 9, times=1000) for word in "abcdefgh"), say("ok")]
    serve(dsh, lambda request: request.size > 60_000 and fail(status, "E1042"), *steps)
    turn = dsh.turn(plugins=[fetch])
    assert turn.answer == "ok" and logged(turn, "compaction/end")
    assert not logged(turn, "compaction/window") + logged(turn, "request/left-out")


@pytest.mark.parametrize("steps_until_refused", [0, 2])
def test_a_result_that_is_refused_without_a_reason_is_found(dsh, api, steps_until_refused):
    words = "eno", "NOSIOP", "owt", "eerht"
    steps = [*(call("fetch", word=word) for word in words), say("ok")]

    def refusal(request):
        is_due = len(dsh.requests) >= 2 + steps_until_refused
        return is_due and b"POISON" in request.body and fail(400, "Bad request")

    serve(dsh, refusal, *steps)
    turn = dsh.turn(plugins=[fetch])
    one, note, *rest = dsh.requests[-1].tool_results()
    assert (turn.answer, one, "left out" in note, rest) == ("ok", "one", True, ["two", "three"])


def test_a_session_that_recovered_can_be_checked_and_replayed(dsh):
    dsh.file("a.txt", "POISON")
    steps = say(""), call("read", file_path="a.txt"), say("ok")
    serve(dsh, lambda request: b"POISON" in request.body and fail(400, "Bad request"), *steps)
    assert dsh.run("headless", "Read it.").stdout == "ok\n"
    for command in ("check", "replay"):
        done = dsh.run("session", command, dsh.logs[-1].parent.name)
        assert done.returncode == 0, done.stdout + done.stderr


async def test_a_refused_prompt_fails_its_own_turn_but_not_the_next(dsh):
    serve(dsh, lambda r: b"POISON" in r.body and fail(400, "Bad request"), say("a"), say("b"))
    async with dsh.agent() as agent:
        kinds = [(await agent.run(task)).kind for task in ("One.", "POISON", "Three.")]
    assert kinds == ["completed", "error", "completed"]


def test_a_tool_whose_definition_is_refused_is_no_longer_offered(dsh):
    def refusal(request):
        return "fetch" in request.tool_names() and fail(400, "Invalid schema for a function")

    serve(dsh, refusal, say("a"), say("b"))
    assert dsh.turn(plugins=[fetch, echo]).answer == "a"
    assert dsh.turn(plugins=[fetch, echo], resume=True).answer == "b"
    assert "echo" in dsh.requests[-1].tool_names() and len(dsh.events("request/left-out")) == 1


def test_a_refusal_that_is_not_about_content_changes_nothing(dsh):
    serve(dsh, lambda _: dsh.requests and fail(400, "Account closed"), call("echo", text="x" * 9))
    turn = dsh.turn(plugins=[echo])
    assert ("Account closed" in turn.end.message, turn.results) == (True, ["x" * 9])
    assert len(logged(turn, "request/side")) == 2 and not logged(turn, "request/left-out")


def test_tools_above_the_providers_limit_are_named_and_held_back(dsh, capfd):
    gateway(dsh, CHAT, compat={"maxTools": 3})
    dsh.turn(say("ok"))
    assert len(dsh.requests[0].tool_names()) == 3 and "takes 3 tools" in capfd.readouterr().err


def test_an_empty_reply_is_nudged_three_times_and_then_falls_back(dsh):
    turn = dsh.turn(*[say(" ")] * 4, say("ok"), fallback_model=["deepseek/deepseek-v4-pro"])
    nudges = [request.body.count(b"reply was empty") for request in dsh.requests]
    assert (turn.answer, nudges) == ("ok", [0, 1, 2, 3, 3])


def test_a_paused_reply_goes_on_but_not_for_ever(dsh):
    gateway(dsh, MESSAGES)
    paused = Reply(raw=stream_of(MESSAGES, say("So")).replace(b"end_turn", b"pause_turn"))
    assert dsh.turn(paused, say("ok")).answer == "ok"
    assert dsh.turn(*[paused] * 8).end.code == "SERVER"


def test_a_name_that_the_model_made_up_goes_back_in_a_legal_form(dsh, api):
    dsh.turn(call("7 é.x" * 20), say("ok"))
    names = re.findall(r'"name":"([^"]*)"', json.dumps(items(dsh.requests[1]), separators=",:"))
    assert names and all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names)


def test_a_strict_template_is_learned_from_its_refusals(dsh):
    def refusal(request):
        messages = items(request)
        roles = [m["role"] for m in messages if m["role"] != "tool" and not m.get("tool_calls")]
        if "system" in roles:
            return fail(500, "Jinja Exception: System role not supported")
        if any(one == two for one, two in itertools.pairwise(roles)):
            return fail(500, "Jinja Exception: Conversation roles must alternate")
        if any(len(message.get("tool_call_id", "x" * 9)) != 9 for message in messages):
            return fail(400, "Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9.")
        return "stream_options" in request.json and fail(422, "stream_options: extra not permitted")

    gateway(dsh, CHAT)
    dsh.file("AGENTS.md", "Use tabs.")
    serve(dsh, refusal, call("picture", name="a"), say(""), say("ok"))
    turn = dsh.turn(plugins=[picture])
    assert (turn.answer, logged(turn, "llm/retry"), pictures(dsh.requests[-1])) == ("ok", [], ["a"])
    assert b"Use tabs." in dsh.requests[-1].body


def test_a_policy_block_leads_to_a_rewind_after_which_the_session_goes_on(dsh):
    blocked = fail(400, "Content Exists Risk")
    serve(dsh, lambda request: b"FLAGGED" in request.body and blocked, say("ok"), say("ok"))
    runs = [dsh.run("headless", "one"), dsh.run("headless", "--continue", "FLAGGED")]
    runs += [dsh.run("headless", "--continue", "three")]
    assert [run.returncode for run in runs] == [0, 1, 1]
    assert all("`/rewind 2`" in run.stderr for run in runs[1:])
    assert dsh.run("session", "rewind", "--turn", "2").returncode == 0
    assert dsh.run("headless", "--continue", "four").stdout == "ok\n"


@pytest.mark.parametrize("api", [MESSAGES, RESPONSES])
def test_signatures_of_another_account_go_at_once_and_the_replies_stay(dsh, api):
    gateway(dsh, api)
    steps = [Reply(f"Step {n}.", [("echo", {"text": "x"})], reasoning="Hm.") for n in range(12)]
    dsh.turn(*steps, say("done"), plugins=[echo])
    serve(dsh, lambda r: b"Hm." in r.body and fail(400, "It could not be verified"), say("again"))
    assert dsh.turn(plugins=[echo], resume=True).answer == "again"
    assert len(re.findall(rb"Step \d+", dsh.requests[-1].body)) == 12
    assert len(dsh.events("request/left-out")) == 1
