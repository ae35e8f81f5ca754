"""Matches paths against globs in the manner of `.gitignore`.

A glob starts with `/`, with `~/`, or with `./` for the workspace. `*` stays within one name, `**`
crosses folders, and a glob for a folder covers all that is in it. Of several globs, the last that
matches decides, and one with `!` in front makes an exception.
"""

import glob
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

MAX_ALTERNATIVES = 1000


def matches(globs: Sequence[str], path: str, workspace: str, home: str) -> bool:
    """Say whether an absolute path matches. Letter case is ignored, as some disks ignore it."""
    found, path = False, path.casefold()
    for text in globs:
        start, parts = _parsed(text.removeprefix("!"))
        base = {".": workspace, "~": home}.get(start, "").rstrip("/").casefold()
        if found == text.startswith("!") and f"{path}/".startswith(f"{base}/"):
            found ^= _parts_match(parts, [name for name in path[len(base) :].split("/") if name])
    return found


def last_name(text: str, folder: str, workspace: str, home: str) -> str:
    """Return the `fnmatch` pattern that ends a glob, or "" if it matches nothing below `folder`."""
    start, parts = _parsed(text)
    base = glob.escape({".": workspace, "~": home}.get(start, "").casefold())
    parts = [*filter(None, base.split("/")), *parts]
    while parts[-1:] == ["**"]:
        parts.pop()
    names = [*filter(None, folder.casefold().split("/"))]
    for part, name in zip(parts, names, strict=False):
        if part == "**":
            return parts[-1]
        if not fnmatchcase(name, part):
            return ""
    return parts[-1] if len(parts) > len(names) else ""


def anchored(pattern: str, folder: str = ".") -> str:
    """Make a glob of a `.gitignore` line in `folder`. One without a slash matches at any depth."""
    inner = pattern.lstrip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
    return f"{glob.escape(folder.rstrip('/'))}/{inner}"


def from_front_matter(paths: str | Sequence[str], folder: str) -> tuple[str, ...]:
    """Make globs of the `paths` of a rule or a skill. There are none if every path counts."""
    if isinstance(paths, str):  # commas divide it, except within braces
        paths = re.findall(r"(?:\{[^{}]*\}|[^,\n])+", paths)
    # Text that was not valid YAML, such as `- *.py`, still has its dashes, brackets and quotes.
    typed = (re.sub(r"""^(- |\[(?=[*"']))|(?<=[\w*"'])\]$""", "", text.strip()) for text in paths)
    patterns = [p for text in typed for p in without_braces(text.strip("\"' ")) if p]
    globs = tuple(anchored(pattern.removeprefix("./"), folder) for pattern in patterns)
    return () if "**" in patterns else globs


def without_braces(pattern: str) -> list[str]:
    """Expand `*.{js,ts}` to one pattern for each alternative, up to `MAX_ALTERNATIVES`."""
    done, waiting = list[str](), [pattern]
    while waiting and len(done) < MAX_ALTERNATIVES:
        text = waiting.pop()
        if group := re.search(r"\{([^{}]*)\}", text):
            before, after = text[: group.start()], text[group.end() :]
            waiting += [before + choice + after for choice in reversed(group[1].split(","))]
        else:
            done.append(text)
    return done


@lru_cache(maxsize=10_000)
def _parsed(text: str) -> tuple[str, list[str]]:
    text = re.sub(r"\\(.)", lambda match: glob.escape(match[1]), text).replace("[^", "[!")
    start, *parts = text.casefold().split("/")
    return start, [*(part for part in parts if part not in ("", ".")), "**"]


def _parts_match(globs: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}
    for part in globs:
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and fnmatchcase(names[n], part)}
    return len(names) in reached
