"""Finds the files that a command runs, as far as can be told without running it."""

import contextlib
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping

from dsh_plugins.kit.markdown_files import project_root

_SUFFIXES = (".py", ".sh", ".bash", ".zsh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".ps1")
_MAX_CHARS = 128 * 1024
"""Linux passes no longer command to a shell."""
_OPERATORS = "();|&\n`"
_PREAMBLE = re.compile(
    r"\w+=.*|[{!]|if|then|elif|else|while|until|do|time|exec|env|nohup|command|sudo", re.DOTALL
)
_RUNNER = re.compile(
    r"(ba|z|da)?sh|python[\d.]*|node|bunx?|deno|tsx|ts-node|ruby|perl|php|uvx?|npx|source|\.|timeout"
)


def _commands(line: str) -> list[list[str]]:
    """The words of each command, without assignments and keywords."""
    text = line[:_MAX_CHARS].replace("\\\n", "")
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t\r", "", True
    commands: list[list[str]] = [[]]
    with contextlib.suppress(ValueError):  # a quote that is left open
        for token in lexer:
            if not token.strip(_OPERATORS):
                commands.append([])
            elif commands[-1] or not _PREAMBLE.fullmatch(token):
                commands[-1].append(token)
    return [words for words in commands if words]


def scripts_in(line: str, env: Mapping[str, str], cwd: str) -> Iterator[str]:
    """Yield the paths of the scripts that a shell line runs. They need not exist yet."""
    line = re.sub(r"\$\(git rev-parse --show-toplevel[^)]{0,200}\)", "${GIT_TOP}", line)
    known = {**env, "GIT_TOP": project_root(cwd), "PWD": cwd}
    for words in _commands(line):
        for word in _programs(words, cwd):
            word = re.sub(r"^~(?=/)", "${HOME}", word)
            word = re.sub(
                r"\$(\w+)|\$\{(\w+)(?::?[-?][^}]*)?\}",
                lambda match: known.get(match[1] or match[2], "$"),
                word,
            )
            if "$" not in word and not os.path.isdir(path := os.path.join(cwd, word)):
                yield os.path.normpath(path)


def _programs(words: list[str], cwd: str) -> Iterator[str]:
    if "/" in words[0]:
        yield words[0]
    if _RUNNER.fullmatch(os.path.basename(words[0])):
        for word in words[1:]:
            if word in ("-c", "-m", "-e") or word.startswith((">", "<", "2>")):
                return
            if _RUNNER.fullmatch(os.path.basename(word)):
                if "/" in word:
                    yield word
                continue
            is_file = re.search(r"/|\.[a-z]+$", word) or os.path.isfile(os.path.join(cwd, word))
            if is_file and not word.startswith("-"):
                yield word
                return
            if not (word.startswith("-") or word == "run" or word.isdecimal()):
                return  # the name of an installed program: what follows is its data


def has_inline_python(line: str) -> bool:
    """Say whether a shell line runs Python code from `-c` or from standard input."""
    return re.search(r"(?<!-)\bpython[\d.]*(\s+-\w+)*\s+(-c\b|-\s|<<)", line) is not None


def named_scripts(texts: Iterable[str], folders: Collection[str]) -> list[str]:
    """Return the programs among `named_paths`, where it is unknown which texts are run."""
    return sorted(filter(is_program, named_paths(texts, folders)))


def named_paths(texts: Iterable[str], folders: Collection[str]) -> set[str]:
    """Read each text and each word of it as a path from each folder. `${ANY}/x` counts as `x`."""
    words = {word for text in texts if "\0" not in text for word in (text, *text.split())}
    names = {word.rpartition("=")[2].rpartition("}/")[2].partition(":")[0] for word in words}
    return {os.path.normpath(os.path.join(folder, name)) for folder in folders for name in names}


def is_program(path: str) -> bool:
    """Say whether a file is executable or has the suffix of a script."""
    return os.path.isfile(path) and (path.endswith(_SUFFIXES) or os.access(path, os.X_OK))
