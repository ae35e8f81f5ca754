"""Keeps a project's secrets out of an export. A log holds them if the user has revealed them."""

import contextlib
import html
import json
import os
from collections.abc import Iterator, Mapping

from dsh_core.secrets import MASK, is_secret_file, secrets_in_file

_MIN_LENGTH = 8
"""A shorter value would also be found in ordinary text."""
_MAX_DEPTH, _MAX_BYTES = 4, 1 << 20


def without_project_secrets(text: str, folder: str, env: Mapping[str, str]) -> str:
    """Mask the values that are secrets in the project's `.env` files or in the environment."""
    # With no name before it, a variable counts only by its form, as a password in a URL does.
    sources = [*_secret_files(folder), *(f"#{value}" for value in env.values() if "://" in value)]
    values = {secret.value for source in sources for secret in secrets_in_file(source)}
    for value in sorted((v for v in values if len(v) >= _MIN_LENGTH), key=len, reverse=True):
        for spelling in (value, html.escape(value), json.dumps(value, ensure_ascii=False)[1:-1]):
            text = text.replace(spelling, MASK)
    return text


def _secret_files(root: str) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        is_deepest = folder.removeprefix(root).count("/") >= _MAX_DEPTH
        inner[:] = [n for n in inner if not (is_deepest or n[0] == "." or n == "node_modules")]
        for path in filter(os.path.isfile, (f"{folder}/{n}" for n in names if is_secret_file(n))):
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                yield file.read(_MAX_BYTES)
