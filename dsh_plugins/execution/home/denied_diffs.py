"""Keeps git from printing, out of its history, the files that the user's `deny` rules cover.

A sandbox can close such a file, but not the copies in `.git`. With the attribute `-diff`, commands
such as `git log -p` and `git grep` take it for binary and only name it.
"""

import os
import re
from collections.abc import Iterator, Sequence
from glob import escape

from dsh_plugins.execution.access import is_within
from dsh_plugins.execution.protection.git_layout import top_above


def git_attributes(denied_reads: Sequence[str], workspace: str, home: str) -> bytes:
    """Return the lines to add to the user's global attributes."""
    if not denied_reads:
        return b""
    top = top_above(workspace) or workspace
    top, bases, lines = escape(top), {".": escape(workspace), "~": escape(home)}, []
    # The last line that matches decides, and one rule's exception must not undo another rule.
    for rule in sorted(denied_reads, key=lambda globs: "\n!" not in globs):
        for glob in rule.split("\n"):
            start, _, rest = glob.removeprefix("!").partition("/")
            attribute = "!diff" if glob.startswith("!") else "-diff"
            for pattern in _patterns(f"{bases.get(start, '')}/{rest}".rstrip("/"), top):
                lines.append(f"\n{_quoted_in_any_case(pattern)} {attribute}")
    return os.fsencode("".join(lines))


def _patterns(glob: str, top: str) -> Iterator[str]:
    """Yield patterns for what an absolute glob names in a repository, and for all below that."""
    above, crosses_folders, name = glob.partition("/**/")
    if glob.startswith(f"{top}/"):
        pattern = glob.removeprefix(top)
    elif crosses_folders and is_within(top, [above or "/"]):
        pattern = f"**/{name}"
    else:
        return
    yield from (pattern, f"{pattern}/**")


def _quoted_in_any_case(pattern: str) -> str:
    def both_cases(match: re.Match[str]) -> str:
        return f"[{match[1].lower()}{match[1].upper()}]" if match[1] else match[0]

    pattern = re.sub(r"\\.|\[[^]]*\]|([A-Za-z])", both_cases, pattern)
    return '"' + re.sub(r'["\\]', r"\\\g<0>", pattern) + '"'
