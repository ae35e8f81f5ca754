"""Keeps the tokens that users write into hooks and server entries out of messages and logs."""

import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from dsh_core.hiding import HIDDEN, without_secrets
from dsh_core.secrets import MASK, MIN_DISTINCT_LENGTH, secrets_in_file
from dsh_hookspecs import Json
from dsh_plugins.bridges.documents import as_list, as_object


def masked_line(line: str) -> str:
    """Mask whatever may be a secret in a command line or a URL."""
    return str(without_secrets(line)).replace(HIDDEN, MASK)


def masked_argv(argv: Iterable[object]) -> str:
    """Do the same for the words of a command, and join them."""
    return shlex.join(word.replace(HIDDEN, MASK) for word in without_secrets([*map(str, argv)]))


def secrets_of(entry: Json) -> list[str]:
    """List the secrets that a server's or a provider's entry spells out, the longest first."""
    pairs = [*as_object(entry.get("env")).items(), *as_object(entry.get("headers")).items()]
    pairs += as_object(entry.get("oauth")).items()
    words = [*map(str, as_list(entry.get("args")))]
    pairs += [(flag, word) for flag, word in pairwise(words) if flag[:1] == "-"]
    pairs += [("text", text) for text in (*words, entry.get("url"), entry.get("baseURL"))]
    found = (secret.value for name, value in pairs for secret in secrets_in_file(f"{name}={value}"))
    secrets = {value.rpartition(" ")[2] for value in found if "${" not in value}  # no `Bearer`
    return sorted((s for s in secrets if len(s) >= MIN_DISTINCT_LENGTH), key=len, reverse=True)


def prepare_for(entry: Json, path: Path, notice: Callable[[str], object]) -> None:
    """Close a file to other users before it takes an entry, any part of which may be a token."""
    with suppress(OSError):  # a new file is private anyway
        path.chmod(path.stat().st_mode & 0o700)
    if path.is_symlink() and secrets_of(entry):
        advice = "Take it out before you commit or share that file."
        notice(f"a secret goes into {path.resolve()}, which {path.name} links to. {advice}")
