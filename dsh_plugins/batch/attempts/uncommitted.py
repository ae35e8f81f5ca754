"""Notices when an attempt throws away the user's uncommitted changes, as `git reset --hard` does.

All that differs in the winner's copy is applied, so they would be gone from the workspace too.
An attempt may still edit or delete those files on purpose, like any others.
"""

import contextlib
import fnmatch
import os
import re
import stat
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import file_digest, sha256
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.tools import Tools
from dsh_plugins.batch.copies.git_folders import read_objects
from dsh_plugins.batch.copies.snapshots import Origin
from dsh_plugins.batch.copies.trees import Facts, copy_entry
from dsh_plugins.batch.copies.workspace_copy import WorkspaceCopy
from dsh_plugins.kit import Agent, Message, ToolCall, TurnEnd
from dsh_plugins.kit.git import Repository, find_repository
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.listing import listed
from dsh_plugins.kit.user_git import UserGit

_MAX_BYTES = 8 * 1024 * 1024
"""A larger file is compared by its hash, and not line by line."""
_DISCARDS = re.compile(r"\bgit\b.*\b(reset|restore|checkout|switch|stash|clean|read-tree)\b")
_CLEANS_IGNORED = re.compile(r"\bgit\b.*\b(clean\b.* -\w*[xX]|stash\b.* (-a|--all)\b)")
_REMOVES = re.compile(r"\b(rm|mv|unlink|remove|rename|move|rmtree|delete)\b")


class Uncommitted(NamedTuple):
    """What a workspace holds that no commit does. Paths are relative to the workspace."""

    changed: dict[str, tuple[Repository, list[str]] | None]
    """For a tracked file, git's names for its committed and staged versions. Otherwise None."""
    ignored: set[str]
    """The files and folders that git ignores, also by the user's global rules."""

    @classmethod
    async def find(cls, origin: Origin, env: Mapping[str, str]) -> "Uncommitted":
        """Ask git about an origin's source, and about each repository inside it."""
        found = cls({}, set())
        nested = [(origin.source / p).parent for p in origin.listing if p.endswith("/.git")]
        for folder in [origin.source, *nested] if (origin.top / ".git").is_dir() else nested:
            if (repository := find_repository(str(folder))) is None:
                continue
            commit = repository.commit()
            entries, staged = await _status(origin, folder, repository, env)
            for code, place in entries:
                path = str(place.relative_to(origin.source))
                if code == "!!":
                    found.ignored.add(path)
                else:
                    names = [f"{commit}:{place.relative_to(repository.top)}"]
                    names += [staged[place]] if place in staged else []
                    found.changed[path] = None if code == "??" else (repository, names)
        return found

    def is_ignored(self, path: str) -> bool:
        return not self.ignored.isdisjoint([path, *map(str, Path(path).parents)])

    def earlier(self, path: str) -> list[bytes | None]:
        """List the versions to which git can take a changed file back, as `_content` gives them."""
        stored = self.changed[path]
        return [_blob(stored[0], name) for name in stored[1]] if stored else [None]


def _blob(repository: Repository, name: str) -> bytes | None:
    try:
        content = read_objects(repository, "cat-file", "blob", name)
    except OSError:
        return None
    return content if len(content) <= _MAX_BYTES else sha256(content).digest()


async def _status(
    origin: Origin, folder: Path, repository: Repository, env: Mapping[str, str]
) -> tuple[list[tuple[str, Path]], dict[Path, str]]:
    """List what may differ from the last commit below a folder, with the codes of `git status`.

    Return also git's name for the staged version of each file that is only partly staged.
    """
    git, staged = UserGit(str(folder), env), {}
    try:
        await git.disable_filters()
        entries = await git.status("--ignore-submodules=all", "--ignored=matching", "--", ".")
        tracked = (await git.run("ls-files", "-z", "-v")).split("\0")[:-1]
    except DshError:  # as in another user's repository. Then any file may have changed.
        paths = (path for path in origin.listing if "/.git/" not in path)
        found = [(" M", origin.source / path) for path in paths]
    else:
        found = [(code, repository.top / path) for code, path in entries]
        # `git status` does not look at files that are marked assume-unchanged or skip-worktree.
        marked = (folder / entry[2:] for entry in tracked if entry[0] != "H")
        found += [(" M", place) for place in marked if os.path.lexists(place)]
        if partly := {place for code, place in found if code[0] in "AM" and code[1] != " "}:
            listing = (await git.run("ls-files", "-z", "--stage")).split("\0")[:-1]
            parts = (entry.partition("\t") for entry in listing)
            staged = {folder / p: facts.split()[1] for facts, _, p in parts if folder / p in partly}
    return [(code, place) for code, place in found if place.is_relative_to(folder)], staged


class UncommittedWork:
    """Watches the user's uncommitted changes in one attempt's copy."""

    def __init__(self, copy: WorkspaceCopy, uncommitted: Uncommitted) -> None:
        self._copy, self._uncommitted = copy, uncommitted
        self._seen = {path: copy.listing.get(path) for path in uncommitted.changed}
        self._marks = self._git_marks()
        self.has_cleaned = False
        """Whether a command has deleted the ignored files, so that any there now are new ones."""
        self._missing: set[str] = set()
        """The files that now lack the user's changes, for whatever reason."""
        self._discarded: set[str] = set()
        """Those of them that lost the changes by accident."""
        self._told: set[str] = set()
        self._lock = trio.Lock()

    def attach(self, agent: Agent, backup: Path) -> None:
        """Have the agent put back what it discards, from copies that it will find in `backup`."""

        async def after_call(call: ToolCall) -> None:
            if agent not in ancestry(call.agent):
                return
            action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
            if action.kind == "edit":
                await self._look(None)
            elif action.kind not in ("read", "search"):
                await self._look(action.code or action.command or str(call.arguments))

        async def before_verifying() -> TurnEnd | None:
            if not (paths := await self.discarded()):
                return None
            if self._discarded <= self._told:
                problem = f"the agent discarded your uncommitted changes to {listed(paths)}."
                return TurnEnd("blocked", problem, "VERIFY_FAILED")
            self._told |= self._discarded
            await trio.to_thread.run_sync(self._back_up, paths, backup)
            text = (
                f"A command discarded the user's uncommitted changes to {listed(paths, 50)}. Your"
                f" work is not accepted without them. The user's versions are in {backup}; a file"
                " that is missing there was deleted by the user. Bring the changes back, and keep"
                " your own. If the task calls for changing them, edit the files after that."
            )
            agent.steer(Message.user(text, "verify"))
            return None

        if self._seen or self._uncommitted.ignored:
            # At the root, where the calls of its subagents are heard too.
            agent.ctx.within(agent.ctx.root).on("tools/post-execute", after_call)
            agent.ctx.on("agent/turn-stopping", before_verifying)

    async def discarded(self) -> list[str]:
        """List the files that lack the user's changes by accident, also by a background job's."""
        await self._look("")
        return sorted(self._discarded)

    async def _look(self, call: str | None) -> None:
        async with self._lock:
            await trio.to_thread.run_sync(self._compare, call)

    def _compare(self, call: str | None) -> None:
        """Find out which files have lost or regained the user's changes.

        `call` is the text of the call that has just ended. None stands for an edit.
        """
        (old_reset, old_index), self._marks = self._marks, self._git_marks()
        git_discarded = old_reset != self._marks[0] or _DISCARDS.search(call or "")
        self.has_cleaned |= bool(_CLEANS_IGNORED.search(call or ""))
        for path, seen in self._seen.items():
            facts = self._seen[path] = _facts(self._copy.folder / path)
            was_missing = path in self._missing
            # git may also have undone what the agent made of the user's changes, or moved them to.
            if facts == seen and not (was_missing and git_discarded):
                continue
            earlier, now = self._uncommitted.earlier(path), _content(self._copy.folder / path)
            users = _content(self._copy.origin.folder / path)
            # If the user has changed nothing else, the right to execute is their change.
            is_same_mode = _may_run(facts) == _may_run(self._copy.listing.get(path))
            has_mode = is_same_mode or users != earlier[0] or "chmod" in (call or "")
            if has_mode and all(_has_changes(version, users, now) for version in earlier):
                self._missing.discard(path)
                self._discarded.discard(path)
                continue
            self._missing.add(path)
            is_reverted = _with_lf(now) in map(_with_lf, earlier)
            if git_discarded:
                is_accident = is_reverted or not was_missing
            elif call is None or (now is None and _removes(call, path)):
                is_accident = False
            else:  # a script such as `make clean` can run git too, and the call does not show that
                is_accident = is_reverted or (old_index != self._marks[1] and not was_missing)
            if is_accident:
                self._discarded.add(path)

    def _git_marks(self) -> tuple[Facts | None, Facts | None]:
        """Describe what `reset` and `stash` write, and what git writes when it restores a file."""
        return _facts(self._copy.top / ".git/ORIG_HEAD"), _facts(self._copy.top / ".git/index")

    def _back_up(self, paths: Sequence[str], backup: Path) -> None:
        for path in paths:
            source, target = self._copy.origin.folder / path, backup / path
            if os.path.lexists(source) and not (is_secret_file(path) or os.path.lexists(target)):
                copy_entry(source, target)


def _removes(call: str, path: str) -> bool:
    """Say whether one of a call's commands is there to delete or move a file."""
    commands = re.split(r"[;&|\n]", call.replace("\\\n", " "))
    return any(_REMOVES.search(command) and _names(command, path) for command in commands)


def _names(command: str, path: str) -> bool:
    """Say whether a command names a file or a whole folder above it, in full or by a pattern."""
    patterns = [word for word in re.findall(r"[\w.*-]+", command) if "*" in word and word != "*"]
    return any(
        re.search(rf"(?<![\w.-]){re.escape(part)}(?!/?\*?[\w.-])", command)
        or any(fnmatch.fnmatchcase(part, pattern) for pattern in patterns)
        for part in path.split("/")
    )


def _has_changes(committed: bytes | None, users: bytes | None, now: bytes | None) -> bool:
    """Say whether a file still has most of what the user changed in it. None stands for no file."""
    if users in (now, committed):
        return True
    if now in (committed, None):
        return False
    texts = [(text or b"").splitlines() for text in (committed, users, now)]
    old, own, new = (Counter(map(bytes.strip, lines)) for lines in texts)
    if own == old:  # the user has changed only the indentation
        old, own, new = map(Counter, texts)
    changed, present = (own - old, new - old) if own - old else (old - own, old - new)
    return 2 * (changed & present).total() > changed.total() or not changed


def _may_run(facts: Facts | None) -> bool:
    return bool(facts and facts.mode & stat.S_IXUSR)


def _with_lf(content: bytes | None) -> bytes | None:
    """Undo the change of line endings that git may make when it writes a file."""
    return content and content.replace(b"\r\n", b"\n")


def _facts(place: Path) -> Facts | None:
    try:
        return Facts.of(place.lstat())
    except OSError:
        return None


def _content(place: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        mode, size, _, _ = Facts.of(place.lstat())
        if stat.S_ISLNK(mode):
            return os.fsencode(os.readlink(place))
        if stat.S_ISREG(mode):
            with place.open("rb") as file:
                return file.read() if size <= _MAX_BYTES else file_digest(file, "sha256").digest()
    return None
