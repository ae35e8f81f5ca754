"""Saves what was done in a copy of a workspace, so that the copy can be deleted."""

import os
import shlex
import stat
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import trio

from dsh_core.secrets import is_secret_file, secrets_in_file
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Policy, Subprocess
from dsh_hookspecs.launch import Launch
from dsh_plugins.batch.copies.patches import Version, patch
from dsh_plugins.batch.copies.snapshots import common_folder
from dsh_plugins.batch.copies.trees import copy_entry
from dsh_plugins.batch.copies.workspace_copy import Difference, WorkspaceCopy
from dsh_plugins.kit import Context, json
from dsh_plugins.kit.redaction import redacted

DIFF_NAME, FILES_NAME, BUNDLE_NAME = "changes.diff", "files", "commits.bundle"
DELETED_NAME = "deleted.json"
"""Lists the deletions that are not in the diff."""
MAX_DIFFED_BYTES = 8 * 1024 * 1024
"""A larger file is saved whole, and is not in the diff."""
_KEY_BYTES = 8192
_BUNDLE_SCRIPT = """\
old=$(git --git-dir={origin} rev-list --no-walk --all 2>/dev/null | sed 's/^/^/')
new=$(printf '%s' "$old" | git rev-list -n 1 --all --stdin) || exit
test -z "$new" || printf '%s' "$old" | git bundle create -q {bundle} --all --stdin
"""


class Saved(NamedTuple):
    """The outcome of saving a copy's changes."""

    differences: Sequence[Difference]
    lacking: Sequence[str]
    """What could not be saved whole, each with its reason. If there is any, keep the copy."""


async def bundle_commits(ctx: Context, copy: WorkspaceCopy, policy: Policy) -> Sequence[str]:
    """Put new commits where `save_changes` finds them, and return what went wrong, if anything.

    git runs in the sandbox, since the agent has had the repository in its hands.
    """
    if not await trio.to_thread.run_sync(_has_new_objects, copy):
        return []
    origin, bundle = copy.origin.top / ".git", copy.top / ".git" / BUNDLE_NAME
    script = _BUNDLE_SCRIPT.format(origin=shlex.quote(str(origin)), bundle=shlex.quote(str(bundle)))
    policy = policy._replace(readable=(*policy.readable, str(copy.origin.top)))
    command = Command(["sh", "-c", script], str(copy.folder))
    try:
        done = await ctx.require(Subprocess).run(command, policy, timeout=600)
    except (DshError, OSError) as error:
        return [f"its commits ({error})"]
    return [f"its commits (git said: {done.stderr.strip()})"] if done.code else []


def _has_new_objects(copy: WorkspaceCopy) -> bool:
    objects = (path.relative_to(copy.top) for path in copy.top.glob(".git/objects/*/*"))
    return not all((copy.origin.top / path).exists() for path in objects)


async def save_changes(ctx: Context, copy: WorkspaceCopy, folder: Path) -> Saved:
    """Write `changes.diff` into a folder, and below `files/` all that a diff does not show.

    Call this once nothing runs in the copy any more. No secret is written.
    """
    differences: Sequence[Difference] = []
    saver = _Saver(copy, folder, partial(redacted, ctx))
    try:
        differences = await copy.differences()
        await trio.to_thread.run_sync(saver.save, differences)
    except OSError as error:
        saver.lacking.append(f"{error.filename or folder} ({error.strerror})")
    return Saved(differences, saver.lacking)


def keep_copy(copy: WorkspaceCopy, launch: Launch) -> Path:
    """Move a copy to `$DSH_HOME/kept`, or else out of the way on its own file system."""
    name = f"copy-{os.urandom(4).hex()}"
    try:
        (launch.home / "kept").mkdir(0o700, parents=True, exist_ok=True)
        top = copy.top.rename(launch.home / "kept" / name)
    except OSError:  # a rename needs no free space
        top = copy.top.rename(common_folder(launch.env) / f"kept-{name}")
    return top / copy.origin.subfolder


class _Saver:
    def __init__(self, copy: WorkspaceCopy, folder: Path, redact: Callable[[str], str]) -> None:
        self._copy, self._folder, self._redact = copy, folder, redact
        self._deleted: list[str] = []
        self.lacking: list[str] = []

    def save(self, differences: Sequence[Difference]) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with open(self._folder / DIFF_NAME, "wb") as diff:
            for difference in differences:
                trio.from_thread.check_cancelled()
                try:
                    self._save_one(difference, diff)
                except PermissionError:
                    self.lacking.append(f"{difference.path} (it cannot be read)")
            is_empty = not diff.tell()
        if is_empty:
            (self._folder / DIFF_NAME).unlink()
        if self._deleted:
            (self._folder / DELETED_NAME).write_bytes(json.line(self._deleted))
        bundle = self._copy.top / ".git" / BUNDLE_NAME
        if bundle.is_file() and bundle.resolve() == bundle:
            copy_entry(bundle, self._folder / BUNDLE_NAME)

    def _save_one(self, difference: Difference, diff: BinaryIO) -> None:
        path, kind, ignored = difference
        old_place = None if kind == "added" else self._copy.origin.folder / path
        new_place = None if kind == "deleted" else self._copy.folder / path
        if new_place and stat.S_ISDIR(new_place.lstat().st_mode):
            copy_entry(new_place, self._folder / FILES_NAME / path)
            return
        if new_place:
            self._copy.make_link_relative(path)
        places = filter(None, (old_place, new_place))
        fits = all(place.lstat().st_size <= MAX_DIFFED_BYTES for place in places)
        is_shown = False
        if fits and not ignored and not any(map(_holds_secrets, (old_place, new_place))):
            old, new = _version(old_place), _version(new_place)
            # `git apply` reads paths from the repository's top, and skips others without a word.
            text = patch(str(Path(self._copy.origin.subfolder, path)), old, new)
            encoded = new.content if new and b"\nGIT binary patch\n" in text else b""
            if not self._holds_a_key(text + encoded):
                diff.write(text)
                is_shown = not (encoded or _differ_in_access(old, new))
        if new_place and not is_shown:
            self._save_whole(path, new_place)
        elif not is_shown:
            self._deleted.append(json.well_formed(path))

    def _save_whole(self, path: str, place: Path) -> None:
        if _holds_secrets(place) or (not place.is_symlink() and self._file_holds_a_key(place)):
            self.lacking.append(f"{path} (it holds a secret)")
        else:
            copy_entry(place, self._folder / FILES_NAME / path)

    def _holds_a_key(self, content: bytes) -> bool:
        text = content.decode("latin-1")  # every byte stays
        return self._redact(text) != text

    def _file_holds_a_key(self, place: Path) -> bool:
        with place.open("rb") as file:
            part = b""
            while more := file.read(MAX_DIFFED_BYTES):
                if self._holds_a_key(part := part[-_KEY_BYTES:] + more):
                    return True
        return False


def _holds_secrets(place: Path | None) -> bool:
    """Say whether a file such as `.env` has a secret value, and not only settings."""
    if place is None or not is_secret_file(place.name) or place.is_symlink():
        return False
    is_long = place.stat().st_size > MAX_DIFFED_BYTES
    return is_long or bool(secrets_in_file(place.read_bytes().decode("latin-1")))


def _version(place: Path | None) -> Version | None:
    if place is None:
        return None
    mode = place.lstat().st_mode
    content = os.fsencode(os.readlink(place)) if stat.S_ISLNK(mode) else place.read_bytes()
    return Version(mode, content)


def _differ_in_access(old: Version | None, new: Version | None) -> bool:
    """Say whether a mode changed in more than git records, which is only the right to execute."""
    if new is None or stat.S_ISLNK(new.mode):
        return False
    return bool((old.mode ^ new.mode) & 0o7666 if old else new.mode & 0o644 != 0o644)
