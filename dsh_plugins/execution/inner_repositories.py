"""Chooses the submodules and nested repositories whose hooks and config are guarded by mounts.

With mounts, no command can change them, and so every change there is known to be the user's. But
a folder with a mount in it cannot be moved or deleted. So a command that sets out to do that runs
without the mounts, and the repository is reviewed after it instead.
"""

import os
import re
from collections.abc import Sequence

from dsh_plugins.execution.files import exists, is_plain_file
from dsh_plugins.execution.protection.git_layout import Repository, repository_at

MAX_GUARDED = 50
"""Each takes about six mounts, which slow the start of a sandbox."""
_MADE_BY_TOOLS = r"/(\.[^/]+|node_modules|site-packages|_?build|_?deps|target|dist|out|te?mp)/"
"""Scripts delete the clones in such folders, and nobody works in them."""
_REMOVES = r"(?<![\w-])(rm|mv|rmtree|rimraf|Remove-Item|Move-Item)(?![\w-])([^;&|\n]*)"
_CLEANS = r"(?<![\w-])((dist)?clean|absorbgitdirs)(?![\w-])"


class InnerRepositories:
    def __init__(self, workspace: str, tops: Sequence[str], home: str) -> None:
        self._workspace, self._home = workspace, home
        inner = (top for top in tops if top.startswith(f"{workspace}/"))
        users = [t for t in inner if not re.search(_MADE_BY_TOOLS, t.removeprefix(workspace) + "/")]
        self._tops = users[:MAX_GUARDED]
        self._known: list[Repository] | None = None

    def guarded_during(self, command: str) -> list[Repository]:
        """List those to mount for a command, leaving out any that it may move or delete."""
        known = guarded = self._read() if self._known is None else self._known
        if known and re.search(_CLEANS, command):
            guarded = []
        elif known and (found := re.findall(_REMOVES, command)):
            words = re.findall(r"""[^\s"'(),]+""", " ".join(arguments for _, arguments in found))
            names = {os.path.basename(word.removesuffix("/*").rstrip("/")) for word in words}
            guarded = [each for each in known if not self._is_named(each, names)]
        self._known = known if guarded == known else None  # the next command sees what is left
        return guarded

    def release(self) -> None:
        """Guard none from now on, since a script has run into a mount."""
        self._tops, self._known = [], None

    def _read(self) -> list[Repository]:
        found = (repository_at(top, self._home) for top in self._tops)
        # What is missing cannot be mounted, and a worktree shares all with its main checkout.
        return [
            each._replace(protected=[*filter(exists, each.protected)])
            for each in found
            if len({*each.folders}) == 1 and all(map(is_plain_file, each.configs))
        ]

    def _is_named(self, repository: Repository, patterns: set[str]) -> bool:
        """Go by the names of the folders on the way, since the command may change its folder."""
        from fnmatch import fnmatchcase

        paths = (p.removeprefix(self._workspace) for p in (repository.top, *repository.folders))
        names = {word for path in paths for word in re.split(r"[/\s]", path) if word}
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
