"""Finds the Markdown files in which users and projects keep skills, commands and agents."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dsh_hookspecs.agents import Agent, SystemPrompt
from dsh_hookspecs.setups import Place, Setups

if TYPE_CHECKING:
    from dsh_plugins.kit.front_matter import MarkdownFile

Folder = tuple[str, str | None]
"""A path and its project, if any. Links must stay in that project, away from secrets."""

_DESCRIPTION_CHARS, _FEWEST_CHARS, _CATALOG_CHARS = 500, 40, 40_000
_MARKDOWN = (".md", ".mdx", ".mdc", ".markdown")
_LEVELS = {"skills": 1, "commands": 3, "agents": 3}


class Entry(NamedTuple):
    """The file of one skill, command or agent."""

    place: Place
    kind: str
    names: Sequence[str]
    """The folders that lead to it from its place, and its own name without `.md`."""
    path: str

    def name_in(self, file: MarkdownFile | None) -> str:
        """Return what it is called, given its content, with its plugin's name in front."""
        given = file.text("name") if file else ""
        if self.kind == "agents":
            name = given or self.names[-1]
        else:
            name = ":".join(self.names) if self.kind == "commands" else given or self.names[0]
            name = re.sub(r"[^\w:-]", "-", name)  # so that it can follow a slash
        prefix = f"{self.place.plugin}:" if self.place.plugin else ""
        return prefix + name.removeprefix(prefix)


def project_root(cwd: str) -> str:
    """Return the nearest folder at or above `cwd` that holds `.git`, or else `cwd`."""
    folder = cwd
    while not os.path.exists(f"{folder}/.git"):
        if folder == os.path.dirname(folder):
            return cwd
        folder = os.path.dirname(folder)
    return folder


def places_of(agent: Agent, kind: str, more: Sequence[str] = ()) -> list[Place]:
    """List where an agent's `skills`, `commands` or `agents` are, with the place that wins last.

    A project's win over the user's, and dsh's own over other products'. `more` are the user's.
    """
    root = project_root(agent.session.info.cwd)
    own = [
        *map(Place, (f"{agent.ctx.launch.home}/{kind}", *more)),
        Place(f"{root}/.dsh/{kind}", root),
    ]
    others = getattr(setups.of(agent), kind) if (setups := agent.ctx.get(Setups)) else ()
    places = [*others, *(place for place in own if os.path.isdir(place.path))]
    return sorted(places, key=lambda place: place.project is not None)


def entries_in(places: Iterable[Place], kind: str) -> Iterator[Entry]:
    """Yield the files of `skills`, `commands` or `agents` in some places."""
    for place in places:
        winners = entries_in([Place(place.yields_to)], kind) if place.yields_to else ()
        taken = {entry.name_in(None) for entry in winners}
        found: Iterable[tuple[Sequence[str], str]]
        if os.path.isfile(place.path):
            folder, name = os.path.split(os.path.splitext(place.path)[0])
            above = [os.path.basename(folder)] if kind == "skills" else []
            found = [([*above, name], place.path)]
        else:
            found = markdown_in([(place.path, place.project)], _LEVELS[kind])
        for names, path in found:
            entry = Entry(place, kind, names, path)
            is_helper = kind == "skills" and names[1:] and names[1].lower() != "skill"
            if not (is_helper or entry.name_in(None) in taken):
                yield entry


def argument_words(arguments: str) -> list[str]:
    """Split arguments. Quotes group words, but an apostrophe or a backslash is just text."""
    found = re.finditer(r"""(?<!\S)(?:"([^"]*)"|'([^']*)')(?!\S)|(\S+)""", arguments)
    return [match[match.lastindex or 0] for match in found]


def markdown_in(folders: Sequence[Folder], levels: int) -> Iterator[tuple[Sequence[str], str]]:
    """Yield each `.md` file down to `levels` subfolders: the names leading to it, and its path."""
    for folder, inside in folders:
        if is_followed(folder, inside):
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
        if entry.name.startswith(".") or (is_link and not is_followed(entry.path, inside)):
            continue
        if entry.name.lower().endswith(".md") and os.path.isfile(entry.path):
            yield (*above, entry.name[:-3]), entry.path
        elif levels and os.path.isdir(entry.path):
            below = 0 if is_link else levels - 1  # links can form circles
            yield from _walk(entry.path, (*above, entry.name), below, inside)


def is_followed(path: str, project: str | None) -> bool:
    """Say whether a link may be read. A project's must not lead outside, or to a file like .env."""
    if project is None:
        return True
    if os.path.isfile(real := os.path.realpath(path)) and not real.lower().endswith(_MARKDOWN):
        return False
    return f"{real}/".startswith(os.path.join(os.path.realpath(project), ""))


def catalogs(opening: str, entries: Sequence[tuple[str, str, str]]) -> dict[str, str]:
    """Format entries of a plugin (or ""), a name and a description as one list for each plugin.

    The more entries there are, the shorter each description gets.
    """
    share = max(_FEWEST_CHARS, min(_DESCRIPTION_CHARS, _CATALOG_CHARS // (len(entries) or 1)))
    lists: dict[str, list[str]] = {}
    for plugin, name, text in entries:
        lists.setdefault(plugin, [opening]).append(f"- {name}: {' '.join(text.split())[:share]}")
    return {plugin: "\n".join(lines) for plugin, lines in lists.items()}


def add_catalog_facts(
    prompt: SystemPrompt, name: str, lists: Callable[[Agent], Mapping[str, str]]
) -> None:
    """Tell the model each of `catalogs` in its own message, so that its cost can be told apart."""

    def of_no_plugin(agent: Agent) -> str | None:
        return lists(agent).get("")

    async def of_plugins(agent: Agent) -> dict[str, str]:
        return {plugin: text for plugin, text in lists(agent).items() if plugin}

    prompt.fact(name, of_no_plugin)
    prompt.fact(f"{name}:plugin", of_plugins)
