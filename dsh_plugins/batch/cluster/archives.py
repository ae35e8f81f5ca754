"""Packs a workspace or a result, to send it to another machine."""

import io
import os
import shutil
import tarfile
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_hookspecs.errors import ConfigError, DshError
from dsh_plugins.batch.copies import git_folders
from dsh_plugins.batch.copies.snapshots import Origin
from dsh_plugins.batch.copies.trees import copy_tree, remove_folder, size_of
from dsh_plugins.batch.copies.workspace_copy import WorkspaceCopy

MAX_BYTES = 256 * 1024 * 1024


class PackedOrigin(NamedTuple):
    """An `Origin` on its way to a worker."""

    archive: bytes
    subfolder: str


async def pack_origin(origin: Origin) -> PackedOrigin:
    """Pack a workspace with the git objects that it borrows, or without git if they do not fit."""
    if (size := sum(facts.size for facts in origin.listing.values())) > MAX_BYTES:
        limit = f"{MAX_BYTES >> 20} MiB"
        raise ConfigError(f'a workspace of over {limit} is not sent. Name it as "git".')
    top = origin.top.with_name(f"{origin.top.name}-packed")

    def pack_copy() -> bytes:
        git, borrowed = top / ".git", [*map(Path, git_folders.borrowed_objects(top))]
        if borrowed and size + sum(map(size_of, (git, *borrowed))) > MAX_BYTES:
            shutil.rmtree(git)
        elif borrowed:
            copy_tree(borrowed[0], git / "objects", lambda path: path == "info")
            (top / git_folders.ALTERNATES).unlink()
        return pack(top)

    try:
        await WorkspaceCopy.make(origin, top)
        return PackedOrigin(await trio.to_thread.run_sync(pack_copy), origin.subfolder)
    except OSError as error:
        raise DshError(f"a workspace cannot be packed in {top}: {error.strerror}.") from error
    finally:
        remove_folder(top)


def pack(folder: Path) -> bytes:
    """Make an archive of a folder."""
    archive = io.BytesIO()
    # The default format gives each file a second header, which doubles the time.
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder, ".")
    return archive.getvalue()


def unpack(archive: bytes, folder: Path) -> None:
    """Unpack what `pack` made. Links may point anywhere, but nothing is written through one."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extraction_filter = lambda member, _: member
        links = {Path(member.name) for member in tar if member.issym()}
        for member in tar:
            path = Path(member.name)
            leaves = path.is_absolute() or ".." in path.parts or not links.isdisjoint(path.parents)
            is_plain = member.isfile() or member.isdir()
            if leaves or not (member.issym() or (is_plain and path not in links)):
                raise DshError(f"an archive holds {member.name!r}, which dsh never packs.")
            member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
        tar.extractall(folder)
