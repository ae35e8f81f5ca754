"""How providers word their failures, and what dsh does about each kind. The first match counts."""

from collections.abc import Container
from typing import NamedTuple

ANY_STATUS = range(1000)
_NOT_THROTTLED = frozenset(ANY_STATUS) - {401, 429}
_CLIENT = frozenset(range(400, 500)) - {401, 429}


class Rule(NamedTuple):
    code: str
    statuses: Container[int]
    wording: str = ""
    """A pattern that is searched for in the whole body, in any letter case."""


# fmt: off
RULES = (
    # Policy blocks come first, so that no other rule can send one again.
    Rule("REFUSED", ANY_STATUS,
         r"\"code\": ?\"\w+_policy\"|policy_?violation|usage polic"  # OpenAI, LiteLLM
         r"|content_?filter"  # Azure
         r"|content (management|filtering) policy|input was flagged"  # Anthropic, OpenRouter
         r"|prohibited_content|content exists risk|considered high risk"  # Gemini, DeepSeek, Kimi
         r"|data_?inspection_?failed|\"code\": ?\"1301\"|new_sensitive"  # Qwen, Z.ai, MiniMax
         r"|violates usage guidelines"),  # xAI
    Rule("QUOTA", ANY_STATUS,
         r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)"
         r"|billing_error|credit balance is too low|reached your specified [\w ]*usage limits"
         r"|insufficient[ _]balance|exceeded_current_quota|arrearage|\"code\": ?\"(1113|1308)\""
         r"|used all available credits|budget_exceeded|budget has been exceeded"
         r"|\"quotaId\": ?\"\w*PerDay"),
    # A single request above the allowance for a minute never passes, however long it waits.
    Rule("REQUEST_TOO_LARGE", (413, 429), r"request too large for"),
    Rule("RATE_LIMIT", (429,)),
    Rule("AUTH", (401,)),
    Rule("AUTH", (400,), r"api_key_invalid|api key not valid|incorrect api key"),  # Gemini, xAI
    Rule("CONTEXT_WINDOW_EXCEEDED", _NOT_THROTTLED,
         r"context[_ ]?(length|window)[_ ]?exceed|exceed_context_size|(prompt|input) (is )?too long"
         r"|maximum (context|prompt|model) length|context (length|size) is( only)? \d"
         r"|(exceeds?|longer than|greater than)( [\w']+){0,4} context (length|window|size|limit)"
         r"|exceed the configured limit|input token count.{0,80}exceeds|prompt exceeds max length"
         r"|reduce the length of the messages|exceeded model token limit|context (the )?overflow"
         r"|range of input length should be|maximum allowed input length|max_model_len"
         r"|prompt token count of \d+ exceeds|token limit exceeded"),
    Rule("REQUEST_TOO_LARGE", (413,)),
    Rule("REQUEST_TOO_LARGE", _CLIENT,
         r"request_too_large|payload size exceeds|body exceeds \d+ bytes|many-image request"
         r"|too (many images|much media)|(at most|maximum of|up to) \d+ image"
         r"|(maximum|max) (allowed )?number of images|number of images exceeds"),
    Rule("IMAGE_REFUSED", _NOT_THROTTLED,
         r"invalid_(base64_)?image|image_(too|parse|file)|_image_(file|media)|download_image"
         r"|image input is not supported|failed to (load|decode|process)( inputs:)? image"),
    Rule("IMAGE_REFUSED", (404,), r"support image input"),  # OpenRouter
    # Images are left out for good, so the word must not be a part of a model's name.
    Rule("IMAGE_REFUSED", (400, 415, 422), r"(?<![-/])\b(image(s|_url)?|multimodal|vision)\b(?!-)"),
    # The server could not parse a call that the model wrote.
    Rule("MALFORMED_REPLY", _NOT_THROTTLED,
         r"tool_use_failed|error parsing tool call|failed to parse (tool call|input at pos)"),
    Rule("INVALID_REQUEST", _NOT_THROTTLED, r"jinja exception|data_residency_mismatch"),
    Rule("QUOTA", (402,)),
    Rule("AUTH", (403,)),
    Rule("SERVER", (408, 409, 424, 498, *range(500, 1000))),
    Rule("INVALID_REQUEST", ANY_STATUS),
)

_UNSUPPORTED = r"(unsupported|not (supported|permitted|allowed)|unrecognized|unknown|forbidden)"


def _refused_field(name: str) -> str:
    return rf"(?=.*\b{name}\b).*{_UNSUPPORTED}"


ADJUSTMENTS: tuple[tuple[str, str, object], ...] = (
    (r".*bound to a different conversation", "signaturesBind", True),
    (r".*(roles must alternate|role 'user' after role 'tool'|successive user)",
     "strictRoles", True),
    (r".*system role not supported", "supportsSystemRole", False),
    (r".*tool call id.{0,80}length (of )?9", "shortCallIds", True),
    (r".*use 'max_completion_tokens'", "maxTokensField", "max_completion_tokens"),
    (r".*reasoning_content.{0,40}(is missing|must be passed)", "requiresReasoningContent", True),
    (r".*verified to generate reasoning summaries", "reasoningSummary", False),
    (_refused_field("reasoning[._]effort"), "supportsReasoningEffort", False),
    (_refused_field("reasoning(_content)?(?=['\"`:])"), "replayReasoning", False),
    (_refused_field(r"reasoning\.summary"), "reasoningSummary", False),
    (_refused_field("stream_options"), "supportsUsageInStreaming", False),
    (_refused_field("eager_input_streaming"), "eagerToolInput", False),
    (_refused_field("cache_control"), "cacheControl", False),
    (_refused_field("temperature"), "supportsTemperature", False),
)
"""Refusals of a request's form, each with the `compat` switch and the value that avoid it."""

ENDINGS = (
    (r"malformed_function|unexpected_tool_call|too_many_tool_calls|malformed_tool", "malformed"),
    (r"content_filter|refusal|sensitive|safety|recitation|prohibited|blocklist|spii|guardrail",
     "refused"),
    (r"^(length|max_(output_)?tokens|model_length|model_context_window_exceeded)$", "max-tokens"),
    (r"^pause_turn$", "paused"),
)
"""The reasons that a reply ends for, other than the good ones. An unknown one is a failure."""
# fmt: on

STATUS_OF_NAME = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
    "not_found_error": 404,
    "permission_error": 403,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "request_too_large": 413,
    "throttlingException": 429,
    "validationException": 400,
}
"""The status that stands for an error which arrives inside a stream. Any other counts as 500."""
