"""A copy of a repository's config, which commands write in place of it.

A link to the copy is mounted over `.git/config`, and git follows it. The real file stays closed,
so whatever changes there is the user's doing. Harmless changes to the copy are carried over.
"""

import contextlib
import os

from dsh_core.secrets import MASK
from dsh_plugins.execution import files
from dsh_plugins.execution.protection import config_changes
from dsh_plugins.execution.protection.git_config import Setting, masked, rewritten, values_in


class PrivateConfig:
    def __init__(self, real: str, top: str, folder: str, link: str) -> None:
        """`folder` is writable for commands, and holds the copy. `link` is made to lead there."""
        self.real, self.folder, self.link = real, folder, link
        self._top, self._copy = top, f"{folder}/config"
        self._original = self._given = b""
        self._stamps: dict[str, files.Stamp] = {real: (0, 0)}
        os.symlink(self._copy, link)

    def exchange(self, is_open: config_changes.IsOpen) -> list[str]:
        """Carry the commands' changes to the real file, and the user's changes to the copy."""
        if all(files.holds(stamp, path) for path, stamp in self._stamps.items()):
            return []
        if os.path.realpath(folder := os.path.dirname(self.real)) != folder:
            return []  # an older job has swapped the git folder for a link
        stamps = {path: files.stamp_of(files.status_of(path)) for path in (self.real, self._copy)}
        is_there = os.path.isfile(self._copy) and not os.path.islink(self._copy)
        now = files.read(self._copy) if is_there else b""
        # git never empties the shared config, so a command that does has only spoiled its copy.
        is_whole = bool(now) or (is_there and self.real.endswith(".worktree"))
        try:
            notices = self._carry_over(now, is_open) if is_whole and now != self._given else []
        except FileExistsError:  # the copy keeps the change, for the next try
            return [f"git's settings are not saved yet, since {self.real}.lock exists."]
        except OSError as error:
            notices = [f"git's settings could not be saved in {self.real}: {error.strerror}."]
        self._stamps, self._original = stamps, files.read(self.real)
        self._given = masked(self._original)
        if self._given != now or not is_there:
            with contextlib.suppress(OSError):  # a command may have spoiled its own copy's folder
                files.replace(self._copy, self._given)
        return notices

    def _carry_over(self, now: bytes, is_open: config_changes.IsOpen) -> list[str]:
        before, after, original = map(values_in, (self._given, now, self._original))
        # A remote that was renamed brings its masked address along.
        real_value = {
            shown: real
            for name, values in before.items()
            for shown, real in zip(values, original.get(name, ()), strict=False)
        }

        def may_stay(setting: Setting, top: str = self._top) -> bool:
            is_real = MASK not in setting.value
            is_real |= setting.names_a_repository and setting.value in real_value
            return is_real and config_changes.is_harmless(setting, self.real, after, top, is_open)

        removed = {name: values for name, values in before.items() if name not in after}
        refused = config_changes.refused_names(before, after, may_stay)
        refused += config_changes.refused_names(
            {}, removed, lambda setting: may_stay(setting, top="")
        )
        changes = {
            name: [real_value.get(v, v) if MASK in v else v for v in after.get(name, ())]
            for name in {**before, **after}
            if before.get(name) != after.get(name) and name not in refused
        }
        if changes:  # under git's own lock, and in place, since a new file would shed its mounts
            open(lock := f"{self.real}.lock", "xb").close()
            try:
                files.overwrite(self.real, rewritten(files.read(self.real), changes))
            finally:
                os.unlink(lock)
        return [config_changes.not_kept(refused, self.real)] if refused else []
