"""Classifies a provider's error, and decides whether the request is worth trying again."""

import math
import re
import time
from collections.abc import Mapping
from typing import Any

from dsh_hookspecs.errors import ModelError
from dsh_plugins.kit import json

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)|billing_error"
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size_error|maximum context length is"
    r"|prompt (is )?too long|exceeds the context window|exceed the configured limit"
    r"|exceed context limit|input token count.{0,80}exceeds the maximum",
    re.IGNORECASE,
)
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
    "not_found_error": 404,
    "request_too_large": 413,
    "permission_error": 403,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    text = body.decode(errors="replace")
    try:
        detail = _message(json.loads(body))
    except (ValueError, TypeError, RecursionError):
        detail = text
    retry_after = _retry_after(headers)
    if _SPENT.search(text) or (status == 402 and retry_after is None):
        code, advice = "QUOTA", " Add credit, or choose another model."
    elif status in (402, 429):
        code, advice = "RATE_LIMIT", ""
    elif status in (401, 403):
        code, advice = "AUTH", " Check the API key."
    elif status == 413 or _TOO_LONG.search(text):
        code, advice = "CONTEXT_WINDOW_EXCEEDED", ""
    elif status >= 500 or status in (408, 409):
        code, advice = "SERVER", ""
    else:
        code, advice = "INVALID_REQUEST", ""
    if status == 404 and code == "INVALID_REQUEST":
        advice = " Check the base URL and the model."
    elif 300 <= status < 400:
        advice = " dsh does not send a key to another address. Correct the base URL."
    temporary = code in ("RATE_LIMIT", "SERVER")
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), temporary)
    return ModelError(
        f"the provider answered {status}: {_shortened(detail, 2000).rstrip('.')}.{advice}",
        code,
        status=status,
        retryable=code not in ("AUTH", "QUOTA") and retry,
        retry_after=retry_after,
    )


def from_stream(error: Any) -> ModelError:
    """Classify an error that arrived as an event in a response with status 200."""
    fields = error if isinstance(error, dict) else {}
    code, kind = fields.get("code"), str(fields.get("type"))
    named = _STATUS_OF_TYPE.get(kind) or _STATUS_OF_TYPE.get(str(code), 500)
    status = code if isinstance(code, int) and 400 <= code < 600 else named
    return from_response(status, {}, json.dumps({"error": error}))


def from_page(host: str, body: bytes) -> ModelError:
    """Classify a response with status 200 that is not a stream: an error or a web page."""
    try:
        return from_stream(json.loads(body)["error"])
    except (ValueError, LookupError, TypeError, RecursionError):
        start = _shortened(body.decode(errors="replace"), 300)
    problem = f"{host} sent no event stream. Check the base URL and any proxy: {start}"
    return ModelError(problem, "TRANSPORT", retryable=True)


def _shortened(text: str, length: int) -> str:
    """Cut between words, since half a key would not be recognised and hidden."""
    line = " ".join(text.split())
    return line if len(line) <= length else line[:length].rpartition(" ")[0]


def _message(body: Any) -> str:
    match body:
        case [inner, *_] | {"error": inner} if inner:
            return _message(inner)
        case {"message": inner} if inner:
            return _message(inner)
    return body if isinstance(body, str) else json.dumps(body).decode()


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers[name]) / scale
        except (KeyError, ValueError):
            continue
        return max(0, seconds) if math.isfinite(seconds) else None
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after", ""))
    try:
        return max(0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None
