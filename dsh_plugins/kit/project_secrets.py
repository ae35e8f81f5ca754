"""Keeps a project's secrets out of text that no sandbox has masked, such as an export."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dsh_core.secrets import MASK, MIN_DISTINCT_LENGTH, is_secret_file, secrets_in_file
from dsh_plugins.kit.git import find_repository

_MAX_DEPTH, _MAX_BYTES = 4, 1 << 20


class ProjectSecrets:
    """The values that are secrets in a project's `.env` files or in the environment."""

    def __init__(
        self, workspace: str, current_folder: str, env: Mapping[str, str], more: Iterable[str] = ()
    ) -> None:
        """The current folder's repository counts too, since a session's worktree may be gone.

        So do the secret files among the paths in `more`.
        """
        roots = {workspace}
        for repository in filter(None, map(find_repository, (workspace, current_folder))):
            main = repository.common_folder.resolve()
            roots |= {str(repository.top), str(main.parent if main.name == ".git" else workspace)}
        sources = [text for root in roots for text in secret_file_texts(root)]
        sources += _texts(filter(is_secret_file, more))
        # With no name before it, a variable counts only by its form, as a password in a URL does.
        sources += [f"#{value}" for value in env.values() if "://" in value]
        found = (secret.value for source in sources for secret in secrets_in_file(source))
        values = {value for value in found if len(value) >= MIN_DISTINCT_LENGTH}
        # A call's arguments are logged as the JSON text that the model wrote.
        values |= {json.dumps(v, ensure_ascii=e)[1:-1] for v in values for e in (True, False)}
        self._spellings = sorted(values, key=len, reverse=True)

    def masked(self, value: Any) -> Any:
        """Mask them in a text or in JSON data, before any format can escape or shorten them."""
        if not self._spellings:
            return value
        if isinstance(value, dict):
            return {key: self.masked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [*map(self.masked, value)]
        for spelling in self._spellings if isinstance(value, str) else ():
            value = value.replace(spelling, MASK)
        return value


def secret_file_texts(root: str) -> Iterator[str]:
    """Yield the content of each secret file in a folder, and in the nearest ones below it."""
    for folder, inner, names in os.walk(root):
        is_deepest = folder.removeprefix(root).count("/") >= _MAX_DEPTH
        inner[:] = [n for n in inner if not (is_deepest or n[0] == "." or n == "node_modules")]
        yield from _texts(f"{folder}/{name}" for name in names if is_secret_file(name))


def _texts(paths: Iterable[str]) -> Iterator[str]:
    for path in filter(os.path.isfile, paths):
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            yield file.read(_MAX_BYTES)
