"""Copies of workspaces: from an archive that is made once, or fetched from a repository."""

import io
import os
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

import trio

from dsh_hookspecs.errors import ConfigError, DshError
from dsh_plugins.batch.tasks import Repository

MAX_BYTES = 2 * 1024**3
_FETCH_SECONDS = 600
_EARLIER_RESULTS = (".results.jsonl", ".compare.jsonl", ".compare.html")
"""What batches write by default. In a copy, it would give solutions away."""
Source = Path | bytes | Repository
"""An archive as a file or in memory, or a repository."""


def pack(folder: Path, archive: Path, left_out: Collection[Path]) -> None:
    # Through these, git in a copy would work on the original's repository or its worktrees.
    git = folder / ".git"
    skipped = {*left_out, git if git.is_symlink() or git.is_file() else git / "worktrees"}
    size = 0

    def admit(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        nonlocal size
        trio.from_thread.check_cancelled()
        if folder / member.name in skipped or member.isdev():
            return None
        if member.name.removesuffix(".d").endswith(_EARLIER_RESULTS):
            return None
        if (size := size + member.size) > MAX_BYTES:
            advice = 'Name a smaller "workspace", or a repository as "git".'
            raise ConfigError(f"{folder} holds more than {MAX_BYTES >> 30} GiB. {advice}")
        if member.issym() and Path(member.linkname).is_relative_to(folder):
            member.linkname = os.path.relpath(member.linkname, (folder / member.name).parent)
        return member

    try:
        # The default format gives each file a second header, which doubles the time of a copy.
        with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
            tar.add(folder, ".", filter=admit)
    except OSError as error:
        place = error.filename or folder
        raise ConfigError(f"{place} cannot be copied: {error.strerror or error}.") from error


async def fill(folder: Path, source: Source, env: Mapping[str, str]) -> None:
    folder.mkdir()
    if isinstance(source, Repository):
        await _fetch(source, folder, env)
    else:
        await trio.to_thread.run_sync(_unpack, source, folder)


def _unpack(archive: Path | bytes, folder: Path) -> None:
    file = io.BytesIO(archive) if isinstance(archive, bytes) else archive.open("rb")
    with file, tarfile.open(fileobj=file) as tar:
        tar.extraction_filter = lambda member, _: member  # `pack` made it, and links must stay
        for member in tar:
            member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
        tar.extractall(folder)


async def _fetch(repository: Repository, folder: Path, env: Mapping[str, str]) -> None:
    """Fetch only that commit, so that no later one gives a solution away."""
    url, ref = repository
    steps = (
        ["init", "--quiet"],
        ["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, ref],
        ["checkout", "--quiet", "--detach", "FETCH_HEAD"],
    )
    # A batch that is started by a git hook has variables that point at another repository.
    elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in env.items() if name not in elsewhere}
    with trio.move_on_after(_FETCH_SECONDS):
        for step in steps:
            try:
                await trio.run_process(
                    ["git", *step],
                    cwd=folder,
                    env={**env, "GIT_TERMINAL_PROMPT": "0"},
                    capture_stdout=True,
                    capture_stderr=True,
                    start_new_session=True,
                )
            except FileNotFoundError as error:
                raise ConfigError('a task has "git", but git is not installed.') from error
            except subprocess.CalledProcessError as error:
                said = error.stderr.decode(errors="replace").strip()
                advice = "The ref must be a branch, a tag or a commit's whole hash."
                raise DshError(f"git could not fetch {ref}: {said}\n{advice}", "GIT") from error
        (folder / ".git/FETCH_HEAD").unlink()  # it holds the URL
        return
    raise DshError(f"git did not fetch {ref} in {_FETCH_SECONDS} s.", "GIT")


def common_folder(env: Mapping[str, str]) -> Path:
    """Holds the copies of all this user's batches, so that one rule hides them from each other."""
    temp = env.get("TMPDIR", "")
    folder = Path(temp if os.path.isdir(temp) else tempfile.gettempdir()).resolve()
    folder /= f"dsh-batch-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise ConfigError(f"{folder} is not your private folder. Remove it, or set TMPDIR.")
    return folder
