"""Reads a repository's commits, and tells which of them could become tasks."""

import os
import shlex
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from dsh_hookspecs.errors import DshError
from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.json import well_formed
from dsh_plugins.kit.project_tests import belongs_to_tests, is_test_file
from dsh_plugins.kit.user_git import UserGit


class LeftOut(Exception):
    """A commit makes no task. `reason` is the same for all commits with that fault."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail = reason, detail


class Commit(NamedTuple):
    id: str
    parents: Sequence[str]
    message: str

    @property
    def short_id(self) -> str:
        return self.id[:12]


class ChangedTests(NamedTuple):
    paths: Sequence[str]
    """All that a commit added, changed or deleted among the tests, with their fixtures."""
    runnable: Sequence[str]
    unchanged: Sequence[str]
    """The other tests, helpers and fixtures, on which the changed ones may depend."""

    def command(self, template: str) -> str:
        """Fill in `{files}`. A name stays one word, and is never taken for an option."""
        names = (f"./{path}" if path.startswith("-") else path for path in self.runnable)
        return template.replace("{files}", shlex.join(names))


class History:
    def __init__(self, top: Path, env: Mapping[str, str]) -> None:
        self.top, self._git = top, UserGit(str(top), env)

    async def commits(self, revisions: Sequence[str]) -> list[Commit]:
        """List the commits that git's revisions and ranges name, the newest first."""
        options = ("-z", "--format=%H %P%n%B", "--no-show-signature", "--encoding=UTF-8")
        try:
            log = await self._git.run("log", *options, "--end-of-options", *revisions, "--")
        except DshError as error:
            advice = "Name commits as git log takes them, such as main or v1.0..main."
            raise ConfigError(f"the history cannot be read: {error}\n{advice}") from error
        commits = []
        for record in well_formed(log).split("\0")[:-1]:
            ids, _, message = record.partition("\n")
            commits.append(Commit(ids.split()[0], ids.split()[1:], message.strip()))
        return commits

    async def changed_tests(self, commit: Commit, patterns: Sequence[str]) -> ChangedTests:
        """Return a commit's tests, if it changed both tests and code. Raises LeftOut if not."""
        if len(commit.parents) != 1:
            raise LeftOut("it is a merge" if commit.parents else "it has no parent")
        if not commit.message:
            raise LeftOut("it has no message")
        options = ("-r", "-z", "--name-status", "--no-renames")
        words = await self._git.run("diff-tree", *options, *commit.parents, commit.id)
        fields = words.split("\0")[:-1]
        statuses = dict(zip(fields[1::2], fields[::2], strict=True))

        def is_runnable(path: str) -> bool:
            return any(fnmatchcase(path, p) for p in patterns) if patterns else is_test_file(path)

        def is_of_tests(path: str) -> bool:
            return is_runnable(path) or belongs_to_tests(path)

        paths = list(filter(is_of_tests, statuses))
        runnable = [path for path in paths if is_runnable(path) and statuses[path] != "D"]
        if not runnable:
            raise LeftOut("it added or changed no test file")
        if len(paths) == len(statuses):
            raise LeftOut("it changed only tests")
        if not all(path.isprintable() for path in paths):
            raise LeftOut("the name of one of its tests is not plain text")
        tree = await self._git.run("ls-tree", "-r", "-z", commit.id)
        entries = (entry.partition("\t") for entry in tree.split("\0"))
        others = (path for facts, _, path in entries if " blob " in facts and path not in statuses)
        unchanged = [path for path in others if path.isprintable() and is_of_tests(path)]
        return ChangedTests(paths, runnable, unchanged)

    async def patch(self, commit: Commit) -> bytes:
        """Return all that a commit changed, in the form that `git apply` takes."""
        text = await self._git.run("diff-tree", "--patch", "--binary", *commit.parents, commit.id)
        return os.fsencode(f"{text}\n")
