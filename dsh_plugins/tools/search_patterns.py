"""Turns the globs and patterns of a search into flags for ripgrep."""

import re
from typing import NamedTuple

from dsh_plugins.kit import ToolError

_PIECE = re.compile(r"(?<![^/{,])\*\*(?:/|(?![^},]))|\*+|\[[!^]?\]?[^]]*\]|\\.|.", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[{\\]")
_CLASS_OR_ESCAPE = re.compile(r"\[\^?\]?(?:\\.|[^]\\])*+\]?|\\.|\n", re.DOTALL)
_MAX_STARS = 8
_IN_BRACKETS = re.compile(r"(?<!\\)(?:\[\[\.\.\.\w+\]\]|\[[\w.-]+\])")
_BETWEEN_GLOBS = re.compile(r"(?:\s*[,|]\s*|\s+(?=[*!]))(?![^{]*\})(?![^[]*\])")


class Glob(NamedTuple):
    folder: str
    """The folders at its start that hold no wildcard. The search can start there."""
    flags: list[str]
    """The flags for ripgrep that narrow the search by file name."""
    rest: re.Pattern[str]
    """Matches the paths below `folder` that the glob selects."""


def parse_glob(pattern: str) -> Glob:
    """Parse a glob. One without a slash matches at any depth."""
    if re.fullmatch(r"\*\.[\w.]+(, ?\*\.[\w.]+)+", pattern):  # a list, as `include` takes it
        pattern = f"{{{pattern.replace(' ', '')}}}"
    pattern = _spelt_out(pattern)
    folder, slash, _ = _WILDCARD.split(pattern)[0].rpartition("/")
    rest = pattern[len(folder + slash) :] if "/" in pattern else f"**/{pattern}"
    name = rest.rpartition("/")[2]
    is_whole = name.count("{") == name.count("}") and name.count("[") == name.count("]")
    return Glob(folder or slash, _name_flags(name) if is_whole else [], _compiled(rest))


def _spelt_out(glob: str) -> str:
    """Let `src/` match what is in that folder, and `[id]` also a route's folder of that name."""

    def either(brackets: re.Match[str]) -> str:
        text = brackets[0]
        name = text.replace("[", r"\[").replace("]", r"\]")
        is_class = "[..." not in text and all(a <= b for a, b in re.findall(r"(\w)-(\w)", text))
        return f"{{{text},{name}}}" if is_class else name

    return _IN_BRACKETS.sub(either, glob.removeprefix("./")) + "**" * glob.endswith("/")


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


def with_alternatives(pattern: str) -> str | None:
    r"""Rewrite the `a\|b` of GNU grep as `a|b`, unless the bars seem to be meant as text."""
    parts = pattern.split(r"\|")
    are_words = all(re.search(r"\w", p) and p == p.lstrip() and "|" not in p for p in parts)
    return "|".join(parts) if len(parts) > 1 and are_words else None


def file_flags(include: str) -> list[str]:
    """Make the flags for a list of globs, or for a type of file of ripgrep, such as `type:py`."""
    if include.startswith("type:"):
        return [f"--type={include.removeprefix('type:')}"]
    globs = [glob for glob in _BETWEEN_GLOBS.split(include) if glob]
    unwanted = [f"--glob={glob}" for glob in globs if glob[0] == "!"]
    wanted = [_spelt_out(glob) for glob in globs if glob[0] != "!"]
    names = [glob.removeprefix("**/") for glob in wanted]
    if any(re.search("[/:]", name) for name in names):
        return [*(f"--glob={glob}" for glob in wanted), *unwanted]
    by_name = [*map(_name_flags, names)]
    return [*(flag for flags in by_name if all(by_name) for flag in flags), *unwanted]
