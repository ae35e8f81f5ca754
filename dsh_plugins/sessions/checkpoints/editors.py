"""Recognizes the traces that editors leave when the user saves a file.

The system does not record which process wrote a file. These traces are all that tells a save from
the work of a command that was running at the same time.
"""

import contextlib
import filecmp
import glob
import os
import re
from collections.abc import Collection
from functools import cached_property

from dsh_plugins.sessions.checkpoints.workspace import Workspace

_SIDE_FILE = re.compile(r"\.(.+)\.(?:sw[nop]|kate-swp)|\.#(.+)|#(.+)#|\.~lock\.(.+)#")
"""What Vim, nano, Kate, Emacs and LibreOffice keep beside a file that is being edited."""
_NEOVIM_SWAP_FOLDER = ".local/state/nvim/swap"
_HISTORIES = (".config/*", "Library/Application Support/*", ".*-server/data")
"""Where VS Code and its forks have `User/History`, which gets a copy of each file that is saved."""
_HOUR = 3600 * 10**9


class EditorTraces:
    """The traces since some time. `changed` has the workspace's paths that changed since then."""

    def __init__(self, workspace: Workspace, changed: Collection[str], since: int) -> None:
        self._workspace, self._since = workspace, since
        self._being_edited = {
            os.path.join(os.path.dirname(path), match[match.lastindex or 0])
            for path in changed
            if (match := _SIDE_FILE.fullmatch(os.path.basename(path)))
        }

    @staticmethod
    def is_their_own(path: str) -> bool:
        """Say whether a file is an editor's swap or lock file."""
        return bool(_SIDE_FILE.fullmatch(os.path.basename(path)))

    def saved(self, path: str) -> bool:
        """Say whether there is a sign that the user has saved a file."""
        place, home = self._workspace.place(path), self._workspace.user_home
        swap_file = f"{home}/{_NEOVIM_SWAP_FOLDER}/{place.replace('/', '%')}.swp"
        if path in self._being_edited or _changed_at(swap_file) >= self._since:
            return True
        with contextlib.suppress(OSError):
            return any(filecmp.cmp(copy, place, shallow=False) for copy in self._saved_copies)
        return False

    @cached_property
    def _saved_copies(self) -> list[str]:
        home = glob.escape(self._workspace.user_home)
        folders = [f for top in _HISTORIES for f in glob.glob(f"{home}/{top}/User/History/*")]
        # A save that follows another closely overwrites its copy, and leaves the folder as it is.
        recent = [folder for folder in folders if _changed_at(folder) >= self._since - _HOUR]
        copies = [copy for folder in recent for copy in glob.glob(f"{glob.escape(folder)}/*")]
        return [copy for copy in copies if _changed_at(copy) >= self._since]


def _changed_at(place: str) -> int:
    try:
        return os.stat(place).st_ctime_ns
    except OSError:
        return 0
