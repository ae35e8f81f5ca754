"""The origins that tasks start from: a snapshot of a folder, an archive, or a fetched commit."""

import io
import os
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import trio

from dsh_hookspecs.errors import ConfigError, DshError
from dsh_plugins.batch.copies import Listing, Origin, copy_listed, walk
from dsh_plugins.batch.tasks import Repository
from dsh_plugins.kit import Context

MAX_BYTES = 16 * 1024**3
_FETCH_SECONDS = 600
_EARLIER_RESULTS = (".results.jsonl", ".compare.jsonl", ".compare.html")
"""What batches write by default. In a copy, it would give solutions away."""
Source = Origin | bytes | Repository
"""A snapshot on this machine, an archive of one, or a repository."""


def private_places(ctx: Context, folder: Path) -> list[Path]:
    """List what no copy of a folder may hold: the sandbox's secrets, and dsh's own files."""
    launch = ctx.launch
    home = launch.env.get("HOME") or os.path.expanduser("~")
    if Path(home).resolve().is_relative_to(folder):
        advice = 'Start in a project\'s folder, or give each task of a batch a "workspace".'
        raise ConfigError(f"{folder} contains your home folder, so it is not copied. {advice}")
    spelled = ctx.sandbox_policy.secret_paths()
    secrets = [home + path[1:] if path[:1] == "~" else path for path in spelled]
    own = [launch.home, Path(ctx.scratch.output).parent, common_folder(launch.env)]
    return [*own, *((folder / secret).resolve() for secret in secrets)]


def leaving_out(folder: Path, places: Collection[Path]) -> Callable[[str], bool]:
    """Make a function that says whether a relative path is to stay out of a folder's copies."""
    # Through these, git in a copy would work on the original's repository or its worktrees.
    git = folder / ".git"
    places = [*places, git if git.is_symlink() or git.is_file() else git / "worktrees"]
    paths = {str(place.relative_to(folder)) for place in places if place.is_relative_to(folder)}
    return lambda path: path in paths or path.removesuffix(".d").endswith(_EARLIER_RESULTS)


async def take_snapshot(
    ctx: Context, folder: Path, target: Path, left_out: Collection[Path] = ()
) -> Origin:
    """Copy a workspace as it is now, so that later changes to it reach none of its copies.

    `folder` is a real path. `ctx` needs the services `sandbox_policy` and `scratch`.
    """
    is_left_out = leaving_out(folder, [*left_out, *private_places(ctx, folder)])

    def copy() -> Listing:
        listing, size = {}, 0
        for path, facts in walk(folder, is_left_out):
            listing[path] = facts
            if (size := size + facts.size) > MAX_BYTES:
                advice = "Start in a smaller folder, or move its large files out of it."
                raise ConfigError(f"{folder} holds more than {MAX_BYTES >> 30} GiB. {advice}")
        return copy_listed(folder, listing, target)

    try:
        return Origin(target, await trio.to_thread.run_sync(copy))
    except OSError as error:
        place = error.filename or folder
        raise ConfigError(f"{place} cannot be copied: {error.strerror or error}.") from error


async def as_origin(source: Source, folder: Path, env: Mapping[str, str]) -> Origin:
    """Return a snapshot as it is, and unpack or fetch any other source into a new folder."""
    if isinstance(source, Origin):
        return source
    folder.mkdir()
    if isinstance(source, Repository):
        await _fetch(source, folder, env)
    else:
        await trio.to_thread.run_sync(unpack, source, folder)
    return Origin(folder, await trio.to_thread.run_sync(lambda: dict(walk(folder))))


def pack(folder: Path) -> bytes:
    """Make an archive of a folder, to send it to another machine."""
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


async def run_git(
    arguments: Sequence[str], cwd: Path | None, env: Mapping[str, str], *, check: bool = True
) -> subprocess.CompletedProcess[bytes]:
    """Run git with the user's own settings, and without any question on the terminal."""
    # A batch that is started by a git hook has variables that point at another repository.
    elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in env.items() if name not in elsewhere}
    return await trio.run_process(
        ["git", *arguments],
        cwd=cwd,
        env={**env, "GIT_TERMINAL_PROMPT": "0"},
        check=check,
        capture_stdout=True,
        capture_stderr=True,
        start_new_session=True,
    )


async def _fetch(repository: Repository, folder: Path, env: Mapping[str, str]) -> None:
    """Fetch only that commit, so that no later one gives a solution away."""
    url, ref = repository
    steps = (
        ["init", "--quiet"],
        ["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, ref],
        ["checkout", "--quiet", "--detach", "FETCH_HEAD"],
    )
    with trio.move_on_after(_FETCH_SECONDS):
        for step in steps:
            try:
                await run_git(step, folder, env)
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
