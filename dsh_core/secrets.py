"""The one definition of a secret: the names, the forms and the files that hold one.

The sandbox, diffs, exports, batch results and `--dump-config` all go by this module.
"""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from dsh_core.wording import snake_case

__all__ = [
    "MASK",
    "MIN_DISTINCT_LENGTH",
    "Secret",
    "is_env_file",
    "is_secret_file",
    "masked_file",
    "masked_text",
    "names_a_secret",
    "secrets_in_file",
    "with_secrets_restored",
]

MASK = "MASKED_BY_DSH"
"""What stands in a secret's place. It needs no quoting in a URL, a shell or a `.env` file."""
MIN_DISTINCT_LENGTH = 8
"""A shorter secret would also be found in ordinary text, so it cannot be masked by its value."""

# These stay strings until they are used, since most runs need few of them.
_SECRET_PART = (
    r"(api|access|secret|private|license|ssh|gpg)?keys?|auth|authorization|cookie|pat|pass"
    r"|.*(token|secrets?|password|passwd|passphrase|credentials?)"
)
_MORE_NAMES = ("pwd", "sig", "signature", "bearer", "jwt", "--user")
_ABOUT_A_SECRET = (
    r"(?i).*[_.-](ur[il]|host|port|domain|endpoint|path|file|dir|name|user|username|type|method"
    r"|mode|provider|algorithm|issuer|audience|ttl|timeout|lifetime|expiry|expires_in|expiration"
    r"|seconds|minutes|hours|days|length|size|limit|enabled|required)"
)
"""A name such as `AUTH_URL` or `TOKEN_TTL`, whose value only describes a secret."""
_PLACEHOLDER = (
    r"(?i)|true|false|yes|no|on|off|none|null|\d{1,3}|x+|\*+|\.+|change[_-]?me|password|secret"
    rf"|postgres|root|test|dev|example|your[_-].*|<.*>|\$\{{[\w.]+\}}|(?-i:\$[A-Z_]+)|{MASK}"
)
TOKEN_FORMS = (
    r"(?<=://hooks\.slack\.com/)[^\s\"']+|(?<=/webhooks/)[^\s\"']+"  # the address is the key
    r"|(?<=/hook/)[^\s\"']+|(?<=hooks/catch/)[^\s\"']+"
    r"|(?<=[Bb]earer )[\w.~+/=-]{6,}"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
    r"|(?<![\w-])(?:(?:sk|[sr]k_live|gh[opsu]|github_pat|glpat|xox[a-z]|hf)[-_]|AKIA|AIza|eyJ)"
    r"[\w.-]{12,}"
)
_TOKEN_HINTS = (
    *("hook", "earer ", "-----", "sk-", "sk_", "k_live", "gho", "ghp", "ghs", "ghu", "github_pat"),
    *("glpat", "xox", "hf-", "hf_", "AKIA", "AIza", "eyJ"),
)
"""Each of `TOKEN_FORMS` holds one of these. Looking for them saves compiling the pattern."""
_IN_AN_ADDRESS = r"://(?:[^/\s:@]{0,200}:([^\s\"']{1,200})|([^/\s:@]{16,200}))@"
_CURL_LOGIN = r""" -u ?["']?[^\s:]{0,200}:([^\s"']+)"""
_SCHEME = r"(?:[Bb]earer|[Bb]asic|[Tt]oken) +"
_VALUE = rf"""(?:{_SCHEME})?(?:"[^"]*"|'[^']*'|(?:\$\{{env\.\w+\}}|[^\s&;"'])+)"""
_NAME = r"""(?<![\w-])(-[\w-]+(?= +[^\s-])|[\w-]+(?=["']? ?[=:]))["']? ?[=:]? *"""
"""The start of `token=x`, `"token": "x"`, `X-Api-Key: x` or `--token x`."""
_ASSIGNMENT = (
    r"(?m)^(?:\ufeff|\xef\xbb\xbf)?[ \t#;]*+(?:export[ \t]+)?([^\s=]+?)[ \t]*+(?:=|:(?=[ \t]))"
    r"""[ \t]*+(?:"((?:[^"\\]|\\[\s\S])*+)"(?!\S)|'([^']*+)'(?!\S)|`([^`]*+)`(?!\S)"""
    r"|((?:[^\s]|[ \t]++(?![#\s]|\Z))*+))"
)
OTHER_SECRET_FILES = (
    *(".dev.vars", ".npmrc", ".pypirc", ".git-credentials"),
    *(".secrets", ".secrets.toml", "secrets.toml", "id_rsa", "id_ecdsa", "id_ed25519"),
)

Span = tuple[int, int]


class Secret(NamedTuple):
    """One secret value in a file of variables."""

    name: str
    """The variable that holds it, or nothing if it stands elsewhere, as in a comment."""
    value: str
    start: int


def names_a_secret(name: str) -> bool:
    """Say whether a name suggests a secret, as `apiKey` does and `maxTokens` does not."""
    parts = re.split(r"[\W_]+|(?<=\D)(?=\d)", snake_case(name))
    is_password = parts[-1] in ("pwd", "pw", "salt") and len(parts) > 1
    return is_password or any(re.fullmatch(_SECRET_PART, part) for part in parts)


def is_env_file(path: str) -> bool:
    """Say whether a file holds variables, as `.env.local` and `prod.env` do, and is no sample."""
    name = os.path.basename(path).lower()
    is_sample = name.endswith((".example", ".sample", ".template"))
    return (name.startswith(".env") or name.endswith(".env")) and not is_sample


def is_secret_file(path: str) -> bool:
    """Say whether a file is of a kind that holds secrets, such as `.env` or `.npmrc`."""
    return is_env_file(path) or os.path.basename(path).lower() in OTHER_SECRET_FILES


def masked_text(text: str) -> str:
    """Mask what has a secret's form in one value, such as the password in a database's URL."""
    return _replaced(text, [(span, MASK) for span in _merged(_spans_by_form(text))])


def secrets_in_file(text: str, public: Container[str] = ()) -> list[Secret]:
    """Find the secrets in a file of variables, other than the values known to be `public`."""
    found, done = [], 0

    def add(name: str, start: int, spans: Iterable[Span]) -> None:
        for first, last in _merged(spans):
            found.append(Secret(name, text[start + first : start + last], start + first))

    for line in re.finditer(_ASSIGNMENT, text):
        name, (start, end) = line[1], line.span(line.lastindex or 0)
        add("", done, _spans_by_form(text[done : line.end(1)]))
        add(name, start, _spans_in_variable(name, text[start:end]))
        done = end
    add("", done, _spans_by_form(text[done:]))
    return [secret for secret in found if secret.value not in public]


def masked_file(text: str, public: Container[str] = ()) -> str:
    """Mask the secrets in a file of variables. All else, such as `PORT=3000`, stays as it is."""
    spans = [(s.start, s.start + len(s.value)) for s in secrets_in_file(text, public)]
    return _replaced(text, [(span, MASK) for span in spans])


def with_secrets_restored(edited: str, original: str, public: Container[str] = ()) -> str:
    """Put a file's secrets back into an edited copy of `masked_file(original)`.

    Raises ValueError if the edit would lose a secret, or move one to where it is not masked.
    """
    secrets = secrets_in_file(original, public)
    waiting: dict[str, list[str]] = {}
    for secret in reversed(secrets):
        waiting.setdefault(masked_text(secret.name), []).append(secret.value)
    names = {
        line.start(line.lastindex or 0) + mask.start(): masked_text(line[1])
        for line in re.finditer(_ASSIGNMENT, edited)
        for mask in re.finditer(MASK, line[line.lastindex or 0])
    }
    changes = []
    for mask in re.finditer(MASK, edited):
        if values := waiting.get(name := names.get(mask.start(), "")):
            changes.append((mask.span(), values.pop()))
        elif MASK not in original:
            raise ValueError(f"{name or 'a line'} would get {MASK} in place of a real value")
    restored = _replaced(edited, changes)
    kept = Counter((secret.name, secret.value) for secret in secrets_in_file(restored, public))
    for name, _ in Counter((secret.name, secret.value) for secret in secrets) - kept:
        raise ValueError(f"the secret in {name or 'a comment'} would be lost or changed")
    return restored


def holds_secret(key: object) -> bool:
    """Say whether a key holds a secret. Keys such as `apiKeyEnv` only hold a secret's name."""
    name = snake_case(str(key))
    if str(key).lower() in _MORE_NAMES:
        return True
    return names_a_secret(name) and not name.endswith("_env") and name != "secrets"


def named_values(text: str) -> Iterator[tuple[str, Span]]:
    """Find the values that follow a secret's name within a text, as in `--token x`."""
    done = 0
    for name in re.finditer(_NAME, text):
        is_secret = name.start() >= done and holds_secret(name[1])
        if is_secret and (value := re.compile(_VALUE).match(text, name.end())):
            done = value.end()
            yield name[1], value.span()


def random_words(text: str) -> Iterator[Span]:
    """Find the long words that look generated, except in a path: folders have such names too."""
    if not text.startswith(("/", "./", "~/")) or " " in text:
        for word in re.finditer(r"[A-Za-z0-9]{20,}", text):
            numbers, capitals = re.findall(r"\d+", word[0]), re.findall("[A-Z]+", word[0])
            if len(numbers) >= 3 or len(capitals) > len(word[0]) / 5:
                yield word.span()


def _spans_in_variable(name: str, value: str) -> list[Span]:
    if re.fullmatch(_PLACEHOLDER, value):
        return []
    if holds_secret(name) and not re.fullmatch(_ABOUT_A_SECRET, name):
        return [(0, len(value))]
    return [*_spans_by_form(value), *random_words(value)]


def _spans_by_form(text: str) -> list[Span]:
    spans = []
    if any(hint in text for hint in _TOKEN_HINTS):
        spans += [token.span() for token in re.finditer(TOKEN_FORMS, text)]
    if "://" in text and "@" in text:
        spans += [user.span(user.lastindex or 0) for user in re.finditer(_IN_AN_ADDRESS, text)]
    if "curl" in text:
        spans += [login.span(1) for login in re.finditer(_CURL_LOGIN, text)]
    if any(sign in text for sign in ("=", ": ", '":', "--", "-H ")):
        for name, (start, end) in named_values(text):
            quotes = int(text[start] in "\"'")
            if not re.fullmatch(_ABOUT_A_SECRET, name):
                spans.append((start + quotes, end - quotes))
    return [(start, end) for start, end in spans if not re.fullmatch(_PLACEHOLDER, text[start:end])]


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _replaced(text: str, changes: Iterable[tuple[Span, str]]) -> str:
    parts, done = [], 0
    for (start, end), new in changes:
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])
