"""Finds the files through which a verify command starts its tests, such as a Makefile."""

import base64
import json
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from itertools import pairwise

from dsh_plugins.governance.protected_files import File

Read = Callable[[Sequence[str]], Awaitable[Mapping[str, File]]]
"""Returns the files that some patterns cover."""

_FILES_OF_PROGRAMS = {
    "make gmake": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.*", "taskfile.*"),
    "rake": ("Rakefile", "rakefile"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "invoke inv": ("tasks.py",),
    "mvn mvnw": ("pom.xml", "mvnw", ".mvn/*.config"),
    "gradle gradlew": ("build.gradle*", "settings.gradle*", "gradle.properties", "gradlew"),
    "cmake ctest": ("CMakeLists.txt",),
    "meson": ("meson.build",),
}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_LAUNCHER = re.compile(
    r"(ba|z|da)?sh|python[\d.]*|node|ruby|perl|source|\.|exec|env|time|timeout|uvx?|poetry|pdm|npx"
    r"|bundle|run|if|then|else|do|!|-.*|\d+[smh]?|\w+=.*|\$(?!MAKE$)\w+"
)
"""A word that can stand before the program which a line really runs."""
_CHECKING_SCRIPT = re.compile(
    r"(^|[/_.-])((run)?(tests?|checks?)|verify|ci|lint)([_.-][^/]*)?$|(^|/)\.?ci/"
)
"""Any other script may be the very code that the task is about."""
_MAX_DEPTH = 4


async def runner_files(command: str, read: Read) -> tuple[list[str], list[str]]:
    """Return the patterns of the files that a command runs through, and the folders it enters.

    Those files are searched in turn. One that does not exist yet, or that the build generates,
    is left out.
    """
    patterns: dict[str, None] = {}
    folders = {".": None}
    seen: set[tuple[str, ...]] = set()
    scripts = [(".", command)]
    for _ in range(_MAX_DEPTH):
        groups = {}
        for start, text in scripts:
            for folder, names in _references(text, start):
                group = tuple(posixpath.normpath(f"{folder}/{name}") for name in names)
                if group not in seen and not any(path.startswith(("../", "/")) for path in group):
                    groups[group] = folder
        seen |= groups.keys()
        scripts = []
        for group, folder in groups.items():
            texts = {path: _text(file) for path, file in (await read(group)).items()}
            is_folder = any(path.startswith(f"{group[0]}/") for path in texts)
            if not texts or is_folder or any(map(_is_generated, texts.values())):
                continue
            folders[folder] = None
            if group[0].endswith("package.json"):  # it is compared in part, as a shared file
                scripts += [(folder, script) for script in _scripts_in(texts[group[0]])]
            else:
                patterns |= dict.fromkeys(group)
                scripts += [(folder, text) for text in texts.values()]
    return list(patterns), list(folders)


def _references(text: str, start: str) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield a folder and the possible names in it, for each file that a script may run."""
    folders = [start]  # a `cd` may or may not still hold in a later line, so each is tried
    for line in re.split(r"[;&|\n`]|(?<!\$)\(", re.sub(r"\$[({](\w+)[)}]", r"$\1", text)):
        words = [word.strip("\"')") for word in line.strip().lstrip("@+-").split()]
        while words and _LAUNCHER.fullmatch(words[0]):
            del words[0]
        if not words:
            continue
        program = "make" if words[0] == "$MAKE" else posixpath.basename(words[0])
        values = dict(pairwise(words))
        entered = [values[flag] for flag in ("cd", "-C", "--prefix", "--cwd") if flag in values]
        inner = [posixpath.normpath(posixpath.join(folders[-1], name)) for name in entered]
        inner += [posixpath.normpath(posixpath.join(start, name)) for name in entered]
        for folder in dict.fromkeys(inner or folders):
            yield from ((folder, names) for names in _files_of(program, words, values))
        folders += inner if program == "cd" else []


def _files_of(
    program: str, words: Sequence[str], values: Mapping[str, str]
) -> Iterator[Sequence[str]]:
    for programs, names in _FILES_OF_PROGRAMS.items():
        if program in programs.split():
            yield (values["-f"],) if "-f" in values else names
    if program in _PACKAGE_MANAGERS:
        yield ("package.json",)
    elif program == "include":
        yield from ((name,) for name in words[1:] if name.endswith(".mk"))
    elif _CHECKING_SCRIPT.search(words[0]) and ("/" in words[0] or "." in program):
        yield (words[0],)


def _text(file: File) -> str:
    return base64.b64decode(file["content"]).decode(errors="replace")


def _is_generated(text: str) -> bool:
    """Recognize a compiled program, and the first lines of what CMake, Automake and qmake write."""
    return bool(re.search(r"(?i)\0|generated (file|by|from)", text[:400]))


def _scripts_in(package: str) -> list[str]:
    try:
        return [str(script) for script in json.loads(package.lstrip("\ufeff"))["scripts"].values()]
    except (ValueError, LookupError, TypeError, AttributeError):
        return []
