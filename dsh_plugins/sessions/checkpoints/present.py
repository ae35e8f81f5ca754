"""Looks at single paths of a workspace as they are now, for a rewind that needs no whole scan."""

import errno
import os
import stat
from collections.abc import Iterable, Mapping

from dsh_plugins.sessions.checkpoints import journal, packs
from dsh_plugins.sessions.checkpoints.journal import Record
from dsh_plugins.sessions.checkpoints.states import (
    MAX_COPY_BYTES,
    NoCopy,
    State,
    content_of,
    has_copy,
    identity,
    is_direct,
    is_file,
    key_of,
    read_content,
)
from dsh_plugins.sessions.checkpoints.workspace import Workspace


class Present:
    """Describes paths so that they compare with the records' states. It copies only when asked."""

    def __init__(self, workspace: Workspace, records: Iterable[Record]) -> None:
        records = list(records)
        self.workspace = workspace
        self.aliases = journal.aliases_in(records)
        self.assumed: dict[str, State] = {}
        """States to report in place of the real ones, to plan as if a killed rewind had not run."""
        pairs = (p for r in records for kind in journal.KINDS for p in r.get(kind, {}).values())
        self._contents = {key_of(state): content_of(state) for p in pairs for state in p if state}
        self._states: dict[str, State] = {}
        self._is_readable: dict[str, bool] = {}

    def resolved(self, state: State) -> State:
        """Give a state its copy, if one was made of the same file under another name."""
        return state and (state[0], self.aliases.get(key_of(state), state[1]))

    def state(self, path: str) -> State:
        return self.assumed[path] if path in self.assumed else self.real_state(path)

    def real_state(self, path: str) -> State:
        """Describe a path. The content of a file that no record knows is only its digest."""
        if path not in self._states:
            self._states[path] = self._look(path)
        return self._states[path]

    def names_in(self, folder: str) -> set[str]:
        """List the paths that are directly in a folder."""
        try:
            paths = {f"{folder}/{name}" for name in os.listdir(self.workspace.place(folder))}
        except (FileNotFoundError, NotADirectoryError):
            paths = set()
        except OSError:
            return {f"{folder}/?"}
        return {path for path in paths if self.assumed.get(path, True)}

    def can_read(self, state: State) -> bool:
        """Say whether a state has a copy that is still there and whole."""
        if not has_copy(state):
            return False
        if (copy := content_of(state)) not in self._is_readable:
            self._is_readable[copy] = self.workspace.packs.read(copy) is not None
        return self._is_readable[copy]

    def can_copy(self, path: str) -> bool:
        """Say whether a file could be copied now, so that an undo can bring it back."""
        place = self.workspace.place(path)
        try:
            status = os.lstat(place)
        except OSError:
            return False
        is_readable = stat.S_ISLNK(status.st_mode) or os.access(place, os.R_OK)
        was_secret = content_of(self.state(path)).endswith(NoCopy.SECRET)
        is_secret = was_secret or self.workspace.is_secret(path)
        is_small = status.st_size <= MAX_COPY_BYTES
        return is_file(status.st_mode) and is_readable and is_small and not is_secret

    def copy(self, states: Mapping[str, State]) -> dict[str, State]:
        """Give each of these files a copy. Raises OSError, also if one has changed meanwhile."""
        copied: dict[str, State] = {}
        with self.workspace.packs.writing() as pack:
            for path, state in states.items():
                if not state or self.can_read(state):
                    copied[path] = state
                    continue
                place = self.workspace.place(path)
                content = read_content(place, state[0], MAX_COPY_BYTES)
                digest = packs.digest_of(content or b"")
                if content is None or (has_copy(state) and digest != key_of(state)):
                    raise OSError(errno.EBUSY, "it is being changed right now", place)
                copied[path] = state[0], pack.add(content, digest)
                if not has_copy(state):
                    self.aliases[key_of(state)] = content_of(copied[path])
        return copied

    def _look(self, path: str) -> State:
        place = self.workspace.place(path)
        try:
            status = os.lstat(place)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return (stat.S_IFREG, f"! {NoCopy.UNREADABLE}") if is_direct(place) else None
        if not is_direct(place):
            return None
        mode, name = status.st_mode, identity(status)
        if name in self._contents or name in self.aliases:
            return self.resolved((mode, self._contents.get(name, name)))
        if stat.S_ISDIR(mode):
            return mode, ""
        if self.workspace.is_secret(path):
            return mode, f"{name} {NoCopy.SECRET}"
        try:
            content = read_content(place, mode, MAX_COPY_BYTES)
        except OSError:
            return mode, f"{name} {NoCopy.UNREADABLE}"
        if content is None:
            return mode, f"{name} {NoCopy.TOO_LARGE}"
        digest = packs.digest_of(content)
        return mode, self._contents.get(digest, digest)
