"""The folder in dsh's home that holds marketplaces and the plugins installed from them.

Each version has a folder of its own, and `state.json` says which are in use. So a change takes
effect in one step, and a process that is killed harms nothing.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.bridges.claude_code.plugins import LAYOUT as CLAUDE
from dsh_plugins.bridges.codex.plugins import LAYOUT as CODEX
from dsh_plugins.bridges.documents import as_object, as_text, changing_document, read_document
from dsh_plugins.bridges.setups.locations import STORE
from dsh_plugins.bridges.setups.plugin_folder import Plugin, read_plugin

LAYOUTS = (CLAUDE, CODEX)
VARIANT = "v"
"""Stands between a commit and a hash, where a second marketplace entry names the same commit."""


class State(NamedTuple):
    marketplaces: dict[str, Json]
    """The `source` and the `commit` of each, by name."""
    plugins: dict[str, Json]
    """The `commit` and the `options` of each, by `NAME@MARKETPLACE`."""


class Store:
    def __init__(self, home: Path) -> None:
        self.folder = home / STORE
        self.file = self.folder / "state.json"

    def state(self) -> State:
        return self._checked(read_document(self.file))

    @contextlib.contextmanager
    def changing(self) -> Iterator[State]:
        with changing_document(self.file) as document:
            yield (state := self._checked(document))
            document.update(state._asdict())

    def _checked(self, document: Json) -> State:
        state = State(*(as_object(document.get(key)) for key in State._fields))
        for records in state:
            if not all(as_text(as_object(r).get("commit")).isalnum() for r in records.values()):
                raise ConfigError(f"{self.file} is damaged. Delete it, and add the plugins again.")
        return state

    def marketplace_folder(self, name: str, commit: str) -> Path:
        return self.folder / "sources" / name / commit[:12]

    def version_folder(self, id: str, commit: str) -> Path:
        """Return the folder with a plugin's `files` and its marketplace's `entry.json`."""
        commit, mark, variant = commit.partition(VARIANT)
        return self.folder / "plugins" / id / f"{commit[:12]}{mark}{variant}"

    def plugin(self, id: str, record: Json) -> Plugin:
        folder = self.version_folder(id, record["commit"])
        root, entry = str(folder / "files"), read_document(folder / "entry.json")
        layout = next((e for e in LAYOUTS if os.path.isfile(f"{root}/{e.manifest}")), CLAUDE)
        options = as_object(record.get("options"))
        return read_plugin(id, root, str(self.folder), layout, entry, options)
