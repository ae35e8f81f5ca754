"""Finds the Markdown files in which users and projects keep skills, commands and agents."""

import os
from collections.abc import Iterator, Mapping, Sequence

from dsh_hookspecs.agents import Agent

Folder = tuple[str, str | None]
"""A path and its project, if any. Links must stay in that project, away from secrets."""

_DESCRIPTION_CHARS, _FEWEST_CHARS, _CATALOG_CHARS = 500, 40, 40_000


def project_root(cwd: str) -> str:
    """Return the nearest folder at or above `cwd` that holds `.git`, or else `cwd`."""
    folder = cwd
    while not os.path.exists(f"{folder}/.git"):
        if folder == os.path.dirname(folder):
            return cwd
        folder = os.path.dirname(folder)
    return folder


def existing_folders(agent: Agent, own: Sequence[str], project: Sequence[str]) -> list[Folder]:
    """Return those that exist: `own` from the user's home, then `project` from its root."""
    home = agent.ctx.launch.env.get("HOME") or os.path.expanduser("~")
    root = project_root(agent.session.info.cwd)
    folders: list[Folder] = [(os.path.join(home, name), None) for name in own]
    folders += [(f"{root}/{name}", root) for name in project]
    return [(path, inside) for path, inside in folders if os.path.isdir(path)]


def markdown_in(folders: Sequence[Folder], levels: int) -> Iterator[tuple[Sequence[str], str]]:
    """Yield each `.md` file down to `levels` subfolders: the names leading to it, and its path."""
    for folder, inside in folders:
        if _is_inside(folder, inside):
            yield from _walk(folder, (), levels, inside)


def _walk(
    folder: str, above: Sequence[str], levels: int, inside: str | None
) -> Iterator[tuple[Sequence[str], str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        is_link = entry.is_symlink()
        if entry.name.startswith(".") or (is_link and not _is_inside(entry.path, inside)):
            continue
        if entry.name.lower().endswith(".md") and os.path.isfile(entry.path):
            yield (*above, entry.name[:-3]), entry.path
        elif levels and os.path.isdir(entry.path):
            below = 0 if is_link else levels - 1  # links can form circles
            yield from _walk(entry.path, (*above, entry.name), below, inside)


def _is_inside(path: str, project: str | None) -> bool:
    if project is None:
        return True
    return f"{os.path.realpath(path)}/".startswith(os.path.join(os.path.realpath(project), ""))


def catalog(opening: str, descriptions: Mapping[str, str]) -> str:
    """Format a list for the model. The more entries it has, the shorter each description gets."""
    share = max(_FEWEST_CHARS, min(_DESCRIPTION_CHARS, _CATALOG_CHARS // len(descriptions)))
    lines = [f"- {name}: {text[:share]}" for name, text in descriptions.items()]
    return "\n".join([opening, *lines])
