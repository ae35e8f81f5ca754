"""What particular servers do, and need."""

import contextlib
import json
import random

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_hookspecs.codec import decode_message, encode_message
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import Message
from dsh_hookspecs.models import Usage
from dsh_plugins.kit.codec import encode_outcome
from dsh_plugins.kit.json import dumps, loads, well_formed
from dsh_plugins.kit.sse import EventStream
from dsh_plugins.models.protocols.exchange import reading_events
from dsh_plugins.models.protocols.schemas import plain_schema
from dsh_plugins.testing import Reply, call, fail, say
from dsh_plugins.testing.model_streams import SIGNATURE
from model_support import (
    APIS,
    CHAT,
    MESSAGES,
    PIXEL,
    RESPONSES,
    RICH,
    echo,
    events,
    gateway,
    items,
    parse,
    photo,
    stream_of,
)
from spoiling import spoiled


def chunks(*deltas, finish="stop", usage=None):
    data = [{"choices": [{"delta": delta}]} for delta in deltas]
    data += [{"choices": [{"finish_reason": finish}]}, {"choices": [], "usage": usage}]
    return events({"choices": []}, *data) + b"data: [DONE]\n\n"


def piece(id, name, arguments, index=0, **more):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"index": index, "id": id, "function": function, **more}]}


def replies(request):
    return [item for item in items(request) if item.get("role") == "assistant"]


@given(
    st.sampled_from(APIS),
    st.text(),
    st.text(),
    st.dictionaries(st.text(), st.text()),
    st.integers(1, 9),
)
def test_any_reply_survives_its_stream(api, text, reasoning, arguments, pieces):
    reply = Reply(text=text, reasoning=reasoning, calls=[("t", arguments)], pieces=pieces)
    message = parse(api, stream_of(api, reply)).message
    assert (message.text, len(message.content)) == (text, 1 + bool(text) + bool(reasoning))
    assert json.loads(message.calls[0].arguments) == arguments


def test_deepseek_gets_reasoning_on_every_reply(dsh):
    dsh.turn(RICH, say("a"), plugins=[echo])
    dsh.turn(say("b"), resume=True, reasoning_effort="off")
    sent = dsh.requests[2]
    assert [message["reasoning_content"] for message in replies(sent)] == [RICH.reasoning, ""]
    assert sent.json["thinking"] == {"type": "disabled"}


def test_deepseek_behind_the_messages_protocol_gets_thinking_on_every_reply(dsh):
    gateway(dsh, MESSAGES, model={"id": "deepseek-v4-pro"})
    dsh.turn(RICH, call("echo", text="x"), say("a"), plugins=[echo])
    assert [m["content"][0]["thinking"] for m in replies(dsh.requests[2])] == [RICH.reasoning, ""]


def test_later_blank_ids_and_names_change_nothing_and_a_reused_id_is_replaced(dsh):
    body = chunks(piece("c1", "echo", '{"te'), piece("", None, 'xt":'), piece(None, "", '"x"}'))
    assert dsh.turn(*[Reply(raw=body)] * 2, say("ok"), plugins=[echo]).results == ["x", "x"]
    first, second = (event.data["callId"] for event in dsh.events("tool/call"))
    assert first == "c1" != second


@pytest.mark.parametrize(
    "deltas",
    [
        [piece("a", "t", '{"n":1}', None), piece("b", "t", '{"n":2}', None)],
        [piece("a", "t", '{"n":1}'), piece("b", "t", '{"n":2}')],
        [piece("", "t", {"n": 1}), piece("", "t", {"n": 2}), piece("", "t", "")],
        [piece("a", "t", '{"n"'), piece("b", "t", '{"n":2}', 1), piece("a", "t", ":1}")],
    ],
    ids=["no index", "one index", "objects without ids", "interleaved"],
)
def test_calls_are_told_apart(deltas):
    calls = parse(CHAT, chunks(*deltas)).message.calls
    assert [call.arguments for call in calls] == ['{"n":1}', '{"n":2}']


def test_an_emoji_split_between_events_is_joined(dsh):
    body = chunks({"content": "A"}, {"content": "B A"}).replace(b"A", rb"\ud83d")
    assert dsh.turn(Reply(raw=body.replace(b"B", rb"\ude00"))).answer == "😀 \ufffd"


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_cache_hit_tokens": 4}, Usage(9, 2, 4)),
        ({"total_tokens": 20, "prompt_tokens_details": None}, Usage(9, 11)),
        ({"completion_tokens_details": {"reasoning_tokens": 1}}, Usage(9, 2, 0, 0, 1)),
    ],
)
def test_usage_in_its_dialects(usage, expected):
    body = chunks({"content": "a"}, usage={"prompt_tokens": 9, "completion_tokens": 2, **usage})
    assert parse(CHAT, body).usage == expected


@pytest.mark.parametrize(
    ("finish", "code"), [("content_filter", "REFUSED"), ("insufficient_system_resource", "SERVER")]
)
def test_some_endings_are_no_answer(finish, code):
    with pytest.raises(ModelError) as raised:
        parse(CHAT, chunks({"content": "a"}, finish=finish))
    assert raised.value.code == code


def test_gemini_gets_its_signatures_back_and_a_stand_in_for_the_calls_of_others(dsh):
    dsh.env |= {"GEMINI_BASE_URL": dsh.model.url, "GEMINI_API_KEY": "k"}
    extra = {"google": {"thought_signature": "abc"}}
    signed = Reply(raw=chunks(piece("g", "echo", '{"text":"x"}', None, extra_content=extra)))
    dsh.turn(call("echo", text="x"), say("a"), plugins=[echo])
    dsh.turn(signed, say("b"), plugins=[echo], resume=True, model="gemini/gemini-3.8-flash")
    foreign, _, own = replies(dsh.requests[-1])
    assert own["tool_calls"][0]["extra_content"] == extra
    assert "skip_thought_signature_validator" in str(foreign["tool_calls"][0])


def test_openrouter_gets_its_details_back_and_its_cost_is_taken(dsh):
    dsh.env |= {"OPENROUTER_BASE_URL": dsh.model.url, "OPENROUTER_API_KEY": "k"}
    text = {"type": "reasoning.text", "index": 0}
    parts = [{"text": "a"}, {"text": "b"}, {"signature": "s"}]
    deltas = [{"reasoning": p.get("text"), "reasoning_details": [text | p]} for p in parts]
    usage = {"prompt_tokens": 5, "cost": 0.25}
    body = chunks(*deltas, piece("c", "echo", '{"text":"x"}'), usage=usage)
    options = {"model": "openrouter/anthropic/claude-x", "reasoning_effort": "low"}
    dsh.turn(Reply(raw=body), say("ok"), plugins=[echo], **options)
    sent = dsh.requests[1]
    assert replies(sent)[0]["reasoning_details"] == [text | {"text": "ab", "signature": "s"}]
    assert (sent.json["model"], sent.json["reasoning"]) == ("anthropic/claude-x", {"effort": "low"})
    assert dsh.events("assistant/message")[0].data["cost"] == 0.25


def test_azure_has_its_own_key_header_and_a_query(dsh):
    compat = {"keyHeader": "api-key", "maxTokensField": "max_completion_tokens"}
    url = f"{dsh.model.url}/deployments/d?api-version=1"
    gateway(dsh, CHAT, baseURL=url, compat=compat, headers={"X-Team": "a"})
    dsh.turn(say("ok"))
    sent = dsh.requests[0]
    assert sent.path == "/deployments/d/chat/completions?api-version=1"
    assert {"api-key", "x-team", "authorization"} & sent.headers.keys() == {"api-key", "x-team"}
    assert sent.json["max_completion_tokens"] == 32_768


def test_claude_has_cache_markers_on_the_prompt_and_the_last_two_inputs(dsh):
    gateway(dsh, MESSAGES)
    dsh.turn(RICH, RICH, say("a"), plugins=[echo])
    sent = dsh.requests[2]
    marked = [["cache_control" in block for block in m["content"]] for m in items(sent)]
    assert [blocks for blocks in marked if any(blocks)] == [[False, True]] * 2 == marked[-3::2]
    assert sent.json["system"][0]["cache_control"] == {"type": "ephemeral"}


def test_an_older_claude_thinks_on_a_budget_and_redacted_thinking_goes_back(dsh):
    dsh.env |= {"ANTHROPIC_BASE_URL": dsh.model.url, "ANTHROPIC_API_KEY": "k"}
    hidden = {"type": "redacted_thinking", "data": "xyz"}
    body = events({"type": "content_block_start", "index": 9, "content_block": hidden})
    steps = Reply(raw=body + stream_of(MESSAGES, RICH)), say("a")
    dsh.turn(*steps, plugins=[echo], model="anthropic/claude-haiku-4-5", reasoning_effort="medium")
    assert dsh.requests[1].json["thinking"] == {"type": "enabled", "budget_tokens": 8192}
    assert replies(dsh.requests[1])[0]["content"][0] == hidden


def signed(request):
    return [m["content"][0].get("signature") == SIGNATURE for m in replies(request)]


@pytest.mark.parametrize(
    ("edit", "kept"),
    [("result", [True, False]), ("start", [False, False]), ("prompt", [False, False])],
)
async def test_claude_gets_no_signature_that_was_made_after_what_has_changed(dsh, edit, kept):
    gateway(dsh, MESSAGES, model={"id": "claude-x"})
    thoughtful = say("a", reasoning="hm")
    dsh.script(RICH, thoughtful, thoughtful, say("c"))
    async with dsh.agent(echo) as agent:
        await agent.run("One.")
        history = list(agent.session.history)
        if edit == "prompt":
            agent.ctx.system_prompt.section("more", "Be brief.")
        elif edit == "start":
            summary = Message.user("A summary.")
            agent.session.append_message(summary, replaces=[history[0].id] * 2)
        else:
            old = next(message for message in history if message.role == "tool")
            pruned = attrs.evolve(old, content=(attrs.evolve(old.content[0], text="…"),))
            agent.session.append_message(pruned, replaces=[old.id] * 2)
        await agent.run("Two.")
        await agent.run("Three.")
    assert [signed(request) for request in dsh.requests[1:]] == [[True], kept, [*kept, True]]


async def test_claude_under_another_name_is_known_by_its_refusal(dsh):
    gateway(dsh, MESSAGES)
    dsh.script(say("a", reasoning="hm"), fail(400, "bound to a different conversation"), say("b"))
    async with dsh.agent() as agent:
        await agent.run("One.")
        agent.ctx.system_prompt.section("more", "Be brief.")
        assert (await agent.run("Two.")).kind == "completed"
    assert [signed(request) for request in dsh.requests[1:]] == [[True], [False]]


def test_responses_replays_whole_items_in_order_with_their_phase(dsh):
    gateway(dsh, RESPONSES)
    body = stream_of(RESPONSES, RICH).replace(
        b'"id": "msg_1"', b'"id": "msg_1", "phase": "commentary"'
    )
    dsh.turn(Reply(raw=body), say("a"), plugins=[echo])
    replayed = [item for item in items(dsh.requests[1]) if "id" in item]
    assert [item["id"] for item in replayed] == ["rs_1", "msg_1", "fc_c0", "fc_c1"]
    assert (replayed[1]["phase"], dsh.requests[1].json["store"]) == ("commentary", False)


def test_responses_without_indexes_ids_or_finished_items():
    item = {"type": "function_call", "call_id": "c", "name": "t", "arguments": "{}"}
    done = {"type": "response.output_item.done", "item": item}
    text = {"type": "response.output_text.delta", "delta": "hi"}
    message = parse(
        RESPONSES, events(text, done, {"type": "response.completed", "response": {}})
    ).message
    assert (message.text, [call.id for call in message.calls]) == ("hi", ["c"])


@pytest.mark.parametrize("api", APIS)
def test_a_stream_of_any_shape_gives_a_reply_that_can_be_logged_or_a_failure(api):
    sound = [
        json.loads(data) for data in EventStream().feed(stream_of(api, RICH)) if data != b"[DONE]"
    ]
    for seed in range(300):
        body = b"".join(
            b"data: %b\n\n" % json.dumps(data).encode()
            for data in spoiled(sound, random.Random(seed))
        )
        with contextlib.suppress(ModelError):
            with reading_events("http://host"):
                reply = parse(api, body, reportsCost=True)
            logged = dumps([encode_message(reply.message), encode_outcome(reply)])
            assert decode_message(loads(logged)[0]).text == well_formed(reply.message.text), seed


def test_a_prompt_that_ollama_cut_is_no_success(dsh):
    dsh.env["OLLAMA_BASE_URL"] = dsh.model.url
    options = {"task": "many words " * 4000, "model": "ollama/m"}
    assert dsh.turn(say("whole"), **options).answer == "whole"
    cut = dsh.turn(Reply(text="half", usage=(4096, 1, 0)), **options)
    assert cut.end.kind == "error" and "OLLAMA_CONTEXT_LENGTH" in cut.end.message


def test_content_in_parts_is_read_and_its_thinking_goes_back_the_same_way(dsh):
    gateway(dsh, CHAT)
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    words = {"type": "text", "text": "So."}
    body = chunks({"content": [thought]}, {"content": [words]}, piece("c", "echo", '{"text":"x"}'))
    dsh.turn(Reply(raw=body), say("ok"), plugins=[echo])
    assert replies(dsh.requests[1])[0]["content"] == [thought, words]


WHOLE_REPLIES = {
    CHAT: {"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}]},
    MESSAGES: {
        "type": "message",
        "content": [{"type": "text", "text": "whole"}],
        "stop_reason": "end_turn",
    },
    RESPONSES: {
        "object": "response",
        "status": "completed",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "whole"}]}],
    },
}


@pytest.mark.parametrize("label", ["application/json", "text/event-stream"])
def test_a_whole_reply_or_a_stream_is_read_whatever_its_label(dsh, api, label):
    for body in json.dumps(WHOLE_REPLIES[api], indent=1).encode(), stream_of(api, say("whole")):
        turn = dsh.turn(Reply(raw=b"\n" + body, pieces=3, headers={"content-type": label}))
        assert turn.answer == "whole"


def test_a_stream_without_a_finish_reason_is_no_success_unless_declared():
    with pytest.raises(ModelError, match="supportsFinishReason"):
        parse(CHAT, chunks({"content": "a"}, finish=None))
    reply = parse(CHAT, chunks({"content": "a"}, finish=None), supportsFinishReason=False)
    assert reply.finish == "stop"


@pytest.mark.parametrize(("upstream", "cost"), [(0.5, 0.75), (None, None)])
def test_openrouters_cost_includes_what_the_users_own_key_paid(upstream, cost):
    usage = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": upstream}}
    assert parse(CHAT, chunks({"content": "a"}, usage=usage), reportsCost=True).cost == cost


@pytest.mark.parametrize("strict", [False, True])
async def test_claude_through_openrouter_gets_no_signature_after_a_change(dsh, strict):
    compat = {"thinkingFormat": "openrouter", "strictRoles": strict}
    gateway(dsh, CHAT, model={"id": "anthropic/claude-x"}, compat=compat)
    detail = {"type": "reasoning.text", "text": "hm", "signature": "SIGNED"}
    dsh.script(
        Reply(raw=chunks({"reasoning_details": [detail], "content": "a"})), say("b"), say("c")
    )
    async with dsh.agent() as agent:
        await agent.run("One.")
        await agent.run("Two.")
        first = next(iter(agent.session.history))
        agent.session.append_message(Message.user("A summary."), replaces=[first.id] * 2)
        await agent.run("Three.")
    assert [b"SIGNED" in request.body for request in dsh.requests] == [False, True, False]


def test_claude_is_asked_to_stream_the_arguments_of_calls(dsh):
    gateway(dsh, MESSAGES, model={"id": "claude-sonnet-5-5"})
    dsh.turn(say("ok"))
    assert all(tool["eager_input_streaming"] for tool in dsh.requests[0].json["tools"])


def test_gemini_gets_schemas_in_the_subset_that_it_takes():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}, "required": ["no"]}
    properties = {
        "const": {"const": "a", "format": "uri"},
        "maybe": {"type": ["array", "null"], "uniqueItems": True, "items": {"type": "string"}},
        "either": {"oneOf": [{"type": "string"}, {"type": "integer", "enum": [1]}]},
        "tree": {"$ref": "#/$defs/node"},
    }
    schema = {"$schema": "x", "$defs": {"node": node}, "additionalProperties": False}
    assert plain_schema(schema | {"type": "object", "properties": properties}) == {
        "type": "object",
        "properties": {
            "const": {"type": "string", "enum": ["a"]},
            "maybe": {"type": "array", "items": {"type": "string"}, "nullable": True},
            "either": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
            "tree": {"type": "object", "properties": {"next": {"type": "object"}}, "required": []},
        },
    }


def test_ollamas_own_protocol_carries_thinking_calls_and_images(dsh):
    def lines(*messages):
        end = {"done": True, "done_reason": "stop", "prompt_eval_count": 9000, "eval_count": 2}
        body = "\n".join(map(json.dumps, [*({"message": each} for each in messages), end]))
        return Reply(raw=body.encode(), pieces=11)

    gateway(dsh, "ollama-chat", model={"contextWindow": 50_000})
    made = {"id": "c", "function": {"name": "photo", "arguments": {}}}
    replies = iter([lines({"thinking": "hm"}, {"tool_calls": [made]}), lines({"content": "ok"})])
    sent = []
    dsh.model.answer = lambda request: sent.append(request.json) or next(replies)
    assert dsh.turn(plugins=[photo], reasoning_effort="high").answer == "ok"
    reply, result, pictures = sent[1]["messages"][-3:]
    assert (reply["thinking"], reply["tool_calls"], result["tool_name"]) == ("hm", [made], "photo")
    assert (pictures["images"], sent[1]["options"]["num_ctx"]) == ([PIXEL.data], 50_000)
    assert (sent[1]["think"], sent[1]["truncate"], sent[1]["shift"]) == (True, False, False)
