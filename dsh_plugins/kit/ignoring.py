"""Which paths git would ignore, with or without a repository."""

import errno
import os
from codecs import BOM_UTF8
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsh_plugins.kit.ignore_patterns import Patterns

RULES_FILE = ".gitignore"
MAX_RULES_BYTES = 256 * 1024
VERSION_CONTROL = frozenset({".git", ".hg", ".jj", ".svn"})
"""The names of folders in which a version control system keeps its own state."""
GENERATED = frozenset(
    {"node_modules", ".venv", ".tox", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
"""The names of folders that tools fill and can fill again. Only tracked files in them matter."""


class Rules:
    """The patterns of one folder, on top of those from the folders above it."""

    def __init__(self, folder: str = "", text: bytes = b"", outer: "Rules | None" = None) -> None:
        self._start, self._text, self._outer = len(folder.rstrip("/")) + 1, text, outer

    @classmethod
    def above(cls, workspace: str) -> "Rules":
        """Read the rules that a repository around the workspace has for it."""
        rules, folders = cls(), [Path(workspace), *Path(workspace).parents]
        for depth, top in enumerate(folders):
            if os.path.lexists(top / ".git"):
                rules = rules.plus(str(top), ".git/info/exclude")
                for folder in reversed(folders[1 : depth + 1]):
                    rules = rules.plus(str(folder))
                break
        # A workspace that is itself ignored is still the place where the work is done.
        return cls() if rules.ignores(workspace + "/") else rules

    def plus(self, folder: str, name: str = RULES_FILE) -> "Rules":
        """Add the rules of a file in a folder, if there is one. Raises OSError if it is huge."""
        path = os.path.join(folder, name)
        if not os.path.isfile(path):
            return self
        try:
            with open(path, "rb") as file:
                text = file.read(MAX_RULES_BYTES + 1).removeprefix(BOM_UTF8)
        except OSError:
            return self
        if len(text) > MAX_RULES_BYTES:
            raise OSError(errno.EFBIG, f"{path} is over {MAX_RULES_BYTES:,} bytes")
        has_patterns = any(line and line[:1] != b"#" for line in text.split(b"\n"))
        return Rules(folder, text, self) if has_patterns else self

    def ignores(self, path: str) -> bool:
        """Say whether an absolute path is ignored. That of a folder ends in a slash."""
        if self._outer is None:
            return False
        verdict = self._patterns.verdict(path[self._start :])
        return self._outer.ignores(path) if verdict is None else verdict

    @cached_property
    def _patterns(self) -> "Patterns":
        from dsh_plugins.kit.ignore_patterns import Patterns

        return Patterns(self._text)


class IgnoredPaths:
    """Judges any path in a folder, reading the rules on the way to it once."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._rules: dict[str, Rules | None] = {"": Rules.above(root).plus(root)}

    def __contains__(self, path: str) -> bool:
        """Say whether a relative path is ignored. That of a folder ends in a slash."""
        rules = self._inside(os.path.dirname(path.rstrip("/")))
        return rules is None or rules.ignores(f"{self._root}/{path}")

    def _inside(self, folder: str) -> Rules | None:
        if folder not in self._rules:
            place, outer = f"{self._root}/{folder}", self._inside(os.path.dirname(folder))
            is_open = outer is not None and not outer.ignores(f"{place}/")
            self._rules[folder] = outer.plus(place) if outer and is_open else None
        return self._rules[folder]
