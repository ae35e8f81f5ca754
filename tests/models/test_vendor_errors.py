"""Errors in the vendors' own words, as their docs, SDKs and other clients record them."""

import json

import pytest

from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.events import WindowLearned
from dsh_plugins.models import failures
from dsh_plugins.testing import Reply, fail, say
from model_support import CHAT, MESSAGES, RESPONSES, events, gateway, logged, parse, stream_of

OVERFLOWS = {
    "anthropic": "prompt is too long: 213462 tokens > 30000 maximum",
    "bedrock": "Input is too long for requested model.",
    "copilot": "prompt token count of 41000 exceeds the limit of 30000",
    "gemini": "The input token count (41265) exceeds the maximum number of tokens allowed (30000)",
    "groq": "Please reduce the length of the messages or completion.",
    "kimi": "Your request exceeded model token limit: 30000 (requested: 41000)",
    "litellm": "litellm.ContextWindowExceededError: Context Window exceeded for given call.",
    "llamacpp": "request (39245 tokens) exceeds the available context size (30000 tokens)",
    "lmstudio": "tokens to keep from the initial prompt is greater than the context length",
    "minimax": "invalid params, context window exceeds limit",
    "mistral": "Prompt has 41000 tokens, too large for model with 30000 maximum context length",
    "ollama": "prompt too long; exceeded max context length by 1200 tokens",
    "openai": "Your input exceeds the context window of this model.",
    "openrouter": "This endpoint's maximum context length is 30000 tokens. However, you requested",
    "qwen": "Range of input length should be [1, 30000]",
    "together": "The input (41000 tokens) is longer than the model's context length (30000 tokens)",
    "vllm": "Input length (41000) exceeds model's maximum context length (30000).",
    "vllm-2": "The prompt (length 41000) is longer than the maximum model length of 30,000.",
    "xai": "This model's maximum prompt length is 30000 but the request contains 41000 tokens.",
    "zai": "Prompt exceeds max length",
}
DAILY = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}
OTHERS = [
    ("QUOTA", 400, "Your credit balance is too low to access the Anthropic API."),
    ("QUOTA", 402, "Insufficient Balance"),
    ("QUOTA", 429, {"type": "exceeded_current_quota_error"}),
    ("QUOTA", 429, {"code": "1113", "message": "Insufficient balance or no resource package."}),
    ("QUOTA", 400, {"code": "Arrearage"}),
    ("QUOTA", 400, {"type": "budget_exceeded"}),
    ("QUOTA", 429, {"status": "RESOURCE_EXHAUSTED", "details": [{"violations": [DAILY]}]}),
    ("RATE_LIMIT", 429, "You exceeded your current quota, please check your plan and billing"),
    ("RATE_LIMIT", 429, "Too many tokens, please wait before trying again."),
    ("AUTH", 400, "API key not valid. Please pass a valid API key."),
    ("AUTH", 403, "You don't have access to the model with the specified model ID."),
    ("REFUSED", 400, {"code": "content_filter", "innererror": "ResponsibleAIPolicyViolation"}),
    ("REFUSED", 400, "Output blocked by content filtering policy"),
    ("REFUSED", 400, "Content Exists Risk"),
    ("REFUSED", 400, {"code": "data_inspection_failed"}),
    ("REFUSED", 403, 'This model requires moderation. Your input was flagged for "harassment"'),
    ("REFUSED", 500, {"code": "misalignment_policy_violation"}),
    ("REFUSED", 500, {"code": "image_content_policy_violation"}),
    ("REQUEST_TOO_LARGE", 413, {"type": "request_too_large"}),
    ("REQUEST_TOO_LARGE", 413, "<html>413 Request Entity Too Large</html>"),
    ("REQUEST_TOO_LARGE", 400, "Request payload size exceeds the limit: 20971520 bytes."),
    ("REQUEST_TOO_LARGE", 400, "dimensions exceed max allowed size for many-image requests"),
    ("REQUEST_TOO_LARGE", 429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000"),
    ("IMAGE_REFUSED", 400, "Could not process image"),
    ("IMAGE_REFUSED", 404, "No endpoints found that support image input"),
    ("IMAGE_REFUSED", 500, "image input is not supported - hint: provide the mmproj"),
    ("MALFORMED_REPLY", 400, {"code": "tool_use_failed"}),
    ("SERVER", 498, "Flex tier capacity exceeded"),
    ("SERVER", 503, "The image of the model is loading"),
    ("INVALID_REQUEST", 400, "Invalid schema for function 'read_image'"),
    ("INVALID_REQUEST", 400, "The model `llama-3.2-11b-vision-preview` has been decommissioned"),
    ("INVALID_REQUEST", 404, "model 'llama3.2-vision' not found"),
    ("AUTH", 403, "This key has no access to vision models."),
    ("QUOTA", 402, "A request with images needs more credit."),
]


def classified(status, error):
    body = {"error": {"message": error} if isinstance(error, str) else error}
    return failures.from_response(status, {}, json.dumps(body).encode())


@pytest.mark.parametrize(("code", "status", "error"), OTHERS)
def test_each_error_gets_its_code(code, status, error):
    found = classified(status, error)
    assert (found.code, found.retryable) == (code, code in ("RATE_LIMIT", "SERVER"))


@pytest.mark.parametrize("vendor", OVERFLOWS)
def test_each_overflow_is_known_and_a_stated_window_is_learned(dsh, vendor):
    turn = dsh.turn(fail(400, OVERFLOWS[vendor]), say("ok"))
    assert logged(turn, "request/failed")[0]["failure"]["code"] == "CONTEXT_WINDOW_EXCEEDED"
    window = logged(turn, WindowLearned.type)[0]["tokens"]
    assert (window == 30_000) == ("30000" in OVERFLOWS[vendor].replace(",", ""))


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ({"message": "Slow down", "details": [{"retryDelay": "41s"}]}, 41),
        ("Rate limit reached. Please try again in 1m2.5s.", 62.5),
        ("Please try again in 250ms.", 0.25),
        ("Please retry after 7 seconds.", 7),
        ("Please try again later.", None),
    ],
)
def test_a_delay_may_stand_in_the_body(error, seconds):
    assert classified(429, error).retry_after == seconds


def test_openrouter_passes_on_the_error_of_its_host():
    inner = json.dumps({"error": {"message": OVERFLOWS["anthropic"]}})
    found = classified(400, {"message": "Provider returned error", "metadata": {"raw": inner}})
    assert (found.code, "213462" in str(found)) == ("CONTEXT_WINDOW_EXCEEDED", True)


def test_every_code_of_a_failed_response_in_openais_package_is_classified():
    from typing import get_args

    from openai.types.responses import ResponseError

    for code in get_args(ResponseError.model_fields["code"].annotation):
        found = failures.from_stream({"code": code, "message": "No."})
        assert found.retryable == (code.endswith(("_timeout", "server_error", "_exceeded"))), code
        assert (found.code == "REFUSED") == ("policy" in code), code


@pytest.mark.parametrize("reason", ["refusal", "sensitive"])
def test_a_policy_block_is_explained_and_goes_to_no_other_model(dsh, reason):
    gateway(dsh, MESSAGES)
    ending = f'"{reason}", "stop_details": {{"explanation": "It is malware."}}'.encode()
    body = stream_of(MESSAGES, say("Well")).replace(b'"end_turn"', ending)
    turn = dsh.turn(Reply(raw=body), say("no"), fallback_model=["deepseek/deepseek-flash"])
    assert (turn.end.code, "It is malware" in turn.end.message) == ("REFUSED", True)
    assert len(dsh.requests) == 1


def test_a_response_with_an_unknown_status_is_no_success():
    with pytest.raises(ModelError, match="gave up: cancelled"):
        parse(
            RESPONSES, events({"type": "response.completed", "response": {"status": "cancelled"}})
        )


def chat_reply(delta, reason):
    return events({"choices": [{"delta": delta, "finish_reason": reason}]}) + b"data: [DONE]\n\n"


@pytest.mark.parametrize("api", [CHAT, RESPONSES])
def test_a_refusal_with_an_ordinary_ending_is_no_success(dsh, api):
    gateway(dsh, api)
    item = {"type": "message", "content": [{"type": "refusal", "refusal": "I cannot help."}]}
    response = {"status": "completed", "output": [item]}
    bodies = {
        CHAT: chat_reply({"refusal": "I cannot help."}, "stop"),
        RESPONSES: events({"type": "response.completed", "response": response}),
    }
    end = dsh.turn(Reply(raw=bodies[api])).end
    assert (end.code, "I cannot help" in end.message) == ("REFUSED", True)


def test_a_reply_that_ends_for_a_call_but_has_none_is_asked_for_again(dsh):
    lost = chat_reply({"content": "I will edit the file now."}, "tool_calls")
    assert dsh.turn(Reply(raw=lost), say("edited")).answer == "edited"
    assert b"could not be read" in dsh.requests[1].body
