"""Reads shell lines well enough to match them against patterns such as `git *`."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse

_TOKEN = re.compile(
    r"""(?P<ignored>[ \t]+|(?:[12]?>&[12]|[12&]?> ?/dev/null)(?![^ \t\n;&|]))"""
    r"""|(?P<separator>[;&|\n])"""
    r"""|(?P<word>(?:[\w@%+=:,./~^*?-]|'[^']*'|"[^"\\$`]*")++)(?![^ \t\n;&|])"""
)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_ASSIGNMENT = re.compile(r"\w+\+?=")
_WRAPPERS = re.compile(
    r"sudo|doas|env|xargs|time|timeout|nohup|nice|setsid|stdbuf|watch|command|builtin|exec|eval"
    r"|(ba|z|da)?sh|if|then|elif|else|while|until|do|!"
)
_RUNNERS = re.compile(
    r"(npx|bunx|uvx|python[\d.]* -m|(uv|poetry|pipenv|pipx|pdm|hatch|pixi|conda|mamba) run"
    r"|(npm|pnpm|yarn|bundle|mise) (exec|dlx))(?= )"
)
"""These start the first word after their options. Any later word is only an argument."""
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_MAX_WRAPPING_WORDS = 12
_MAX_NESTING = 3
_HERE_DOCUMENT = re.compile(r"""(?ms)(?<!<)<<-? *(['"]?)(\w+)\1([^\n]*+).*?(?:^\t*\2$|\Z)""")
_SUBSTITUTION = re.compile(r"\$\([^()]*+\)|\$\{[^{}]*+\}|`[^`]*+`")
_INERT = re.compile(r"""(?s)'([^']*+)'?|"((?:[^"\\]|\\.)*+)"?|\\\n|\\(.)|(?<!\S)#[^\n]*+""")
_REDIRECTION = re.compile(r"(?:(?<!\S)\d|&)?[<>]++&?[ \t]*+[^\s;&|()]*+")
_is_short = re.compile(r"-[a-zA-Z]{1,4}").fullmatch

Words = list[str]


def plain_commands(line: str) -> list[Words] | None:
    """Split a line of only words, quotes and separators into commands. Else return None.

    With a substitution, a variable or a redirection to a file, a line does more than it shows.
    """
    commands: list[Words] = [[]]
    position = 0
    while position < len(line):
        if not (token := _TOKEN.match(line, position)):
            return None
        if token["separator"]:
            commands.append([])
        elif token["word"]:
            commands[-1].append(_QUOTED.sub(r"\1\2", token["word"]))
        position = token.end()
    return [words for words in commands if words]


def possible_commands(line: str) -> list[Words]:
    """List whatever a line seems to run, also inside `$(...)` and behind `sudo` or `sh -c`.

    A command that is computed, or that a script runs, is not found.
    """
    commands = plain_commands(line)
    if commands is None or any(_is_wrapped(words) for words in commands):
        text = re.sub(r"""\\\n|['"\\]""", "", line)
        pieces = [*re.split(r"[;&|\n`(){}<>]", text), *_outer_commands(line)]
        commands = [*(commands or []), *map(str.split, dict.fromkeys(pieces))]
    found: list[Words] = []
    for _ in range(_MAX_NESTING):
        unwrapped = [form for words in commands if words for form in _unwrapped(words)]
        found += unwrapped
        commands = [*map(list, {tuple(each): 0 for w in unwrapped for each in _started_by(w)})]
    return found


def _outer_commands(line: str) -> list[str]:
    """Split a line so that a quotation, a substitution or a redirection cuts no command in two."""
    line = _HERE_DOCUMENT.sub(r"\3", line)
    for _ in range(_MAX_NESTING):
        line = _SUBSTITUTION.sub("_", line)
    line = _INERT.sub(lambda part: re.sub(r"[\s;&|(){}<>]", "_", "".join(part.groups(""))), line)
    return re.split(r"[;&|\n()]|(?<!\S)[{}](?!\S)", _REDIRECTION.sub(" ", line))


def _unwrapped(words: Words) -> Iterator[Words]:
    for start in range(min(len(words), _MAX_WRAPPING_WORDS if _is_wrapped(words) else 1)):
        yield words[start:]
        if "/" in words[start]:
            yield [words[start].rpartition("/")[2], *words[start + 1 :]]


def _started_by(words: Words) -> list[Words]:
    """List the commands that one such as `uv run` or `find -exec` may start."""
    if words[0] == "find":
        starts = [at + 1 for at, word in enumerate(words) if word in _FIND_ACTIONS]
        return [words[start:] for start in starts[:_MAX_WRAPPING_WORDS]]
    if runner := _RUNNERS.match(" ".join(words[:3])):
        return [form[1:] for form in _without_leading_options(words[runner[0].count(" ") :])]
    return []


def may_run(pattern: str, line: str) -> bool:
    """Say whether one of the line's `possible_commands` matches a pattern.

    Options do not hide a match: `git push -f *` also finds `git -C x push origin -uf`.
    """
    texts, together = _possible_texts(line)
    program, *rest = _forms(pattern)[0].split("\0")
    if wanted := [word for word in rest if _is_short(word)]:
        respelt = {_with_options(wanted, text) for text in texts if text.startswith(program)}
        texts, together = texts | respelt, together + "".join(respelt)
    for form in _wider_forms(pattern):
        could_match = all(piece in together for piece in form.split("*"))
        if could_match and any(wildcard_match(form, text) for text in texts):
            return True
    return False


def matches(pattern: str, command: Words) -> bool:
    """Match one command. `git *` and `git:*` match git with any arguments or none."""
    text = "\0".join(command)
    return any(wildcard_match(form, text) for form in _forms(pattern))


def wildcard_match(pattern: str, text: str) -> bool:
    """Match a text against a pattern in which only `*` is special."""
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    position, end = len(first), len(text) - len(last)
    if position > end or not (text.startswith(first) and text.endswith(last)):
        return False
    for piece in middle:
        if (position := text.find(piece, position, end)) < 0:
            return False
        position += len(piece)
    return True


@lru_cache(maxsize=1)  # a line is matched against one rule after another
def _possible_texts(line: str) -> tuple[set[str], str]:
    commands = possible_commands(line)
    texts = {"\0".join(form) for words in commands for form in _without_leading_options(words)}
    return texts, "".join(texts)


def _with_options(wanted: Words, text: str) -> str:
    """Spell a command's short options as `wanted` does, if it has them all: `-f -r` is `-rf`."""
    words = text.split("\0")
    given = [word for word in words if _is_short(word)]
    if not set("".join(wanted)) <= set("".join(given)):
        return text
    first = words.index(given[0])
    return "\0".join([*words[:first], *wanted, *filterfalse(_is_short, words[first:])])


def _without_leading_options(words: Words) -> Iterator[Words]:
    """Yield a command, and each way to skip its first options. Any of them may take a value."""
    yield words
    for start in range(2, min(len(words), _MAX_WRAPPING_WORDS)):
        if not any(word.startswith(("-", "+")) for word in words[max(1, start - 2) : start]):
            return
        if not words[start].startswith("-"):
            yield [words[0], *words[start:]]


@lru_cache(maxsize=10_000)
def _wider_forms(pattern: str) -> list[str]:
    """Add to a pattern that takes more arguments the forms in which they precede its options."""
    forms = [*_forms(pattern), *_forms(pattern.replace("\xa0", " "))]  # as copied from a web page
    moved = [form.replace("\0-", "\0*\0-", 1) for form in forms if pattern.endswith("*")]
    return [*dict.fromkeys([*forms, *moved])]


@lru_cache(maxsize=10_000)
def _forms(pattern: str) -> list[str]:
    """List a pattern's spellings, with NUL between the words, since a word may hold a space."""
    words = pattern.split()
    with contextlib.suppress(ValueError):
        words = shlex.split(re.sub(r":\*$", " *", pattern))
    takes_any_arguments = len(words) > 1 and words[-1] == "*"
    return ["\0".join(form) for form in ([words, words[:-1]] if takes_any_arguments else [words])]


def _is_wrapped(words: Words) -> bool:
    return bool(_ASSIGNMENT.match(words[0]) or _WRAPPERS.fullmatch(words[0].rpartition("/")[2]))
