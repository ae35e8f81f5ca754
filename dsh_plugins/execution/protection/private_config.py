"""A copy of a repository's or a submodule's config, which commands write in place of it.

A link to the copy is mounted over `.git/config`, and git follows it. The real file stays closed,
so whatever changes there is the user's doing. Harmless changes to the copy are carried over.
"""

import contextlib
import os
from collections.abc import Callable

from dsh_core.secrets import MASK
from dsh_plugins.execution.protection import git_config, git_layout
from dsh_plugins.execution.protection.config_changes import (
    leads_to_agents_hooks,
    not_kept,
    places_a_submodule,
    refused_names,
)
from dsh_plugins.execution.protection.copies import Stamp, holds, overwrite, stamp_of, status_of
from dsh_plugins.execution.protection.git_config import Setting, rewritten, values_in


class PrivateConfig:
    def __init__(self, real: str, top: str, folder: str, link: str) -> None:
        """`folder` is writable for commands, and holds the copy. `link` is made to lead there."""
        self.real, self.folder, self.link = real, folder, link
        self._top, self._copy = top, f"{folder}/config"
        self._original: bytes | None = None
        self._given = b""
        self._stamps: dict[str, Stamp] = {}
        os.symlink(self._copy, link)

    def exchange(self, is_writable: Callable[[str], bool]) -> list[str]:
        """Carry the commands' changes to the real file, and the user's changes to the copy."""
        if self._stamps and all(holds(stamp, path) for path, stamp in self._stamps.items()):
            return []
        if os.path.realpath(folder := os.path.dirname(self.real)) != folder:
            return []  # an older job has swapped a submodule's folder for a link
        statuses = {path: status_of(path) for path in (self.real, self._copy)}
        now = b"" if os.path.islink(self._copy) else git_layout.read(self._copy)
        if now == self._given and git_layout.read(self.real) == self._original:
            self._stamps = {path: stamp_of(s) if s else None for path, s in statuses.items()}
            return []
        try:
            notices = self._carry_over(now, is_writable) if now and now != self._given else []
        except FileExistsError:  # the copy keeps the change, for the next try
            return [f"git's settings are not saved yet, since {self.real}.lock exists."]
        except OSError as error:
            notices = [f"git's settings could not be saved in {self.real}: {error.strerror}."]
        self._original = git_layout.read(self.real)
        shown = git_config.masked(self._original)
        with contextlib.suppress(OSError):  # a command may have spoiled its own copy's folder
            if shown != now:
                with open(draft := f"{self._copy}.{os.urandom(6).hex()}", "xb") as file:
                    file.write(shown)
                os.replace(draft, self._copy)
        self._given = shown
        return notices

    def _carry_over(self, now: bytes, is_writable: Callable[[str], bool]) -> list[str]:
        before, after = values_in(self._given), values_in(now)
        original = values_in(self._original or b"")
        # A remote that was renamed brings its masked address along.
        real_value = {
            shown: real
            for name, values in before.items()
            for shown, real in zip(values, original.get(name, ()), strict=False)
        }

        def is_harmless(setting: Setting) -> bool:
            return setting.is_harmless or places_a_submodule(setting, self.real, is_writable)

        def may_stay(setting: Setting) -> bool:
            if MASK in setting.value and not (
                setting.names_a_repository and setting.value in real_value
            ):
                return False
            is_way_out = leads_to_agents_hooks(setting, after, self._top, is_writable)
            return is_harmless(setting) and not is_way_out

        refused = refused_names(before, after, may_stay)
        refused += [
            name
            for name, values in before.items()
            if name not in after and not all(is_harmless(Setting(name, v)) for v in values)
        ]
        changes = {
            name: [real_value.get(v, v) if MASK in v else v for v in after.get(name, ())]
            for name in {**before, **after}
            if before.get(name) != after.get(name) and name not in refused
        }
        if changes:
            self._save(changes)
        return [not_kept(refused, self.real)] if refused else []

    def _save(self, changes: git_config.Values) -> None:
        """Write under git's own lock, and in place: a new file would shed the mounts over it."""
        with open(lock := f"{self.real}.lock", "xb"):
            try:
                overwrite(self.real, rewritten(git_layout.read(self.real), changes))
            finally:
                os.unlink(lock)
