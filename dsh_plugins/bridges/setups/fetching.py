"""Fetches a git repository or copies a folder, without running anything in it."""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_hookspecs.errors import ConfigError, DshError

FETCH_SECONDS = 300
MAX_FILES, MAX_BYTES = 100_000, 1024**3
_SKIPPED = (".git", "__pycache__")


class Repository(NamedTuple):
    url: str
    ref: str = ""
    """A branch, a tag or a commit. Without one, the default branch is taken."""


def repository(source: str) -> Repository | None:
    """Read `OWNER/REPO` or a git URL, either with `#REF`. Return None for anything else."""
    url, _, ref = source.partition("#")
    if short := re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*?)(?:\.git)?(?:@([\w./-]+))?", url):
        return Repository(f"https://github.com/{short[1]}.git", ref or short[2] or "")
    if re.match(r"(https?|ssh|git|file)://|\w[\w.-]*@\w[\w.-]*:", url):
        return Repository(url, ref)
    return None


def without_password(text: str) -> str:
    return re.sub(r"(https?://)[^/\s]+@", r"\1", text)


async def fetch(source: Repository, target: Path, env: Mapping[str, str]) -> str:
    """Check a repository out into a new folder, and return the commit."""
    env = {k: v for k, v in env.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
    name = without_password(source.url)

    async def git(*arguments: str) -> str:
        # With the user's `autocrlf`, a plugin's shell scripts would not run.
        settings = ["-c", f"core.hooksPath={os.devnull}", "-c", "core.autocrlf=false"]
        command = ["git", *settings, "-C", str(target), *arguments]
        try:
            done = await trio.run_process(
                command, env=env, check=False, capture_stdout=True, capture_stderr=True
            )
        except (OSError, ValueError) as error:
            raise DshError(f"git cannot fetch {name}: {error}. Is git installed?") from error
        if done.returncode:
            said = without_password(" ".join(done.stderr.decode(errors="replace").split())[-400:])
            raise DshError(f"{name} could not be fetched, and nothing was changed. git: {said}")
        return done.stdout.decode().strip()

    target.mkdir()
    with trio.move_on_after(FETCH_SECONDS):
        await git("init", "--quiet")
        await git("fetch", "--quiet", "--depth=1", "--", source.url, source.ref or "HEAD")
        await git("checkout", "--quiet", "--detach", "FETCH_HEAD")
        commit = await git("rev-parse", "HEAD")
        if re.fullmatch("[0-9a-f]{40}", source.ref) and commit != source.ref:
            raise DshError(f"{name} sent the commit {commit} in place of {source.ref}.")
        return commit
    raise DshError(f"{name} was not fetched in {FETCH_SECONDS} s. Check the network.")


def copy(folder: Path, target: Path, within: Path) -> str:
    """Copy a folder, and return a hash of its files.

    A link is replaced by what it points to if that lies `within`, and is otherwise left out.
    """
    digest, within, files, size = hashlib.sha256(), within.resolve(), 0, 0
    waiting = [(folder.resolve(), target, frozenset[Path]())]
    while waiting:
        source, copied, above = waiting.pop()
        if not source.is_relative_to(within) or source in above or source == target.resolve():
            continue
        files, size = files + 1, size + (source.stat().st_size if source.is_file() else 0)
        if files > MAX_FILES or size > MAX_BYTES:
            raise ConfigError(f"{folder} has over {MAX_FILES:,} files or 1 GiB. Check the path.")
        if source.is_dir():
            copied.mkdir(parents=True)
            names = sorted(set(os.listdir(source)).difference(_SKIPPED))
            above |= {source}
            waiting += [(Path(os.path.realpath(source / n)), copied / n, above) for n in names]
        elif source.is_file():
            shutil.copyfile(source, copied)
            copied.chmod(mode := 0o755 if source.stat().st_mode & 0o100 else 0o644)
            with copied.open("rb") as file:
                digest.update(os.fsencode(f"{copied.relative_to(target)}\0{mode}"))
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]
