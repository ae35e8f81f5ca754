"""Finds a call of `apply_patch` in a shell command. The shell has no program of that name."""

import posixpath
import re
import shlex
from typing import NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.tools import Tool
from dsh_plugins.kit.calls import text_of
from dsh_plugins.kit.patches import BEGIN

_ACCESS = ("sandbox_permissions", "justification")
_WORD = r"""(?:'[^'\n]*+'|"[^"$`\\\n]*+"|[\w@%+=:,./~*-]++)++"""
_PLAIN_COMMAND = re.compile(rf"({_WORD}(?: ++{_WORD})*+) *+(?:\|\| exit *+)?(?:&&|;|\n)\s*+")
_NAME = r"apply_?patch\b"
_HERE_DOCUMENT = r"""<<-? *(?P<quote>['"]?)(?P<mark>[\w-]+)(?P=quote) *"""
_BODY = r"(?:&& *(?P<then>[^\n]+))?\n(?P<here>.*?)\n\t*(?P=mark) *(?:\n|\Z)"
_CALLS = [
    re.compile(form, re.DOTALL)
    for form in (
        rf"{_NAME} *{_HERE_DOCUMENT}{_BODY}",
        rf"cat *{_HERE_DOCUMENT}\| *{_NAME} *{_BODY}",
        rf"""{_NAME} *(?P<quoted>(?:'[^']*+'|"[^"$`\\]*+"|\\')++) *(?:&&|;|\n|\Z)""",
    )
]
_SETUP = re.compile(
    r"(?:\.|source|set|shopt|export|declare|typeset|readonly|unset|umask|ulimit)(?: |\Z)"
    rf"|(?:(?=\w+=){_WORD} *+)++\Z"
)
"""Commands that only prepare the shell, so they can run again before the rest."""
_CHANGES_COURSE = re.compile(
    r"(?:if|for|while|until|case|select|function|exit|exec|eval|trap|builtin|command|pushd|popd)"
    r"(?: |\Z)|cd(?:\Z| +-|.*\*)"
)
"""Commands after which the text does not tell whether, or in which folder, a patch would run."""
_COMMENTS = re.compile(r"(?:#[^\n]*+\n\s*+)*+")
_NOT_CODE = re.compile(
    r"""(?P<script>\b(?:ba|z|da)?sh(?: +-\w+)* *(?:<<-? *['"]?[\w-]+['"]?|(?<=c )['"]))"""
    r"""|(?<!<)<<-? *(?P<quote>['"]?)(?P<mark>[\w-]+)(?P=quote)(?P<line>[^\n]*+)"""
    r""".*?(?:^\t*(?P=mark) *$|\Z)|'[^']*+'?|"(?:[^"\\]|\\.)*+"?|\\.|(?<!\S)#[^\n]*+""",
    re.DOTALL | re.MULTILINE,
)
"""Here-documents, quoted text and comments, unless they are given to a shell as its script."""
_IN_PLACE_OF_A_COMMAND = re.compile(
    rf"(?:^|[;&|({{`!]|\b(?:then|do|else|if|elif|while|until|time|xargs) )[ \t]*+{_NAME}"
    r"(?=[\s<;&|)`]|\Z)(?! *\()",
    re.MULTILINE,
)


class TypedPatch(NamedTuple):
    """A shell command, split at its first call of `apply_patch`."""

    patch: str
    folder: str
    """Where the `cd` commands before the patch lead, if there are any."""
    before: str
    """The commands before the patch."""
    has_effects: bool
    """Whether `before` does more than prepare the shell."""
    setup: str
    """The part of `before` that a new shell must repeat before it runs `rest`."""
    rest: str
    """The commands after the patch."""


def typed_patch(command: str) -> TypedPatch | None:
    """Split a command whose patch follows plain commands at most. The patch is taken as written."""
    if BEGIN not in command:
        return None
    command = command.lstrip()
    folder, setup, has_effects, end_of_before = "", "", False, 0
    position = _after_comments(command, 0)
    while not (call := next(filter(None, (c.match(command, position) for c in _CALLS)), None)):
        plain = _PLAIN_COMMAND.match(command, position)
        if not plain or _CHANGES_COURSE.match(line := plain[1]):
            return None
        match shlex.split(line):
            case ["cd", target]:
                folder = target if line.split()[1][0] == "~" else posixpath.join(folder, target)
                setup += f"{line} || exit\n"
            case ["cd", *_]:
                return None
            case _ if _SETUP.match(line):
                setup += f"{line}\n"
            case _:
                has_effects = True
        position, end_of_before = _after_comments(command, plain.end()), plain.end(1)
    found = call.groupdict("")
    patch = found.get("here") or "".join(shlex.split(found.get("quoted", "")))
    rest = "\n".join(filter(None, [found.get("then"), command[call.end() :].strip()]))
    return TypedPatch(patch, folder, command[:end_of_before], has_effects, setup, rest)


def _after_comments(command: str, position: int) -> int:
    comments = _COMMENTS.match(command, position)
    return comments.end() if comments else position


def has_misplaced_patch(command: str) -> bool:
    """Say whether a command calls `apply_patch` in a place where `typed_patch` cannot find it."""
    while typed := typed_patch(command):
        command = typed.rest
    code = _NOT_CODE.sub(
        lambda part: "\n" if part["script"] else f" _{part['line'] or ''}", command
    )
    return bool(_IN_PLACE_OF_A_COMMAND.search(code))


def as_tool_arguments(typed: TypedPatch, shell_arguments: Json) -> Json:
    """Return the arguments of the `apply_patch` call that a shell call stands for."""
    kept = {key: shell_arguments[key] for key in _ACCESS if key in shell_arguments}
    start = "" if typed.folder.startswith("~") else text_of(shell_arguments, "workdir")
    folder = posixpath.join(start, typed.folder)
    return {"patch": typed.patch, **({"workdir": folder} if folder else {}), **kept}


def keeps_state(shell: Tool) -> bool:
    """Say whether a shell tool stays in its folder between calls. If so, it takes no `workdir`."""
    return "workdir" not in shell.parameters.get("properties", {})
