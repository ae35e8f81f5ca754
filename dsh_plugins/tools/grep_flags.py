"""Turns the pattern and the file filter of a `grep` call into flags for ripgrep."""

import re

from dsh_plugins.tools.globs import name_flags

_CLASS_OR_ESCAPE = re.compile(r"\[\^?\]?(?:\\.|[^]\\])*+\]?|\\.|\n", re.DOTALL)


def pattern_flags(pattern: str, literal: bool, multiline: bool) -> list[str]:
    """Make the flags for a pattern. A line break in it spans lines, and also matches CRLF."""
    if literal:
        pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", pattern.replace("\r\n", "\n"))
    either_end = _CLASS_OR_ESCAPE.sub(
        lambda piece: r"(?:\r?\n)" if piece[0] in ("\n", r"\n") else piece[0], pattern
    )
    flags = ["--multiline"] * (multiline or either_end != pattern)
    return [*flags, *["--multiline-dotall"] * multiline, f"--regexp={either_end}"]


def file_flags(include: str) -> list[str]:
    """Make the flags for a glob, or for one of ripgrep's types of file, such as `type:py`."""
    glob = include.removeprefix("./")
    if glob.startswith("type:"):
        return [f"--type={glob.removeprefix('type:')}"]
    if "," in glob and "{" not in glob:
        glob = "{" + ",".join(part.strip() for part in glob.split(",")) + "}"
    name = glob.removeprefix("**/")
    return [f"--glob={glob}"] if re.search("^!|[/:]", name) else name_flags(name)
