"""Moves a stored session to the folder that its workspace has been renamed or moved to."""

import contextlib
import os
from pathlib import Path

from dsh_core.files import replace_file
from dsh_hookspecs.errors import ConfigError, SessionError
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.sessions import log_file
from dsh_plugins.sessions.checkpoints import packs
from dsh_plugins.sessions.checkpoints.file_times import birth_time
from dsh_plugins.sessions.family import UPLOADS, Family, remove_unused_copies
from dsh_plugins.sessions.store import WORKSPACE_INODE, SessionStore, folder_name, inode_of


def newest_before_rename(store: SessionStore, cwd: str) -> SessionInfo | None:
    """Find the newest session that was started in this very folder, under a name that is gone."""
    for log, _ in store.logs():
        with contextlib.suppress(OSError, ValueError, SessionError):
            if Path(log).with_name(WORKSPACE_INODE).read_text() == inode_of(cwd):
                info = log_file.read_info(Path(log))
                # A new folder can get the inode of a deleted one, but not its time of birth.
                born = birth_time(os.path.realpath(cwd), os.stat(cwd)) // 1_000_000
                if not os.path.isdir(info.cwd) and born <= info.created_at:
                    return info
    return None


def relocate(store: SessionStore, info: SessionInfo, cwd: str) -> None:
    """Give a session and its subagents a new workspace. If cut short, this can be repeated."""
    members = list(Family(store, info).with_descendants(info))
    try:
        for member in reversed(members):
            if Path(member.cwd).is_relative_to(info.cwd):
                new_cwd = str(cwd / Path(member.cwd).relative_to(info.cwd))
                with contextlib.closing(log_file.LogWriter(member.path, create=False)):  # its lock
                    _share_copies(store.ctx.launch.home, member.cwd, new_cwd)
                    _move(store, member, new_cwd)
                remove_unused_copies(store, store.root / folder_name(member.cwd))
    except (OSError, ConfigError) as error:
        problem = f"the session {info.id} cannot be moved to {cwd}: {error}"
        raise SessionError(problem, "SESSION_IO") from error


def _share_copies(home: Path, old_cwd: str, new_cwd: str) -> None:
    """Link the checkpoints' copies to their new place. Other sessions may need the old one."""
    old, new = (packs.folder_for(home, folder_name(cwd)) for cwd in (old_cwd, new_cwd))
    for path in [old, *sorted(old.rglob("*"))] if old.is_dir() else ():
        target = new / path.relative_to(old)
        with contextlib.suppress(FileExistsError):
            if path.is_dir():
                target.mkdir(0o700)
            elif path.is_symlink():  # to a pack of git's on another file system
                target.symlink_to(str(path.readlink()).replace(old_cwd, new_cwd, 1))
            else:
                os.link(path, target)


def _move(store: SessionStore, info: SessionInfo, cwd: str) -> None:
    old, new = info.path.parent, store.root / folder_name(cwd) / info.id
    if old != new:
        new.parent.mkdir(0o700, exist_ok=True)
        old.rename(new)
        if (new / UPLOADS).exists():  # messages name these by their full paths
            old.mkdir(0o700)
            (new / UPLOADS).rename(old / UPLOADS)
    path = new / info.path.name
    events = path.read_bytes().partition(b"\n")[2]
    replace_file(path, log_file.first_line(info._replace(cwd=cwd)) + events)
