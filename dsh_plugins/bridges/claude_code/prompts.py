"""How Claude Code's commands and skills take their arguments and variables."""

import re
from collections.abc import Sequence

from dsh_hookspecs.setups import Place
from dsh_plugins.kit.markdown_files import argument_words

_VARIABLES = {
    "CLAUDE_SKILL_DIR": "${DSH_SKILL_DIR}",
    "CLAUDE_SESSION_ID": "${DSH_SESSION_ID}",
    "CLAUDE_PROJECT_DIR": "${DSH_PROJECT_DIR}",
    "CLAUDE_EFFORT": "${DSH_EFFORT}",
}


def place(path: str, project: str | None = None) -> Place:
    return Place(path, project, "", _VARIABLES, fill, commands_are_skills=True, expands=True)


def fill(text: str, arguments: str, names: Sequence[str]) -> tuple[str, bool]:
    """Fill in `$ARGUMENTS`, `$ARGUMENTS[N]`, `$N` and declared names. Numbers count from 0.

    One backslash keeps a placeholder as text, and so does a number that has no argument.
    """
    words, placed = argument_words(arguments), False
    names = [name for name in names if re.fullmatch(r"[A-Za-z_][\w-]*", name)]
    named = "".join(rf"|{re.escape(name)}(?![\w\[])" for name in names)
    pattern = rf"((?<!\\)\\)?\$(ARGUMENTS(?:\[\d{{1,9}}\])?|\d{{1,9}}(?!\w|\.\d){named})"

    def replace(match: re.Match[str]) -> str:
        nonlocal placed
        key = match[2]
        if match[1]:
            return f"${key}"
        if key in names:
            value = "".join(words[names.index(key) :][:1])
        elif key == "ARGUMENTS":
            value = arguments
        elif (index := int(key.removeprefix("ARGUMENTS[").rstrip("]"))) < len(words):
            value = words[index]
        else:
            return match[0]
        placed = True
        return value

    return re.sub(pattern, replace, text), placed
