"""Records the approved changes to protected files, and the commands that take back an undo."""

import contextlib
import hashlib
import os
import shlex
import stat
import time

from dsh_plugins.execution.files import replace, status_of
from dsh_plugins.execution.protection.copies import unlock
from dsh_plugins.execution.protection.git_layout import SET_ASIDE_MARK

_LIFETIME_SECONDS = 3600


class Ledger:
    """It holds an empty file for each change, where all runs see it and no command can write."""

    def __init__(self, folder: str) -> None:
        self._folder, self._way_back = folder, list[list[str]]()

    def add(self, path: str, what: object) -> None:
        """Record that a file's content or a setting was approved, or that dsh restored it."""
        with contextlib.suppress(OSError):
            os.makedirs(f"{self._folder}/ledger", 0o700, exist_ok=True)
            replace(self._entry(path, what), b"")

    def has(self, path: str, what: object) -> bool:
        entry = status_of(self._entry(path, what))
        return entry is not None and time.time() - entry.st_mtime < _LIFETIME_SECONDS

    def note_way_back(self, path: str, what: object, *commands: list[str]) -> None:
        """Note the commands that make an undone change again. The last to be noted run first."""
        self._way_back[:0] = [["touch", self._entry(path, what)], *commands]

    def set_aside(self, path: str, fingerprint: str = "", *, will_restore: bool = False) -> str:
        """Rename a file to where nothing will run it, and return its new path."""
        (folder, name), status = os.path.split(path), os.lstat(path)
        aside = f"{folder}/{name[:50]}{SET_ASIDE_MARK}{os.urandom(3).hex()}"  # names have a limit
        is_plain = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
        first = ["chmod", f"{stat.S_IMODE(status.st_mode):o}"] if is_plain else ["ls", "-d"]
        make_room = [["mv", path, f"{aside}old"]] * will_restore
        self.note_way_back(path, fingerprint, [*first, aside], *make_room, ["mv", aside, path])
        unlock(folder)
        os.rename(path, aside)
        if is_plain:
            os.chmod(aside, 0o600)
        return aside

    def save_way_back(self) -> str | None:
        """Write what was noted as a script, and return the command that runs it."""
        if not self._way_back:
            return None
        lines = map(shlex.join, [["mkdir", "-p", f"{self._folder}/ledger"], *self._way_back])
        self._way_back, script = [], f"{self._folder}/get-back-{os.urandom(3).hex()}.sh"
        with contextlib.suppress(OSError):
            replace(script, os.fsencode("\n".join(["set -e", *lines, ""])))
        return shlex.join(["sh", script])

    def _entry(self, path: str, what: object) -> str:
        return f"{self._folder}/ledger/{hashlib.sha256(ascii((path, what)).encode()).hexdigest()}"
