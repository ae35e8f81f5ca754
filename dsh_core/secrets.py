"""Tells from a name whether its value is a secret."""

import os
import re

from dsh_core.wording import snake_case

__all__ = ["names_a_secret"]

_SECRET_PART = re.compile(
    r"(api|access|secret|private|license|ssh|gpg)?keys?|auth|authorization|cookie|pat|pass"
    r"|.*(token|secrets?|password|passwd|passphrase|credentials?)"
)


def names_a_secret(name: str) -> bool:
    """Say whether a name suggests a secret, as `apiKey` does and `maxTokens` does not."""
    parts = re.split(r"[\W_]+|(?<=\D)(?=\d)", snake_case(name))
    return snake_case(name) == "mysql_pwd" or any(map(_SECRET_PART.fullmatch, parts))


def is_env_file(path: str) -> bool:
    """Say whether a file holds variables, as `.env.local` and `prod.env` do, and is no sample."""
    name = os.path.basename(path).lower()
    is_sample = name.endswith((".example", ".sample", ".template"))
    return (name.startswith(".env") or name.endswith(".env")) and not is_sample
