"""Tells from a name whether its value is a secret."""

import re

from dsh_core.wording import snake_case

_SECRET_PART = re.compile(
    r"(api|access|secret|private|license|ssh|gpg)?keys?|auth|authorization|cookie|pat|pass"
    r"|.*(token|secrets?|password|passwd|passphrase|credentials?)"
)


def names_a_secret(name: str) -> bool:
    """True of `apiKey`, `GH_TOKEN` and `PGPASSWORD`; not of `KEYBOARD` or `maxTokens`."""
    parts = re.split(r"[\W_]+|(?<=\D)(?=\d)", snake_case(name))
    return snake_case(name) == "mysql_pwd" or any(map(_SECRET_PART.fullmatch, parts))
