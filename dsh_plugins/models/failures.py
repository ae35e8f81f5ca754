"""Turns a provider's error, or the reason that a reply ended for, into a classified failure.

The rules are imported at the first failure, since most runs have none.
"""

import math
import re
import time
from collections.abc import Mapping
from typing import Any, cast

from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.models import Finish
from dsh_plugins.kit import json
from dsh_plugins.kit.reactions import calls_for

_ADVICE = {
    "AUTH": " Check the API key.",
    "QUOTA": " Add credit, or choose another model.",
}
_STATED_DELAY = (
    r'(?:"retryDelay": ?"|(?:retry|try again) (?:in|after) )'
    r"(?:(\d{1,3})h)?(?:(\d{1,4})m(?!s))?(\d{1,9}(?:\.\d{1,12})?) ?(ms|s)"
)


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    from dsh_plugins.models.failure_rules import RULES

    text = body.decode(errors="replace")
    try:
        detail = _message(json.loads(body))
    except (ValueError, TypeError, RecursionError):
        detail = text
    searched = f"{text} {detail}"
    code = next(
        rule.code
        for rule in RULES
        if status in rule.statuses and re.search(rule.wording, searched, re.IGNORECASE)
    )
    retry_after = _delay_in_headers(headers)
    if status == 402 and retry_after is not None:  # credit that is held for running requests
        code = "RATE_LIMIT"
    advice = _ADVICE.get(code, "")
    if status == 404 and code == "INVALID_REQUEST":
        advice = " Check the base URL and the model."
    elif 300 <= status < 400:
        advice = " dsh does not send a key to another address. Correct the base URL."
    asked = headers.get("x-should-retry")
    is_wanted = asked == "true" and code == "INVALID_REQUEST"
    return ModelError(
        f"the provider answered {status}: {_shortened(detail, 2000).rstrip('.')}.{advice}",
        code,
        status=status,
        retryable=is_wanted or (calls_for(code, "retry") and asked != "false"),
        retry_after=_delay_in_text(searched) if retry_after is None else retry_after,
    )


def from_stream(error: Any) -> ModelError:
    """Classify an error that arrived as an event in a response with status 200."""
    from dsh_plugins.models.failure_rules import STATUS_OF_NAME

    fields = error if isinstance(error, dict) else {}
    code, kind = str(fields.get("code")), str(fields.get("type"))
    named = STATUS_OF_NAME.get(kind) or STATUS_OF_NAME.get(code, 500)
    status = int(code) if re.fullmatch(r"[45][0-9]{2}", code) else named
    return from_response(status, {}, json.dumps({"error": error}))


def from_page(host: str, body: bytes) -> ModelError:
    """Describe a web page that came in place of a reply."""
    start = _shortened(body.decode(errors="replace"), 300)
    problem = f"{host} sent no event stream. Check the base URL and any proxy: {start}"
    return ModelError(problem, "TRANSPORT", retryable=True)


def from_ending(reason: str, explanation: str = "") -> Finish:
    """Return how a reply ended for an unusual reason. Raises ModelError if it is no answer."""
    from dsh_plugins.models.failure_rules import ENDINGS

    found = (kind for wording, kind in ENDINGS if re.search(wording, reason, re.IGNORECASE))
    kind, reason = next(found, None), _shortened(reason, 200)
    if kind == "malformed":
        raise ModelError(f"the model's tool call could not be read ({reason}).", "MALFORMED_REPLY")
    if kind == "refused":
        raise from_refusal(reason, explanation)
    if kind is None:
        raise ModelError(f"the provider gave up: {reason}.", "SERVER", retryable=True)
    return cast(Finish, kind)


def from_refusal(reason: str, explanation: str) -> ModelError:
    """Describe a reply that was stopped for the provider's policy."""
    said = f": {_shortened(explanation, 2000).rstrip('.')}" if explanation else ""
    problem = f"the provider's content filter stopped the reply ({reason}){said}."
    return ModelError(problem, "REFUSED")


def adjustments(error: ModelError) -> dict[str, object]:
    """Return the `compat` switches that would avoid a refusal of the request's form."""
    from dsh_plugins.models.failure_rules import ADJUSTMENTS

    if error.status not in (400, 422, 500) or error.code == "REFUSED":
        return {}
    return {
        switch: value
        for wording, switch, value in ADJUSTMENTS
        if re.match(wording, str(error), re.IGNORECASE)
    }


def _shortened(text: str, length: int) -> str:
    """Cut between words, since half a key would not be recognised and hidden."""
    line = " ".join(text.split())
    return line if len(line) <= length else line[:length].rpartition(" ")[0]


def _message(body: Any) -> str:
    match body:
        case [inner, *_] | {"error": inner} if inner:
            return _message(inner)
        case {"message": outer, "metadata": {"raw": raw}} if raw:  # OpenRouter wraps the real one
            return f"{_message(outer)}: {_message(raw)}"
        case {"message": inner} | {"Message": inner} | {"detail": str(inner)} if inner:
            return _message(inner)
    return body if isinstance(body, str) else json.dumps(body).decode()


def _delay_in_text(text: str) -> float | None:
    if not (found := re.search(_STATED_DELAY, text, re.IGNORECASE)):
        return None
    hours, minutes, rest, unit = found.groups("0")
    return int(hours) * 3600 + int(minutes) * 60 + float(rest) / (1000 if unit == "ms" else 1)


def _delay_in_headers(headers: Mapping[str, str]) -> float | None:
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
