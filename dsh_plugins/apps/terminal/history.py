"""What was typed before, for the keys Up, Down and Ctrl-R."""

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from prompt_toolkit.history import FileHistory

from dsh_core.files import replace_file
from dsh_plugins.apps.terminal.pastes import Pastes
from dsh_plugins.kit import ConfigError

_MAX_BYTES = 2 * 1024 * 1024
_ENTRY = b"\n# "
"""The bytes with which prompt_toolkit begins each entry of the file."""


class History(FileHistory):
    """Passes each new line to `on_line`, which removes API keys from it and then calls `keep`."""

    def __init__(self, path: Path, pastes: Pastes, on_line: Callable[[str], None]) -> None:
        super().__init__(path)
        self._path, self._pastes, self._on_line = path, pastes, on_line

    def load_history_strings(self) -> Iterable[str]:
        with contextlib.suppress(OSError, ConfigError):
            self._drop_oldest()
        with contextlib.suppress(OSError):
            yield from map(self._pastes.fold, super().load_history_strings())

    def newest_first(self) -> list[str]:
        """Return each stored line once, with its pastes."""
        with contextlib.suppress(OSError):
            return list(dict.fromkeys(super().load_history_strings()))
        return []

    def store_string(self, string: str) -> None:
        self._on_line(self._pastes.unfold(string))

    def keep(self, line: str) -> None:
        with contextlib.suppress(OSError):  # a full disk must not end the session
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._path.touch(0o600)
            super().store_string(line)

    def _drop_oldest(self) -> None:
        """Keep the file small, since all of it is read at each start."""
        if self._path.stat().st_size > _MAX_BYTES:
            with self._path.open("rb") as file:
                file.seek(-_MAX_BYTES // 2, os.SEEK_END)
                _, start, rest = file.read().partition(_ENTRY)
            replace_file(self._path, start + rest)
