"""Reads the change to review from git, and checks out its base, without changing the repository."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_plugins.kit.git import find_repository
from dsh_plugins.kit.user_git import UserGit
from dsh_plugins.review import diff
from dsh_plugins.review.diff import FileDiff

MAX_DIFF_BYTES = 32 * 1024 * 1024
_SNIFFED_BYTES = 8000
"""git takes a file for binary if there is a NUL in this much of its start."""
_ENCRYPTS = re.compile(r"crypt|sops|secret|vault|\bage\b", re.IGNORECASE)
_DIFF = ("diff-index", "--patch", "--unified=8", "--ignore-submodules=dirty", "--no-textconv")


class Change(NamedTuple):
    """What is to be reviewed."""

    top: Path
    base: str
    """The commit whose instructions and skills the reviewer follows."""
    files: list[FileDiff]
    skipped: dict[str, str]
    """The changed paths that are not shown to the reviewer, each with the reason."""


class Git:
    """Runs git in a working tree, without the hooks, monitors and filters that its config names."""

    def __init__(self, folder: str, env: Mapping[str, str]) -> None:
        if (repository := find_repository(folder)) is None:
            raise ConfigError(f"{folder} is not in a git repository. Start the review in one.")
        self.top = repository.top
        self._env = env
        self._settings: list[str] = []
        self._filters: set[str] = set()

    async def read_change(self, base: str | None) -> Change:
        """Compare the working tree with HEAD, or with the commit where it branched from `base`."""
        await self._disable_filters()
        if base is None:
            head = await self._commit("HEAD")
            tip = start = head or await self._line("hash-object", "-t", "tree", os.devnull)
        else:
            if not (tip := await self._commit(base)):
                raise ConfigError(f"--base {base} names no commit here. Correct it, or fetch it.")
            if not (start := await self._line("merge-base", tip, "HEAD", check=False)):
                advice = "In a shallow clone, fetch more history with `git fetch --unshallow`."
                raise ConfigError(f"HEAD and {base} have no commit in common. {advice}")
        change = Change(self.top, tip, [], {})
        await self._add_tracked(change, start)
        others = await self._run("ls-files", "-z", "--others", "--exclude-standard")
        untracked = os.fsdecode(others).split("\0")[:-1]
        if base is None:
            await trio.to_thread.run_sync(self._add_untracked, change, untracked)
        else:
            change.skipped.update(dict.fromkeys(untracked, "git does not track it"))
        await self._skip_encrypted(change)
        return change

    async def check_out(self, commit: str, folder: Path) -> None:
        """Write a commit's files into a new folder, which then counts as a project's root."""
        (folder / ".git").mkdir(parents=True)
        index = folder / ".git/index"
        whole = ["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"]
        whole += ["-c", "checkout.workers=0"]  # one for each core
        await self._run(*whole, "read-tree", commit, index=index)
        await self._run(*whole, f"--work-tree={folder}", "checkout-index", "--all", index=index)

    async def _add_tracked(self, change: Change, start: str) -> None:
        for file in await self._diff("--find-renames", start, "--"):
            if file.is_binary and self._is_text(file.path):  # as `.gitattributes` can claim
                file = next(await self._diff("--text", start, "--", file.path), file)
            _add(change, file)

    async def _skip_encrypted(self, change: Change) -> None:
        """Leave out what a filter of the user's, such as git-crypt, keeps from the repository."""
        if filters := {*filter(_ENCRYPTS.search, self._filters)}:
            paths = "\0".join(file.path for file in change.files)
            listing = await self._run("check-attr", "-z", "--stdin", "filter", input=paths)
            fields = os.fsdecode(listing).split("\0")
            for path, name in zip(fields[::3], fields[2::3], strict=False):
                if name in filters:
                    change.skipped[path] = "git stores it encrypted"
            change.files[:] = [file for file in change.files if file.path not in change.skipped]

    async def _diff(self, *arguments: str) -> Iterator[FileDiff]:
        patch = await self._run("--literal-pathspecs", *_DIFF, *arguments)
        if len(patch) > MAX_DIFF_BYTES:
            problem = f"the diff is larger than {MAX_DIFF_BYTES >> 20} MiB."
            raise ConfigError(f"{problem} Review a part of it, with a nearer --base.")
        return diff.parse(patch)

    def _add_untracked(self, change: Change, paths: Sequence[str]) -> None:
        room = MAX_DIFF_BYTES
        for path in paths:
            place = self.top / path
            if place.is_symlink():
                _add(change, diff.added(path, os.fsencode(os.readlink(place)), "new symbolic link"))
            elif not self._is_text(path):
                change.skipped[path] = "it is not a readable text file"
            elif (size := place.stat().st_size) > room:
                change.skipped[path] = f"the new files take more than {MAX_DIFF_BYTES >> 20} MiB"
            else:
                room -= size
                _add(change, diff.added(path, place.read_bytes(), "new file"))

    def _is_text(self, path: str) -> bool:
        place = self.top / path
        if place.is_symlink() or not place.is_file() or not os.access(place, os.R_OK):
            return False
        with place.open("rb") as file:
            return b"\0" not in file.read(_SNIFFED_BYTES)

    async def _disable_filters(self) -> None:
        """Turn off all filters, since one may be a script that the change has replaced."""
        keys = await self._run("config", "-z", "--name-only", "--list")
        for key in os.fsdecode(keys).split("\0"):
            if key.startswith("filter."):
                self._settings += ["-c", f"{key}="]
                self._filters.add(key.removeprefix("filter.").rpartition(".")[0])

    async def _commit(self, name: str) -> str:
        arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return await self._line(*arguments, check=False)

    async def _line(self, *arguments: str, check: bool = True) -> str:
        return (await self._run(*arguments, check=check)).decode().strip()

    async def _run(
        self, *arguments: str, check: bool = True, index: Path | None = None, input: str = ""
    ) -> bytes:
        try:
            git = UserGit(str(self.top), self._env, index=index)
            code, output, said = await git.attempt(*self._settings, *arguments, input=input)
        except DshError as error:
            raise ConfigError(str(error)) from error
        if code and check:
            raise ConfigError(f"git cannot read the change in {self.top}: {said.strip()}")
        return os.fsencode(output)


def _add(change: Change, file: FileDiff) -> None:
    renames = (note for note in file.notes if note.startswith("rename from "))
    earlier_names = (note.removeprefix("rename from ").strip('"') for note in renames)
    if file.is_binary:
        change.skipped[file.path] = "it is not a text file"
    elif is_secret_file(file.path) or any(map(is_secret_file, earlier_names)):
        change.skipped[file.path] = "it may hold secrets"
    else:
        change.files.append(file)
