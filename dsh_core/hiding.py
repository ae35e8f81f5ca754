"""Hides the secrets in config that is shown, recognizing them by their key or their form."""

import re
from typing import Any

from dsh_core.config.variables import REFERENCE
from dsh_core.secrets import names_a_secret
from dsh_core.wording import snake_case

__all__ = ["without_secrets"]

_HIDDEN = "${env.HIDDEN_BY_DUMP}"
_SCHEME = r"(?:[Bb]earer|Basic|[Tt]oken) +"
_VALUE = rf"""(?:{_SCHEME})?(?:"[^"]*"|'[^']*'|(?:\$\{{env\.\w+\}}|[^\s&;"'])+)"""
# `token=x`, `"token": "x"`, `X-Api-Key: x` and `--token x`. The value is only looked at, since it
# may hold a pair itself.
_NAME = re.compile(r"""(?<![\w-])(-[\w-]+(?= +[^\s-])|[\w-]+(?=["']? ?[=:]))["']? ?[=:]? *""")
_NAMED = re.compile(_VALUE)
_SHAPES = re.compile(
    r"(?<=://)[^/\s:@]{0,200}(?::\S{0,200})?(?=@)"  # user and password
    r"|(?<=://hooks\.slack\.com/)\S+|(?<=/webhooks/)\S+|(?<=/hook/)\S+"  # the address is the key
    r"|(?<=hooks/catch/)\S+"
    r"|(?<=[Bb]earer )[\w.~+/=-]{6,}"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?s:.*)"
    r"|(?<![\w-])(?:(?:sk|[sr]k_live|gh[opsu]|github_pat|glpat|xox[a-z]|hf)[-_]|AKIA|AIza|eyJ)"
    r"[\w.-]{12,}"
)
_WORD = re.compile(r"[A-Za-z0-9]{20,}")
_MORE_NAMES = ("pwd", "sig", "signature", "bearer", "jwt", "--user")


def without_secrets(value: Any, secret: bool = False) -> Any:
    """Replace each secret with a reference to an unset variable, so that reusing it fails."""
    if isinstance(value, dict):
        return {
            key: without_secrets(item, secret or _is_secret_in(value, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            without_secrets(item, secret or (_is_flag(before) and _holds_secret(before)))
            for before, item in zip([None, *value], value, strict=False)
        ]
    if value is None or isinstance(value, bool):
        return value
    if secret:
        return value if _only_refers(str(value)) else _HIDDEN
    return _hide_shapes(_hide_named(value)) if isinstance(value, str) else value


def _is_secret_in(mapping: dict[Any, Any], key: object) -> bool:
    if key in ("env", "headers") and isinstance(mapping[key], dict):
        return True  # they hold secrets under any name
    if key == "value" and _holds_secret(mapping.get("name")):  # {name: API_KEY, value: abc}
        return True
    return _holds_secret(key)


def _hide_named(text: str) -> str:
    parts, done = [], 0
    for name in _NAME.finditer(text):
        if name.start() >= done and _holds_secret(name[1]):
            value = _NAMED.match(text, name.end())
            if value and not _only_refers(value[0]):
                parts += [text[done : value.start()], _HIDDEN]
                done = value.end()
    return "".join([*parts, text[done:]])


def _hide_shapes(text: str) -> str:
    text = _SHAPES.sub(lambda found: found[0] if _only_refers(found[0]) else _HIDDEN, text)
    if text.startswith(("/", "./", "~/")) and " " not in text:
        return text  # folders have random names too
    return _WORD.sub(lambda word: _HIDDEN if _looks_random(word[0]) else word[0], text)


def _looks_random(word: str) -> bool:
    return len(re.findall(r"\d+", word)) >= 3 or len(re.findall("[A-Z]+", word)) > len(word) / 5


def _only_refers(text: str) -> bool:
    return REFERENCE.sub("", text).strip(" :\"'").lower() in ("", "bearer", "basic", "token")


def _is_flag(item: object) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"-[\w-]+", item))


def _holds_secret(key: object) -> bool:
    """Say whether a key holds a secret. Keys such as `apiKeyEnv` only hold a secret's name."""
    name = snake_case(str(key))
    if str(key).lower() in _MORE_NAMES:
        return True
    return names_a_secret(name) and not name.endswith("_env") and name != "secrets"
