"""Decides whether a hook applies to an event, by its group's `matcher` and its own `if`."""

import re
import warnings
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dsh_hookspecs import Json
from dsh_plugins.bridges.documents import hostname
from dsh_plugins.bridges.hooks.dialects import Dialect
from dsh_plugins.kit import shell
from dsh_plugins.kit.path_globs import anchored, matches

_FAMILIES = {"Edit": ("Edit", "Write"), "Read": ("Read", "Glob", "Grep")}
"""A rule about the first name covers all of these tools."""


class Matcher:
    """A list of exact names, a regular expression, or `*`."""

    def __init__(self, text: object, dialect: Dialect) -> None:
        if not isinstance(text, str | None):
            raise ValueError('its matcher must be text, such as "Edit|Write".')
        self.text = (text or "").strip() or "*"
        self.names: list[str] = []
        self._pattern = None
        if re.fullmatch(dialect.name_list, self.text, re.ASCII):
            self.names = [name.strip() for name in re.split("[|,]", self.text)]
        elif self.text != "*":
            try:  # JavaScript and Rust name their groups in a way that Python does not know
                with warnings.catch_warnings(action="error"):  # it would misread [[:alpha:]]
                    self._pattern = re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", self.text))
            except (re.error, RecursionError, OverflowError, Warning) as error:
                problem = f"its matcher is not a valid regular expression ({error})."
                raise ValueError(problem) from error

    def matches(self, names: Sequence[str], own_name: str = "") -> bool:
        """Say whether a name matches. A tool's `own_name` in dsh counts only in a list."""
        if self._pattern:
            return any(map(self._pattern.search, names))
        return not self.names or any(name and name in self.names for name in (*names, own_name))


class Condition:
    """One of Claude Code's permission rules, such as `Bash(git *)` or `Edit(src/**)`."""

    def __init__(self, text: str) -> None:
        if not (match := re.fullmatch(r"([\w*-]+)(?:\((.{0,1000})\))?", text.strip(), re.DOTALL)):
            raise ValueError('"if" must be one rule like "Bash(git *)", of up to 1,000 characters.')
        self._tool, self._detail = match[1], match[2] or "*"

    def holds(self, names: Sequence[str], input: Json, workspace: str, home: str) -> bool:
        tools = [*_FAMILIES.get(self._tool, [self._tool]), f"{self._tool}__*"]
        if not any(fnmatchcase(name, tool) for name in names for tool in tools):
            return False
        if self._detail == "*":
            return True
        if path := input.get("file_path") or input.get("path"):
            return _path_matches(self._detail, str(path), workspace, home)
        if "command" in input:
            return shell.may_run(self._detail, str(input["command"]))
        if "url" in input and self._detail.startswith("domain:"):
            return fnmatchcase(hostname(str(input["url"])), self._detail.removeprefix("domain:"))
        name = input.get("subagent_type") or input.get("skill")
        return name is None or fnmatchcase(str(name), self._detail)


def _path_matches(rule: str, path: str, workspace: str, home: str) -> bool:
    """Match as a .gitignore in the workspace does, with `//` for the root and `~/` for home."""
    if rule.startswith("//"):
        glob = rule[1:]
    elif rule.startswith("~/"):
        glob = rule
    else:
        glob = anchored(rule[1:] if rule.startswith("./") else rule)
        glob = glob if "/" in rule.rstrip("/") else glob.removeprefix(".")
    return matches([glob], path, workspace, home)
