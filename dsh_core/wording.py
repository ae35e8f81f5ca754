"""Helpers for spelling names and for putting failures into words."""

import os
import re
import sys
import traceback
from collections.abc import Iterable
from functools import lru_cache

from dsh_hookspecs.errors import DshError

__all__ = ["counted", "describe", "nearest", "place_of", "printable", "snake_case", "tell"]

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-/]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LIBRARY_FOLDERS = (os.path.dirname(os.__file__), os.path.dirname(__file__), "<")


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    """Convert a name such as `tools/pre-execute` or `systemPrompt` to snake case."""
    return _WORD_BREAK.sub("_", name).lower()


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in `1 file` and `2,000 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(
    name: str, known: Iterable[str], *, list_all: bool = True, likeness: float = 0.6
) -> str:
    """Return a sentence that suggests the closest known name, or lists them if they are few."""
    import difflib

    names = sorted(known)
    folded = {each.casefold(): each for each in names}
    if close := difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=likeness):
        return f" Did you mean {folded[close[0]]!r}?"
    return f" Known: {', '.join(names)}." if list_all and 0 < len(names) <= 20 else ""


def printable(text: str) -> str:
    """Remove the control characters that a terminal would act on."""
    return _CONTROL.sub("", text)


def describe(error: BaseException) -> str:
    """Return an error's message. An unexpected error also gets its type, file and line."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(describe(inner) for inner in error.exceptions)
    if isinstance(error, DshError):
        return str(error)
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg} ({error.filename}:{error.lineno})"
    return f"{type(error).__name__}: {error}{place_of(error)}{_advice(error)}"


def _advice(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return ". Correct the name, or install its package with `dsh plugin add PACKAGE`."
    if isinstance(error, ImportError) and (module := sys.modules.get(error.name or "")):
        missing = re.match(r"cannot import name '(\w+)'", str(error))
        hint = nearest(missing[1], dir(module), list_all=False) if missing else ""
        if module.__name__.startswith("dsh_"):
            hint += " If the plugin is older than dsh, run `dsh plugin update`."
        return f".{hint}" if hint else ""
    if isinstance(error, RuntimeError) and "no running event loop" in str(error):
        return ". dsh runs on trio, not asyncio: use trio.sleep, ctx.spawn and trio's libraries."
    return ""


def place_of(error: BaseException) -> str:
    """Return the innermost file and line of an error outside the kernel and Python's library."""
    places = [
        f" ({frame.f_code.co_filename}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not _is_library(frame.f_code.co_filename)
    ]
    return places[-1] if places else ""


def _is_library(path: str) -> bool:
    standard, kernel, generated = _LIBRARY_FOLDERS
    in_standard = path.startswith(standard) and "site-packages" not in path
    return in_standard or path.startswith((kernel, generated))


def tell(text: str) -> None:
    """Print a message for the user on stderr."""
    print(f"dsh: {printable(text)}", file=sys.stderr, flush=True)
