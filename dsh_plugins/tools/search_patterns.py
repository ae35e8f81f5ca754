"""Turns the globs and patterns of a search into flags for ripgrep."""

import re
from typing import NamedTuple

from dsh_plugins.kit import ToolError

_PIECE = re.compile(r"(?<![^/{,])\*\*(?:/|(?![^},]))|\*+|\[[!^]?\]?[^]]*\]|\\.|.", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[{\\]")
_CLASS_OR_ESCAPE = re.compile(r"\[\^?\]?(?:\\.|[^]\\])*+\]?|\\.|\n", re.DOTALL)
_MAX_STARS = 8


class Glob(NamedTuple):
    folder: str
    """The folders at its start that hold no wildcard. The search can start there."""
    flags: list[str]
    """The flags for ripgrep that narrow the search by file name."""
    rest: re.Pattern[str]
    """Matches the paths below `folder` that the glob selects."""


def parse_glob(pattern: str) -> Glob:
    """Parse a glob. One without a slash matches at any depth."""
    pattern = pattern.removeprefix("./") + "**" * pattern.endswith("/")
    folder, slash, _ = _WILDCARD.split(pattern)[0].rpartition("/")
    rest = pattern[len(folder + slash) :] if "/" in pattern else f"**/{pattern}"
    name = rest.rpartition("/")[2]
    is_whole = name.count("{") == name.count("}") and name.count("[") == name.count("]")
    return Glob(folder or slash, _name_flags(name) if is_whole else [], _compiled(rest))


def _name_flags(name: str) -> list[str]:
    """Select files by name. With `--glob`, ripgrep would also take those that are ignored."""
    return (
        [f"--type-add=named:{name}", "--type=named"] if name.strip("*") and ":" not in name else []
    )


def _compiled(glob: str) -> re.Pattern[str]:
    pieces, depth = list[str](), 0
    for piece in _PIECE.findall(glob):
        if piece[0] == "*":
            pieces.append({"**/": "(?:[^/]*+/)*", "**": ".*"}.get(piece, "[^/]*"))
        elif piece[0] == "[" and len(piece) > 1:
            members = re.sub(r"[\\[&~|]", r"\\\g<0>", piece[1:-1])
            pieces.append(f"[{re.sub('^!', '^', members)}]")
        elif piece == "{" or (depth and piece in ",}"):
            depth += {"{": 1, "}": -1}.get(piece, 0)
            pieces.append({"{": "(?:", ",": "|", "}": ")"}[piece])
        else:
            pieces.append("[^/]" if piece == "?" else re.escape(piece[-1]))
    try:
        if any(part.count("*") > _MAX_STARS for part in glob.split(",")):
            raise re.error("it has too many wildcards")
        return re.compile("".join(pieces), re.DOTALL)
    except re.error as error:
        problem = f"{glob!r} is not a valid glob: {error.msg}."
        raise ToolError(problem, "SEARCH_INVALID_PATTERN") from None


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
    return [f"--glob={glob}"] if re.search("^!|[/:]", name) else _name_flags(name)
