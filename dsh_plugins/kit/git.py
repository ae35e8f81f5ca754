"""Reads a repository's index and objects outside the sandbox, without running anything of its own.

A repository's config can name programs, such as filters and file monitors, that git then starts.
So git is given a git folder that dsh has made, and sees no config but the one in there.
"""

import contextlib
import errno
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

__all__ = ["PrivateGit", "Repository", "find_repository", "tracked_files"]

_CONFIG = """\
[core]
    repositoryFormatVersion = 1
    fileMode = false
[extensions]
    objectFormat = {object_format}
"""
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin"


class Repository(NamedTuple):
    """Where the parts of one working tree's repository are."""

    top: Path
    git_folder: Path
    """Holds `HEAD` and the index."""
    common_folder: Path
    """Holds the objects, the branches and the config. It differs in a linked worktree."""

    def config_text(self) -> str:
        """Return the repository's own config file, or nothing if it cannot be read."""
        return _text(self.common_folder / "config")

    def linked_worktrees(self) -> list[Path]:
        """List the working trees that `git worktree add` has made for this repository."""
        links = self.common_folder.glob("worktrees/*/gitdir")
        return [(link.parent / _text(link).strip()).parent for link in links if _text(link)]

    def head(self) -> str:
        """Return the branch that is checked out, or else the commit."""
        return _ref(self.git_folder, "HEAD").removeprefix("ref: refs/heads/")

    def commit(self) -> str:
        """Return the commit that is checked out. A branch with no commit yet has none."""
        head = _ref(self.git_folder, "HEAD")
        if (ref := head.removeprefix("ref: ")) == head:
            return head
        return self.commit_of(ref)

    def commit_of(self, ref: str) -> str:
        """Return the commit of a ref such as `refs/heads/main`, or nothing if there is none."""
        if commit := _ref(self.common_folder, ref):
            return commit
        earlier_lines, found, _ = _text(self.common_folder / "packed-refs").partition(f" {ref}\n")
        return earlier_lines.rpartition("\n")[2] if found else ""


def find_repository(folder: str) -> Repository | None:
    """Find the repository whose working tree holds a folder."""
    for top in (Path(folder), *Path(folder).parents):
        git_folder = top / ".git"
        if os.path.isfile(git_folder):
            git_folder = top / _text(git_folder).removeprefix("gitdir:").strip()
        if os.path.isfile(git_folder / "HEAD"):
            common = git_folder / _text(git_folder / "commondir").strip()
            return Repository(top, git_folder, common)
    return None


def _ref(git_folder: Path, name: str) -> str:
    if os.path.isdir(git_folder / "reftable"):
        from dsh_plugins.kit.reftable import read_ref

        return read_ref(git_folder / "reftable", name)
    return _text(git_folder / name).strip()


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file():  # a pipe would never end
            return os.fsdecode(path.read_bytes())
    return ""


def _program(top: Path) -> str:
    """Find git, but never in the working tree, where an agent could put a program of that name."""
    folders = [Path(folder).resolve() for folder in os.get_exec_path() if os.path.isabs(folder)]
    outside = [str(folder) for folder in folders if not folder.is_relative_to(top)]
    if program := shutil.which("git", path=os.pathsep.join([_SYSTEM_PATH, *outside])):
        return program
    raise FileNotFoundError(errno.ENOENT, "git is not installed")


class PrivateGit:
    """Runs git with a git folder of dsh's own. A failure raises OSError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self, like: Repository) -> None:
        """Make the git folder, for objects of the same format as a repository's."""
        for name in ("objects/pack", "objects/info", "refs", "info"):
            (self.folder / name).mkdir(0o700, parents=True, exist_ok=True)
        is_sha256 = re.search(r"(?i)objectformat\s*=\s*sha256", like.config_text())
        config = _CONFIG.format(object_format="sha256" if is_sha256 else "sha1")
        (self.folder / "config").write_text(config)
        (self.folder / "HEAD").write_text("ref: refs/heads/a\n")

    def start(
        self,
        *arguments: str,
        top: Path | None = None,
        index: Path | None = None,
        cwd: str = "",
        wrapper: Iterable[str] = (),
    ) -> "subprocess.Popen[bytes]":
        """Start git with pipes, for the working tree `top` and an index file if they are given.

        `wrapper` is a command to start instead, which gets git's command as its last arguments.
        """
        env = {
            "PATH": _SYSTEM_PATH,
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": str(top or self.folder),
            "GIT_INDEX_FILE": str(index or self.folder / "index"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_OPTIONAL_LOCKS": "0",
        }
        return subprocess.Popen(
            [*wrapper, _program(top or self.folder), *arguments],
            cwd=cwd or top or self.folder,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must not cut a checkpoint short
        )

    @staticmethod
    def output(
        process: "subprocess.Popen[bytes]", input: bytes = b"", timeout: float | None = None
    ) -> bytes:
        """Wait for a git that was started, and return what it printed."""
        printed, complaint = process.communicate(input, timeout)
        if process.returncode:
            raise OSError(errno.EIO, f"git failed: {complaint.decode(errors='replace').strip()}")
        return printed


def tracked_files(folder: str) -> set[str]:
    """List the tracked files below a folder. There are none without a repository or without git."""
    if (repository := find_repository(folder)) is None:
        return set()
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(prefix="dsh-git-") as own:
        git = PrivateGit(Path(own))
        git.create(repository)
        for part in repository.git_folder.glob("sharedindex.*"):  # the rest of a split index
            Path(own, part.name).symlink_to(part)
        index = repository.git_folder / "index"
        listed = git.output(
            git.start("ls-files", "-z", top=repository.top, index=index, cwd=folder)
        )
        return set(os.fsdecode(listed).split("\0")[:-1])
    return set()
