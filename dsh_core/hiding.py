"""Hides the secrets in config that is shown, recognizing them by their key or their form."""

import re
from collections.abc import Iterable
from typing import Any

from dsh_core.config.variables import REFERENCE
from dsh_core.secrets import TOKEN_FORMS, holds_secret, named_values, random_words

__all__ = ["HIDDEN", "without_secrets"]

HIDDEN = "${env.HIDDEN_BY_DUMP}"
"""What `without_secrets` puts in a secret's place."""
_USER_AND_PASSWORD = r"(?<=://)[^/\s:@]{0,200}(?::\S{0,200})?(?=@)"


def without_secrets(value: Any, secret: bool = False) -> Any:
    """Replace each secret with a reference to an unset variable, so that reusing it fails."""
    if isinstance(value, dict):
        return {
            key: without_secrets(item, secret or _is_secret_in(value, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            without_secrets(item, secret or (_is_flag(before) and holds_secret(before)))
            for before, item in zip([None, *value], value, strict=False)
        ]
    if value is None or isinstance(value, bool):
        return value
    if secret:
        return value if _only_refers(str(value)) else HIDDEN
    return _hide_in_text(value) if isinstance(value, str) else value


def _is_secret_in(mapping: dict[Any, Any], key: object) -> bool:
    if key in ("env", "headers") and isinstance(mapping[key], dict):
        return True  # they hold secrets under any name
    if key == "value" and holds_secret(mapping.get("name")):  # {name: API_KEY, value: abc}
        return True
    return holds_secret(key)


def _hide_in_text(text: str) -> str:
    text = _hide(text, (span for _, span in named_values(text)))
    forms = re.finditer(f"{_USER_AND_PASSWORD}|{TOKEN_FORMS}", text)
    text = _hide(text, (form.span() for form in forms))
    return _hide(text, random_words(text))


def _hide(text: str, spans: Iterable[tuple[int, int]]) -> str:
    parts, done = [], 0
    for start, end in spans:
        if not _only_refers(text[start:end]):
            parts += [text[done:start], HIDDEN]
            done = end
    return "".join([*parts, text[done:]])


def _only_refers(text: str) -> bool:
    return REFERENCE.sub("", text).strip(" :\"'").lower() in ("", "bearer", "basic", "token")


def _is_flag(item: object) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"-[\w-]+", item))
