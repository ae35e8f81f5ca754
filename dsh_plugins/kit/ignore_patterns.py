"""Matches paths against the lines of one .gitignore, which pathspec translates."""

import contextlib
import os
import re
import warnings

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

MAX_WILDCARDS = 4
"""The time to match a line grows exponentially with its wildcards, so one with more is skipped."""
_NOTHING = "(?!)"


class Patterns:
    """Judges a path by itself and not by its parent folders, which a walk has judged already."""

    def __init__(self, text: bytes) -> None:
        self._ignores: list[bool] = []
        by_name, by_path = list[str](), list[str]()
        with warnings.catch_warnings(action="ignore"):  # `re` warns of brackets within brackets
            for line in reversed(os.fsdecode(text).replace("\r\n", "\n").split("\n")):
                with contextlib.suppress(ValueError, re.error):  # git skips a faulty line too
                    self._add(line, by_path if "/" in line.rstrip("/ ") else by_name)
            self._by_name = re.compile("|".join(by_name) or _NOTHING)
            self._by_path = re.compile("|".join(by_path) or _NOTHING)

    def _add(self, line: str, expressions: list[str]) -> None:
        line = re.sub(r"\*{3,}", "**", line)
        inner = line.removeprefix("**/").removesuffix("/**")
        if len(re.findall(r"\*+", inner)) > MAX_WILDCARDS:
            return
        line = re.sub(r"/\*\*(/?) *$", r"/**/*\1", line)  # what is inside, not the folder itself
        expression, ignores = GitIgnoreSpecPattern.pattern_to_regex(line)
        if expression is None or ignores is None:
            return
        # pathspec marks the slash after a matched folder with a group, and lets anything follow.
        expression = re.sub(r"\(\?P<\w+>/\)", "/$", expression)
        if not expression.startswith("^"):
            expression = f".*{expression}"
        re.compile(expression)
        expressions.append(f"{expression}(?P<_{len(self._ignores)}>)")
        self._ignores.append(ignores)

    def verdict(self, path: str) -> bool | None:
        """Say whether a path is ignored, or None if no line matches. A folder's ends in a slash."""
        name = path[path.rfind("/", 0, -1) + 1 :]
        matches = self._by_name.match(name), self._by_path.match(path)
        places = [int(match.lastgroup[1:]) for match in matches if match and match.lastgroup]
        return self._ignores[min(places)] if places else None  # the last line decides
