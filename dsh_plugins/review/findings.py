"""What a review finds, and the check of each finding against the diff."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.agents import TurnEnd
from dsh_plugins.review.repository import Change

SEVERITIES = ("low", "medium", "high")
_FINDING = {
    "file": {"type": "string", "description": "The path as it stands after FILE"},
    "line": {"type": "integer", "description": "A number from the margin of the diff"},
    "severity": {"type": "string", "enum": list(SEVERITIES)},
    "reason": {"type": "string", "minLength": 1, "description": "What goes wrong, and when"},
}
SCHEMA: Json = {
    "type": "object",
    "properties": {
        "findings": {
            "type": "array",
            "items": {"type": "object", "properties": _FINDING, "required": list(_FINDING)},
        }
    },
    "required": ["findings"],
}


class Finding(NamedTuple):
    file: str | None
    """Relative to the repository. None if the reviewer named a file that is not in the diff."""
    line: int | None
    """None if the reviewer named a line that is not in the diff."""
    severity: str
    reason: str

    def reaches(self, severity: str) -> bool:
        """Say whether it is at least this severe."""
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)


class Report(NamedTuple):
    findings: Sequence[Finding]
    reviewed: Sequence[str]
    not_reviewed: dict[str, str]
    """The changed paths that no reviewer has seen whole, each with the reason."""
    failure: TurnEnd | None = None
    """Why a reviewer gave no answer, if one did not."""


class Places:
    """The lines of a change that a finding may name."""

    def __init__(self, change: Change) -> None:
        self._top = f"{change.top}/"
        self._lines: dict[str, set[int]] = {}
        for file in change.files:
            self._lines.setdefault(file.path, set()).update(file.numbers())

    def checked(self, given: Json) -> Finding:
        """Make a finding from a reviewer's answer. A place outside the diff moves to its reason."""
        path = posixpath.normpath(given["file"].strip('"').removeprefix(self._top))
        spellings = (given["file"], path, path.removeprefix("b/"), path.removeprefix("a/"))
        file = next((name for name in spellings if name in self._lines), None)
        line, severity, reason = int(given["line"]), given["severity"], given["reason"].strip()
        if file is not None and line in self._lines[file]:
            return Finding(file, line, severity, reason)
        note = f"The reviewer named {given['file']}:{line}, which is not in the diff."
        return Finding(file, None, severity, f"{reason} ({note})")


def with_corrections(findings: Sequence[Finding], corrected: Sequence[Finding]) -> list[Finding]:
    """Let each corrected finding replace at most one, of its own severity.

    A reviewer that answers with only some of its findings has not withdrawn the rest.
    """
    rest = [*findings]
    for new in corrected:
        alike = [old for old in rest if old.severity == new.severity]
        same_words = [old for old in alike if old.reason.startswith(new.reason)]
        same_place = [old for old in alike if (old.file, old.line) == (new.file, new.line)]
        if replaced := same_words or same_place or [old for old in alike if old.line is None]:
            rest.remove(replaced[0])
    return [*corrected, *rest]


def in_order(findings: Sequence[Finding]) -> list[Finding]:
    """Sort findings with the most severe first, and drop exact repeats."""
    return sorted(
        dict.fromkeys(findings),
        key=lambda f: (-SEVERITIES.index(f.severity), f.file or "", f.line or 0),
    )
