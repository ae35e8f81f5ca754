"""Notices when an attempt throws away the user's uncommitted changes, as `git reset --hard` does.

All that differs in the winner's copy is applied, so they would be gone from the workspace too.
An attempt may still edit or delete those files on purpose, like any others.
"""

import contextlib
import os
import re
import stat
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.tools import Tools
from dsh_plugins.batch.changes import MAX_DIFFED_BYTES
from dsh_plugins.batch.copies import WorkspaceCopy
from dsh_plugins.batch.git_folders import read_objects
from dsh_plugins.batch.origins import Origin
from dsh_plugins.batch.trees import Facts, copy_entry
from dsh_plugins.kit import Agent, Message, ToolCall, TurnEnd
from dsh_plugins.kit.git import Repository, find_repository
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.listing import listed
from dsh_plugins.kit.user_git import UserGit

_DISCARDS = re.compile(r"\bgit\b.*\b(reset|restore|checkout|switch|stash|clean|read-tree)\b")


class Committed(NamedTuple):
    """Where git keeps the committed version of a file, if there is one."""

    repository: Repository
    name: str

    def content(self) -> bytes | None:
        try:
            return read_objects(self.repository, "cat-file", "blob", self.name)[:MAX_DIFFED_BYTES]
        except OSError:
            return None


async def uncommitted_files(origin: Origin, env: Mapping[str, str]) -> dict[str, Committed]:
    """Find the files of an origin's source that differ from the last commit, or are untracked.

    Submodules and other repositories inside the workspace are searched too.
    """
    nested = [origin.source / path[:-5] for path in origin.listing if path.endswith("/.git")]
    found = {}
    for folder in [origin.source, *nested] if (origin.top / ".git").is_dir() else nested:
        if (repository := find_repository(str(folder))) is None:
            continue
        git, commit = UserGit(str(folder), env), repository.commit()
        try:
            await git.disable_filters()
            entries = await git.status("--ignore-submodules=all", "--", ".")
            places = [repository.top / entry.path for entry in entries]
        except DshError:  # as in another user's repository. Then any file may be uncommitted.
            files = (path for path, facts in origin.listing.items() if not stat.S_ISDIR(facts.mode))
            places = [origin.source / path for path in files if "/.git/" not in path]
        for place in (place for place in places if place.is_relative_to(folder)):
            name = f"{commit}:{place.relative_to(repository.top)}"
            found[str(place.relative_to(origin.source))] = Committed(repository, name)
    return found


class UncommittedWork:
    """Watches the user's uncommitted changes in one attempt's copy."""

    def __init__(self, copy: WorkspaceCopy, files: Mapping[str, Committed]) -> None:
        self._copy, self._files = copy, files
        self._seen = {path: copy.listing.get(path) for path in files}
        self._reset_mark = self._last_reset()
        self._missing: set[str] = set()
        """The files that now lack the user's changes, for whatever reason."""
        self._discarded: set[str] = set()
        """Those of them that lost the changes by accident."""
        self._told: set[str] = set()
        self._lock = trio.Lock()

    def attach(self, agent: Agent, backup: Path) -> None:
        """Have the agent put back what it discards, from copies that it will find in `backup`."""

        async def after_call(call: ToolCall) -> None:
            if agent in ancestry(call.agent):
                action = call.agent.ctx.require(Tools).describe(
                    call.name, call.arguments, call.agent
                )
                if action.kind not in ("read", "search"):
                    await self._look(None if action.kind == "edit" else str(call.arguments))

        async def before_verifying() -> TurnEnd | None:
            await self._look("")  # a background job may have done it
            if not (paths := sorted(self._discarded)):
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

        if self._seen:
            # At the root, where the calls of its subagents are heard too.
            agent.ctx.within(agent.ctx.root).on("tools/post-execute", after_call)
            agent.ctx.on("agent/turn-stopping", before_verifying)

    async def _look(self, call: str | None) -> None:
        async with self._lock:
            await trio.to_thread.run_sync(self._compare, call)

    def _compare(self, call: str | None) -> None:
        """Find out which files have lost or regained the user's changes.

        `call` is the text of the call that has just ended. None stands for an edit.
        """
        earlier_mark, self._reset_mark = self._reset_mark, self._last_reset()
        git_discarded = earlier_mark != self._reset_mark or _DISCARDS.search(call or "")
        for path, seen in self._seen.items():
            if (facts := _facts(self._copy.folder / path)) == seen:
                continue
            self._seen[path] = facts
            self._copy.origin.unpack([path])
            committed, now = self._files[path].content(), _content(self._copy.folder / path)
            if _has_changes(committed, _content(self._copy.origin.folder / path), now):
                self._missing.discard(path)
                self._discarded.discard(path)
            elif path not in self._missing:
                self._missing.add(path)
                # A script such as `make clean` can run git too, and the call does not show that.
                is_named = call is None or any(part in call for part in path.split("/"))
                if git_discarded or (now == committed and not is_named):
                    self._discarded.add(path)

    def _last_reset(self) -> Facts | None:
        return _facts(self._copy.top / ".git/ORIG_HEAD")  # `reset` and `stash` write it

    def _back_up(self, paths: Sequence[str], backup: Path) -> None:
        for path in paths:
            source, target = self._copy.origin.folder / path, backup / path
            if os.path.lexists(source) and not (is_secret_file(path) or os.path.lexists(target)):
                target.parent.mkdir(parents=True, exist_ok=True)
                copy_entry(source, target)


def _has_changes(committed: bytes | None, users: bytes | None, now: bytes | None) -> bool:
    """Say whether a file still has most of what the user changed in it. None stands for no file."""
    if now == users:
        return True
    if now in (committed, None):
        return False
    old, own, new = (
        Counter(map(bytes.strip, (text or b"").splitlines())) for text in (committed, users, now)
    )
    changed, present = (own - old, new - old) if own - old else (old - own, old - new)
    return 2 * (changed & present).total() > changed.total() or not changed


def _facts(place: Path) -> Facts | None:
    try:
        return Facts.of(place.lstat())
    except OSError:
        return None


def _content(place: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        if stat.S_ISLNK(mode := place.lstat().st_mode):
            return os.fsencode(os.readlink(place))
        if stat.S_ISREG(mode):
            with place.open("rb") as file:
                return file.read(MAX_DIFFED_BYTES)
    return None
