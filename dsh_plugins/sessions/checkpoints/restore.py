"""Puts files, links and folders back. It runs outside the sandbox, so it follows no link.

Whenever it is stopped, each path is as it was, as it is to be, or missing, and a file that is being
moved lies in `STAGING_FOLDER`. So a later run can take up the work in either direction.
"""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from dsh_plugins.sessions.checkpoints.packs import Packs
from dsh_plugins.sessions.checkpoints.plan import Changes, moves_in
from dsh_plugins.sessions.checkpoints.states import State, is_direct, is_folder, key_of, parents
from dsh_plugins.sessions.log_file import private

STAGING_FOLDER = ".dsh-rewind"
_DRAFT = ".dsh-rewind-draft"


class Restorer:
    """Changes the paths below a folder. Its methods raise OSError."""

    def __init__(self, root: str, packs: Packs) -> None:
        self._root, self._packs = root, packs

    def set_aside(self, changes: Changes, folder: Path) -> None:
        """Keep each file that the changes replace or remove. It may be the user's own work."""
        for path in changes.keys() - moves_in(changes).keys():
            now, wanted = changes[path]
            if now and not is_folder(now) and key_of(now) != key_of(wanted):
                (folder / path).parent.mkdir(0o700, parents=True, exist_ok=True)
                shutil.copy2(self._place(path), folder / path, follow_symlinks=False)

    def read_only_folders(self, paths: Iterable[str]) -> dict[str, int]:
        """Return the modes of the folders that have to be opened to change these paths."""
        modes = {}
        for folder in {"", *(parent for path in paths for parent in parents(path))}:
            with contextlib.suppress(OSError):
                mode = os.lstat(self._place(folder)).st_mode
                if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
                    modes[folder] = mode
        return modes

    def set_modes(self, modes: Mapping[str, int], *, opened: bool = False) -> None:
        """Give folders their modes, or with `opened` let their owner write in them."""
        for folder in sorted(modes, reverse=not opened):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                if stat.S_ISDIR(os.lstat(place := self._place(folder)).st_mode):
                    os.chmod(place, stat.S_IMODE(modes[folder]) | (stat.S_IRWXU if opened else 0))

    def set_times(self, times: Mapping[str, int]) -> None:
        for path, time in times.items():
            os.utime(self._place(path), ns=(time, time), follow_symlinks=False)

    def remove_drafts(self, paths: Iterable[str]) -> None:
        for folder in {os.path.dirname(path) for path in paths}:
            with contextlib.suppress(OSError):
                os.unlink(self._place(os.path.join(folder, _DRAFT)))

    def carry_out(self, changes: Changes) -> None:
        modes = self.read_only_folders(changes)
        self.set_modes(modes, opened=True)
        try:
            waiting = self._take_out(moves_in(changes))
            for path, (now, wanted) in reversed(changes.items()):
                is_kept = wanted and is_folder(wanted) == is_folder(now) and path not in waiting
                if now and not is_kept and os.path.lexists(place := self._place(path)):
                    (os.rmdir if is_folder(now) else os.unlink)(place)
            for path, (now, wanted) in changes.items():
                if wanted:
                    self._put(path, now, wanted[0], wanted[1], waiting.get(path))
                    modes |= {path: wanted[0]} if is_folder(wanted) else {}
            with contextlib.suppress(OSError):
                os.rmdir(self._place(STAGING_FOLDER))
        finally:
            self.set_modes(modes)

    def _place(self, path: str) -> str:
        place = os.path.join(self._root, path) if path else self._root
        if not is_direct(place):
            raise NotADirectoryError(
                errno.ENOTDIR, "a link has taken the place of its folder", place
            )
        return place

    def _take_out(self, moves: Mapping[str, str]) -> dict[str, str]:
        """Move all that is to be moved out of the way, since its new place may not be free yet."""
        waiting = {}
        for source, target in moves.items():
            name = f"{os.urandom(6).hex()}-{os.path.basename(target)[-50:]}"
            waiting[target] = self._place(f"{STAGING_FOLDER}/{name}")
            os.makedirs(self._place(STAGING_FOLDER), 0o700, exist_ok=True)
            _move(self._place(source), waiting[target])
        return waiting

    def _put(self, path: str, now: State, mode: int, content: str, waiting: str | None) -> None:
        place = self._place(path)
        os.makedirs(os.path.dirname(place), exist_ok=True)
        if waiting:
            _move(waiting, place)
        elif stat.S_ISDIR(mode):
            # After a kill, any other mode would look like a change that the user has made.
            os.makedirs(place, opened := stat.S_IMODE(mode) | stat.S_IRWXU, exist_ok=True)
            os.chmod(place, opened)
        elif not (
            now
            and stat.S_IFMT(now[0]) == stat.S_IFMT(mode)
            and key_of((mode, content)) == key_of(now)
        ):
            self._write(place, mode, content)
        if stat.S_ISREG(mode) and stat.S_ISREG(os.lstat(place).st_mode):
            os.chmod(place, stat.S_IMODE(mode))

    def _write(self, place: str, mode: int, copy: str) -> None:
        if (content := self._packs.read(copy)) is None:
            raise OSError(errno.EIO, "its copy cannot be read", place)
        draft = os.path.join(os.path.dirname(place), _DRAFT)
        try:
            if stat.S_ISLNK(mode):
                os.symlink(os.fsdecode(content), draft)
            else:
                with open(draft, "xb", opener=private) as file:
                    file.write(content)
                    os.fchmod(file.fileno(), stat.S_IMODE(mode))
            os.replace(draft, place)
        except OSError as error:
            if os.path.lexists(draft):
                os.unlink(draft)
            raise OSError(error.errno, error.strerror, place) from error


def _move(source: str, target: str) -> None:
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(source, target)  # another file system is mounted inside the workspace
